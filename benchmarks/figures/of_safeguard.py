"""The tables of the safeguard."""

from benchmarks import safeguard
from benchmarks.figures.cells import factor_cell, markdown, not_run
from benchmarks.figures.summaries import figures
from benchmarks.solve_time import Solve, published
from dso_branch.instances.families import FAMILIES
from dso_branch.solver.stock import DEFAULT


def table_of_limits() -> str:
    solves, rows = published(safeguard.TABLE), []

    def gaps(run: str, at: int, name: str) -> str:
        own = solves.get(run, [])
        instances = list(dict.fromkeys(solve["instance"] for solve in own))
        found = {solve["policy"]: _gap(solve) for solve in own if solve["instance"] == instances[at]}
        return " / ".join(found[policy] for policy in (DEFAULT, name, name + safeguard.BARE) if policy in found)

    for name in (*safeguard.EASY, *safeguard.SERIES):
        for limit in safeguard.LIMITS:
            cells = [gaps(f"{name} {limit}", at, name) for at in range(len(safeguard.SCALES))]
            rows.append([name + "-fast" * (name in FAMILIES), f"{limit} s", *cells])
            rows[-1].append(gaps(f"{safeguard.OTHER} {limit}", 0, name))
    header = ["Rule", "Limit", "Its own model", "4 times as large", "10 times", "A day of the power grid"]
    return markdown(header, rows) + not_run(safeguard.RUNS, solves)


def _gap(solve: Solve) -> str:
    if not solve["objective"]:
        return "**none**"
    gap = float(solve["gap"] or "inf")
    return "0" if not gap else ">999" if gap > 9.99 else f"{100 * gap:.{0 if gap >= 0.1 else 1 if gap >= 0.01 else 2}f}"


def table_of_costs() -> str:
    solves, rows = published(safeguard.TABLE), []
    for name in (name for name in safeguard.EASY if f"{name} easy" in solves):
        own = solves[f"{name} easy"]
        found = figures(name, [solve | {"policy": "rule" if solve["policy"] == name else DEFAULT} for solve in own])
        fell_back = sum(bool(solve["fell_back"]) for solve in own)
        seconds = f"{found[DEFAULT]['seconds']:.2f}"
        rows.append([f"{name}-fast", str(found["rule"]["cases"]), seconds, factor_cell(found["rule"]), str(fell_back)])
    return markdown(["Rule", "Instances", "Without it, s", "Speed with it", "Fell back"], rows)


def table_of_tail() -> str:
    if not (own := published(safeguard.TABLE).get("all-1 tail")):
        return ""
    found, rows = figures("all-1", own), []
    for policy, label in ((DEFAULT, "SCIP's defaults"), ("rule", "the rule")):
        times = (
            f"{float(solve['seconds']):.0f}" + "+" * (solve["status"] == "timelimit") + "†" * bool(solve["fell_back"])
            for solve in own
            if solve["policy"] == policy
        )
        rows.append([label, ", ".join(times), f"**{factor_cell(found[policy])}**" * (policy != DEFAULT)])
    return markdown(["`all-1`", "Seconds on each test file", "Speed-up"], rows)

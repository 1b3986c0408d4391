"""Writes the solve-time tables in docs/benchmarks.md and the README's plot, from the stored solves."""

import re
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

from benchmarks import from_nothing, safeguard, series
from benchmarks.solve_time import RUNS, USUAL, Solve, published
from dso_branch.evaluation.baselines import DEFAULT, parameters_row
from dso_branch.evaluation.comparison import Row
from dso_branch.evaluation.objective import OBJECTIVES
from dso_branch.evaluation.outcome import Outcome
from dso_branch.evaluation.statistics import summarise
from dso_branch.instances.families import FAMILIES
from dso_branch.reports.charts import BLUE, GREY, ORANGE, chart
from dso_branch.solver.rule import Rule
from dso_branch.solver.rule_files import load_rule

DOCS = Path(__file__).parents[1] / "docs"
_TABLES = re.compile(r"(<!-- solve_time_figures: (\w+) -->\n).*?(<!-- end -->)", re.S)
_WITH_PARAMETERS = [f"{family}-fast" for family in FAMILIES]

Figures = dict[str, dict[str, Any]]
"""By policy. A family's own rule is "rule"."""


def figures(run: str, solves: list[Solve]) -> Figures:
    cases: dict[tuple[str, str], dict[str, Outcome]] = {}
    for solve in solves:
        gap, best = (float(solve[column]) if solve[column] else None for column in ("gap", "objective"))
        outcome = Outcome(solve["status"], float(solve["seconds"]), best, nodes=int(solve["nodes"]), gap=gap)
        name = re.sub(rf"^({run}|{run.split('-')[0]})(?=,|$)", "rule", solve["policy"])
        cases.setdefault((solve["instance"], solve["seed"]), {})[name] = outcome
    rows = [Row(instance, instance, int(seed), outcomes) for (instance, seed), outcomes in cases.items()]
    summary = summarise(rows, list(rows[0].outcomes), OBJECTIVES[_flag(run, "--objective") or "time"])
    found = {each["name"]: each | {"cases": summary["cases"]} for each in summary["policies"]}
    if USUAL in found:
        pairs = [replace(row, outcomes={DEFAULT: row.outcomes[USUAL], "rule": row.outcomes["rule"]}) for row in rows]
        found["over usual"] = summarise(pairs, [DEFAULT, "rule"])["policies"][1]
    return found


def _flag(run: str, flag: str) -> str | None:
    words = RUNS.get(run) or series.SERIES.get(run, "").split()
    return words[words.index(flag) + 1] if flag in words else None


def table_of_series() -> str:
    rows, solves = [], published(series.TABLE)
    for name, own in solves.items():
        found, rule = figures(name, own), load_rule(series.RULES / f"{name}.json")
        whole, default = found["rule"].get("aim", found["rule"]), found[DEFAULT]
        parts = whole.get("parts") or {"formula" if rule.formula else "parameters": whole}
        before = f"gap {default['aim']['value']:.2%}" if "aim" in default else f"{default['seconds']:.0f} s"
        unsolved = [_unsolved(each) * ("aim" not in default) for each in (default, found["rule"])]
        gains = [f"**{_factor(whole)}**{unsolved[1]}"]
        gains += [_factor(parts[part]) if part in parts else "" for part in ("parameters", "formula")]
        rows.append(
            [
                name,
                f"{float(own[0]['job_seconds']) / 60:.1f} of {str(_flag(name, '--budget'))[:-1]}",
                before + unsolved[0],
                *(["**nothing beat the defaults**", "", ""] if rule == Rule() else gains),
            ]
        )
    header = ["Series", "Minutes", "SCIP's defaults", "Whole rule", "Its parameters alone"]
    return _markdown([*header, "Its formula on top"], rows) + _not_run(series.SERIES, solves)


def _factor(own: dict[str, Any]) -> str:
    return f"{own.get('factor') or own['speedup']:.2f}{_interval(own)}"


def tables_of_parameters() -> str:
    rows = []
    for name, solves in published().items():
        if name in _WITH_PARAMETERS:
            found = figures(name, solves)
            own, default = found["rule"], found[DEFAULT]
            both = own.get("parts", {"parameters": own})
            parts = [both["parameters"], both.get("formula"), found.get("over usual")]
            cells = [_factor(each) if each else "" for each in parts]
            seconds = f"{default['seconds']:.1f}{_unsolved(default)}"
            rows.append([name, str(own["cases"]), seconds, f"**{_speedup(own)}**", *cells])
    header = ["Run", "Instances", "SCIP's defaults, s", "Whole rule", "Its parameters alone", "Its formula on top"]
    return _markdown([*header, "Its formula over usual relpscost"], rows)


def table_from_nothing() -> str:
    rows, solves = [], published(from_nothing.TABLE)
    for name, own in solves.items():
        found = figures(name, own)
        default = found[DEFAULT]
        for seed, way in enumerate(from_nothing.RUNS[name][0]):
            rule = found[f"rule {seed}"]
            before = [name, str(default["cases"]), f"{default['seconds']:.1f}{_unsolved(default)}"]
            nodes = f"{default['nodes']:.0f} / {rule['nodes']:.0f}"
            rows.append([*before, way, str(seed), f"**{_speedup(rule)}**", nodes])
    header = ["Run", "Instances", "relpscost, s", "Training", "Seed", "Its rule", "Nodes: relpscost / rule"]
    return _markdown(header, rows) + _not_run(from_nothing.RUNS, solves)


def tables_of_formulas() -> str:
    solves = published()
    runs = {name: figures(name, each) for name, each in solves.items()}

    def table(names: list[str], policies: list[str]) -> str:
        header = ["Run", "relpscost, s", *policies, "Nodes: relpscost / " + policies[0]]
        rows = [
            [
                name,
                f"{found['relpscost']['seconds']:.1f}" + _unsolved(found["relpscost"]),
                *(_speedup(found[policy]) if policy in found else "" for policy in policies),
                " / ".join(f"{nodes:.0f}" for each in ("relpscost", policies[0]) if (nodes := found[each]["nodes"])),
            ]
            for name in names
            if (found := runs.get(name))
        ]
        return _markdown(header, rows)

    parts = [
        table([f"{name}-easy" for name in FAMILIES], ["rule", "general", "pscost", "llm4branch", "root"]),
        table([f"{name}-medium" for name in FAMILIES], ["rule", "llm4branch"]),
        table([f"{name}-default" for name in FAMILIES], ["rule"]),
        table(["miplib3"], ["general", "pscost"]),
        _gaps(runs.get("cauctions-hard", {})),
    ]
    return "\n".join(filter(None, parts)) + _not_run(RUNS, solves)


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
    return _markdown(header, rows) + _not_run(safeguard.RUNS, solves)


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
        rows.append([f"{name}-fast", str(found["rule"]["cases"]), seconds, _factor(found["rule"]), str(fell_back)])
    return _markdown(["Rule", "Instances", "Without it, s", "Speed with it", "Fell back"], rows)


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
        rows.append([label, ", ".join(times), f"**{_factor(found[policy])}**" * (policy != DEFAULT)])
    return _markdown(["`all-1`", "Seconds on each test file", "Speed-up"], rows)


def _not_run(names: Iterable[str], solves: dict[str, list[Solve]]) -> str:
    missing = ", ".join(name for name in names if name not in solves)
    return f"\n**Not run:** {missing}.\n" if missing else ""


def _gaps(found: Figures) -> str:
    rows = [
        [name, str(own["solved"]), f"{own['aim']['value']:.2%}", _factor(own["aim"]) * (name != DEFAULT)]
        for name, own in found.items()
    ]
    return _markdown(["cauctions-hard", "Solved", "Gap at the limit", "Smaller by a factor of"], rows)


def _markdown(header: list[str], rows: list[list[str]]) -> str:
    return "".join(f"| {' | '.join(row)} |\n" for row in [header, ["---"] * len(header), *rows]) if rows else ""


def _speedup(own: dict[str, Any]) -> str:
    return _factor(own) + _unsolved(own) * (own["name"] != "root")


def _interval(own: dict[str, Any]) -> str:
    return " ({:.2f} to {:.2f})".format(*own["ci95"]) if own["ci95"] else ""


def _unsolved(own: dict[str, Any]) -> str:
    return f", {own['cases'] - own['solved']} unsolved" * (own["solved"] < own["cases"])


def benchmarks_page() -> str:
    tables = {"series": table_of_series(), "parameters": tables_of_parameters(), "formulas": tables_of_formulas()}
    tables |= {
        "from_nothing": table_from_nothing(),
        "safeguard_limits": table_of_limits(),
        "safeguard_cost": table_of_costs(),
        "safeguard_tail": table_of_tail(),
    }
    return _TABLES.sub(
        lambda found: found[1] + tables[found[2]] + found[3], (DOCS / "benchmarks.md").read_text("utf-8")
    )


def plot() -> str:
    solves, drawn = published() | published(series.TABLE), []
    names = [name for name in (*series.SERIES, *_WITH_PARAMETERS) if name in solves and not _flag(name, "--objective")]
    lines = (("rule", "whole rule", BLUE, -0.14), (parameters_row("rule"), "its parameters alone", ORANGE, 0.14))
    with chart(drawn, "speed-up over SCIP's defaults, with 95% intervals", "", (6.4, 0.9 + 0.4 * len(names))) as axes:
        for policy, label, colour, shift in lines:
            for row, name in enumerate(names):
                found = figures(name, solves[name])
                own = found.get(policy, found["rule"])
                axes.plot(own["ci95"], [row + shift] * 2, color=colour, linewidth=1.5)
                axes.plot(own["speedup"], row + shift, "o", color=colour, label=None if row else label)
        axes.axvline(1, color=GREY, linewidth=1)
        axes.set_yticks(range(len(names)), names)
        axes.invert_yaxis()
        axes.figure.legend(loc="outside upper right", ncols=2)
    return drawn[0]


if __name__ == "__main__":
    (DOCS / "benchmarks.md").write_text(benchmarks_page(), "utf-8")
    (DOCS / "speedup.svg").write_text(plot(), "utf-8")

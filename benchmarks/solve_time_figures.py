"""Writes the solve-time tables and the plot of the docs and the README, from the stored solves, and prints more."""

import re
import statistics
from collections.abc import Callable, Iterable
from datetime import date
from pathlib import Path
from typing import Any

from benchmarks import budgets, formula_part, from_nothing, replay, safeguard, series, shipped_rules, tuners
from benchmarks.rivals import EASYCIP, HIGHS, RIVALS, SMAC
from benchmarks.solve_time import RUNS, Solve, published
from dso_branch import upgrade
from dso_branch.evaluation.comparison import Row
from dso_branch.evaluation.objective import OBJECTIVES
from dso_branch.evaluation.outcome import Outcome
from dso_branch.evaluation.roles import Entrant, Role
from dso_branch.evaluation.statistics import summarise
from dso_branch.evaluation.verdict import factor_of
from dso_branch.instances.families import FAMILIES
from dso_branch.reports.charts import BLUE, GREEN, GREY, ORANGE, chart, plain_logarithmic
from dso_branch.solver.rule import Rule
from dso_branch.solver.rule_files import load_rule, read_rule
from dso_branch.solver.stock import DEFAULT, selected

DOCS = Path(__file__).parents[1] / "docs"
_TABLES = re.compile(r"(<!-- solve_time_figures: (\w+) -->\n).*?(<!-- end -->)", re.S)
_STOCK, _FORMULA = "With the best stock branching", "The formula over that"

Figures = dict[str, dict[str, Any]]
"""By policy. A family's own rule is "rule"."""


def figures(run: str, solves: list[Solve]) -> Figures:
    cases: dict[tuple[str, str], dict[str, Outcome]] = {}
    for solve in solves:
        gap, best = (float(solve[column]) if solve[column] else None for column in ("gap", "objective"))
        integral = float(solve.get("primal_dual_integral") or 0)
        outcome = Outcome(
            solve["status"], float(solve["seconds"]), best, None, gap, integral, nodes=int(solve["nodes"])
        )
        name = re.sub(rf"^({run}|{run.split('-')[0]})(?=,|$)", "rule", solve["policy"])
        cases.setdefault((solve["instance"], solve["seed"]), {})[name] = outcome
    rows = [Row(instance, instance, int(seed), outcomes) for (instance, seed), outcomes in cases.items()]
    objective, found = OBJECTIVES[_flag(run, "--objective") or "time"], {}
    # The rivals have solved only the first cases.
    for names in (*([DEFAULT, rival] for rival in RIVALS), [name for name in rows[0].outcomes if name not in RIVALS]):
        if whole := [row for row in rows if row.outcomes.keys() >= {*names}]:
            roles = upgrade.roles(names, judged=["rule"])  # the tables have only the rows' names
            entrants = [Entrant(name, Role(row.pop("role")), **row) for name, row in zip(names, roles, strict=True)]
            summary = summarise(whole, entrants, objective)
            found |= {each["name"]: each for each in summary["policies"]}
    return found


def _flag(run: str, flag: str) -> str | None:
    words = RUNS.get(run) or series.SERIES.get(run, "").split()
    return words[words.index(flag) + 1] if flag in words else None


def _whole_rules(runs: dict[str, list[Solve]], rules: Callable[[str], Rule]) -> str:
    """A column that no run has a figure for is left out."""
    rows = []
    for name, own in runs.items():
        found, rule = figures(name, own), rules(name)
        whole, default = _deciding(found["rule"]), found[DEFAULT]
        before = {"gap": "gap {value:.2%}", "integral": "integral {value:.0f}", None: "{seconds:.1f} s"}
        unsolved = [_unsolved(each) * ("aim" not in default) for each in (default, found["rule"])]
        row = {"Run": name, "Cases": str(default["cases"])}
        row["SCIP's defaults"] = before[_flag(name, "--objective")].format(**_deciding(default)) + unsolved[0]
        row["Whole rule"] = f"**{_factor(whole)}**{unsolved[1]}" if rule.acts else "**nothing beat the defaults**"
        parts = whole.get("parts", {})
        row[_STOCK] = row[_FORMULA] = ""
        if "stock" in parts:
            branching = found[parts["stock"]]["branching"]
            branching = selected(rule.parameters) if branching == DEFAULT else branching
            row[_STOCK] = f"{factor_of(_deciding(found[parts['stock']])):.2f}, {branching}"
            row[_FORMULA] = _factor(parts["formula"])
        row["The memory's part"] = _factor(parts["memory"]) if "memory" in parts else ""
        row["Tokens"] = str(len(rule.formula)) if rule.formula else "none"
        rows.append(
            row | {each: f"{factor_of(_deciding(found[each])):.2f}" if each in found else "" for each in RIVALS}
        )
    header = [column for column in rows[0] if any(row[column] for row in rows)]
    return _markdown(header, [[row[column] for column in header] for row in rows])


def _deciding(own: dict[str, Any]) -> dict[str, Any]:
    return own.get("aim", own)


def _series(real: bool) -> tuple[dict[str, list[Solve]], str]:
    """Their solves, and the lines that go under their table."""
    names, stored = [name for name in series.SERIES if (name in series.REAL) == real], published(series.TABLE)
    solves = {name: stored[name] for name in names if name in stored}
    minutes = ", ".join(
        f"`{name}` {float(own[0]['job_seconds']) / 60:.0f} of {str(_flag(name, '--budget'))[:-1]}"
        for name, own in solves.items()
    )
    return solves, f"\nMinutes taken: {minutes}.\n{_not_run(names, solves)}"


def _rule_of(name: str) -> Rule:
    return read_rule(series.RULES / f"{name}.json")[0]


def table_of_other_series() -> str:
    solves, ending = _series(real=False)
    return _whole_rules(solves, _rule_of) + ending


def table_of_real_data() -> str:
    (solves, ending), rows = _series(real=True), []
    leads: dict[str, list[float]] = {rival: [] for rival in (DEFAULT, *RIVALS)}
    for name, own in solves.items():
        found = figures(name, own)
        seconds = {(solve["policy"], solve["instance"]): float(solve["seconds"]) for solve in own}
        worst = min(seconds[DEFAULT, model] / seconds["rule", model] for _, model in seconds)
        default = [str(found[DEFAULT]["cases"]), f"{found[DEFAULT]['seconds']:.1f} s{_unsolved(found[DEFAULT])}"]
        ours = [f"**{_speedup(found['rule'])}**", f"{worst:.2f}", str(_rule_of(name).origin.advice)]
        theirs = [f"{found[each]['speedup']:.2f}{_unsolved(found[each])}" if each in found else "" for each in RIVALS]
        rows.append([name, *default, *ours, *theirs])
        for rival in leads.keys() & found.keys():
            leads[rival].append(_against(own, rival)["rule"]["speedup"])
    header = ["Series", "Models", "SCIP's defaults", "Our rule", "On its worst model", "Our verdict", *RIVALS]
    means = ", ".join(
        f"**{statistics.geometric_mean(own):.2f}** over {rival.replace(DEFAULT, 'the defaults')}"
        for rival, own in leads.items()
        if len(own) == len(series.REAL)
    )
    return f"{_markdown(header, rows)}\nIn the geometric mean of the five, our rules gain {means}.\n{ending}"


def table_of_headline() -> str:
    columns, rows = ("rule", EASYCIP, HIGHS, SMAC), []
    for name, own in _series(real=True)[0].items():
        found = figures(name, own)
        ours, *theirs = (f"{found[each]['speedup']:.1f}" if each in found else "" for each in columns)
        rows.append([name, f"**{ours}**", *theirs])
    return _markdown(["Series", "Our rule", "SCIP's `easycip`", "HiGHS", "SCIP tuned by SMAC3"], rows)


def _parts(name: str, found: Figures) -> Figures:
    """A rule that has only one part owes it the whole gain."""
    rule = _rule_of(name)
    only = "formula" if rule.formula else "memory" if rule.hints else "parameters"
    return found["rule"].get("parts") or {only: found["rule"]}


def table_of_parts() -> str:
    rows = []
    for name, own in _series(real=True)[0].items():
        parts = _parts(name, figures(name, own))
        gains = [_factor(parts[part]) if part in parts else "" for part in ("parameters", "memory", "formula")]
        rows.append([name, *gains, _formula(_rule_of(name))])
    header = ["Series", "The parameters", "The memory", "The formula over the best stock branching", "The formula"]
    return _markdown(header, rows)


def _formula(rule: Rule) -> str:
    if not rule.formula:
        return "none"
    return f"`{rule.formula}`" + f", as a shortlist of {rule.deployment.shortlist}" * (rule.deployment.shortlist > 1)


def table_of_formula_part() -> str:
    solves, rows = published(formula_part.TABLE), []
    for name, own in solves.items():
        rule = read_rule(formula_part.RULES / f"{name}.json")[0]
        found = {rival: _against(own, rival) for rival in formula_part.STOCK}
        best = min(found, key=lambda rival: found[rival]["rule"]["speedup"])
        rival = f"{best}, {found[best][DEFAULT]['seconds']:.1f} s"
        rows.append([name, rival, f"**{_speedup(found[best]['rule'])}**", _formula(rule)])
    header = ["Series", "The best stock branching", "The formula over that", "The formula"]
    return _markdown(header, rows) + _not_run(formula_part.SERIES, solves)


def table_of_budgets() -> str:
    rows = []
    for name, own in published(budgets.TABLE).items():
        pairs = [*((DEFAULT, budget) for budget in budgets.BUDGETS), budgets.BUDGETS]
        rows.append([name, *(_speedup(_against(own, *pair)["rule"]) for pair in pairs)])
    return _markdown(
        ["Series", *(f"After {budget}" for budget in budgets.BUDGETS), "The longer over the shorter"], rows
    )


def _against(solves: list[Solve], rival: str, policy: str = "rule") -> Figures:
    names = {rival: DEFAULT, policy: "rule"}
    return figures("", [solve | {"policy": names[solve["policy"]]} for solve in solves if solve["policy"] in names])


def _factor(own: dict[str, Any]) -> str:
    return f"{own.get('factor') or own['speedup']:.2f}{_interval(own)}"


def tables_of_parameters() -> str:
    solves = published(shipped_rules.TABLE)
    return _whole_rules(solves, lambda name: load_rule(name.split()[0])) + _not_run(shipped_rules.RUNS, solves)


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
    header = ["Run", "Instances", "SCIP's default, s", "Training", "Seed", "Its rule", "Nodes: default / rule"]
    return _markdown(header, rows) + _not_run(from_nothing.RUNS, solves)


def tables_of_formulas() -> str:
    solves = published()
    runs = {name: figures(name, each) for name, each in solves.items()}

    def table(names: list[str], policies: list[str]) -> str:
        header = ["Run", "SCIP's default, s", *policies, "Nodes: default / " + policies[0]]
        rows = [
            [
                name,
                f"{found['relpscost']['seconds']:.1f}" + _unsolved(found["relpscost"]),
                *(_speedup(found[policy]) if policy in found else "" for policy in policies),
                " / ".join(f"{found[each]['nodes']:.0f}" for each in ("relpscost", policies[0]) if each in found),
            ]
            for name in names
            if (found := runs.get(name))
        ]
        return _markdown(header, rows)

    parts = [
        table([f"{name}-easy" for name in FAMILIES], ["rule", "pscost", "llm4branch", "root"]),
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


def table_of_replay() -> str:
    days = {replay.day_of(name): own for name, own in published(replay.TABLE).items()}
    paired = {day: own for day, own in days.items() if len(own) > 1}
    periods = {f"{day:%B}": [each for each in paired if each.month == day.month] for day in paired} | {"All": [*paired]}

    def compared(own: list[date], one: str, other: str) -> Figures:
        names = {one: "rule", other: DEFAULT}
        solves = ((day, each) for day in own for each in paired[day] if each["policy"] in names)
        return figures(
            "", [each | {"instance": str(day), "seed": "0", "policy": names[each["policy"]]} for day, each in solves]
        )

    rows = []
    for name, own in periods.items() if paired else ():
        first, recorded = (compared(own, way, replay.DEFAULTS) for way in (replay.FIRST, replay.RECORDING))
        default, gain = first[DEFAULT], compared(own, replay.RECORDING, replay.FIRST)["rule"]
        before = f"{default['seconds']:.1f} s{_unsolved(default)}"
        rows.append([name, str(len(own)), before, _speedup(first["rule"]), _speedup(recorded["rule"]), _factor(gain)])
    header = ["Month", "Days", "SCIP's defaults", "With the first memory", "With recording", "Recording over that"]
    drifted = replay.days_of_drift()
    told = f"on {len(drifted)} of them, first on {drifted[0].day} {drifted[0]:%B}" if drifted else "on none of them"
    ending = (
        f"\nUp to {max(days).day} {max(days):%B}, {len(days)} days were recorded. **Drift was reported {told}.**\n"
        if days
        else ""
    )
    return _markdown(header, rows) + ending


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


def pages() -> dict[Path, str]:
    tables = {
        "headline": table_of_headline(),
        "formula_part": table_of_formula_part(),
        "real": table_of_real_data(),
        "real_parts": table_of_parts(),
        "budgets": table_of_budgets(),
        "tuners": _markdown(*tuners.table()),
        "series": table_of_other_series(),
        "replay": table_of_replay(),
        "parameters": tables_of_parameters(),
        "from_nothing": table_from_nothing(),
    }
    return {
        page: _TABLES.sub(lambda found: found[1] + tables[found[2]] + found[3], page.read_text("utf-8"))
        for page in (DOCS / "benchmarks.md", DOCS.parent / "README.md")
    }


def plot() -> str:
    runs, drawn = {name: figures(name, own) for name, own in _series(real=True)[0].items()}, []
    with chart(drawn, "speed-up over SCIP's defaults", "", (6.8, 1.4 + 0.42 * len(runs))) as axes:
        for row, (name, found) in enumerate(runs.items()):
            whole, parts = found["rule"]["speedup"], _parts(name, found)
            stock = whole / parts["formula"]["speedup"] if "formula" in parts else whole
            plain = stock / parts["memory"]["speedup"] if "memory" in parts else stock
            for start, end, colour, label in (
                (1, plain, ORANGE, "our parameters"),
                (plain, stock, GREEN, "our memory"),
                (stock, whole, BLUE, "our formula"),
            ):
                gains = end > start
                axes.barh(
                    row, end - start, 0.6, start, color=colour if gains else GREY, label="_" * (not gains) + label
                )
            rivals = {rival: marker for rival, marker in zip(RIVALS, "^oD", strict=False) if rival in found}
            for rival, marker in rivals.items():
                axes.plot(found[rival]["speedup"], row, marker, color="white", markeredgecolor="black", label=rival)
            furthest = max(whole, stock, plain, *(found[rival]["speedup"] for rival in rivals))
            axes.annotate(f"{whole:.1f}", (furthest, row), (7, -3), textcoords="offset points", fontsize=8.5)
        axes.set(xscale="log", xlim=(0.5, 1.5 * max(found["rule"]["speedup"] for found in runs.values())))
        plain_logarithmic(axes.xaxis)
        axes.set_yticks(range(len(runs)), list(runs))
        axes.invert_yaxis()
        labelled = dict(zip(*reversed(axes.get_legend_handles_labels()), strict=True))
        axes.figure.legend(labelled.values(), labelled, loc="outside upper center", ncols=2)
    return drawn[0]


if __name__ == "__main__":
    for path, text in (pages() | {DOCS / "speedup.svg": plot()}).items():
        path.write_text(text, "utf-8")
    print(tables_of_formulas(), table_of_limits(), table_of_costs(), table_of_tail(), sep="\n")

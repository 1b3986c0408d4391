"""The tables and the plot of the series."""

import statistics
from datetime import date

from benchmarks import budgets, formula_part, replay, series
from benchmarks.figures.cells import factor_cell, markdown, not_run, speedup_cell, table_of_whole_rules, unsolved_note
from benchmarks.figures.summaries import Figures, against, figures, flag_of
from benchmarks.rivals import EASYCIP, HIGHS, RIVALS, SMAC
from benchmarks.solve_time import Solve, published
from dso_branch.reports.charts import BLUE, GREEN, GREY, ORANGE, chart, plain_logarithmic
from dso_branch.solver.rule import Rule
from dso_branch.solver.rule_files import read_rule
from dso_branch.solver.stock import DEFAULT


def _series(real: bool) -> tuple[dict[str, list[Solve]], str]:
    """Their solves, and the lines that go under their table."""
    names, stored = [name for name in series.SERIES if (name in series.REAL) == real], published(series.TABLE)
    solves = {name: stored[name] for name in names if name in stored}
    minutes = ", ".join(
        f"`{name}` {float(own[0]['job_seconds']) / 60:.0f} of {str(flag_of(name, '--budget'))[:-1]}"
        for name, own in solves.items()
    )
    return solves, f"\nMinutes taken: {minutes}.\n{not_run(names, solves)}"


def _rule_of(name: str) -> Rule:
    return read_rule(series.RULES / f"{name}.json")[0]


def table_of_other_series() -> str:
    solves, ending = _series(real=False)
    return table_of_whole_rules(solves, _rule_of) + ending


def table_of_real_data() -> str:
    (solves, ending), rows = _series(real=True), []
    leads: dict[str, list[float]] = {rival: [] for rival in (DEFAULT, *RIVALS)}
    for name, own in solves.items():
        found = figures(name, own)
        seconds = {(solve["policy"], solve["instance"]): float(solve["seconds"]) for solve in own}
        worst = min(seconds[DEFAULT, model] / seconds["rule", model] for _, model in seconds)
        default = [str(found[DEFAULT]["cases"]), f"{found[DEFAULT]['seconds']:.1f} s{unsolved_note(found[DEFAULT])}"]
        ours = [f"**{speedup_cell(found['rule'])}**", f"{worst:.2f}", str(_rule_of(name).origin.advice)]
        theirs = [
            f"{found[each]['speedup']:.2f}{unsolved_note(found[each])}" if each in found else "" for each in RIVALS
        ]
        rows.append([name, *default, *ours, *theirs])
        for rival in leads.keys() & found.keys():
            leads[rival].append(against(own, rival)["rule"]["speedup"])
    header = ["Series", "Models", "SCIP's defaults", "Our rule", "On its worst model", "Our verdict", *RIVALS]
    means = ", ".join(
        f"**{statistics.geometric_mean(own):.2f}** over {rival.replace(DEFAULT, 'the defaults')}"
        for rival, own in leads.items()
        if len(own) == len(series.REAL)
    )
    return f"{markdown(header, rows)}\nIn the geometric mean of the five, our rules gain {means}.\n{ending}"


def table_of_headline() -> str:
    columns, rows = ("rule", EASYCIP, HIGHS, SMAC), []
    for name, own in _series(real=True)[0].items():
        found = figures(name, own)
        ours, *theirs = (f"{found[each]['speedup']:.1f}" if each in found else "" for each in columns)
        rows.append([name, f"**{ours}**", *theirs])
    return markdown(["Series", "Our rule", "SCIP's `easycip`", "HiGHS", "SCIP tuned by SMAC3"], rows)


def _parts(name: str, found: Figures) -> Figures:
    """A rule that has only one part owes it the whole gain."""
    rule = _rule_of(name)
    only = "formula" if rule.formula else "memory" if rule.hints else "parameters"
    return found["rule"].get("parts") or {only: found["rule"]}


def table_of_parts() -> str:
    rows = []
    for name, own in _series(real=True)[0].items():
        parts = _parts(name, figures(name, own))
        gains = [factor_cell(parts[part]) if part in parts else "" for part in ("parameters", "memory", "formula")]
        rows.append([name, *gains, _formula(_rule_of(name))])
    header = ["Series", "The parameters", "The memory", "The formula over the best stock branching", "The formula"]
    return markdown(header, rows)


def _formula(rule: Rule) -> str:
    if not rule.formula:
        return "none"
    return f"`{rule.formula}`" + f", as a shortlist of {rule.deployment.shortlist}" * (rule.deployment.shortlist > 1)


def table_of_formula_part() -> str:
    solves, rows = published(formula_part.TABLE), []
    for name, own in solves.items():
        rule = read_rule(formula_part.RULES / f"{name}.json")[0]
        found = {rival: against(own, rival) for rival in formula_part.STOCK}
        best = min(found, key=lambda rival: found[rival]["rule"]["speedup"])
        rival = f"{best}, {found[best][DEFAULT]['seconds']:.1f} s"
        rows.append([name, rival, f"**{speedup_cell(found[best]['rule'])}**", _formula(rule)])
    header = ["Series", "The best stock branching", "The formula over that", "The formula"]
    return markdown(header, rows) + not_run(formula_part.SERIES, solves)


def table_of_budgets() -> str:
    rows = []
    for name, own in published(budgets.TABLE).items():
        pairs = [*((DEFAULT, budget) for budget in budgets.BUDGETS), budgets.BUDGETS]
        rows.append([name, *(speedup_cell(against(own, *pair)["rule"]) for pair in pairs)])
    return markdown(["Series", *(f"After {budget}" for budget in budgets.BUDGETS), "The longer over the shorter"], rows)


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
        before = f"{default['seconds']:.1f} s{unsolved_note(default)}"
        rows.append(
            [
                name,
                str(len(own)),
                before,
                speedup_cell(first["rule"]),
                speedup_cell(recorded["rule"]),
                factor_cell(gain),
            ]
        )
    header = ["Month", "Days", "SCIP's defaults", "With the first memory", "With recording", "Recording over that"]
    drifted = replay.days_of_drift()
    told = f"on {len(drifted)} of them, first on {drifted[0].day} {drifted[0]:%B}" if drifted else "on none of them"
    ending = (
        f"\nUp to {max(days).day} {max(days):%B}, {len(days)} days were recorded. **Drift was reported {told}.**\n"
        if days
        else ""
    )
    return markdown(header, rows) + ending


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

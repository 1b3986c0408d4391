"""The tables of the generated families and of the shipped rules."""

from benchmarks import from_nothing, shipped_rules
from benchmarks.figures.cells import factor_cell, markdown, not_run, speedup_cell, table_of_whole_rules, unsolved_note
from benchmarks.figures.summaries import Figures, figures
from benchmarks.solve_time import RUNS, published
from dso_branch.instances.families import FAMILIES
from dso_branch.solver.rule_files import load_rule
from dso_branch.solver.stock import DEFAULT


def tables_of_parameters() -> str:
    solves = published(shipped_rules.TABLE)
    return table_of_whole_rules(solves, lambda name: load_rule(name.split()[0])) + not_run(shipped_rules.RUNS, solves)


def table_from_nothing() -> str:
    rows, solves = [], published(from_nothing.TABLE)
    for name, own in solves.items():
        found = figures(name, own)
        default = found[DEFAULT]
        for seed, way in enumerate(from_nothing.RUNS[name][0]):
            rule = found[f"rule {seed}"]
            before = [name, str(default["cases"]), f"{default['seconds']:.1f}{unsolved_note(default)}"]
            nodes = f"{default['nodes']:.0f} / {rule['nodes']:.0f}"
            rows.append([*before, way, str(seed), f"**{speedup_cell(rule)}**", nodes])
    header = ["Run", "Instances", "SCIP's default, s", "Training", "Seed", "Its rule", "Nodes: default / rule"]
    return markdown(header, rows) + not_run(from_nothing.RUNS, solves)


def tables_of_formulas() -> str:
    solves = published()
    runs = {name: figures(name, each) for name, each in solves.items()}

    def table(names: list[str], policies: list[str]) -> str:
        header = ["Run", "SCIP's default, s", *policies, "Nodes: default / " + policies[0]]
        rows = [
            [
                name,
                f"{found['relpscost']['seconds']:.1f}" + unsolved_note(found["relpscost"]),
                *(speedup_cell(found[policy]) if policy in found else "" for policy in policies),
                " / ".join(f"{found[each]['nodes']:.0f}" for each in ("relpscost", policies[0]) if each in found),
            ]
            for name in names
            if (found := runs.get(name))
        ]
        return markdown(header, rows)

    parts = [
        table([f"{name}-easy" for name in FAMILIES], ["rule", "pscost", "llm4branch", "root"]),
        table([f"{name}-medium" for name in FAMILIES], ["rule", "llm4branch"]),
        table([f"{name}-default" for name in FAMILIES], ["rule"]),
        table(["miplib3"], ["general", "pscost"]),
        _gaps(runs.get("cauctions-hard", {})),
    ]
    return "\n".join(filter(None, parts)) + not_run(RUNS, solves)


def _gaps(found: Figures) -> str:
    rows = [
        [name, str(own["solved"]), f"{own['aim']['value']:.2%}", factor_cell(own["aim"]) * (name != DEFAULT)]
        for name, own in found.items()
    ]
    return markdown(["cauctions-hard", "Solved", "Gap at the limit", "Smaller by a factor of"], rows)

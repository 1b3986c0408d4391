"""What a branching decision costs inside real solves of easy instances."""

import argparse

import numpy as np
import pyscipopt

from benchmarks.common import ALL_FAMILIES, print_table
from dso_branch.formula.expression import Formula
from dso_branch.instances import families
from dso_branch.instances.sources import GeneratedInstance
from dso_branch.solver import parameters, plugin
from dso_branch.solver.features.catalogue import GROUP_OF, GROUPS, SYMB4CO
from dso_branch.solver.rule import Rule, parse

GUIDE = "frac_product"
"""Every timed formula ranks by this feature alone, so that all search the same tree."""


def microseconds(family: str, features: list[str], instances: int, nodes: int) -> float:
    """A decision's mean time, from the callback's start until SCIP has made the children."""
    formula: Formula = parse(f"{GUIDE} + 0 * ({' + '.join(features)})")
    calls, seconds = 0, 0.0
    for index in range(instances):
        model, _ = GeneratedInstance(family, families.dimensions(family), 0, "unseen", index).load()
        parameters.apply(model, parameters.PAPER_PARAMETERS | {"limits/nodes": nodes})
        model.setHeuristics(pyscipopt.SCIP_PARAMSETTING.FAST)
        handle = plugin.attach(model, Rule(formula, max_depth=-1))
        model.optimize()
        calls, seconds = calls + handle.calls, seconds + handle.seconds
    return 1e6 * seconds / calls


def ten_features() -> None:
    rng = np.random.default_rng(0)
    draws = [microseconds("cauctions", rng.choice(SYMB4CO, 10, replace=False).tolist(), 2, 500) for _ in range(7)]
    one_a_group = {GROUP_OF[name].name: name for name in SYMB4CO}
    dearest = sorted(one_a_group.values(), key=lambda name: -GROUP_OF[name].cost)[:10]
    rows = [("Ten of the 91 at random, seven draws: median", np.median(draws)), ("The slowest draw", max(draws))]
    rows.append(("One from each of the ten dearest groups of the 91", microseconds("cauctions", dearest, 2, 500)))
    print_table(["Formula, on easy auctions", "µs a decision"], [(name, f"{value:.0f}") for name, value in rows])


def group_costs(chosen: list[str]) -> None:
    base = np.array([microseconds(family, [GUIDE], 1, 120) for family in chosen])
    rows = [["a decision with no other group", *(f"{value:.0f}" for value in base), ""]]
    for group in GROUPS:
        costs = np.array([microseconds(family, [next(iter(group.meanings))], 1, 120) for family in chosen]) - base
        mean = np.exp(np.log(costs.clip(min=1)).mean())
        rows.append([group.name, *(f"{value:.0f}" for value in costs.clip(min=0)), f"{mean:.0f}"])
    print_table(["Added µs a decision", *chosen, "geometric mean"], rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["ten", "groups"])
    parser.add_argument("--families", nargs="+", default=ALL_FAMILIES)
    arguments = parser.parse_args()
    ten_features() if arguments.what == "ten" else group_costs(arguments.families)

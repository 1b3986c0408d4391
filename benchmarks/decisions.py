"""What a branching decision costs inside real solves of easy instances."""

import argparse
import itertools
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pyscipopt

from benchmarks.common import ALL_FAMILIES, print_table
from dso_branch.instances import families
from dso_branch.instances.sources import GeneratedInstance
from dso_branch.solver import parameters, scip
from dso_branch.solver.extractor import Extractor, extract_for_python
from dso_branch.solver.features.catalogue import GROUP_OF, GROUPS, SYMB4CO
from dso_branch.solver.plugins import branching_rule
from dso_branch.solver.plugins.watching import Watcher
from dso_branch.solver.rule import Rule, parse

_TURNS = 25


def easy_model(family: str, index: int, nodes: int) -> pyscipopt.Model:
    model = GeneratedInstance(family, families.dimensions(family), 0, "unseen", index).load()
    parameters.apply(model, parameters.PAPER_PARAMETERS | {"limits/nodes": nodes})
    return model


def microseconds(features: list[str]) -> np.ndarray:
    """A decision's mean time on two easy auctions: until the scores are known, and until SCIP has made the children."""
    rule = Rule(parse(f"slack + 0 * ({' + '.join(features)})")).deployed(
        max_depth=-1
    )  # so that all search the same tree
    calls, seconds = 0, np.zeros(2)
    for index in range(2):
        model = easy_model("cauctions", index, 400)
        handle = branching_rule.attach(model, rule)
        model.optimize()
        calls, seconds = (
            calls + handle.calls,
            seconds + np.array([branching_rule.formula_seconds(handle), handle.seconds]),
        )
    return 1e6 * seconds / calls


def drawn() -> list[list[str]]:
    rng = np.random.default_rng(0)
    return [rng.choice(SYMB4CO, 10, replace=False).tolist() for _ in range(7)]


def beside(release: Path) -> None:
    """In turn with an earlier release, each draw in a process of its own."""
    program = "import sys; from benchmarks.decisions import microseconds; print(microseconds(sys.argv[1:])[1])"
    times = [
        [
            float(subprocess.check_output([sys.executable, "-c", program, *features], cwd=folder))
            for folder in (release, Path(__file__).parents[1])
        ]
        for features in drawn()
    ]
    then, now = np.median(times, axis=0)
    print_table(
        ["µs with the branching, median", release.name, "now", "ratio"],
        [["ten features", f"{then:.0f}", f"{now:.0f}", f"{now / then:.2f}"]],
    )


def ten_features() -> None:
    draws = [*map(microseconds, drawn())]
    one_a_group = {GROUP_OF[name].name: name for name in SYMB4CO}
    dearest = sorted(one_a_group.values(), key=lambda name: -GROUP_OF[name].cost)[:10]
    rows = [
        ("Ten of the 91 at random, seven draws: median", np.median(draws, axis=0)),
        ("The slowest draw", np.max(draws, axis=0)),
    ]
    rows.append(("One from each of the ten dearest groups of the 91", microseconds(dearest)))
    print_table(
        ["µs, on easy auctions", "features and formula", "with the branching itself"],
        [(name, *(f"{x:.0f}" for x in pair)) for name, pair in rows],
    )


class GroupTimer(Watcher):
    """Times one group at each node, in turn, so that each finds the caches as the LP solver left them."""

    def __init__(self, times: list[list[float]]) -> None:
        self.times, self.primed = times, False
        self.extractors = [Extractor(names, "fractional") for names in [[], *([*g.meanings] for g in GROUPS)]]

    def visit(self) -> None:
        solver = scip.address(self.model)
        if not self.primed:  # root features are paid for once
            self.primed = True
            for extractor in self.extractors:
                extractor.extract(solver)
            return
        turn = sum(map(len, self.times)) % len(self.times)
        self.extractors[0].extract(solver)  # warms up Python's side of the call
        started = time.perf_counter()
        extract_for_python(self.extractors[turn].address, solver)
        self.times[turn].append(1e6 * (time.perf_counter() - started))
        if len(self.times[-1]) == _TURNS:
            self.model.interruptSolve()


def family_costs(family: str) -> np.ndarray:
    """Each group's median time above that of an extraction with no group."""
    times: list[list[float]] = [[] for _ in range(len(GROUPS) + 1)]
    for index in itertools.count():
        model = easy_model(family, index, 400)
        model.setParam("branching/pscost/priority", 50_000)
        GroupTimer(times).solve(model)
        if len(times[-1]) >= _TURNS:
            break
    return np.array([np.median(each) for each in times[1:]]) - np.median(times[0])


def group_costs(chosen: list[str]) -> None:
    costs = np.stack([family_costs(family) for family in chosen], axis=1).clip(min=1)
    costs = np.column_stack([costs, np.exp(np.log(costs).mean(axis=1))])
    rows = [[group.name, *(f"{value:.0f}" for value in row)] for group, row in zip(GROUPS, costs, strict=True)]
    print_table(["µs a decision", *chosen, "geometric mean"], rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["ten", "groups"])
    parser.add_argument("--families", nargs="+", default=ALL_FAMILIES)
    parser.add_argument("--beside", type=Path, metavar="FOLDER", help="for `ten`: a checkout of an earlier release")
    arguments = parser.parse_args()
    if arguments.what == "groups":
        group_costs(arguments.families)
    else:
        beside(arguments.beside) if arguments.beside else ten_features()

"""The most that a formula for the first child could gain: boosted trees on all features choose it, at no cost.

They learn whether a candidate is above or below its LP value in the best solution. The oracle knows that solution. Both
solve other models than the trees learnt from, under the given rule, and none of the series' last ten.
"""

import argparse
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import lightgbm
import numpy as np
import pyscipopt

from benchmarks.common import mean_and_error, print_table
from benchmarks.formula_part import laid_out
from dso_branch.data.samples import Samples
from dso_branch.evaluation.solving import Case, load_native_code
from dso_branch.instances.reading.files import model_files
from dso_branch.instances.sources import FileInstance
from dso_branch.solver import scip
from dso_branch.solver.calling import Caller, variables_at
from dso_branch.solver.extractor import Extractor
from dso_branch.solver.features.catalogue import FEATURES
from dso_branch.solver.plugins import branching_rule
from dso_branch.solver.plugins.watching import Watcher
from dso_branch.solver.rule import Rule
from dso_branch.solver.rule_files import read_rule

_LABELLED_NODES, _LIMIT, _SEEDS = 150, 60, (1, 2)
scip.PROTOTYPES["SCIPchgVarBranchDirection"] = "i:ppi"


class Guide(Watcher):
    """Calls `act` at each node with the candidates and a function for their scaled features, and keeps its own time."""

    def __init__(self, model: pyscipopt.Model, act: Callable) -> None:
        self.extractor, self.act, self.seconds = Extractor(FEATURES, "fractional", Caller(model)), act, 0.0

    def visit(self) -> None:
        started = time.process_time()
        self.act(self)
        self.seconds += time.process_time() - started

    def features(self) -> tuple[list[pyscipopt.Variable], np.ndarray]:
        addresses, values = self.extractor.extract(scip.address(self.model))
        scaled = Samples.from_nodes(FEATURES, [(values, np.ones(len(values)))]).scaled().values
        return variables_at(self.model, addresses, False), scaled

    def branchexitsol(self) -> None:
        self.extractor.forget_root()


def solved(path: Path, rule: Rule, seed: int, act: Callable) -> tuple[float, dict[str, float]]:
    """The seconds without the guide's, and the best solution by the names that the candidates have."""
    model = Case(FileInstance(path), seed, {}, _LIMIT).model()
    branching_rule.attach(model, rule)
    guide, started = Guide(model, act), time.process_time()
    guide.solve(model)
    seconds = time.process_time() - started - guide.seconds
    return seconds, {f"t_{each.name}": model.getVal(each) for each in model.getVars() if model.getNSols()}


def steer(variables: list[pyscipopt.Variable], ups: list[bool], model: pyscipopt.Model) -> None:
    for variable, up in zip(variables, ups, strict=True):
        scip.call("chgVarBranchDirection", scip.address(model), variable.ptr(), scip.UP if up else scip.DOWN)


def trained_trees(paths: list[Path], rule: Rule) -> lightgbm.Booster:
    rows, labels = [], []
    for path in paths:
        seen = []

        def note(guide: Guide, seen: list = seen) -> None:
            if guide.model.getNTotalNodes() <= _LABELLED_NODES:
                seen += [(each.name, each.getLPSol(), row) for each, row in zip(*guide.features(), strict=True)]

        best = solved(path, rule, 0, note)[1]
        rows += [row for name, _, row in seen if name in best]
        labels += [best[name] > value for name, value, _ in seen if name in best]
    settings = {"objective": "binary", "verbose": -1, "num_threads": 1, "max_bin": 63}
    return lightgbm.train(settings, lightgbm.Dataset(np.array(rows), np.array(labels, float)), 100)


def gains(path: Path, rule: Rule, seed: int, trees: lightgbm.Booster) -> np.ndarray:
    """Of the trees and of the oracle, in logarithms."""
    plain, best = solved(path, rule, seed, lambda guide: None)

    def by_trees(guide: Guide) -> None:
        variables, features = guide.features()
        steer(variables, list(trees.predict(features, num_threads=1) > 0.5), guide.model)

    def by_oracle(guide: Guide) -> None:
        variables = guide.model.getLPBranchCands()[0]
        steer(variables, [best.get(each.name, 0) > each.getLPSol() for each in variables], guide.model)

    return np.log([(plain + 0.1) / (solved(path, rule, seed, act)[0] + 0.1) for act in (by_trees, by_oracle)])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="of one series")
    parser.add_argument("rule", type=Path)
    parser.add_argument("--models", type=int, default=10, help="to learn from, and as many to solve")
    given = parser.parse_args()
    load_native_code()
    rule = replace(read_rule(given.rule)[0], safeguard=None, hints=()).deployed(first_child="auto")
    paths = [path for path in model_files(laid_out(given.folder.name, given.folder)) if path.parent.name != "test"]
    trees = trained_trees(paths[: given.models], rule)
    found = np.mean([[gains(path, rule, seed, trees) for path in paths[-given.models :]] for seed in _SEEDS], axis=0)
    cells = [
        "{:.2f} ({:.2f} to {:.2f})".format(*np.exp(mean + error * np.array([0, -2, 2])))
        for mean, error in map(mean_and_error, found.T)
    ]
    print_table(["Series", "Boosted trees", "Oracle"], [[given.folder.name, *cells]])

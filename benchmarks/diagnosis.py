"""Could any branching help on a series? Under its rule's parameters, strong branching, pscost and the formula each
prove one dual bound on a few test files, with no heuristics. Strong branching is the formula's teacher."""

import argparse
import math
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks import series
from benchmarks.common import print_table
from dso_branch.data.source import Source
from dso_branch.evaluation import practice_solves
from dso_branch.evaluation.cases import case_stream
from dso_branch.evaluation.solving import Terms, load_native_code
from dso_branch.solver import stock
from dso_branch.solver.rule_files import load_rule


class _Uncapped(practice_solves._BelowCutoff):
    def seconds_allowed(self) -> float:
        return math.inf


def diagnosed(folder: Path, rule_file: Path | None, files: int, nodes: int) -> list[object]:
    """The bound is that which pscost reaches best-first within so many nodes. Figures are geometric means."""
    rule = replace(load_rule(rule_file or series.RULES / f"{folder.name}.json"), safeguard=None)
    pscost, teacher = (
        replace(rule.without_formula, parameters={**stock.with_rule(rule.parameters), **own})
        for own in (stock.RULES[stock.PSCOST], practice_solves.TEACHER)
    )
    found = []
    for case in map(case_stream([Source.load(str(folder))], "test"), range(files)):
        solves = _Uncapped(case, [pscost, pscost, teacher, rule], Terms(), False, nodes).run()[1:]
        if len(solves) == 3:
            sizes = np.array([solve.outcome.nodes for solve in solves])
            each = practice_solves.tree_seconds(solves) / sizes
            found.append([sizes[0], sizes[0] / sizes[1], sizes[0] / sizes[2], 1000 * each[0], each[2] / each[0]])
    means = np.exp(np.log(found).mean(axis=0))
    return [folder.name, len(found), f"{means[0]:.0f}", *(f"{mean:.2f}" for mean in means[1:])]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="of one series")
    parser.add_argument("--rule", type=Path, help="in place of that in series_rules")
    parser.add_argument("--files", type=int, default=8)
    parser.add_argument("--nodes", type=int, default=100)
    given = parser.parse_args()
    load_native_code()
    header = ["Series", "Files", "pscost's nodes", "Over strong branching's", "Over the formula's"]
    print_table(
        [*header, "ms a node", "The formula's node over that"],
        [diagnosed(given.folder, given.rule, given.files, given.nodes)],
    )

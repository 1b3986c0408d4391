"""What each part of the search contributes: the default with one thing changed, every search given the same time."""

import argparse

import numpy as np

from benchmarks.common import SEEDS, as_collected, percent, print_table, scored, search_result
from dso_branch.data import accuracy
from dso_branch.settings.loading import Layer
from dso_branch.solver.features.catalogue import FEATURES, GROUP_OF
from dso_branch.solver.rule import parse

NO_GENETICS: Layer = {"genetic.generations": 0}
VARIANTS: dict[str, Layer] = {
    "default": {},
    "the 91 features only": {"language.features": "symb4co"},
    "without the basis features": {"language.features": [name for name in FEATURES if GROUP_OF[name].cost < 500]},
    "hit-or-miss reward": {"reward.graded": 0},
    "no length penalty": {"reward.length_penalty": 0},
    "no cost penalty": {"reward.cost_penalty": 0},
    "without sqrt": {"language.operators": ["add", "sub", "mul"]},
    "with / min max": {"language.operators": ["add", "sub", "mul", "sqrt", "div", "min", "max"]},
    "Transformer agent": {"agent.kind": "transformer"},
    "PPO alone": NO_GENETICS,
    "genetic search alone": {"agent.kind": "random"},
    "random search": NO_GENETICS | {"agent.kind": "random"},
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--families", nargs="+", default=["setcover", "cauctions"])
    parser.add_argument("--seconds", type=float, default=10)
    parser.add_argument("--jobs", type=int, default=1)
    arguments = parser.parse_args()
    rows: dict[str, list[str]] = {name: [] for name in VARIANTS}
    for family in arguments.families:
        train, valid, test_plan = as_collected(family)
        test = scored(test_plan)
        for name, layer in VARIANTS.items():
            budget = {"search.seconds": arguments.seconds, "jobs": arguments.jobs}
            runs = [search_result(train, valid, layer, budget, {"seed": seed}) for seed in SEEDS]
            rows[name].append(f"{100 * np.mean([run['valid_top1'] for run in runs]):.1f}")
            rows[name].append(percent([accuracy.of_formula(parse(run["formula"]), test).top1 for run in runs]))
            rows[name].append(" / ".join(f"{np.mean([run[key] for run in runs]):.0f}" for key in ("length", "cost")))
    header = [column for family in arguments.families for column in (f"{family}: valid", "test", "tokens / µs")]
    print_table(["Top-1, %", *header], [[name, *cells] for name, cells in rows.items()])


if __name__ == "__main__":
    main()

"""Test accuracy of the default search beside baselines, boosted trees and the paper's search given the same time."""

import argparse

import lightgbm
import numpy as np

from benchmarks.common import (
    ALL_FAMILIES,
    PAPER_SEARCH,
    SEEDS,
    as_collected,
    percent,
    print_table,
    scored,
    search_result,
)
from dso_branch.data import accuracy
from dso_branch.data.accuracy import Accuracy
from dso_branch.data.samples import Samples
from dso_branch.settings.schema import SearchSettings
from dso_branch.solver.rule import parse
from dso_branch.workers import core_count

_GRADES = 10


def boosted_trees(train: Samples, valid: Samples, seed: int) -> lightgbm.Booster:
    """LambdaMART on all features. Validation top-1 chooses between two kinds of label and the number of trees."""
    graded = np.where(train.is_best, _GRADES, (_GRADES - 1) * np.sqrt(train.relative_scores)).astype(int)
    settings = {"objective": "lambdarank", "lambdarank_truncation_level": 8, "num_leaves": 15, "learning_rate": 0.07}
    settings |= {"feature_fraction": 0.5, "min_data_in_leaf": 50, "max_bin": 127}
    settings |= {"seed": seed, "num_threads": core_count(), "verbose": -1}
    options = []
    for labels in (graded, train.is_best.astype(int)):
        model = lightgbm.train(settings, lightgbm.Dataset(train.values, labels, group=train.sizes), 200)
        for trees in (25, 50, 100, 150, 200):
            top1 = accuracy.of_scores(model.predict(valid.values, num_iteration=trees), valid).top1
            options.append((top1, model.model_to_string(num_iteration=trees)))
    return lightgbm.Booster(model_str=max(options, key=lambda option: option[0])[1])


def measure(family: str, seconds: float) -> tuple[dict[str, list[Accuracy]], list[object]]:
    train, valid, test_plan = as_collected(family)
    test = scored(test_plan)
    column = {name: [result] for name, result in accuracy.of_baselines(test).items()}
    models = (boosted_trees(scored(train), scored(valid), seed) for seed in SEEDS)
    column["boosted trees"] = [accuracy.of_scores(model.predict(test.values), test) for model in models]
    for name, layer in (("the paper's search", PAPER_SEARCH), ("our default", {})):
        runs = [search_result(train, valid, layer, {"seed": seed, "search.seconds": seconds}) for seed in SEEDS]
        column[name] = [accuracy.of_formula(parse(run["formula"]), test) for run in runs]
    column["the vote of its best 10"] = [accuracy.of_ensemble([*map(parse, r["ranked"][:10])], test) for r in runs]
    facts = [family, train.wanted, valid.wanted, len(test), ", ".join(str(run["length"]) for run in runs)]
    return column, [*facts, f"{max(run['seconds'] for run in runs):.0f}", f"`{runs[0]['formula']}`"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--families", nargs="+", default=ALL_FAMILIES)
    parser.add_argument("--seconds", type=float, default=SearchSettings().seconds)
    arguments = parser.parse_args()
    columns, facts = zip(*(measure(family, arguments.seconds) for family in arguments.families), strict=True)

    def cell(results: list[Accuracy]) -> str:
        return f"{percent([r.top1 for r in results])} / {100 * np.mean([r.top5 for r in results]):.1f}"

    rows = [[name, *(cell(column[name]) for column in columns)] for name in columns[0]]
    print_table(["Top-1 / top-5, %", *arguments.families], rows)
    print_table(["Our default", "train", "valid", "test", "tokens", "longest search, s", "seed 0's formula"], facts)


if __name__ == "__main__":
    main()

"""What cheaper labels cost in the quality of the final formula.

Every variant trains on the same number of samples. All are judged on validation instances of another seed, at the
full size and with the most thorough labels, so the test split has no part in the choice of defaults.
"""

import argparse
from itertools import islice

import numpy as np

from benchmarks.common import SEEDS, collected, percent, print_table, scored, search_result
from dso_branch.evaluation import accuracy
from dso_branch.settings.loading import Layer
from dso_branch.solver.rule import parse

VARIANTS: dict[str, dict[str, Layer]] = {
    "cauctions": {
        "all candidates": {"collect.cap": None},
        "cap 32": {"collect.cap": 32},
        "cap 16": {"collect.cap": 16},
        "two stages: 25 iterations, then 10 in full": {"collect.cap": None, "collect.screen_iterations": 25},
        "cap 32, 70 items and 350 bids": {"collect.cap": 32, "collect.train_dimensions": {"items": 70, "bids": 350}},
    },
    "facilities": {
        "all candidates": {},
        "40 customers and 60 sites": {"collect.train_dimensions": {"customers": 40, "sites": 60}},
    },
    "indset": {
        "cap 32": {"collect.cap": 32},
        "cap 16": {"collect.cap": 16},
        "cap 32, 500 nodes": {"collect.cap": 32, "collect.train_dimensions": {"nodes": 500}},
    },
}
COUNTS: dict[str, Layer] = {
    "cauctions": {"collect.train_samples": 500, "collect.valid_samples": 150},
    "facilities": {"collect.train_samples": 500, "collect.valid_samples": 150},
    "indset": {"collect.train_samples": 300, "collect.valid_samples": 100},
}
SEARCH: Layer = {
    "search.iterations": 30,
    "reward.graded": 0.7,
    "language.operators": ["add", "sub", "mul", "div", "min", "max", "sqrt"],
}
REFERENCE: dict[str, Layer] = {
    "cauctions": {"collect.seed": 1, "collect.cap": None, "collect.valid_samples": 600},
    "facilities": {"collect.seed": 1, "collect.valid_samples": 250},
    "indset": {"collect.seed": 1, "collect.cap": 64, "collect.valid_samples": 250},
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--families", nargs="+", choices=VARIANTS, default=list(VARIANTS))
    rows = []
    for family in parser.parse_args().families:
        reference = scored(collected(family, "valid", REFERENCE[family]))
        for name, layer in VARIANTS[family].items():
            train, valid = (collected(family, split, COUNTS[family] | layer) for split in ("train", "valid"))
            runs = [search_result(train, valid, SEARCH, {"seed": seed}) for seed in SEEDS]
            scores = [accuracy.scores_of(parse(run["formula"]), reference) for run in runs]
            graded = [np.sqrt(reference.relative_scores[accuracy.places(s, reference) == 0]).mean() for s in scores]
            # The same first solves for every variant, however many more are stored.
            solves = list(islice(train.store.episodes.values(), train.wanted // train.recipe.per_instance))
            cost = sum(solve.seconds for solve in solves) / sum(solve.samples for solve in solves)
            top1 = [accuracy.of_scores(s, reference).top1 for s in scores]
            rows.append([family, name, f"{cost:.2f}", percent(top1), percent(graded)])
    print_table(["Family", "Labels", "CPU s a sample", "Top-1, %", "Graded, %"], rows)


if __name__ == "__main__":
    main()

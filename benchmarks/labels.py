"""What a cap on the scored candidates costs in the quality of the final formula, on auctions.

Every cap trains on the same number of samples. All are scored on fully labelled validation instances of another
seed, so the test split has no part in the choice of defaults.
"""

from itertools import islice

import numpy as np

from benchmarks.common import SEEDS, collected, percent, print_table, scored, search_result
from dso_branch.data import accuracy
from dso_branch.settings.loading import Layer
from dso_branch.solver.rule import parse

CAPS = (None, 32, 16)
COUNTS: Layer = {"collect.train_samples": 300, "collect.valid_samples": 100}
REFERENCE: Layer = {"collect.seed": 1, "collect.cap": None, "collect.valid_samples": 300}


def main() -> None:
    reference, rows = scored(collected("cauctions", "valid", REFERENCE)), []
    for cap in CAPS:
        train, valid = (collected("cauctions", split, COUNTS | {"collect.cap": cap}) for split in ("train", "valid"))
        runs = [search_result(train, valid, {"search.iterations": 30, "seed": seed}) for seed in SEEDS]
        scores = [accuracy.scores_of(parse(run["formula"]), reference) for run in runs]
        graded = [np.sqrt(reference.relative_scores[accuracy.places(s, reference) == 0]).mean() for s in scores]
        # The same first solves for every cap, however many more are stored.
        solves = list(islice(train.store.episodes.values(), train.wanted // train.recipe.per_instance))
        cost = sum(solve.seconds for solve in solves) / sum(solve.samples for solve in solves)
        top1 = [accuracy.of_scores(s, reference).top1 for s in scores]
        rows.append([cap or "all", f"{cost:.2f}", percent(top1), percent(graded)])
    print_table(["Candidates scored", "CPU s a sample", "Top-1, %", "Graded, %"], rows)


if __name__ == "__main__":
    main()

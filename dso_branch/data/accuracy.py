"""How often a ranking agrees with strong branching."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from dso_branch.data.samples import Samples
from dso_branch.errors import UserError
from dso_branch.formula.evaluation import evaluate
from dso_branch.formula.expression import Formula

BASELINES = {"most fractional": Formula(("slack",)), "pseudocost": Formula(("ps_score",))}


@dataclass(frozen=True)
class Accuracy:
    top1: float
    """The share of samples whose first-ranked candidate has a best strong-branching score."""
    top5: float
    """The share with such a candidate among the first five."""


def scores_of(formula: Formula, samples: Samples) -> np.ndarray:
    if missing := [name for name in formula.features if name not in samples.features]:
        raise UserError(f"These samples lack the feature {missing[0]!r}. Collect new ones with `dso-branch collect`.")
    return evaluate(formula, samples.column, len(samples.values))


def places(scores: np.ndarray, samples: Samples) -> np.ndarray:
    """Each row's place at its node, from 0. The first of equal scores is ahead, and NaN comes last."""
    nodes = np.repeat(np.arange(len(samples)), samples.sizes)
    result = np.empty(len(scores), np.int64)
    result[np.lexsort((-scores, nodes))] = np.arange(len(scores)) - samples.offsets[nodes]
    return result


def of_scores(scores: np.ndarray, samples: Samples) -> Accuracy:
    """The samples hold scored candidates only, as everywhere in this module."""
    first_best = np.minimum.reduceat(
        np.where(samples.is_best, places(scores, samples), len(scores)), samples.offsets[:-1]
    )
    return Accuracy(float(np.mean(first_best < 1)), float(np.mean(first_best < 5)))


def of_formula(formula: Formula, samples: Samples) -> Accuracy:
    return of_scores(scores_of(formula, samples), samples)


def of_ensemble(formulas: Sequence[Formula], samples: Samples) -> Accuracy:
    """Each formula votes for its top candidate. The first formula's ranking settles equal votes."""
    rankings = [places(scores_of(formula, samples), samples) for formula in formulas]
    votes = np.sum([ranking == 0 for ranking in rankings], axis=0)
    return of_scores(votes - rankings[0] / samples.sizes.max(), samples)


def of_random(samples: Samples) -> Accuracy:
    """The exact expectation for a random order."""
    sizes, best = samples.sizes, np.add.reduceat(samples.is_best.astype(np.int64), samples.offsets[:-1])
    misses = np.cumprod(
        [np.maximum(sizes - best - drawn, 0) / np.maximum(sizes - drawn, 1) for drawn in range(5)], axis=0
    )
    return Accuracy(float(1 - misses[0].mean()), float(1 - misses[4].mean()))


def of_baselines(samples: Samples) -> dict[str, Accuracy]:
    return {"random": of_random(samples)} | {name: of_formula(formula, samples) for name, formula in BASELINES.items()}


def importances(formula: Formula, samples: Samples, repeats: int = 5) -> dict[str, float]:
    """The top-1 accuracy that is lost when a feature's values are shuffled among each node's candidates."""
    rng, rows = np.random.default_rng(0), len(samples.values)
    nodes, whole = np.repeat(np.arange(len(samples)), samples.sizes), of_formula(formula, samples).top1
    orders = [np.lexsort((rng.random(rows), nodes)) for _ in range(repeats)]

    def without(feature: str, order: np.ndarray) -> float:
        scores = evaluate(formula, lambda name: samples.column(name)[order if name == feature else slice(None)], rows)
        return of_scores(scores, samples).top1

    return {name: whole - float(np.mean([without(name, order) for order in orders])) for name in formula.features}


def verdict(own: Accuracy, baselines: dict[str, Accuracy]) -> str:
    name, strongest = max(baselines.items(), key=lambda item: item[1].top1)
    points = 100 * (own.top1 - strongest.top1)
    if points < 0:
        return f"The formula loses to the {name} baseline, by {-points:.1f} points of top-1 accuracy."
    if points == 0:
        return f"The formula is no more accurate than the {name} baseline."
    return f"The formula is {points:.1f} points of top-1 accuracy ahead of the best baseline ({name})."


def report(formulas: Sequence[Formula], samples: Samples, ensemble: bool = False) -> dict[str, Any]:
    """The first formula beside the baselines, as plain values; with `ensemble`, also the vote of all."""
    own, baselines = of_formula(formulas[0], samples), of_baselines(samples)
    result = {"formula": str(formulas[0]), **asdict(own), "samples": len(samples), "verdict": verdict(own, baselines)}
    result["baselines"] = {name: asdict(value) for name, value in baselines.items()}
    if ensemble:
        result["ensemble"] = {"formulas": len(formulas), **asdict(of_ensemble(formulas, samples))}
    return result

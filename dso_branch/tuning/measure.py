"""What a solve in a heat cost: processor time, or counted work where that predicts the time, with less noise."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.optimize import nnls

from dso_branch.evaluation.objective import TIME, Objective
from dso_branch.solver.scip import CRASHED
from dso_branch.tuning.journal import Heat

GOOD_FIT = 0.9
_FEWEST_HEATS = 4
_FITTED_HEATS = 60


@dataclass(frozen=True)
class Measure:
    weights: np.ndarray | None = None
    """Of LP iterations, strong-branching iterations and nodes. None ranks by seconds."""
    fit: float | None = None
    """The share of the differences in time within heats that work explains."""
    objective: Objective = TIME

    def costs(self, heat: Heat) -> np.ndarray:
        """Logarithms of shifted seconds, so that a mean difference is a ratio of shifted geometric means."""
        seconds = np.array([outcome.seconds for outcome in heat.outcomes])
        if self.weights is not None and _countable(heat):
            counts, rest = _tree(heat)
            seconds = seconds - rest + _scaled(counts @ self.weights, rest)
        return self.objective.costs(heat.outcomes, seconds)


def choose_measure(heats: Sequence[Heat], wanted: str, objective: Objective = TIME) -> Measure:
    """Fit the weights of work to the times, with a scale for each heat: an iteration's time depends on the model."""
    heats = [heat for heat in heats if heat.compares and _countable(heat)][-_FITTED_HEATS:]
    if wanted == "seconds" or objective != TIME or len(heats) < _FEWEST_HEATS:
        return Measure(objective=objective)
    trees = [_tree(heat) for heat in heats]
    weights = 1 / np.maximum(np.vstack([counts for counts, _ in trees]).mean(axis=0), 1)
    for _ in range(5):
        relative = [
            counts * rest.sum() / (counts @ weights).sum() / (rest[:, None] + rest.mean()) for counts, rest in trees
        ]
        targets = np.concatenate([rest / (rest + rest.mean()) for _, rest in trees])
        weights = np.maximum(nnls(np.vstack(relative), targets)[0], 1e-12)
    work = Measure(weights)
    timed = np.concatenate([costs - costs.mean() for costs in map(Measure().costs, heats)])
    counted = np.concatenate([costs - costs.mean() for costs in map(work.costs, heats)])
    fit = float(1 - np.sum((timed - counted) ** 2) / max(np.sum(timed**2), 1e-12))
    return Measure(weights if wanted == "work" or fit >= GOOD_FIT else None, fit)


def _countable(heat: Heat) -> bool:
    statuses = [outcome.status for outcome in heat.outcomes]
    return len(statuses) > 1 and CRASHED not in statuses and any(outcome.finished for outcome in heat.outcomes)


def _tree(heat: Heat) -> tuple[np.ndarray, np.ndarray]:
    """Each solve's counts after the root, and its seconds without the root's and the formula's."""
    root, outcomes = heat.root, heat.outcomes
    assert root is not None
    counts = [
        (o.lp_iterations - root.lp_iterations, o.strong_iterations - root.strong_iterations, o.nodes) for o in outcomes
    ]
    rest = [solve.outcome.seconds - root.seconds - solve.formula_seconds for solve in heat.solves]
    return np.maximum(np.array(counts, float), (0, 0, 1)), np.maximum(rest, 1e-6)


def _scaled(work: np.ndarray, seconds: np.ndarray) -> np.ndarray:
    return work * seconds.sum() / work.sum()

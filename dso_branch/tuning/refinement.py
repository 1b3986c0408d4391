"""CMA-ES on a rule's constants and limits."""

import numpy as np
from cmaes import CMA

from dso_branch.solver.rule import Rule
from dso_branch.tuning.journal import Heat
from dso_branch.tuning.measure import Measure
from dso_branch.tuning.race import Proposal
from dso_branch.tuning.variants import Space

POPULATION = 8


class Refinement:
    """A generation is one heat for each worker, on cases of their own.

    CMA-ES uses only the ranks within a generation, so every comparison is paired, and no instance can be overfitted.
    The result is the distribution's mean, which averages over all heats, and never the luckiest sample.
    """

    def __init__(self, rule: Rule, seed: int, workers: int = 1) -> None:
        self._space, self._workers = Space(rule), workers
        self._optimiser = CMA(np.zeros(self._space.size), 0.6, seed=seed % 2**32, population_size=POPULATION)
        self._means = [np.zeros(self._space.size)]
        self._points: list[list[float]] = []
        self._told: list[list[list[float]]] = []
        self._costs: list[np.ndarray] = []

    def propose(self) -> Proposal:
        self._points = self._points or [self._optimiser.ask().tolist() for _ in range(POPULATION)]
        return [self._space.at(np.array(point)) for point in self._points], self._points

    def record(self, heat: Heat | None, measure: Measure, progress: float) -> None:
        """A heat that ends after its generation is left out: its points come from a distribution that has moved."""
        if heat is None or heat.points in self._told or np.shape(heat.points) != (POPULATION, self._space.size):
            return
        if heat.points != self._points:  # a stored heat that is played back
            self._points, self._costs = heat.points, []
        self._costs.append(measure.costs(heat))
        if len(self._costs) >= self._workers:
            self._optimiser.tell(list(zip(np.array(heat.points), np.mean(self._costs, axis=0), strict=True)))
            self._means.append(self._optimiser.mean.copy())
            self._told.append(heat.points)
            self._points, self._costs = [], []

    @property
    def generations(self) -> int:
        return len(self._means) - 1

    @property
    def winner(self) -> Rule:
        return self._space.at(np.mean(self._means[len(self._means) // 2 :], axis=0))

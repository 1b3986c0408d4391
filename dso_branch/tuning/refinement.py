"""CMA-ES on a rule's constants and limits."""

import numpy as np
from cmaes import CMA

from dso_branch.solver.rule import Rule
from dso_branch.tuning.heats import Entrant
from dso_branch.tuning.journal import Heat
from dso_branch.tuning.measure import Measure
from dso_branch.tuning.variants import Space

POPULATION = 8


class Refinement:
    """A generation is one heat, on a case of its own.

    CMA-ES uses only the ranks within a generation, so every comparison is paired, and no instance can be overfitted.
    The result is the distribution's mean, which averages over all heats, and never the luckiest sample.
    """

    over = False

    def __init__(self, rule: Rule, seed: int) -> None:
        self._space = Space(rule)
        self._optimiser = CMA(np.zeros(self._space.size), 0.6, seed=seed % 2**32, population_size=POPULATION)
        self._means = [np.zeros(self._space.size)]

    def propose(self) -> tuple[list[Entrant], list[list[float]]]:
        points = [self._optimiser.ask() for _ in range(POPULATION)]
        return [self._space.at(point) for point in points], [point.tolist() for point in points]

    def record(self, heat: Heat, measure: Measure, progress: float) -> None:
        if np.shape(heat.points) == (POPULATION, self._space.size):
            self._optimiser.tell(list(zip(np.array(heat.points), measure.costs(heat), strict=True)))
            self._means.append(self._optimiser.mean.copy())

    @property
    def generations(self) -> int:
        return len(self._means) - 1

    @property
    def winner(self) -> Rule:
        return self._space.at(np.mean(self._means[len(self._means) // 2 :], axis=0))

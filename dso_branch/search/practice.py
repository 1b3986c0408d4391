"""The search's second phase: it proposes formulas for real solves, and learns from what those cost."""

import math
from collections.abc import Sequence

import numpy as np

from dso_branch.data.samples import Samples
from dso_branch.formula.expression import Formula
from dso_branch.search.descriptors import Descriptors
from dso_branch.search.search import Search
from dso_branch.search.surrogate import Surrogate

FORMULAS = 12
"""So many are timed on each case."""
_BOLD, _PER_DRAW, _ITERATIONS = 0.6, 3, 2
_LEADERS = 0.25
"""The share of the places that goes to the best so far."""
_FINALS, _FINALISTS = (0.7, 1.0), (0.7, 0.35)
"""Between these shares of the practice, only the best are timed, and their share of the places falls so."""
_WORST = 1.0
"""A solve counts as at most this far behind, in logarithms, or a few hopeless formulas would decide the regression."""
_SEEDED = 2
_REMINDERS = 8
"""So many of the best in the solves join the population and the replay queue before each proposal."""


class Practice:
    def __init__(
        self, search: Search, nodes: Samples, imitators: Sequence[Formula], seeds: Sequence[Formula] = ()
    ) -> None:
        """`imitators` are the first phase's best formulas, the best first. `seeds` are timed on the first cases."""
        self.search, self.descriptors = search, Descriptors(nodes, search.vocabulary.features, imitators)
        self.seeds = [imitators[0], *seeds]
        self.tried = {imitators[0]: self.descriptors.of(imitators[:1])[0]}
        """The descriptors of each formula that has been solved with, and first those of the best imitator."""
        self.cases: list[tuple[list[int], np.ndarray]] = []
        self.metrics: dict[str, float] = {}
        """Of the search's last iteration."""
        self._surrogate: Surrogate | None = None

    @property
    def surrogate(self) -> Surrogate:
        self._surrogate = self._surrogate or Surrogate(np.array([*self.tried.values()]), self.cases)
        return self._surrogate

    @property
    def speedups(self) -> dict[Formula, float]:
        """The surrogate's estimates over the best imitator, the highest first."""
        gains = np.exp(self.surrogate.costs[0] - self.surrogate.costs).tolist()
        return dict(sorted(zip(self.tried, gains, strict=True), key=lambda pair: -pair[1]))

    def propose(self, progress: float = 0.0) -> list[Formula]:
        """The leaders, the best first, and until the finals the best formulas under ever bolder draws."""
        search, ranked = self.search, [*self.speedups]
        if progress > _FINALS[0] and len(ranked) > 1:
            return self.descriptors.distinct(ranked, max(round(np.interp(progress, _FINALS, _FINALISTS) * FORMULAS), 2))
        chosen = self.descriptors.distinct(ranked, int(_LEADERS * FORMULAS))
        if len(self.cases) < _SEEDED:
            chosen = self.descriptors.distinct([*chosen, *self.seeds], FORMULAS - _PER_DRAW)
        draws = math.ceil((FORMULAS - len(chosen)) / _PER_DRAW)
        # Once the search has settled, cautious draws give too few formulas that differ, and bolder ones fill up.
        for boldness in np.arange(2 * draws) * _BOLD / max(draws - 1, 1):
            if len(chosen) == FORMULAS:
                break
            labelled = self.descriptors.labelled(self.surrogate.draw(search.loop.rng, boldness))
            found, self.metrics = search.pursue(*labelled, ranked[:_REMINDERS], _ITERATIONS)
            chosen = self.descriptors.distinct([*chosen, *found], min(len(chosen) + _PER_DRAW, FORMULAS))
        return chosen

    def record(self, formulas: Sequence[Formula], costs: np.ndarray) -> None:
        self.tried |= dict(zip(formulas, self.descriptors.of(formulas), strict=True))
        rows = [[*self.tried].index(formula) for formula in formulas]
        self.cases.append((rows, np.minimum(costs, costs.min() + _WORST)))
        self._surrogate = None

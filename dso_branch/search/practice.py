"""The search's second phase: it proposes formulas for real solves, and learns from what those cost.

The surrogate chooses which new formulas are worth a solve. By successive halving, the best of them get further ones.
"""

import math
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from dso_branch.data.samples import Samples
from dso_branch.formula.expression import Formula
from dso_branch.search.descriptors import Descriptors
from dso_branch.search.search import Search
from dso_branch.search.surrogate import Surrogate

FORMULAS = 12
"""So many are timed on each case."""
_BOLD, _PER_DRAW, _ITERATIONS = 0.6, 3, 2
_RUNGS = (1, 3, 9, 27)
"""Numbers of cases. Of the formulas that have reached one, the best third goes on to the next."""
_FINALS, _FINALISTS = (0.75, 1.0), (0.7, 0.35)
"""Between these shares of the practice, only the best are timed, and their share of the places falls so."""
_WORST = 1.0
"""A solve counts as at most this far behind, in logarithms, or a few hopeless formulas would decide the regression."""
_REMINDERS = 8
"""So many of the best in the solves join the population and the replay queue before each proposal."""


class Practice:
    def __init__(
        self, search: Search, nodes: Samples, imitators: Sequence[Formula], seeds: Sequence[Formula] = ()
    ) -> None:
        """`imitators` are the first phase's best formulas, the best first. `seeds` are timed on the first cases."""
        self.search, self.descriptors = search, Descriptors(nodes, search.vocabulary.features, imitators)
        self.seeds = list(dict.fromkeys([imitators[0], *seeds]))
        self.timings = Counter[Formula]()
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

    @property
    def proven(self) -> list[Formula]:
        """The best first, but those that few cases have tested come after the others."""
        enough = min(max(self.timings.values(), default=0), _RUNGS[1])
        return sorted(self.speedups, key=lambda formula: self.timings[formula] < enough)

    def propose(self, progress: float = 0.0) -> list[Formula]:
        """The leader, those that have earned another case, and until the finals new ones under ever bolder draws."""
        search = self.search
        ranked = self.proven
        if progress > _FINALS[0] and len(ranked) > 1:
            count = max(round(np.interp(progress, _FINALS, _FINALISTS) * FORMULAS), 2)
            return self.descriptors.distinct(list(dict.fromkeys([ranked[0], *self.speedups])), count)
        untimed_seeds = [seed for seed in self.seeds if not self.timings[seed]]
        chosen = self.descriptors.distinct([ranked[0], *untimed_seeds, *self._promoted()], FORMULAS - _PER_DRAW)
        draws = math.ceil((FORMULAS - len(chosen)) / _PER_DRAW)
        # Once the search has settled, cautious draws give too few formulas that differ, and bolder ones fill up.
        for boldness in np.arange(2 * draws) * _BOLD / max(draws - 1, 1):
            if len(chosen) == FORMULAS:
                break
            labelled = self.descriptors.labelled(self.surrogate.draw(search.loop.rng, boldness))
            found, self.metrics = search.pursue(*labelled, ranked[:_REMINDERS], _ITERATIONS)
            new = [formula for formula in found if formula not in self.tried]
            chosen = self.descriptors.distinct([*chosen, *new], min(len(chosen) + _PER_DRAW, FORMULAS))
        return chosen

    def record(self, formulas: Sequence[Formula], costs: np.ndarray) -> None:
        self.tried |= dict(zip(formulas, self.descriptors.of(formulas), strict=True))
        rows = [[*self.tried].index(formula) for formula in formulas]
        self.cases.append((rows, np.minimum(costs, costs.min() + _WORST)))
        self.timings.update(formulas)
        self._surrogate = None

    def reinforce(self, formulas: Sequence[Formula]) -> None:
        """Trains the agent on formulas that were just timed. A return is what all of a formula's solves say of it."""
        speedups = self.speedups
        self.search.loop.reinforce({formula: math.log(speedups[formula]) for formula in formulas})

    def _promoted(self) -> list[Formula]:
        """Those from the higher rungs first."""
        ranked = list(self.speedups)
        found = []
        for rung, next_rung in reversed(list(pairwise(_RUNGS))):
            reached = [formula for formula in ranked if self.timings[formula] >= rung]
            best_third = reached[: math.ceil(len(reached) / 3)]
            found += [formula for formula in best_third if self.timings[formula] < next_rung]
        return found

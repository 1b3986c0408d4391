"""The search's second phase: it proposes formulas for real solves, and learns from what those cost.

The surrogate chooses which new formulas are worth a solve. By successive halving, the best of them get further ones.
"""

import math
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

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
_LIST_WEIGHT = 3.0
"""A shortlist may matter so many times as much as one feature of the picks does."""
_REMINDERS = 8
"""So many of the best in the solves join the population and the replay queue before each proposal."""


class Trial(NamedTuple):
    """What is timed: a formula, and the length of the list that it names."""

    formula: Formula
    shortlist: int = 1


class Practice:
    def __init__(
        self,
        search: Search,
        nodes: Samples,
        imitators: Sequence[Formula],
        seeds: Sequence[Trial] = (),
        lengths: Sequence[int] = (1,),
    ) -> None:
        """`imitators` are the first phase's best formulas, the best first. `seeds` are timed on the first cases."""
        self.search = search
        self.descriptors = Descriptors(nodes, search.vocabulary.features, imitators)
        self.lengths = lengths
        imitator = Trial(imitators[0], lengths[0])
        self.seeds = list(dict.fromkeys([imitator, *seeds]))
        self.timings = Counter[Trial]()
        self.tried = self._described([imitator])
        """The descriptors of each that has been timed, and first those of the best imitator."""
        self.cases: list[tuple[list[int], np.ndarray]] = []
        self.metrics: dict[str, float] = {}
        """Of the search's last iteration."""
        self._surrogate: Surrogate | None = None

    @property
    def surrogate(self) -> Surrogate:
        self._surrogate = self._surrogate or Surrogate(np.array(list(self.tried.values())), self.cases)
        return self._surrogate

    @property
    def speedups(self) -> dict[Trial, float]:
        """The surrogate's estimates over the best imitator, the highest first."""
        gains = np.exp(self.surrogate.costs[0] - self.surrogate.costs).tolist()
        return dict(sorted(zip(self.tried, gains, strict=True), key=lambda pair: -pair[1]))

    @property
    def proven(self) -> list[Trial]:
        """The best first, but those that few cases have tested come after the others."""
        enough = min(max(self.timings.values(), default=0), _RUNGS[1])
        return sorted(self.speedups, key=lambda trial: self.timings[trial] < enough)

    def propose(self, progress: float = 0.0) -> list[Trial]:
        """The leader, those that have earned another case, and until the finals new ones under ever bolder draws."""
        ranked = self.proven
        leader = ranked[0]
        if progress > _FINALS[0] and len(ranked) > 1:
            count = max(round(np.interp(progress, _FINALS, _FINALISTS) * FORMULAS), 2)
            return self.distinct([leader, *self.speedups], count)
        other_lengths = [Trial(leader.formula, length) for length in self.lengths]
        untimed = [trial for trial in (*self.seeds, *other_lengths) if not self.timings[trial]]
        chosen = self.distinct([leader, *untimed, *self._promoted()], max(FORMULAS - _PER_DRAW, 1))
        reminders = [trial.formula for trial in ranked[:_REMINDERS]]
        draws = math.ceil((FORMULAS - len(chosen)) / _PER_DRAW)
        # Once the search has settled, cautious draws give too few formulas that differ, and bolder ones fill up.
        for boldness in np.arange(2 * draws) * _BOLD / max(draws - 1, 1):
            if len(chosen) == FORMULAS:
                break
            weights = self.surrogate.draw(self.search.loop.rng, boldness)
            found, self.metrics = self.search.pursue(*self.descriptors.labelled(weights[1:]), reminders, _ITERATIONS)
            new = [Trial(formula, leader.shortlist) for formula in found]
            untried = [trial for trial in new if trial not in self.tried]
            chosen = self.distinct([*chosen, *untried], min(len(chosen) + _PER_DRAW, FORMULAS))
        return chosen

    def record(self, trials: Sequence[Trial], costs: np.ndarray) -> None:
        self.tried |= self._described(trials)
        order = list(self.tried)
        self.cases.append(([order.index(trial) for trial in trials], np.minimum(costs, costs.min() + _WORST)))
        self.timings.update(trials)
        self._surrogate = None

    def reinforce(self, trials: Sequence[Trial]) -> None:
        """Trains the agent on formulas that were just timed. A return is what all of a formula's solves say of it."""
        returns: dict[Formula, float] = {}
        for trial, speedup in self.speedups.items():
            if trial in trials:
                returns.setdefault(trial.formula, math.log(speedup))
        self.search.loop.reinforce(returns)

    def distinct(self, trials: Sequence[Trial], count: int) -> list[Trial]:
        """The first so many, without those that pick much like an earlier one of their length."""
        kept = set()
        for length in {trial.shortlist for trial in trials}:
            formulas = [trial.formula for trial in trials if trial.shortlist == length]
            kept |= {Trial(formula, length) for formula in self.descriptors.distinct(formulas, count)}
        return [trial for trial in dict.fromkeys(trials) if trial in kept][:count]

    def _described(self, trials: Sequence[Trial]) -> dict[Trial, np.ndarray]:
        """Whether it names a list comes first, and then its formula's descriptors."""
        has_list = [_LIST_WEIGHT * (trial.shortlist > 1) for trial in trials]
        rows = np.column_stack([has_list, self.descriptors.of([trial.formula for trial in trials])])
        return dict(zip(trials, rows, strict=True))

    def _promoted(self) -> list[Trial]:
        """Those from the higher rungs first."""
        ranked = list(self.speedups)
        found = []
        for rung, next_rung in reversed(list(pairwise(_RUNGS))):
            reached = [trial for trial in ranked if self.timings[trial] >= rung]
            best_third = reached[: math.ceil(len(reached) / 3)]
            found += [trial for trial in best_third if self.timings[trial] < next_rung]
        return found

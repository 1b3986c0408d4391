"""What the heats so far say about the time of the next ones, and so about their limit and their size."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dso_branch.tuning.journal import Heat
from dso_branch.tuning.race import FEWEST_HEATS

_FEWEST_ENTRANTS = 3


@dataclass(frozen=True)
class Pace:
    heats: Sequence[Heat]
    budget: float
    time_limit: float | None
    """The user's."""
    may_shorten: bool = True

    @property
    def mostly_finish(self) -> bool:
        finished = [any(outcome.finished for outcome in heat.outcomes) for heat in self.heats if heat.root]
        return 2 * sum(finished) > len(finished)

    @property
    def limit(self) -> float:
        """Of one solve. Solve times have heavy tails, and one hard instance must not cost a race its time."""
        if self.time_limit:
            return self.time_limit
        least, most = min(self.budget / 4, max(self.budget / 20, 15)), self.budget / 4
        if not (branched := [heat for heat in self.heats if heat.root]):
            stopped = [outcome.seconds for heat in self.heats for outcome in heat.outcomes if not outcome.finished]
            return float(np.clip(2 * max(stopped, default=0), max(least, self.budget / 8), 2 * most))
        if not self.mostly_finish:
            return max(least, 2 * self._root)
        fastest = [min(outcome.seconds for outcome in heat.outcomes) for heat in branched]
        return float(np.clip(3 * np.median(fastest), least, most))

    def heat_seconds(self, entrants: int, limit: float = np.inf, formulas: bool = True) -> float:
        """The expected time of a heat of rules with formulas, or without; 0 at first."""
        trees = [
            max(min(outcome.seconds, limit) - heat.root.seconds, 0)
            for heat in self.heats
            for entrant, outcome in zip(heat.entrants, heat.outcomes, strict=False)
            if heat.root and bool(entrant.formula) == formulas
        ]
        return float(self._root + entrants * np.mean(trees)) if trees else 0.0

    def plan(self, entrants: int, seconds: float) -> tuple[int, float]:
        """How many of the entrants so many workers' seconds can tell apart, and under which limit.

        Where whole solves are too dear, a few entrants get a shorter limit, and are ranked by how far they come.
        """
        limit, each = self.limit, seconds / (FEWEST_HEATS + 1)
        size = next((size for size in range(entrants, 1, -1) if 0 < self.heat_seconds(size, limit) <= each), 1)
        for fewest in range(min(entrants, _FEWEST_ENTRANTS), size, -1):
            if self.may_shorten and self._root and (tree := (each - self._root) / fewest) >= self._root / 4:
                return fewest, min(limit, self._root + tree)
        return size, limit

    @property
    def _root(self) -> float:
        return float(np.mean([heat.root.seconds for heat in self.heats if heat.root] or 0.0))

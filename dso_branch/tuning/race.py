"""A race: entrants solve the same cases, and those that fall behind are dropped."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.special import stdtrit

from dso_branch.solver.rule import Rule
from dso_branch.tuning.journal import Heat
from dso_branch.tuning.measure import Measure

FEWEST_HEATS = 3
"""Fewer decide nothing."""
_CONFIDENCE = 0.95
_LAST_FEW = 3
_SLIGHT = 0.05
"""A steady deficit below this drops nobody: one large tree can outweigh that of many small ones."""
_TIMED_ENOUGH = 0.15
"""Of the timing's time. One easy model would let in a field so large that a usual one takes the whole race's time."""


Proposal = tuple[list[Rule], list[list[float]]]
"""A heat's entrants, and an optimiser's vector behind each."""


class Timing:
    """A rule beside SCIP's own branching, in a few heats that come to branch: the races are sized by their times.

    Like every stage, it proposes heats, or None for now, and records each heat, or None if it showed nothing.
    """

    def __init__(self, entrants: list[Rule]) -> None:
        self.entrants, self.timed, self.over = entrants, 0, False
        self.lead = 0.0
        """Of the first entrant over the second."""

    def propose(self) -> Proposal | None:
        return None if self.over else (self.entrants, [])

    def record(self, heat: Heat | None, measure: Measure, progress: float) -> None:
        if heat is not None:
            self.timed, self.lead = self.timed + 1, self.lead + float(np.diff(measure.costs(heat))[0])
        self.over = self.timed >= (1 if progress >= _TIMED_ENOUGH else FEWEST_HEATS)


class Race:
    """The first entrant is the incumbent. A challenger must beat it by `margin` standard errors.

    The `reference` runs for comparison, and cannot win.
    """

    def __init__(self, entrants: Sequence[Rule], margin: float = 0.0, reference: Rule | None = None) -> None:
        self.entrants, self.margin, self.reference = list(dict.fromkeys(entrants)), margin, reference
        self.alive = list(self.entrants)
        """Best first."""
        self.heats: list[Heat] = []
        self._measure = Measure()

    def propose(self) -> Proposal | None:
        return (list(self.alive), []) if len(set(self.alive) - {self.reference}) > 1 else None

    def record(self, heat: Heat | None, measure: Measure, progress: float) -> None:
        """`progress` is the share of the race's time that is spent. The field narrows with it in any case."""
        if heat is None or not set(self.alive) <= set(heat.entrants):
            return
        self.heats.append(heat)
        self._measure = measure
        if len(self.heats) < FEWEST_HEATS:
            return
        self.alive = [self.alive[i] for i in np.argsort(self._costs(self.alive).mean(axis=0), kind="stable")]
        # Entrants are held against the best that can win. So while the reference leads, the others still race.
        behind = self._costs(self.alive) - self._costs([self._leader])
        lost = behind.mean(axis=0) > np.maximum(
            stdtrit(len(behind) - 1, _CONFIDENCE) * _standard_error(behind), _SLIGHT
        )
        field = len(self.entrants)
        room = max(math.ceil(field * min(_LAST_FEW / field, 1) ** min(1.5 * progress, 1)), 2)
        kept = [entrant for entrant, out in zip(self.alive, lost, strict=True) if not out]
        # Lack of room must not take out an incumbent that its margin protects.
        self.alive = kept[:room] + [each for each in kept[room:] if self.margin and each == self.entrants[0]]

    @property
    def winner(self) -> Rule:
        incumbent, leader = self.entrants[0], self._leader
        if incumbent in self.alive and incumbent != leader:
            lead = self._costs([incumbent]) - self._costs([leader])
            if lead.mean() <= self.margin * _standard_error(lead)[0]:
                return incumbent
        return leader

    @property
    def _leader(self) -> Rule:
        return next(entrant for entrant in self.alive if entrant != self.reference)

    def standings(self) -> list[dict[str, Any]]:
        """For each entrant, its heats and its speed relative to the winner's on those."""
        winner, rows = self.winner, []
        for entrant in self.entrants:
            ran = [heat for heat in self.heats if entrant in heat.entrants]
            behind = [np.diff(self._row(heat, [winner, entrant]))[0] for heat in ran]
            speed = float(np.exp(-np.mean(behind))) if ran else None
            rows.append(
                {"rule": entrant.definition if entrant.formula else None, "heats": len(ran), "relative_speed": speed}
            )
        return rows

    def _costs(self, entrants: Sequence[Rule]) -> np.ndarray:
        return np.array([self._row(heat, entrants) for heat in self.heats])

    def _row(self, heat: Heat, entrants: Sequence[Rule]) -> np.ndarray:
        return self._measure.costs(heat)[[heat.entrants.index(entrant) for entrant in entrants]]


def _standard_error(differences: np.ndarray) -> np.ndarray:
    return differences.std(axis=0, ddof=1) / np.sqrt(len(differences))

"""A race: entrants solve the same cases, and those that fall behind are dropped."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.special import stdtrit

from dso_branch.solver.rule import Rule
from dso_branch.tuning.heats import Entrant
from dso_branch.tuning.journal import Heat
from dso_branch.tuning.measure import Measure

FEWEST_HEATS = 3
"""Fewer decide nothing."""
_CONFIDENCE = 0.95
_LAST_FEW = 3
_SLIGHT = 0.05
"""A steady deficit below this drops nobody: one large tree can outweigh that of many small ones."""


class Timing:
    """A rule beside the default, until one heat is complete: the races are sized by its times."""

    def __init__(self, rule: Rule) -> None:
        self.rule, self.over = rule, False

    def propose(self) -> tuple[list[Entrant], list[list[float]]]:
        return [self.rule, None], []

    def record(self, heat: Heat, measure: Measure, progress: float) -> None:
        self.over = True


class Race:
    """The first entrant is the incumbent, and a rule. A challenger must beat it by `margin` standard errors."""

    def __init__(self, entrants: Sequence[Entrant], margin: float = 0.0) -> None:
        self.entrants, self.margin = list(dict.fromkeys(entrants)), margin
        self.alive = list(self.entrants)
        """Best first."""
        self.heats: list[Heat] = []
        self._measure = Measure()

    @property
    def over(self) -> bool:
        return sum(entrant is not None for entrant in self.alive) < 2

    def propose(self) -> tuple[list[Entrant], list[list[float]]]:
        return list(self.alive), []

    def record(self, heat: Heat, measure: Measure, progress: float) -> None:
        """`progress` is the share of the race's time that is spent. The field narrows with it in any case."""
        if not set(self.alive) <= set(heat.entrants):
            return
        self.heats.append(heat)
        self._measure = measure
        if len(self.heats) < FEWEST_HEATS:
            return
        costs = self._costs(self.alive)
        order = np.argsort(costs.mean(axis=0), kind="stable")
        rules = [self.alive[i] for i in order if self.alive[i] is not None]
        # Entrants are held against the best rule. So while the default leads, it stays and the rules still race.
        behind = costs - costs[:, [self.alive.index(rules[0])]]
        lost = behind.mean(axis=0) > np.maximum(stdtrit(len(costs) - 1, _CONFIDENCE) * _standard_error(behind), _SLIGHT)
        field = len(self.entrants)
        room = math.ceil(field * min(_LAST_FEW / field, 1) ** min(1.5 * progress, 1))
        kept = [self.alive[i] for i in order if not lost[i]]
        self.alive = kept[: max(room, 2)]

    @property
    def winner(self) -> Rule:
        incumbent = self.entrants[0]
        leader = next(entrant for entrant in self.alive if entrant is not None)
        if incumbent is not None and incumbent in self.alive and incumbent != leader:
            lead = self._costs([incumbent]) - self._costs([leader])
            if lead.mean() <= self.margin * _standard_error(lead)[0]:
                return incumbent
        return leader

    def standings(self) -> list[dict[str, Any]]:
        """For each entrant, its heats and its speed relative to the winner's on those."""
        winner, rows = self.winner, []
        for entrant in self.entrants:
            ran = [heat for heat in self.heats if entrant in heat.entrants]
            behind = [np.diff(self._row(heat, [winner, entrant]))[0] for heat in ran]
            speed = float(np.exp(-np.mean(behind))) if ran else None
            rows.append({"rule": entrant and entrant.definition, "heats": len(ran), "relative_speed": speed})
        return rows

    def _costs(self, entrants: Sequence[Entrant]) -> np.ndarray:
        return np.array([self._row(heat, entrants) for heat in self.heats])

    def _row(self, heat: Heat, entrants: Sequence[Entrant]) -> np.ndarray:
        return self._measure.costs(heat)[[heat.entrants.index(entrant) for entrant in entrants]]


def _standard_error(differences: np.ndarray) -> np.ndarray:
    return differences.std(axis=0, ddof=1) / np.sqrt(len(differences))

"""What makes one solve of a case better than another, whether or not they finished."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from dso_branch.evaluation.outcome import PROVED, Outcome


@dataclass(frozen=True)
class Objective:
    """The time to finish."""

    shift: float = 1.0
    """Added to each time before its logarithm is taken, so that the quickest solves do not dominate a mean."""
    name: ClassVar[str] = "time"
    shares_roots: ClassVar[bool] = True
    floor: ClassVar[float] = 1e-9
    """The least that a mean counts as in a factor, which would otherwise be infinite."""

    def costs(self, outcomes: Sequence[Outcome]) -> np.ndarray:
        """For choosing, never for a verdict: logarithms, so that a mean difference is a ratio of geometric means.

        An unfinished solve counts as the slowest one and as much again, and that second part grows or shrinks with
        the gap that it left, relative to the other unfinished ones.
        """
        seconds = np.array([outcome.seconds for outcome in outcomes], float)
        if unfinished := [at for at, outcome in enumerate(outcomes) if not outcome.finished]:
            gaps = _gaps([outcomes[at] for at in unfinished])
            seconds[unfinished] = seconds.max() * (1 + gaps / gaps.mean())
        return np.log(seconds + self.shift)

    def compares(self, outcomes: Sequence[Outcome]) -> bool:
        """Whether the outcomes show anything: one finished, or they got unequally far."""
        return any(outcome.finished for outcome in outcomes) or len(set(_gaps(outcomes))) > 1

    def reported(self, own: Outcome, reference: Outcome) -> float:
        """For a verdict. A solve that hit a limit cannot beat the reference, and ties with it if that hit one too."""
        if own.finished:
            return own.seconds
        return max(own.seconds, reference.seconds) if reference.finished else reference.seconds

    def rank(self, outcome: Outcome) -> tuple[bool, float]:
        return not outcome.finished, outcome.seconds


@dataclass(frozen=True)
class Gap(Objective):
    """SCIP's gap when the solve ends: at most 100% with a solution, and 200% without."""

    shift: float = 1e-4
    name = "gap"
    floor = 1e-4

    def costs(self, outcomes: Sequence[Outcome]) -> np.ndarray:
        """Among solves that finish, the quicker is better."""
        times = np.array([outcome.seconds + 1 for outcome in outcomes])
        finished = np.array([outcome.finished for outcome in outcomes])
        return np.log((_gaps(outcomes) * ~finished + self.shift) * np.where(finished, times / times.max(), 1))

    def reported(self, own: Outcome, reference: Outcome) -> float:
        if own.status in PROVED:
            return 0.0
        return capped_gap(own.gap, own.objective is not None)


def capped_gap(gap: float | None, has_solution: bool) -> float:
    if not has_solution:
        return 2.0
    return 1.0 if gap is None else min(gap, 1.0)


@dataclass(frozen=True)
class Integral(Objective):
    """SCIP's primal-dual integral: the gap in percent, summed over the seconds of the solve."""

    name = "integral"
    shares_roots = False  # SCIP's clock, and so its integral, would run on while the other trees are searched

    def costs(self, outcomes: Sequence[Outcome]) -> np.ndarray:
        """The integral counts any gap over 100% as 100%, so among such solves the one that got further is better."""
        values = np.array([outcome.primal_dual_integral for outcome in outcomes])
        values[[*map(_cut_short, outcomes)]] = 2 * values.max()
        beyond = np.where([outcome.finished for outcome in outcomes], 1, np.maximum(_gaps(outcomes), 1))
        return np.log(values * beyond + self.shift)

    def compares(self, outcomes: Sequence[Outcome]) -> bool:
        return len(set(self.costs(outcomes))) > 1

    def reported(self, own: Outcome, reference: Outcome) -> float:
        """A solve that stops on nodes or memory stops adding to its integral, so it cannot beat the reference."""
        if not _cut_short(own):
            return own.primal_dual_integral
        return max(own.primal_dual_integral, reference.primal_dual_integral)


def _cut_short(outcome: Outcome) -> bool:
    return not outcome.finished and outcome.status != "timelimit"


TIME = Objective()
OBJECTIVES = {each.name: each for each in (TIME, Gap(), Integral())}


def _gaps(outcomes: Sequence[Outcome]) -> np.ndarray:
    """Positive, and under 1 where solution and bound have one sign.

    Where they do not, it is their distance over the least such distance. A solve without a solution is behind all of
    those, by the distance of its bound to the best one.
    """

    def apart(a: float, b: float) -> float:
        return min(abs(a - b) / max(abs(a), abs(b), 1e-9), 1.0)

    ends = [(own.objective, own.bound) for own in outcomes if own.objective is not None and own.bound is not None]
    widths = [abs(a - b) for a, b in ends if apart(a, b) == 1] or [1.0]
    worst, bounds = max(widths) / min(widths), [own.bound for own in outcomes if own.bound is not None]

    def gap(own: Outcome) -> float:
        if own.bound is None:
            return 3 * worst
        if own.objective is None:
            return worst * (2 + apart(own.bound, min(bounds) if own.maximising else max(bounds)))
        relative = apart(own.objective, own.bound)
        return relative if relative < 1 else abs(own.objective - own.bound) / min(widths)

    return np.array([max(gap(outcome), 1e-9) for outcome in outcomes])

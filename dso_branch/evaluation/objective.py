"""What makes one solve of a case better than another, whether or not they finished."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dso_branch.evaluation.outcome import Outcome


@dataclass(frozen=True)
class Objective:
    """The time to finish."""

    shift: float = 1.0
    """Added to each time before its logarithm is taken, so that the quickest solves do not dominate a mean."""

    def costs(self, outcomes: Sequence[Outcome], seconds: np.ndarray | None = None) -> np.ndarray:
        """For choosing, never for a verdict: logarithms, so that a mean difference is a ratio of geometric means.

        `seconds` stand in for the outcomes' own. An unfinished solve counts as the slowest one and as much again,
        and that second part grows or shrinks with the gap that it left, relative to the other unfinished ones.
        """
        seconds = np.maximum([outcome.seconds for outcome in outcomes] if seconds is None else seconds, 0.0)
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


TIME = Objective()


def _gaps(outcomes: Sequence[Outcome]) -> np.ndarray:
    """Positive, and at most 1 with a solution. Without one, 1 and the distance to the best of the bounds."""

    def apart(a: float, b: float) -> float:
        return min(abs(a - b) / max(abs(a), abs(b), 1e-9), 1.0)

    def gap(own: Outcome) -> float:
        if own.bound is None:
            return 2.0
        if own.objective is not None:
            return apart(own.objective, own.bound)
        bounds = [other.bound for other in outcomes if other.bound is not None]
        return 1 + apart(own.bound, min(bounds) if own.maximising else max(bounds))

    return np.array([max(gap(outcome), 1e-9) for outcome in outcomes])

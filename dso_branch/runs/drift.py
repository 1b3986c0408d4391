"""Whether the latest recorded models still resemble those that a rule was checked on."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from dso_branch.evaluation.outcome import FINISHED
from dso_branch.runs.recorded import Record
from dso_branch.runtime.progress import counted
from dso_branch.solver.rule import Safeguard

WINDOW = 14
"""Solves."""
_CHANCE = 0.005
"""Of so many unusual solves without any drift. It is small, because the question is asked anew every day."""
_HARD, _OTHER_SIZE = 3.0, 1.25
"""Factors: of the median work in the check, and beyond the known sizes."""
_OFTEN, _SELDOM = 1 / 3, 0.1
"""The shares of a series' models that may be hard, or of another shape, without any drift."""


@dataclass(frozen=True)
class Checked:
    rule: str
    """Its `rule_key`. The work of other rules says nothing."""
    sizes: Safeguard
    work: Sequence[float]


@dataclass(frozen=True)
class Drift:
    drifted: bool
    finding: str


def drift(records: Sequence[Record], checked: Checked) -> Drift:
    if not (recent := records[-WINDOW:]):
        return Drift(False, "No solve is recorded, so nothing is known about recent models")
    own, causes = [each for each in recent if each.rule == checked.rule], list[str]()
    hard = max(_HARD * np.median(checked.work), np.quantile(checked.work, 1 - _OFTEN)) if checked.work else math.inf
    signs: list[tuple[Sequence[Record], Callable[[Record], bool], float, str]] = [
        (recent, lambda each: _other_size(each, checked.sizes), _SELDOM, "were of another size"),
        (recent, lambda each: each.matched is not None and each.matched < 0.5, _SELDOM, "had unknown variables"),
        (own, lambda each: each.work > hard, _OFTEN, f"took over {_HARD:g} times the usual work"),
        (own, lambda each: not each.has_solution and each.status not in FINISHED, _OFTEN, "ended with no solution"),
    ]
    for among, unusual, share, cause in signs:
        if _tail(count := sum(map(unusual, among)), len(among), share) < _CHANCE:
            causes.append(f"{count} of the last {len(among)} {cause}")
    if causes:
        return Drift(True, f"Recent models differ from those that the rule was checked on: {', and '.join(causes)}")
    if _OFTEN ** len(own) >= _CHANCE or not (checked.work or checked.sizes.variables):
        known = counted(len(own), "recorded solve") if checked.work or checked.sizes.variables else "no check"
        return Drift(False, f"This rule has {known}, which is too little to tell whether the models have changed")
    return Drift(False, f"The last {len(recent)} models resemble those that the rule was checked on")


def _other_size(record: Record, known: Safeguard) -> bool:
    pairs = ((record.variables, known.variables), (record.constraints, known.constraints))
    return any(span and not span[0] / _OTHER_SIZE <= count <= span[1] * _OTHER_SIZE for count, span in pairs)


def _tail(count: int, draws: int, share: float) -> float:
    """The binomial chance of `count` or more."""
    return sum(math.comb(draws, k) * share**k * (1 - share) ** (draws - k) for k in range(count, draws + 1))

"""Whether the latest recorded solves still go as those of the rule's check did."""

import math
import statistics
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from dso_branch.evaluation.objective import capped_gap
from dso_branch.evaluation.outcome import FINISHED, Outcome
from dso_branch.runs.recorded import Record
from dso_branch.runtime.progress import counted
from dso_branch.solver.rule import Safeguard

WINDOWS = (14, 28)
"""Numbers of solves. The shorter sees a sudden change soon, and the longer one that touches only some days."""
_FEWEST = 5
_CHANCE = 0.01
"""Of Fisher's exact test. On such small counts its true level is far lower, as a question that is asked daily needs."""
_RISE = 0.4
"""The least rise in the share of unusual solves that is worth a renewal."""
_FAR = 3.0
"""Times the check's median, for a solve to be unusual."""
_OTHER_SIZE = 1.25
_SURE = 16
"""A model's size and names are no matter of luck, so what is known of them counts as so many usual models."""


@dataclass(frozen=True)
class Checked:
    """What the check saw of the rule that solves get."""

    rule: str
    """Its `rule_key`. The solves of other rules say nothing about its work."""
    sizes: Safeguard
    outcomes: Sequence[Outcome]
    models: int
    """Further seeds of a model are no further evidence."""
    objective: str = "time"


@dataclass(frozen=True)
class Drift:
    drifted: bool
    finding: str


@dataclass(frozen=True)
class _Sign:
    """One way in which a solve can be unusual."""

    words: str
    recorded: Sequence[bool]
    checked: int
    """The number of the check's models that showed it."""
    models: int


def drift(records: Sequence[Record], checked: Checked) -> Drift:
    if not records:
        return Drift(False, "No solve is recorded, so nothing is known about recent models")
    recent = records[-max(WINDOWS) :]
    of_rule = [record for record in recent if record.rule == checked.rule]
    signs = [*_signs_of_models(recent, checked.sizes), *_signs_of_solves(of_rule, checked)]
    if causes := [cause for cause in map(_cause, signs) if cause]:
        return Drift(True, f"Recent models differ from those that the rule was checked on: {', and '.join(causes)}")
    has_check = bool(checked.outcomes or checked.sizes.variables)
    if len(of_rule) < _FEWEST or not has_check:
        known = counted(len(of_rule), "recorded solve") if has_check else "no check"
        return Drift(False, f"This rule has {known}, which is too little to tell whether the models have changed")
    return Drift(False, f"The last {len(recent)} models resemble those that the rule was checked on")


def _cause(sign: _Sign) -> str | None:
    def rise(latest: Sequence[bool]) -> float:
        return statistics.fmean(latest) - sign.checked / sign.models

    # The longer window may still hold a spell that is over.
    if len(sign.recorded) < _FEWEST or rise(sign.recorded[-min(WINDOWS) :]) < _RISE / 2:
        return None
    for window in WINDOWS:
        latest = sign.recorded[-window:]
        if rise(latest) >= _RISE and _fisher(sum(latest), len(latest), sign.checked, sign.models) < _CHANCE:
            return f"{sum(latest)} of the last {len(latest)} {sign.words}"
    return None


def _signs_of_models(records: Sequence[Record], sizes: Safeguard) -> Iterator[_Sign]:
    def is_outside(count: int, known: tuple[int, int] | None) -> bool:
        return known is not None and not known[0] / _OTHER_SIZE <= count <= known[1] * _OTHER_SIZE

    other_size = [
        is_outside(record.variables, sizes.variables) or is_outside(record.constraints, sizes.constraints)
        for record in records
    ]
    yield _Sign("were of another size", other_size, 0, _SURE)
    unknown = [record.matched is not None and record.matched < 0.5 for record in records]
    yield _Sign("had unknown variables", unknown, 0, _SURE)


def _signs_of_solves(records: Sequence[Record], checked: Checked) -> Iterator[_Sign]:
    """Work stands in for time, since it carries over between machines."""
    outcomes = checked.outcomes
    if not outcomes:
        return

    def sign(words: str, recorded: list[bool], in_check: list[bool]) -> _Sign:
        return _Sign(words, recorded, round(statistics.fmean(in_check) * checked.models), checked.models)

    def far_above(words: str, recorded: list[float], in_check: list[float]) -> _Sign:
        far = _FAR * statistics.median(in_check)
        return sign(words, [value > far for value in recorded], [value > far for value in in_check])

    yield sign(
        "needed the safeguard",
        [record.fell_back is not None for record in records],
        [outcome.fell_back is not None for outcome in outcomes],
    )
    yield sign(
        "ended with no solution",
        [record.status not in FINISHED and not record.has_solution for record in records],
        [not outcome.finished and outcome.objective is None for outcome in outcomes],
    )
    yield far_above(
        "stopped at a limit, with far more than the usual gap",
        [0.0 if record.status in FINISHED else capped_gap(record.gap, record.has_solution) for record in records],
        [0.0 if outcome.finished else capped_gap(outcome.gap, outcome.objective is not None) for outcome in outcomes],
    )
    if checked.objective == "integral":
        yield far_above(
            f"had over {_FAR:g} times the usual primal-dual integral",
            [record.primal_dual_integral for record in records if record.primal_dual_integral is not None],
            [outcome.primal_dual_integral for outcome in outcomes],
        )
    elif any(outcome.finished for outcome in outcomes):  # at a limit, more work only means a quicker machine
        yield far_above(
            f"took over {_FAR:g} times the usual work",
            [record.work for record in records],
            [max(outcome.work, 1) for outcome in outcomes],
        )


def _fisher(recent: int, recent_total: int, checked: int, checked_total: int) -> float:
    """The chance that so many of all unusual solves, or more, are recent ones if nothing has changed."""
    unusual = recent + checked
    ways = (math.comb(recent_total, k) * math.comb(checked_total, unusual - k) for k in range(recent, unusual + 1))
    return sum(ways) / math.comb(recent_total + checked_total, unusual)

"""Measures a finished rule on validation models: their sizes, and how much work is too much."""

import math
import statistics
from collections.abc import Iterator, Mapping

import numpy as np

from dso_branch.evaluation.outcome import Outcome
from dso_branch.solver.rule import Rule, Safeguard
from dso_branch.tuning.runner import Request, Runner

CASES = (4, 16)
"""The fewest and the most that are solved for it. Between them, the time decides. A race's solves count too."""

_CAP = 4.0
"""Times the rule's median time: a solve that is stopped there is known to be a hard one."""
_HARD = 2.0
"""Times the usual work: such a case is solved by SCIP's default too."""
_LEAST, _MOST = 3.0, 10.0
"""The limit on work is at least so many times the usual work, and at most so many times the most that was seen."""
_EARLY = 1 / (math.e - 1)
"""Of the break-even point: the mean of the best randomised threshold in the ski-rental problem."""


def calibrate(runner: Runner, rule: Rule, limit: float, overtime: float, by_time: bool) -> Safeguard:
    """For a rule whose safeguard knows no work yet. Under another objective than time, the limit bounds the work."""
    assert rule.safeguard
    half = runner.left() / 2

    def requests() -> Iterator[Request]:
        for case in (case for case in range(CASES[1] if by_time else CASES[0]) if case not in runner.solves(rule)):
            times = [each.outcome.seconds for each in runner.solves(rule).values() if each.outcome.finished]
            if case < CASES[0] or runner.left() - np.mean(times or math.inf) > half:
                cap = min(limit, _CAP * statistics.median(times) + 1) if times else limit
                yield Request(case, [rule], cap if by_time else limit, overtime=overtime * (case < CASES[0]))

    runner.run_all(requests())
    solves = runner.solves(rule)
    if not (sizes := [solve.size for solve in solves.values() if solve.size]):
        return rule.safeguard
    variables, constraints = ((min(column), max(column)) for column in zip(*sizes, strict=True))
    found = rule.safeguard.model_copy(update={"variables": variables, "constraints": constraints})
    if not by_time:
        return found
    own = {case: solve.outcome for case, solve in solves.items()}
    usual = usual_work(own)
    hard = {
        case: each.seconds * (1 if each.finished else _MOST) for case, each in own.items() if each.work > _HARD * usual
    }
    wanted = (Request(case, [Rule()], min(seconds + 1, limit), overtime=overtime) for case, seconds in hard.items())
    runner.run_all(filter(runner.is_new, wanted))
    defaults = {case: solve.outcome for case, solve in runner.solves(Rule()).items() if case in hard}
    return found.model_copy(update={"usual_work": usual, "max_work": work_limit(own, defaults)})


def usual_work(own: Mapping[int, Outcome]) -> float:
    """Of the solves that finished, if any did."""
    finished = [outcome for outcome in own.values() if outcome.finished] or own.values()
    return float(max(statistics.median_low(outcome.work for outcome in finished), 1))


def work_limit(own: Mapping[int, Outcome], defaults: Mapping[int, Outcome]) -> float:
    """From the hard cases' break-even points: the work that the rule does in the time that the default needs."""
    points = [
        own[case].work * default.seconds / max(own[case].seconds, 1e-3) if default.finished else math.inf
        for case, default in defaults.items()
    ]
    most = _MOST * max(max(outcome.work for outcome in own.values()), 1)
    return float(round(min(max(_EARLY * statistics.median_low(points or [math.inf]), _LEAST * usual_work(own)), most)))

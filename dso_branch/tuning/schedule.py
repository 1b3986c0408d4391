"""The division of a job's time. It never reads a clock: `now` is the time that the run has been worked on."""

import math
from collections.abc import Sequence

from pydantic import BaseModel

from dso_branch.evaluation.statistics import FEWEST_CASES
from dso_branch.settings.schema import Settings

WEIGHTS = {
    "memory": 12,
    "parameters": 30,
    "collection": 16,
    "search": 2,
    "practice": 30,
    "tuning": 22,
    "safeguard": 3,
    "check": 0,
}
"""The steps in their order. They share what the check leaves."""

FEWEST_PRACTISED, _PROPOSING = 8, 10.0
"""Practice needs room for so many models, each of which is taken to last a whole solve and so long."""
_CHECK_SHARES = (0.15, 0.45)
_MOST_FOR_CHECK = 0.6
"""A budget of which even the smallest check would take more has no room to find anything."""
_STARTING = 20.0
_ROW_WITHOUT_MEMORY = 0.75
"""In default solves."""


class Schedule(BaseModel):
    budget: float | None = None
    """Without one, each step has the time that its own setting names."""
    began: float = 0.0
    solve_seconds: float = 0.0
    """Of SCIP's default."""
    planned: dict[str, float] = {}
    given: dict[str, tuple[float, float]] = {}
    """For each step that has begun: when, and with how many seconds."""

    def divide(self, now: float, steps: Sequence[str], settings: Settings, sources: int, workers: int) -> None:
        self.given, own = {}, _own_seconds(settings, sources, steps)
        if not self.budget:
            self.planned = {step: own[step] for step in steps}
        else:
            left, cases = self.left(now), settings.trial_solves or FEWEST_CASES * ("tuning" in steps)
            cost = _case_cost(settings) + _ROW_WITHOUT_MEMORY * ("memory" in steps)
            need, (least, most) = cases * self.solve_seconds * cost / workers, _CHECK_SHARES
            most = most if settings.objective == "time" else _MOST_FOR_CHECK  # its solves cannot be cut short
            check = min(max(need, least * left), most * left) if cases else 0.0
            self.planned = _shared(left, steps, check, own["search"] or math.inf)
        quicker = self.solve_seconds / (2 if settings.tune.scip else 1)
        if self.planned.get("practice", math.inf) * workers < FEWEST_PRACTISED * (_PROPOSING + quicker):
            self.divide(now, [step for step in steps if step != "practice"], settings, sources, workers)

    def left(self, now: float) -> float:
        """Of the whole job."""
        if self.budget:
            return max(self.began + self.budget - now, 0.0)
        running = self.step_left([*self.given][-1], now) if self.given else 0.0
        return max(running, 0.0) + sum(seconds for step, seconds in self.planned.items() if step not in self.given)

    def begin(self, step: str, now: float) -> float:
        """The step's seconds, which a resume does not renew.

        What earlier steps overran is spread evenly. So is what they saved, but the check has enough without that.
        """
        if step not in self.given:
            later = [*self.planned.values()][[*self.planned].index(step) :]
            saved = self.left(now) > sum(later) and step != "check" and later[0]
            kept = self.planned.get("check", 0.0) if saved else 0.0
            scale = (self.left(now) - kept) / (sum(later) - kept) if self.budget and sum(later) else 1.0
            self.given[step] = now, scale * later[0]
        return self.given[step][1]

    def step_left(self, step: str, now: float) -> float:
        return sum(self.given[step]) - now

    def overtime(self, settings: Settings) -> float:
        """For the solves that a verdict needs. It keeps a budget within 5% or half a minute."""
        if self.budget:
            return 0.6 * max(0.05 * self.budget, 30)
        return math.inf if settings.users_time_limit else max(settings.tune.seconds, 1200)


def case_limit(fit: float, needed: int, usual: float, limit: float, exact: bool) -> float | None:
    """For every solve of the check's next case, or None if that is not to begin.

    At `fit` it would end in time even if no solve finished. It leaves a part of that to the other cases that are still
    `needed`, as long as a solve of the `usual` time can finish. The user's `limit` may have to be `exact`.
    """
    if fit < (limit if exact else min(usual * (1 if needed > 0 else 3), limit)) or fit <= 0:
        return None
    return limit if exact else min(max(fit / math.sqrt(max(needed, 1)), 2 * usual), fit, limit)


def longest_solve(seconds: float, workers: int, settings: Settings) -> float:
    """At which so many seconds still hold the smallest check: a rule can be quick, except at a time limit."""
    rows = 2 if settings.objective == "time" else _case_cost(settings)
    return (_MOST_FOR_CHECK * seconds + _STARTING) * workers / (FEWEST_CASES * rows)


def enough_budget(solve_seconds: float, workers: int, settings: Settings) -> float:
    return _STARTING + solve_seconds * (2 + FEWEST_CASES * _case_cost(settings) / workers / _CHECK_SHARES[1])


def _case_cost(settings: Settings) -> float:
    """Of the check, in default solves. A rule with parameters has three rows, which are taken to be twice as quick."""
    return (2.5 if settings.objective == "time" else 4) if settings.tune.scip else 3


def _shared(left: float, steps: Sequence[str], check: float, most_search: float) -> dict[str, float]:
    weight = sum(WEIGHTS[step] for step in steps)
    search = min((left - check) * WEIGHTS["search"] / weight, most_search) if "search" in steps else 0.0
    fixed = {"search": search, "check": check if weight else left}
    others = sum(WEIGHTS[step] for step in steps if step not in fixed)
    return {step: fixed[step] if step in fixed else (left - check - search) * WEIGHTS[step] / others for step in steps}


def _own_seconds(settings: Settings, sources: int, steps: Sequence[str]) -> dict[str, float]:
    tuning = settings.tune.seconds
    return {
        "memory": 0.15 * tuning,
        "parameters": 0.3 * tuning,
        "collection": settings.collect.budget_seconds * sources,
        "search": settings.search.seconds or 0.0,
        "practice": settings.practice.seconds or min(tuning, 600),
        "tuning": (0.38 if "parameters" in steps else 0.68) * tuning,
        "safeguard": 0.07 * tuning,
        "check": 0.25 * tuning,
    }

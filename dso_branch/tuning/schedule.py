"""The division of a job's budget. It never reads a clock: `now` is the time that the run has been worked on."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

from pydantic import BaseModel

from dso_branch.instances.folders import FEWEST_CASES
from dso_branch.settings.schema import Settings

_CHECK_SHARES = (0.15, 0.45)
_MOST_FOR_CHECK = 0.6
"""A budget of which even the smallest check would take more has no room to find anything."""
_STARTING = 20.0
_LEAST_ADVISED = 180.0
_ROW_WITHOUT_MEMORY = 0.75
"""In default solves."""


@dataclass(frozen=True)
class Claim:
    """What a step asks of the budget."""

    weight: float = 0.0
    """The steps share the time in proportion to their weights."""
    reserved: float = 0.0
    """Seconds that it gets before that, if it has no weight."""
    least: float = 0.0
    """With fewer seconds it is left out."""
    most: float = math.inf
    own_limit: float | None = None
    """The seconds of its own setting. A budget that is derived from the settings grows by them."""


class Schedule(BaseModel):
    budget: float = 0.0
    began: float = 0.0
    solve_seconds: float = 0.0
    """Of SCIP's default."""
    planned: dict[str, float] = {}
    given: dict[str, tuple[float, float]] = {}
    """For each step that has begun: when, and with how many seconds."""
    reserved: list[str] = []
    """The steps that have enough without the time that others save."""
    own_limits: list[str] = []
    """The steps that neither take time from the others nor pass any on."""

    def divide(self, now: float, claims: Mapping[str, Claim], own_limits: bool = False) -> None:
        """The time that is left, among the steps that have not begun. A reservation stays as it was first made."""
        self.budget -= sum(self.planned[step] for step in self.own_limits)
        self.own_limits = []
        claims = {
            step: Claim(reserved=self.planned[step]) if step in self.reserved else claim
            for step, claim in claims.items()
        }
        limited = {
            step: claim.own_limit for step, claim in claims.items() if own_limits and claim.own_limit is not None
        }
        sharing = {step: claim for step, claim in claims.items() if step not in limited}
        seconds = _shares(self.left(now), sharing) | limited
        if too_short := [step for step, claim in claims.items() if seconds[step] < claim.least]:
            self.divide(now, {step: claim for step, claim in claims.items() if step != too_short[0]}, own_limits)
            return
        self.budget += sum(limited.values())
        self.planned = {step: self.planned[step] for step in self.given} | {step: seconds[step] for step in claims}
        self.reserved = [step for step, claim in sharing.items() if not claim.weight]
        self.own_limits = list(limited)

    def left(self, now: float) -> float:
        """Of the whole job."""
        return max(self.began + self.budget - now, 0.0)

    def begin(self, step: str, now: float) -> None:
        """Gives the step its seconds, which a resume does not renew."""
        if step not in self.given:
            self.given[step] = now, self.planned[step] + self._share_of_spare(step, now)

    def end(self, step: str, now: float) -> None:
        """Also for a step that was not begun, since it was finished already."""
        if step in self.own_limits:
            taken = now - self.given[step][0] if step in self.given else 0.0
            self.budget += taken - self.planned[step]
            self.own_limits.remove(step)

    def step_left(self, step: str, now: float) -> float:
        began, seconds = self.given[step]
        return began + seconds - now

    def _share_of_spare(self, step: str, now: float) -> float:
        """What earlier steps have saved or overrun is spread evenly over those that are left."""
        order = list(self.planned)
        later = {name: self.planned[name] for name in order[order.index(step) :]}
        spare = self.left(now) - sum(later.values())
        takers = {name: seconds for name, seconds in later.items() if name not in self.own_limits}
        if spare > 0 and step not in self.reserved:
            takers = {name: seconds for name, seconds in takers.items() if name not in self.reserved}
        if not takers.get(step):
            return 0.0
        return max(spare * takers[step] / sum(takers.values()), -takers[step])


def _shares(seconds: float, claims: Mapping[str, Claim]) -> dict[str, float]:
    """What a step cannot take goes to the others, and in the end to those with reserved seconds."""
    shares = {step: claim.reserved for step, claim in claims.items() if not claim.weight}
    reserved = list(shares)
    waiting = {step: claim for step, claim in claims.items() if claim.weight}
    while waiting:
        per_weight = (seconds - sum(shares.values())) / sum(claim.weight for claim in waiting.values())
        full = {step: claim.most for step, claim in waiting.items() if claim.weight * per_weight > claim.most}
        if not full:
            return shares | {step: claim.weight * per_weight for step, claim in waiting.items()}
        shares |= full
        waiting = {step: claim for step, claim in waiting.items() if step not in full}
    rest = seconds - sum(shares.values())
    return shares | {step: shares[step] + rest / len(reserved) for step in reserved}


def overtime(settings: Settings) -> float:
    """For the solves that a verdict needs. It keeps a budget that the user gave within 5% or half a minute."""
    if settings.budget:
        return 0.6 * max(0.05 * settings.budget, 30)
    return math.inf if settings.users_time_limit else max(settings.tune.seconds, 1200)


def check_seconds(left: float, solve_seconds: float, workers: int, settings: Settings, has_memory: bool) -> float:
    """The part of the seconds that are `left` that a check needs."""
    cost = _case_cost(settings) + (_ROW_WITHOUT_MEMORY if has_memory else 0)
    needed = (settings.trial_solves or FEWEST_CASES) * solve_seconds * cost / workers
    least, most = _CHECK_SHARES
    if settings.objective != "time":  # its solves cannot be cut short
        most = _MOST_FOR_CHECK
    return min(max(needed, least * left), most * left)


def case_limit(fit: float, needed: int, usual: float, limit: float, exact: bool) -> float | None:
    """For every solve of the check's next case, or None if that is not to begin.

    At `fit` it would end in time even if no solve finished. It leaves a part of that to the other cases that are still
    `needed`, as long as a solve of the `usual` time can finish. The user's `limit` may have to be `exact`.
    """
    if exact:
        return limit if fit >= limit else None
    worth_beginning = min(usual if needed > 0 else 3 * usual, limit)
    if fit <= 0 or fit < worth_beginning:
        return None
    return min(max(fit / math.sqrt(max(needed, 1)), 2 * usual), fit, limit)


def longest_solve(seconds: float, workers: int, settings: Settings) -> float:
    """At which so many seconds still hold the smallest check: a rule can be quick, except at a time limit."""
    rows = 2 if settings.objective == "time" else _case_cost(settings)
    return (_MOST_FOR_CHECK * seconds + _STARTING) * workers / (FEWEST_CASES * rows)


def enough_budget(solve_seconds: float, workers: int, settings: Settings) -> float:
    return _STARTING + solve_seconds * (2 + FEWEST_CASES * _case_cost(settings) / workers / _CHECK_SHARES[1])


def advised_budget(mean_seconds: float, solves: float, workers: int, settings: Settings) -> float:
    """With a margin, since the mean of a few `solves` is usually too low: the hard models are rare."""
    return max(enough_budget(mean_seconds * (1 + 4 / math.sqrt(solves)), workers, settings), _LEAST_ADVISED)


def _case_cost(settings: Settings) -> float:
    """Of the check, in default solves. A rule with parameters has three rows, which are taken to be twice as quick."""
    if not settings.tune.scip:
        return 3
    return 2.5 if settings.objective == "time" else 4

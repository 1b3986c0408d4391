"""Finds a good setting in few solves, for a race to begin with.

A race proves one change at a time, on four cases or more. Here a solve changes several switches, and proves nothing.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import chain, count
from typing import Any

import numpy as np

from dso_branch.evaluation.objective import TIME, Objective
from dso_branch.evaluation.outcome import Outcome
from dso_branch.evaluation.solving import SLACK
from dso_branch.evaluation.statistics import refutes
from dso_branch.solver import presets
from dso_branch.solver.parameters import Parameters
from dso_branch.solver.rule import Rule, hints_from
from dso_branch.solver.scip import CRASHED
from dso_branch.tuning.evidence import SHIFT
from dso_branch.tuning.history import History
from dso_branch.tuning.regression import Observation, Regression
from dso_branch.tuning.runner import Request
from dso_branch.tuning.switches import (
    ON,
    SCREENED_HINTS,
    SWITCHES,
    Setting,
    hints_of,
    parameters_of,
    setting_of,
    with_levels,
)

_MOST_SOLVES = 120
_PER_CASE = 6
"""With fewer solves of a case, its hardness cannot be told from their settings. With more, few cases are seen."""
_CAP = 1.3
"""Times what the best setting may plausibly take on the case."""
_FAILURES, _WHOLE_CAP = 2, 0.9
"""A case is left if nothing has finished it, and so many solves have had about the most time that there is."""
_CANDIDATES, _MOST_CHANGED = 200, 4
_PER_SWITCH = 0.02
"""The gain that a switch owes, so that an idle one stays at SCIP's default."""
_EXPLORATION, _CAUTION = 2.0, 0.5
"""In standard deviations: what a setting is credited for the next solve, and debited for the final choice."""

_DEFAULT = Setting()
_fitted = lru_cache(maxsize=1)(Regression)
"""After each solve, both the winner so far and the next request need it."""


@dataclass(frozen=True)
class Screened:
    rule: Rule
    speedup: float
    """Over SCIP's default, as the regression estimates it."""
    cases: int
    """That this very setting has solved."""
    settings: int
    """That were tried."""


class Screening:
    """It keeps no state but the solves that are running, so a resume needs only the history."""

    def __init__(
        self, history: History, default: Rule, cap: float, objective: Objective = TIME, users: Parameters | None = None
    ) -> None:
        """`cap` is the most that a solve gets. The `users` parameters stay as they are."""
        self._history = history
        self._default = default
        self._cap = cap
        self._objective = objective
        self._levels = {
            switch: [level for level, own in levels.items() if _is_free(own, users or {})]
            for switch, levels in SWITCHES.items()
        }
        self._all_hints = Setting((hint, ON) for hint in hints_from(default.memory) if hint in SCREENED_HINTS)
        self._levels |= {hint: [ON] for hint in hints_of(self._all_hints)}
        self._running: list[tuple[Setting, int]] = []

    def ask(self) -> Request | None:
        by_case = self._outcomes()
        observations, unsound = self._observed(by_case)
        begun = [*((each.setting, each.case) for each in observations), *self._running]
        if not begun and not unsound:
            return self._request(_DEFAULT, 0, self._cap)
        if not observations or len(begun) >= _MOST_SOLVES:
            return None
        too_hard = {case for case, outcomes in by_case.items() if self._is_too_hard(outcomes.values())}
        case = _next_case(observations, begun, too_hard)
        regression = _fitted(tuple(observations))
        solved = list(dict.fromkeys(each.setting for each in observations))
        means, deviations = regression.predict(solved, case)
        leader = int(means.argmin())

        taken = {setting for setting, its_case in begun if its_case == case}
        taken |= {_DEFAULT, *unsound, *(setting for setting, _ in self._running)}
        neighbours = self._neighbours(solved[leader], np.random.default_rng(len(begun)))
        candidates = [setting for setting in dict.fromkeys([*solved, *neighbours]) if setting not in taken]
        if not candidates:
            return None
        chosen = _best(regression, candidates, case, -_EXPLORATION)
        if self._all_hints not in {*taken, *solved}:  # a memory is kept only where the solutions are alike
            chosen = self._all_hints

        # A capped solve makes its case seem harder, so the cap grows until something finishes.
        cap = _CAP * math.exp(means[leader] + deviations[leader]) + SLACK if self._objective == TIME else math.inf
        return self._request(chosen, case, min(cap, self._cap))

    def tell(self, request: Request) -> None:
        (rule,) = request.rules
        setting = setting_of(rule.parameters, rule.hints)
        assert setting is not None
        self._running.remove((setting, request.case))

    def winner(self) -> Screened | None:
        """None unless some setting has finished a solve, and seems better than SCIP's default."""
        observations, _ = self._observed(self._outcomes())
        ended = [each.setting for each in observations if not each.capped]
        if not ended:
            return None
        regression = _fitted(tuple(observations))
        best = _best(regression, list(dict.fromkeys([_DEFAULT, *ended])), 0, _CAUTION)
        (defaults_cost, cost), _ = regression.predict([_DEFAULT, best], 0)
        if cost >= defaults_cost:
            return None
        cases = sum(each.setting == best for each in observations)
        tried = {each.setting for each in observations} - {_DEFAULT}
        return Screened(self._rule(best), math.exp(defaults_cost - cost), cases, len(tried))

    def _is_too_hard(self, outcomes: Collection[Outcome]) -> bool:
        if self._objective != TIME or any(outcome.finished for outcome in outcomes):
            return False
        return sum(outcome.seconds > _WHOLE_CAP * self._cap for outcome in outcomes) >= _FAILURES

    def _request(self, setting: Setting, case: int, cap: float) -> Request:
        self._running.append((setting, case))
        return Request(case, [self._rule(setting)], cap)

    def _rule(self, setting: Setting) -> Rule:
        hints = hints_of(setting)
        if hints and "shift" in hints_from(self._default.memory):
            hints += ("shift",)
        return replace(self._default, parameters=parameters_of(setting), hints=hints)

    def _neighbours(self, setting: Setting, rng: np.random.Generator) -> list[Setting]:
        switches, found = list(self._levels), []
        for changed in rng.integers(1, _MOST_CHANGED + 1, _CANDIDATES):
            levels: dict[str, str | None] = dict(setting)
            for at in rng.integers(len(switches), size=changed):
                choices = [None, *self._levels[switches[at]]]
                levels[switches[at]] = choices[rng.integers(len(choices))]
            found.append(with_levels(levels))
        return found

    def _observed(self, by_case: dict[int, dict[Setting, Outcome]]) -> tuple[list[Observation], set[Setting]]:
        """And apart from those, the settings that crashed or proved a false bound. The default always counts."""
        unsound = {
            setting
            for outcomes in by_case.values()
            for setting, outcome in outcomes.items()
            if outcome.status == CRASHED or any(refutes(other, outcome) for other in outcomes.values())
        }
        observations = []
        for case, outcomes in by_case.items():
            counted = {
                setting: outcome
                for setting, outcome in outcomes.items()
                if outcome.status != CRASHED and (setting == _DEFAULT or setting not in unsound)
            }
            if counted:
                observations += self._of_case(case, counted)
        return observations, unsound

    def _outcomes(self) -> dict[int, dict[Setting, Outcome]]:
        """By case. A gap or an integral compares only at the full limit."""
        by_case: dict[int, dict[Setting, Outcome]] = defaultdict(dict)
        for batch in self._history.batches:
            for rule, solve in zip(batch.rules, batch.solves, strict=False):
                setting = setting_of(rule.get("parameters", {}), rule.get("hints", ()))
                if setting is None or rule["formula"] or not self._has_hints_of(setting, rule):
                    continue
                if self._objective == TIME or solve.outcome.status != "timelimit" or solve.cap >= self._cap:
                    by_case[batch.case][setting] = solve.outcome
        return by_case

    def _has_hints_of(self, setting: Setting, stored: dict[str, Any]) -> bool:
        """With the shift as the screening has it, and from the same memory."""
        own = self._rule(setting)
        return (stored.get("hints", []), stored.get("memory")) == (list(own.hints), own.own_code.get("memory"))

    def _of_case(self, case: int, outcomes: dict[Setting, Outcome]) -> list[Observation]:
        if self._objective == TIME:
            return [
                Observation(setting, case, math.log(outcome.seconds + SHIFT), capped=not outcome.finished)
                for setting, outcome in outcomes.items()
            ]
        costs = self._objective.costs(list(outcomes.values()))
        return [Observation(setting, case, cost, capped=False) for setting, cost in zip(outcomes, costs, strict=True)]


def _next_case(observations: list[Observation], begun: list[tuple[Setting, int]], too_hard: set[int]) -> int:
    """Those that SCIP's default has finished come first, since solves that are all capped tell nothing apart."""
    finished = sorted(each.case for each in observations if each.setting == _DEFAULT and not each.capped)
    solves = Counter(case for setting, case in begun if setting != _DEFAULT)
    return next(case for case in chain(finished, count()) if solves[case] < _PER_CASE and case not in too_hard)


def _is_free(level: Parameters, users: Parameters) -> bool:
    return not level.keys() & users.keys() and bool(presets.applicable(level, users))


def _best(regression: Regression, settings: list[Setting], case: int, deviations_added: float) -> Setting:
    means, deviations = regression.predict(settings, case)
    owed = _PER_SWITCH * np.array([len(setting) for setting in settings])
    return settings[int(np.argmin(means + deviations_added * deviations + owed))]

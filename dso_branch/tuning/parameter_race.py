"""Races changes to SCIP's parameters, one solve at a time, and keeps those that win.

The leader and its challengers solve the same cases in the same order, and none solves a case twice. So the slow
default is solved only until a first change has won. Each free worker goes to the challenger that may gain most.
"""

import itertools
import math
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from dso_branch.evaluation.comparison import Row
from dso_branch.evaluation.objective import TIME, Objective
from dso_branch.evaluation.outcome import Outcome
from dso_branch.evaluation.solving import Solve, Terms
from dso_branch.evaluation.statistics import contradictions
from dso_branch.evaluation.time_spent import where_time_goes
from dso_branch.runtime.progress import counted, log
from dso_branch.solver.rule import Rule
from dso_branch.solver.scip import CRASHED
from dso_branch.tuning.changes import Change, changes
from dso_branch.tuning.journal import Heat
from dso_branch.tuning.track import Entry, Track

STAGE = "parameters"

_CAP = 1.6
"""A challenger is stopped once it has taken this many times as long as the leader."""
_TREE_NOISE, _CLOCK_NOISE = 0.2, 0.04
"""Presumed standard deviations of a gain on one case, where a change alters the tree and where it does not."""
_PROOF = 1.65
"""A change wins when its mean gain is so many standard errors."""
_FEWEST_CASES = (2, 6)
"""Among many changes, one wins two cases by luck. So more are asked for, as far as solves are cheap."""
_SLIGHT = 0.02
_MOST_CASES = 24


@dataclass(frozen=True)
class _Challenger:
    change: Change
    rule: Rule
    gains: list[float]
    """Over the leader: the logarithm of its speed-up on each case that both have solved."""
    noise: float

    def wins(self, fewest: int) -> bool:
        count = len(self.gains)
        return count >= fewest and sum(self.gains) / count > max(_PROOF * self.noise / math.sqrt(count), _SLIGHT)

    def hope(self, earlier: Sequence[float], running: int) -> float:
        """An optimistic guess at its gain, from the time that it could save and what solves have shown.

        Gains over `earlier` leaders count half. Solves that are still `running` only narrow the doubt.
        """
        most = -math.log(1 - self.change.share)
        guess, weight = 0.3 * most, (self.noise / (0.4 * most + 0.02)) ** 2
        known = weight + len(self.gains) + len(earlier) / 2
        mean = (weight * guess + sum(self.gains) + sum(earlier) / 2) / known
        return mean + self.noise / math.sqrt(known + running)


class ParameterRace:
    def __init__(
        self, start: Rule, keep: Collection[str], first_case: int, time_limit: float, objective: Objective = TIME
    ) -> None:
        """`keep` names the parameters that the user has set. `time_limit` is the most that any solve gets."""
        self.start = self.leader = start
        self.keep, self.first_case, self.time_limit = keep, first_case, time_limit
        self.objective = Objective(shift=0.1) if objective == TIME else objective
        self.solves: dict[Rule, dict[int, Solve]] = defaultdict(dict)
        self.won: list[dict[str, Any]] = []
        self._running: set[tuple[Rule, int]] = set()
        self._earlier: dict[str, list[float]] = defaultdict(list)
        self._barred: set[str] = set()
        self._leaders = {start}
        self._worker_seconds = 0.0

    def run(self, track: Track, end: float) -> Rule:
        """Until `end` on the track's clock, or until no change is worth a solve."""
        self._worker_seconds = (end - track.spent) * len(track.pool)
        known = sum(heat.stage == STAGE for heat in track.stored)

        def take(heat: Heat) -> None:
            before = len(self.won)
            self.record(heat)
            for each in self.won[before:] if sum(h.stage == STAGE for h in track.heats) > known else ():
                log.info(
                    "%s: better by a factor of %.2f on %s.",
                    each["change"],
                    each["speedup"],
                    counted(each["cases"], "case"),
                )

        track.run(STAGE, (), lambda: self.propose(end - track.now), take)
        return self.leader

    def propose(self, seconds_left: float) -> Entry | None:
        if (found := self._next()) is None:
            return None
        rule, case = found
        limit, expected = self.time_limit, self.seconds(self.leader)
        if rule != self.leader:
            rival = self.solves[self.leader][case].outcome
            # At equal limits, the gaps of two unfinished solves can be compared.
            limit = min(limit, _CAP * rival.seconds + 0.3 if rival.finished else rival.seconds)
            expected = rival.seconds
        elif expected:
            limit = min(limit, 4 * expected + 1)
        if expected / 2 >= seconds_left:
            return None
        self._running.add(found)
        return Entry(case, [rule], limit if self.objective.name == TIME.name else self.time_limit, Terms(profiled=True))

    def record(self, heat: Heat) -> None:
        rule = heat.entrants[0]
        self._running.discard((rule, heat.case))
        self.solves[rule][heat.case] = heat.solves[0] if heat.solves else Solve(Outcome(CRASHED))
        while True:
            challengers = self._challengers()
            if not (winners := [each for each in challengers if each.wins(self._fewest_cases)]):
                return
            best = max(winners, key=lambda each: np.mean(each.gains))
            for each in challengers:
                self._earlier[each.change.name] += each.gains
            speedup = float(np.exp(np.mean(best.gains)))
            self.won.append({"change": best.change.name, "speedup": speedup, "cases": len(best.gains)})
            self.leader = best.rule
            self._leaders.add(best.rule)

    def seconds(self, rule: Rule) -> float:
        """The mean time of its solves; 0 without any."""
        return float(np.mean([solve.outcome.seconds for solve in self.solves[rule].values()] or 0.0))

    @property
    def _fewest_cases(self) -> int:
        return int(np.clip(self._worker_seconds / max(self.seconds(self.leader), 1e-3) / 40, *_FEWEST_CASES))

    def findings(self) -> dict[str, Any]:
        compared = bool(self.won) or any(each.gains for each in self._challengers())
        found = {"won": self.won, "compared": compared, "solves": sum(map(len, self.solves.values()))}
        for when, rule in (("before", self.start), ("after", self.leader)):
            found[f"time_{when}"] = where_time_goes(list(self.solves[rule].values()))
        return found | {"seconds_before": self.seconds(self.start), "seconds_after": self.seconds(self.leader)}

    def _next(self) -> tuple[Rule, int] | None:
        """The best challenger's next case, which the leader has to solve first."""
        led, busy = self.solves[self.leader], Counter(rule for rule, _ in self._running)
        if not led:
            return (self.leader, self._open_case(self.leader)) if busy[self.leader] < 2 else None
        hopes = [
            (each.hope(self._earlier[each.change.name], busy[each.rule]), each.rule) for each in self._challengers()
        ]
        for hope, rule in sorted(hopes, key=lambda pair: -pair[0]):
            if hope > 1.5 * _SLIGHT and (case := self._open_case(rule)) < self.first_case + _MOST_CASES:
                if case in led:
                    return rule, case
                if (self.leader, case) not in self._running:
                    return self.leader, case
        return None

    def _open_case(self, rule: Rule) -> int:
        cases = itertools.count(self.first_case)
        return next(case for case in cases if case not in self.solves[rule] and (rule, case) not in self._running)

    def _challengers(self) -> list[_Challenger]:
        led, profile = self.solves[self.leader], Counter[str]()
        for solve in led.values():
            profile.update(solve.profile or {})
        found = []
        stopped = self.objective.name != TIME.name and not all(solve.outcome.finished for solve in led.values())
        for change in changes(self.leader.parameters, dict(profile), self.keep, stopped):
            rule = replace(self.leader, parameters=change.parameters)
            pairs = [(led[case].outcome, own.outcome) for case, own in self.solves[rule].items() if case in led]
            if rule not in self._leaders and not self._is_barred(change, pairs):
                gains = [float(-np.diff(self.objective.costs(pair))[0]) for pair in pairs if _comparable(*pair)]
                # Solves that showed nothing must not be tried without end.
                if len(pairs) - len(gains) < 2 + len(gains):
                    found.append(_Challenger(change, rule, gains, _noise(pairs, gains)))
        return found

    def _is_barred(self, change: Change, pairs: Sequence[tuple[Outcome, Outcome]]) -> bool:
        rows = [Row("a validation model", "", 0, {"SCIP": old, change.name: new}) for old, new in pairs]
        if change.name not in self._barred and (wrong := contradictions(rows)):
            log.warning("%s. That change is not made.", wrong[0])
            self._barred.add(change.name)
        return change.name in self._barred


def _comparable(leader: Outcome, challenger: Outcome) -> bool:
    """SCIP's limit is on the wall clock, so on a busy machine it can stop a challenger that had not lost yet."""
    starved = challenger.status == "timelimit" and challenger.seconds < 0.9 * leader.seconds
    return TIME.compares([leader, challenger]) and not starved


def _noise(pairs: Sequence[tuple[Outcome, Outcome]], gains: Sequence[float]) -> float:
    """The standard deviation of a gain. The presumed one weighs as much as two cases."""
    same_trees = bool(pairs) and all((a.nodes, a.lp_iterations) == (b.nodes, b.lp_iterations) for a, b in pairs)
    presumed = _CLOCK_NOISE if same_trees else _TREE_NOISE
    squares = float(np.var(gains)) * len(gains) if gains else 0.0
    return math.sqrt((2 * presumed**2 + squares) / (2 + max(len(gains) - 1, 0)))

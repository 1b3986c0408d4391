"""Chooses a race's next solves and its winner from the evidence. It keeps no state, so a resume needs none.

As in SMAC's intensification, a challenger takes over only after it has run on every case that the incumbent has. Each
free worker goes to the challenger that may gain most, and a solve is capped once it has lost.
"""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from dso_branch.evaluation.solving import Terms
from dso_branch.formula.simplification import READABLE
from dso_branch.solver.rule import Rule
from dso_branch.tuning.evidence import CAP, FEWEST, PRESUMED_CASES, TREE_NOISE, Evidence, Standing
from dso_branch.tuning.runner import Request

_MOST_CASES = 32
_CONFIDENCE = 0.95
_HASTY_CONFIDENCE = 0.8
"""For a change that keeps the formula, in a race that is short of time: a proof would cost the next change its turn."""
_SCARCE = 50
"""A race with room for fewer of its incumbent's solves is short of time."""
_SLIGHT = 0.02
"""The least gain that is worth a change."""
_TAIL = 4.0
"""The incumbent is stopped at so many times its median."""
_BREVITY = 0.05
"""What a shorter formula may lose, within the noise, and still be preferred."""
_PROOF = 1.4
"""Times the usual margin, for a longer formula. The test is repeated after each case, so that one passes too often."""
_SHARING = 4
"""The most challengers that share a root."""


@dataclass(frozen=True)
class Workers:
    """As one of them falls idle."""

    idle_on: str
    """Its machine."""
    machines: Collection[str]
    seconds: float
    """That all of them together still have."""
    running: Collection[tuple[Rule, int]]
    """Each rule that is solving, with its case."""

    def cases_of(self, rule: Rule) -> list[int]:
        return [case for solving, case in self.running if solving == rule]


@dataclass(frozen=True)
class Selector:
    evidence: Evidence
    incumbent: Rule
    standings: Sequence[Standing]
    seconds: float
    """That all workers together have for the whole race."""

    def winners(self) -> list[Standing]:
        """Those that may replace the incumbent."""
        found = []
        for standing in self.standings:
            # A formula that is too long to read has no claim to its place, however many cases it has run on.
            has_caught_up = not standing.missing or self._brevity(standing) == math.inf
            if has_caught_up and self._leads(standing):
                found.append(standing)
        return found

    def request(self, workers: Workers) -> Request | None:
        """For the idle worker, or None if nothing is worth a solve for now."""
        known = self.evidence.known(self.incumbent)
        incumbents_cases = workers.cases_of(self.incumbent)
        if not known:
            return self._next_case([], workers) if len(incumbents_cases) < FEWEST else None
        hopeful = self._hopeful(workers)
        machine_has_cases = any(workers.idle_on in by_machine for by_machine in known.values())
        for standing in hopeful:
            alike = [
                other for other in hopeful if other is not standing and self._share_root(standing, other.challenger)
            ]
            if request := self._catching_up(standing, alike, workers):
                return request
            # A machine that has none of the incumbent's cases gets one too.
            if not incumbents_cases and not (standing.missing and machine_has_cases):
                level = [other.challenger for other in (standing, *alike) if not other.missing]
                sharing = level[:_SHARING] if self._share_root(standing, self.incumbent) else []
                if request := self._next_case(sharing, workers):
                    return request
        # A further case would hold up a challenger that is about to win.
        if hopeful and not any(map(self._leads, hopeful)):
            return self._next_case([], workers)
        return None

    @cached_property
    def _mean_seconds(self) -> float:
        """Of the incumbent's solves. After a large win, the same race has room for many more."""
        return float(np.mean([solve.outcome.seconds for solve in self.evidence.solves(self.incumbent)]))

    def _leads(self, standing: Standing) -> bool:
        """By a one-sided t-test."""
        count = len(standing.gains)
        if count < FEWEST:
            return False
        from scipy.special import stdtrit  # `status` reads a race's findings in an install without it

        is_hasty = self.seconds < _SCARCE * self._mean_seconds and standing.challenger.formula == self.incumbent.formula
        quantile = stdtrit(count - 1 + PRESUMED_CASES, _HASTY_CONFIDENCE if is_hasty else _CONFIDENCE)
        margin = max(quantile * standing.noise / math.sqrt(count), _SLIGHT)
        needed = 0.0 if standing.change.on_par else margin
        brevity = self._brevity(standing)
        if brevity > 0:
            needed = -min(_PROOF * margin, brevity)
        elif brevity < 0:
            needed = max(needed, min(_PROOF * margin, -brevity))
        return bool(standing.mean_gain > needed)

    def _brevity(self, standing: Standing) -> float:
        """The loss that is forgiven for a simpler rule, or if negative the gain that a more involved one owes.

        It has no bound where only one of the two formulas is short enough to read. Of two rules that tie, the one that
        leaves more to SCIP is the more careful on models that the race has not seen.
        """
        new, old = standing.challenger.formula, self.incumbent.formula
        if new == old:
            new_switches, old_switches = _switches(standing.challenger), _switches(self.incumbent)
            return _SLIGHT * ((new_switches < old_switches) - (new_switches > old_switches))
        if not (new and old) or len(new) == len(old):
            return 0.0
        only_one_is_readable = (len(new) > READABLE) != (len(old) > READABLE)
        return math.copysign(math.inf if only_one_is_readable else _BREVITY, len(old) - len(new))

    def _hope(self, standing: Standing, running: int) -> float:
        """An optimistic guess at its gain. Gains over earlier incumbents count half.

        One that is on par is hoped for longer, so that an incumbent's narrow lead is put to further cases.
        """
        on_par = standing.change.on_par
        prior_gains = [] if on_par else standing.prior_gains
        most = -math.log(1 - min(standing.change.share, 0.9))
        weight_of_share = (standing.noise / (0.4 * most + 0.02)) ** 2
        weight = weight_of_share + len(standing.gains) + len(prior_gains) / 2
        mean = (weight_of_share * 0.3 * most + sum(standing.gains) + sum(prior_gains) / 2) / weight
        forgiven = min(max(self._brevity(standing), 0.0), _BREVITY)
        doubt = standing.noise
        if on_par:
            doubt = 2.5 * (standing.noise if standing.same_trees else max(standing.noise, TREE_NOISE))
        return mean + forgiven + doubt / math.sqrt(weight + running)

    def _hopeful(self, workers: Workers) -> list[Standing]:
        """The challengers that are worth a solve, the most promising first."""
        known = self.evidence.known(self.incumbent)
        times = {case: max(solve.outcome.seconds for solve in solves.values()) for case, solves in known.items()}
        found = []
        for standing in self.standings:
            measured, missing = len(standing.gains), len(standing.missing)
            new_cases = max(FEWEST - measured - missing, 0 if missing else 1)
            cost = sum(times[case] for case in standing.missing) + 2 * new_cases * self._mean_seconds
            can_end_in_time = cost / 2 < workers.seconds
            shows_something = len(known) - missing - measured < 2 * FEWEST + 3 * measured
            hope = self._hope(standing, len(workers.cases_of(standing.challenger)))
            if hope > 1.5 * _SLIGHT and can_end_in_time and shows_something:
                found.append((hope, standing))
        found.sort(key=lambda pair: pair[0], reverse=True)
        return [standing for _, standing in found]

    def _catching_up(self, standing: Standing, alike: Sequence[Standing], workers: Workers) -> Request | None:
        """A case that the incumbent has solved and the challenger has not."""

        def waiting(challenging: Standing) -> list[int]:
            return [case for case in challenging.missing if (challenging.challenger, case) not in workers.running]

        known = self.evidence.known(self.incumbent)
        for case in waiting(standing):
            if rival := known[case].get(workers.idle_on):
                rules = [standing.challenger]
                if rival.root and 4 * rival.root.seconds > rival.outcome.seconds:  # the root is worth sharing
                    rules += [other.challenger for other in alike if case in waiting(other)]
                return self._request(case, rules[:_SHARING], self.evidence.cap_against(rival))
            its_machine_is_gone = not known[case].keys() & workers.machines
            if its_machine_is_gone and (self.incumbent, case) not in workers.running:
                return self._request(case, [self.incumbent], self._incumbents_cap())
        return None

    def _next_case(self, challengers: Sequence[Rule], workers: Workers) -> Request | None:
        taken = {*self.evidence.known(self.incumbent), *workers.cases_of(self.incumbent)}
        case = next((case for case in range(_MOST_CASES) if case not in taken), None)
        if case is None:
            return None
        unsolved = [rule for rule in challengers if case not in self.evidence.known(rule)]
        return self._request(case, [self.incumbent, *unsolved], self._incumbents_cap())

    def _request(self, case: int, rules: list[Rule], cap: float) -> Request:
        follows_incumbent = self.evidence.by_time and rules[0] == self.incumbent
        return Request(case, rules, cap, Terms(cap=CAP if follows_incumbent else math.inf, profiled=True))

    def _share_root(self, standing: Standing, other: Rule) -> bool:
        return self.evidence.objective.shares_roots and standing.challenger.shares_root_with(other)

    def _incumbents_cap(self) -> float:
        times = [solve.outcome.seconds for solve in self.evidence.solves(self.incumbent)]
        if not self.evidence.by_time or len(times) < 2:
            return self.evidence.cap
        return min(self.evidence.cap, _TAIL * float(np.median(times)) + 1)


def _switches(rule: Rule) -> set[object]:
    """A rule without the shift is no more careful, since the solutions have shown that they move."""
    return {*rule.parameters.items(), *(hint for hint in rule.hints if hint != "shift")}

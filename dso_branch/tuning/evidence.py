"""What the history and earlier races say about each change of an incumbent. A gain is the logarithm of a speed-up."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from dso_branch.evaluation.comparison import Row
from dso_branch.evaluation.objective import TIME, Objective
from dso_branch.evaluation.outcome import Outcome
from dso_branch.evaluation.solving import SLACK, Solve
from dso_branch.evaluation.statistics import contradictions, refutes
from dso_branch.runtime.progress import log
from dso_branch.solver.profile import Profile
from dso_branch.solver.rule import Rule
from dso_branch.solver.scip import CRASHED
from dso_branch.tuning.changes import Change
from dso_branch.tuning.history import History, Solves

FEWEST = 4
"""The cases on which a change must have been measured before it can win."""
CAP = 2.0
"""A challenger is stopped at so many times the incumbent's solve, since it has lost that case either way."""
SHIFT = 0.1
"""Seconds that are added to each time, since the quickest solves are noisy."""
TREE_NOISE = 0.25
"""The presumed standard deviation of a gain, where a change alters the tree."""
_CLOCK_NOISE = 0.04
"""The same where it does not."""
PRESUMED_CASES = 3
"""The weight of those presumptions."""


@dataclass
class Standing:
    """A change against the incumbent."""

    change: Change
    challenger: Rule
    """The incumbent with the change."""
    gains: list[float] = field(default_factory=list)
    """On each case that showed something."""
    prior_gains: list[float] = field(default_factory=list)
    """Over earlier incumbents. They decide how soon it is tried, and prove nothing."""
    missing: list[int] = field(default_factory=list)
    """The incumbent's cases that it has yet to solve."""
    other_trees: int = 0
    """The cases on which it did other work than the incumbent."""
    noise: float = TREE_NOISE

    @property
    def same_trees(self) -> bool:
        """Whether only the clock's noise is left. One or two easy models do not show that."""
        return not self.other_trees and len(self.gains) >= FEWEST - 1

    @property
    def mean_gain(self) -> float:
        return float(np.mean(self.gains))


class Evidence:
    def __init__(self, history: History, start: Rule, cap: float, objective: Objective) -> None:
        """`cap` is the most that a solve gets. Under another objective than time it is the user's limit, for all."""
        self.history = history
        self.start = start
        self.cap = cap
        self.by_time = objective == TIME
        self.objective = Objective(shift=SHIFT) if self.by_time else objective
        self.priors: dict[str, list[float]] = defaultdict(list)
        """By the id of a change."""
        self.barred: set[Rule] = set()
        """The rules that crashed or proved a false bound."""
        self._gains: dict[tuple[int, int], float | None] = {}

    def known(self, rule: Rule) -> Solves:
        """A gap or an integral compares only at the full limit, so a solve that was stopped sooner is left out."""
        found: Solves = {}
        for case, by_machine in self.history.of(rule).items():
            for machine, solve in by_machine.items():
                if self.by_time or solve.outcome.status != "timelimit" or solve.cap >= self.cap:
                    found.setdefault(case, {})[machine] = solve
        return found

    def solves(self, rule: Rule) -> list[Solve]:
        return [solve for by_machine in self.known(rule).values() for solve in by_machine.values()]

    def profile(self, rule: Rule) -> Profile:
        total = Counter[str]()
        for solve in self.solves(rule):
            tree = solve.outcome.seconds - (solve.root or solve.outcome).seconds
            total.update((solve.profile or {}) | {"tree": tree, "unfinished": not solve.outcome.finished})
        return dict(total)

    def cap_against(self, rival: Solve) -> float:
        """At equal caps, the gaps of two unfinished solves can be compared. Below the rival's time, nothing can."""
        if not self.by_time:
            return self.cap
        if not rival.outcome.finished:
            return rival.cap
        seconds = rival.outcome.seconds
        return min(CAP * (seconds + SLACK), max(self.cap, seconds))

    def standing(self, change: Change, challenger: Rule, incumbent: Rule) -> Standing:
        """Only solves of one machine are paired."""
        standing = Standing(change, challenger)
        solved = self.known(challenger)
        for case, rivals in self.known(incumbent).items():
            if any(rival.outcome.status == CRASHED for rival in rivals.values()):
                continue
            by_machine = solved.get(case, {})
            pairs = [(rival, by_machine[machine]) for machine, rival in rivals.items() if machine in by_machine]
            if not pairs or not self._is_settled(*pairs[-1]):
                standing.missing.append(case)
                continue
            rival, solve = pairs[-1]
            pair = (id(rival), id(solve))
            if pair not in self._gains:
                is_sound = self._is_sound(standing, incumbent, rival.outcome, solve.outcome)
                self._gains[pair] = self._gain(rival, solve) if is_sound else None
            if (gain := self._gains[pair]) is not None:
                standing.gains.append(gain)
                standing.other_trees += rival.outcome.work != solve.outcome.work
        standing.prior_gains = self.priors[change.id][len(standing.gains) :]
        return standing

    def _is_settled(self, rival: Solve, solve: Solve) -> bool:
        """A solve that was capped for a quicker incumbent may not have lost to this one yet."""
        if solve.outcome.status != "timelimit":
            return True
        return solve.cap >= min(0.9 * self.cap_against(rival), 1.2 * rival.outcome.seconds)

    def _gain(self, rival: Solve, solve: Solve) -> float | None:
        """None if the pair shows nothing."""
        pair = (rival.outcome, solve.outcome)
        if rival == solve or not self.objective.compares(pair):
            return None
        # SCIP's limit is on the wall clock, so on a busy machine it can stop a solve that had not lost yet.
        stopped_early = any(a.status == "timelimit" and a.seconds < 0.8 * b.seconds for a, b in (pair, pair[::-1]))
        # The gap within the root says little of the time to finish.
        stopped_in_root = not any(outcome.finished for outcome in pair) and not (rival.root and solve.root)
        if self.by_time and (stopped_early or stopped_in_root):
            return None
        rivals_cost, cost = self.objective.costs(pair)
        return float(rivals_cost - cost)

    def _is_sound(self, standing: Standing, incumbent: Rule, rival: Outcome, outcome: Outcome) -> bool:
        """Bars a rule that crashed or proved a false bound. SCIP checks solutions, so the finder is not at fault."""
        name = standing.change.name
        wrong = contradictions([Row("a validation model", "", 0, {"the best so far": rival, name: outcome})])
        if not wrong and outcome.status != CRASHED:
            return True
        cause = wrong[0] if wrong else f"SCIP crashed with {name}"
        culprit = incumbent if refutes(outcome, rival) else standing.challenger
        if culprit == self.start:
            log.warning("%s. That model does not count.", cause)
        else:
            log.warning("%s. That change is not made.", cause)
            self.barred.add(culprit)
        return False


def estimate_noise(standings: Sequence[Standing]) -> None:
    """The other challengers tell how noisy these models are, where a few lucky cases of one's own would not."""
    pooled = _deviation([standing.gains for standing in standings if standing.other_trees], TREE_NOISE)
    for standing in standings:
        standing.noise = _deviation([standing.gains], _CLOCK_NOISE if standing.same_trees else pooled)


def _deviation(samples: Sequence[Sequence[float]], presumed: float) -> float:
    """Pooled over samples that may differ in their means."""
    squares = sum(float(np.var(sample)) * len(sample) for sample in samples if sample)
    degrees = sum(len(sample) - 1 for sample in samples if sample)
    return math.sqrt((PRESUMED_CASES * presumed**2 + squares) / (PRESUMED_CASES + degrees))

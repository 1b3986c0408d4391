"""An incumbent against its challengers, on paired cases. It asks for solves and is told of them, so it needs no SCIP.

As in SMAC's intensification, a challenger takes over only after it has run on every case that the incumbent has. Each
free worker goes to the challenger that may gain most, and a solve is capped once it has lost.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from pydantic import BaseModel, ConfigDict

from dso_branch.evaluation.comparison import Row
from dso_branch.evaluation.objective import TIME, Objective
from dso_branch.evaluation.outcome import Outcome
from dso_branch.evaluation.solving import SLACK, Solve, Terms
from dso_branch.evaluation.statistics import contradictions, refutes
from dso_branch.evaluation.time_spent import where_time_goes
from dso_branch.formula.simplification import READABLE
from dso_branch.runtime.progress import counted, log
from dso_branch.solver.profile import Profile
from dso_branch.solver.rule import Rule
from dso_branch.solver.scip import CRASHED
from dso_branch.tuning.history import History, Solves
from dso_branch.tuning.runner import Request

FEWEST, MOST = 4, 32
"""Cases."""
_CONFIDENCE, _SLIGHT = 0.95, 0.02
_SCARCE, _HASTY = 50, 0.8
"""With room for fewer solves, this confidence does for a change that keeps the formula: a proof would cost the next."""
_CAP, _TAIL = 2.0, 4.0
"""A challenger is capped at so many times the incumbent's solve, and the incumbent at so many times its median."""
_TREE_NOISE, _CLOCK_NOISE, _PRESUMED = 0.25, 0.04, 3
"""Standard deviations of a gain, where a change alters the tree and where it does not, and their weight in cases."""
_BREVITY = 0.05
"""What a shorter formula may lose, within the noise, and still be preferred."""
_PROOF = 1.4
"""Times the usual margin, for a longer formula. The test is repeated after each case, so that one passes too often."""
_SHARING = 4
"""The most challengers that share a root."""


@dataclass(frozen=True)
class Challenger:
    name: str
    rule: Rule
    share: float
    """Of the incumbent's time, the part that it could save."""
    on_par: bool = False
    """Any lead will do for it, significant or not: it is the simpler rule, or was the incumbent before."""


Generator = Callable[[Rule, Profile], Iterable[Challenger]]
"""From the incumbent and the sum of its profiles, with `tree` for the time after the root and `unfinished` solves."""


class Findings(BaseModel):
    model_config = ConfigDict(extra="allow")

    rule: dict[str, Any]
    compared: bool
    won: list[dict[str, Any]] = []
    challengers: list[dict[str, Any]] = []
    """Against the winner."""
    time_before: dict[str, Any] | None = None
    time_after: dict[str, Any] | None = None


@dataclass
class _Standing:
    challenger: Challenger
    brevity: float
    """The loss that is forgiven for its shorter formula, or if negative the gain that its longer one owes."""
    confidence: float
    gains: list[float] = field(default_factory=list)
    """The logarithm of its speed-up on each case that showed something."""
    missing: list[int] = field(default_factory=list)
    other_trees: int = 0
    """The cases on which it did other work than the incumbent."""
    noise: float = _TREE_NOISE

    @property
    def same_trees(self) -> bool:
        """So that only the clock's noise is left. One or two easy models do not show that."""
        return not self.other_trees and len(self.gains) >= FEWEST - 1

    @property
    def result(self) -> dict[str, Any]:
        return {"change": self.challenger.name, "speedup": math.exp(np.mean(self.gains)), "cases": len(self.gains)}

    @property
    def leads(self) -> bool:
        """By a one-sided t-test."""
        if (count := len(self.gains)) < FEWEST:
            return False
        from scipy.special import stdtrit  # `status` reads a race's findings in an install without it

        margin = max(stdtrit(count - 1 + _PRESUMED, self.confidence) * self.noise / math.sqrt(count), _SLIGHT)
        needed = 0.0 if self.challenger.on_par else margin
        if self.brevity:
            owed = min(_PROOF * margin, abs(self.brevity))
            needed = -owed if self.brevity > 0 else max(needed, owed)
        return bool(np.mean(self.gains) > needed)

    def hope(self, earlier: Sequence[float], running: int) -> float:
        """An optimistic guess at its gain. Those over `earlier` incumbents count half.

        One that is on par is hoped for longer, so that an incumbent's narrow lead is put to further cases.
        """
        most = -math.log(1 - min(self.challenger.share, 0.9))
        doubt = 2.5 * (self.noise if self.same_trees else max(self.noise, _TREE_NOISE))
        weight = (self.noise / (0.4 * most + 0.02)) ** 2
        known = weight + len(self.gains) + len(earlier) / 2
        mean = (weight * 0.3 * most + sum(self.gains) + sum(earlier) / 2) / known
        mean += min(max(self.brevity, 0.0), _BREVITY)
        return mean + (doubt if self.challenger.on_par else self.noise) / math.sqrt(known + running)


class Race:
    def __init__(
        self,
        start: Rule,
        generators: Sequence[Generator],
        history: History,
        cap: float,
        objective: Objective = TIME,
        room: float = math.inf,
    ) -> None:
        """`cap` is the most that a solve gets. Under another objective than time it is the user's limit, for all.

        `room` is the number of SCIP's default solves for which the race has time.
        """
        self.start = self.incumbent = start
        self._hasty = room < _SCARCE
        self.generators, self.history, self.cap, self.by_time = generators, history, cap, objective == TIME
        self.objective = Objective(shift=0.1) if self.by_time else objective
        self.won: list[dict[str, Any]] = []
        """The changes that lead from the start to the incumbent."""
        self._replaced: list[Rule] = []
        self._runners_up: dict[str, Challenger] = {}
        self._earlier: dict[str, list[float]] = defaultdict(list)
        self._running: set[tuple[str, int]] = set()
        self._barred: set[str] = set()
        self._gains: dict[tuple[int, int], float | None] = {}
        self._settle()

    def learn_from(self, earlier: Findings) -> None:
        """What another race measured of a change decides how soon it is tried here. It proves nothing."""
        for each in earlier.challengers:
            self._earlier[each["change"]] += [math.log(each["speedup"])] * each["cases"]
            if "rule" in each:
                rule = replace(Rule.from_definition(each["rule"]), memory=self.start.memory)
                self._runners_up[rule.key] = Challenger(f"the first race's {each['change']}", rule, 0.3)
        self._settle()

    def ask(self, machine: str, machines: Collection[str], seconds: float) -> Request | None:
        """`machines` are those that are there, and `seconds` all that their workers still have."""
        request = self._choose(machine, machines, seconds)
        self._running |= {(rule.key, request.case) for rule in request.rules} if request else set()
        return request

    def tell(self, request: Request) -> None:
        self._running -= {(rule.key, request.case) for rule in request.rules}
        self._settle()

    def findings(self) -> Findings:
        tried = [{**each.result, "rule": each.challenger.rule.definition} for each in self._standings if each.gains]
        before, after = (where_time_goes(self._solves(rule)) for rule in (self.start, self.incumbent))
        found: dict[str, Any] = {"won": self.won, "challengers": tried, "time_before": before, "time_after": after}
        compared = bool(self.won) or any(len(each.gains) >= FEWEST for each in self._standings)
        return Findings(rule=self.incumbent.definition, compared=compared, **found)

    def _choose(self, machine: str, machines: Collection[str], seconds: float) -> Request | None:
        own, busy = self._known(self.incumbent), Counter(key for key, _ in self._running)
        if not own:
            return self._next_case([]) if busy[self.incumbent.key] < FEWEST else None
        times = {case: max(each.outcome.seconds for each in solves.values()) for case, solves in own.items()}

        def hope(each: _Standing) -> float:
            earlier = [] if each.challenger.on_par else self._earlier[each.challenger.name][len(each.gains) :]
            return each.hope(earlier, busy[each.challenger.rule.key])

        def worthwhile(each: _Standing) -> bool:
            """Its solves must be able to end in time, and those that show nothing must not go on for ever."""
            more = max(FEWEST - len(each.gains) - len(each.missing), not each.missing)
            cost = sum(times[case] for case in each.missing) + 2 * more * np.mean([*times.values()])
            idle = len(own) - len(each.missing) - len(each.gains)
            return hope(each) > 1.5 * _SLIGHT and cost / 2 < seconds and idle < 2 * FEWEST + 3 * len(each.gains)

        def waiting(each: _Standing) -> list[int]:
            return [case for case in each.missing if (each.challenger.rule.key, case) not in self._running]

        hopeful = sorted(filter(worthwhile, self._standings), key=hope, reverse=True)
        for each in hopeful:
            rule = each.challenger.rule
            alike = [other for other in hopeful if other is not each and self._share_roots(rule, other.challenger.rule)]
            for case in waiting(each):
                if rival := own[case].get(machine):
                    with_it = [other.challenger.rule for other in alike if case in waiting(other)]
                    worth_sharing = rival.root and 4 * rival.root.seconds > rival.outcome.seconds
                    return self._request(case, [rule, *with_it][: _SHARING if worth_sharing else 1], self._cap(rival))
                if not own[case].keys() & machines and (self.incumbent.key, case) not in self._running:
                    return self._request(case, [self.incumbent], self._own_cap())
            # A machine that has none of the incumbent's cases gets one too.
            if (
                not (each.missing and any(machine in solves for solves in own.values()))
                and not busy[self.incumbent.key]
            ):
                level = [other.challenger.rule for other in (each, *alike) if not other.missing][:_SHARING]
                if request := self._next_case(level if self._share_roots(rule, self.incumbent) else []):
                    return request
        # A further case would hold up a challenger that is about to win.
        return self._next_case([]) if hopeful and not any(each.leads for each in hopeful) else None

    def _next_case(self, challengers: list[Rule]) -> Request | None:
        taken = {*self._known(self.incumbent), *(case for key, case in self._running if key == self.incumbent.key)}
        if (case := next((case for case in range(MOST) if case not in taken), None)) is None:
            return None
        rules = [self.incumbent, *(rule for rule in challengers if case not in self._known(rule))]
        return self._request(case, rules, self._own_cap())

    def _request(self, case: int, rules: list[Rule], cap: float) -> Request:
        relative = _CAP if self.by_time and rules[0] == self.incumbent else math.inf
        return Request(case, rules, cap, Terms(cap=relative, profiled=True))

    def _share_roots(self, one: Rule, other: Rule) -> bool:
        return self.objective.shares_roots and one.shares_root_with(other)

    def _own_cap(self) -> float:
        times = [solve.outcome.seconds for solve in self._solves(self.incumbent)]
        return min(self.cap, _TAIL * float(np.median(times)) + 1) if self.by_time and len(times) > 1 else self.cap

    def _cap(self, rival: Solve) -> float:
        """At equal caps, the gaps of two unfinished solves can be compared. Below the rival's time, nothing can."""
        if not self.by_time:
            return self.cap
        seconds = rival.outcome.seconds
        return min(_CAP * (seconds + SLACK), max(self.cap, seconds)) if rival.outcome.finished else rival.cap

    def _known(self, rule: Rule) -> Solves:
        """A gap or an integral compares only at the full limit, so a solve that was stopped sooner is done again."""

        def counts(solve: Solve) -> bool:
            return self.by_time or solve.outcome.status != "timelimit" or solve.cap >= self.cap

        found = self.history.of(rule).items()
        return {
            case: own for case, solves in found if (own := {at: each for at, each in solves.items() if counts(each)})
        }

    def _solves(self, rule: Rule) -> list[Solve]:
        return [solve for solves in self._known(rule).values() for solve in solves.values()]

    def _settle(self) -> None:
        """Promotes whoever has won. A history that has the solves already is so played back at no cost."""
        held = {self.incumbent.key}
        while True:
            self._standings = self._measured()
            if self.incumbent.key in self._barred:
                self.incumbent, self.won = self._replaced.pop(), self.won[:-1]
                continue
            # A formula that is too long to read has no claim to its place, however many cases it has run on.
            winners = [
                each for each in self._standings if each.leads and (not each.missing or each.brevity == math.inf)
            ]
            if not (winners := [each for each in winners if each.challenger.rule.key not in held]):
                return
            best = max(winners, key=lambda each: np.mean(each.gains))
            rule = best.challenger.rule
            # The other changes are built on the new incumbent, and then have no solves yet.
            for each in (each for each in self._standings if each is not best and not each.challenger.on_par):
                self._earlier[each.challenger.name] += each.gains
                if each.gains:
                    name, other = f"{each.challenger.name}, in place of {best.challenger.name}", each.challenger.rule
                    self._runners_up.setdefault(other.key, Challenger(name, other, 0.3))
            found, back = best.result, self._replaced.index(rule) if rule in self._replaced else None
            self._replaced, self.won = [*self._replaced, self.incumbent][:back], [*self.won, found][:back]
            self.incumbent = rule
            held.add(rule.key)
            lead = f"Better by {found['speedup']:.2f}" if found["speedup"] > 1 else "Shorter, and within the noise"
            log.info("%s on %s: %s.", lead, counted(found["cases"], "case"), found["change"])

    def _measured(self) -> list[_Standing]:
        profile = Counter[str]()
        for solve in self._solves(self.incumbent):
            tree = solve.outcome.seconds - (solve.root or solve.outcome).seconds
            profile.update((solve.profile or {}) | {"tree": tree, "unfinished": not solve.outcome.finished})
        offered = [Challenger("an earlier incumbent", rule, 0.3, on_par=True) for rule in self._replaced]
        offered += [each for generate in self.generators for each in generate(self.incumbent, dict(profile))]
        distinct = {each.rule.key: each for each in reversed(offered)}
        found = [self._standing(each) for key, each in reversed(distinct.items()) if key != self.incumbent.key]
        # No change of this incumbent may lead to them, so they stay for as long as they are ahead of it.
        others = (each for key, each in self._runners_up.items() if key not in distinct and key != self.incumbent.key)
        found += [each for each in map(self._standing, others) if sum(each.gains) > 0]
        found = [each for each in found if each.challenger.rule.key not in self._barred]
        # The other challengers tell how noisy these models are, where a few lucky cases of its own would not.
        pooled = _deviation([each.gains for each in found if each.other_trees], _TREE_NOISE)
        for each in found:
            each.noise = _deviation([each.gains], _CLOCK_NOISE if each.same_trees else pooled)
        return found

    def _standing(self, challenger: Challenger) -> _Standing:
        hasty = self._hasty and challenger.rule.formula == self.incumbent.formula
        standing = _Standing(challenger, _brevity(challenger.rule, self.incumbent), _HASTY if hasty else _CONFIDENCE)
        own = self._known(challenger.rule)
        for case, rivals in self._known(self.incumbent).items():
            pairs = [(rival, own[case][machine]) for machine, rival in rivals.items() if machine in own.get(case, ())]
            if any(rival.outcome.status == CRASHED for rival in rivals.values()):
                continue
            if not pairs or not self._is_settled(*pairs[-1]):
                standing.missing.append(case)
            elif (gain := self._gain(challenger, *pairs[-1])) is not None:
                standing.gains.append(gain)
                standing.other_trees += pairs[-1][0].outcome.work != pairs[-1][1].outcome.work
        return standing

    def _is_settled(self, rival: Solve, own: Solve) -> bool:
        """A solve that was capped for a quicker incumbent may not have lost to this one yet."""
        return own.outcome.status != "timelimit" or own.cap >= min(0.9 * self._cap(rival), 1.2 * rival.outcome.seconds)

    def _gain(self, challenger: Challenger, rival: Solve, own: Solve) -> float | None:
        if (key := (id(rival), id(own))) not in self._gains:
            pair = (rival.outcome, own.outcome)
            sound = self._sound(challenger, *pair)
            # SCIP's limit is on the wall clock, so on a busy machine it can stop a solve that had not lost yet.
            early = any(a.status == "timelimit" and a.seconds < 0.8 * b.seconds for a, b in (pair, pair[::-1]))
            # The gap within the root says little of the time to finish.
            in_root = not any(each.finished for each in pair) and not (rival.root and own.root)
            shows = rival != own and self.objective.compares(pair) and not (self.by_time and (early or in_root))
            self._gains[key] = float(-np.diff(self.objective.costs(pair))[0]) if sound and shows else None
        return self._gains[key]

    def _sound(self, challenger: Challenger, rival: Outcome, own: Outcome) -> bool:
        """Bars a rule that crashed or proved a false bound. SCIP checks solutions, so the finder is not at fault."""
        wrong = contradictions([Row("a validation model", "", 0, {"the best so far": rival, challenger.name: own})])
        if not wrong and own.status != CRASHED:
            return True
        culprit = self.incumbent if refutes(own, rival) else challenger.rule
        outcome = "That model does not count" if culprit == self.start else "That change is not made"
        log.warning("%s. %s.", wrong[0] if wrong else f"SCIP crashed with {challenger.name}", outcome)
        self._barred |= {culprit.key} - {self.start.key}
        return False


def _brevity(challenger: Rule, incumbent: Rule) -> float:
    """A formula that is too long to read must be proved faster than a readable one."""
    if not (challenger.formula and incumbent.formula):
        return 0.0
    own, other = len(challenger.formula), len(incumbent.formula)
    return math.copysign(math.inf if (own > READABLE) != (other > READABLE) else _BREVITY * (own != other), other - own)


def _deviation(samples: Sequence[Sequence[float]], presumed: float) -> float:
    """Pooled over samples that may differ in their means."""
    squares = sum(float(np.var(each)) * len(each) for each in samples if each)
    return math.sqrt((_PRESUMED * presumed**2 + squares) / (_PRESUMED + sum(len(each) - 1 for each in samples if each)))

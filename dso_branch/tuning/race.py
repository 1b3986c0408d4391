"""An incumbent against changes of it, on paired cases. It asks for solves and is told of them, so it needs no SCIP."""

import math
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from pydantic import BaseModel, ConfigDict

from dso_branch.evaluation.objective import TIME, Objective
from dso_branch.runtime.progress import counted, log
from dso_branch.solver.rule import Rule
from dso_branch.tuning.changes import Change, Generator
from dso_branch.tuning.differences import differences
from dso_branch.tuning.evidence import FEWEST, Evidence, Standing, estimate_noise
from dso_branch.tuning.history import History
from dso_branch.tuning.runner import Request
from dso_branch.tuning.screening import Screened
from dso_branch.tuning.selector import Selector, Workers


class Measured(BaseModel):
    """A change against an incumbent."""

    model_config = ConfigDict(extra="allow")

    id: str = ""
    change: str
    """Its name."""
    speedup: float
    cases: int
    rule: dict[str, Any] | None = None

    @classmethod
    def of(cls, standing: Standing) -> "Measured":
        return cls(
            id=standing.change.id,
            change=standing.change.name,
            speedup=math.exp(standing.mean_gain),
            cases=len(standing.gains),
            rule=standing.challenger.definition,
        )


class Tried(NamedTuple):
    change: str
    speedup: float
    """Over the incumbent of its time."""
    cases: int
    result: str


class Findings(BaseModel):
    model_config = ConfigDict(extra="allow")

    rule: dict[str, Any]
    """The winner's definition."""
    compared: bool
    won: list[Measured] = []
    """The changes that lead from the start to the winner."""
    challengers: list[Measured] = []
    """Against the winner."""
    lost: list[Measured] = []
    """Against earlier incumbents."""

    def tried(self) -> list[Tried]:
        """The changes that won, in their order, and then each other one as it was last measured, the best first."""
        kept = {measured.change for measured in self.won}
        others = {each.change: each for each in (*self.lost, *self.challengers) if each.change not in kept}
        rows = [Tried(each.change, each.speedup, each.cases, "kept") for each in self.won]
        for each in sorted(others.values(), key=lambda measured: -measured.speedup):
            rows.append(Tried(each.change, each.speedup, each.cases, "not proved" if each.speedup > 1 else "behind"))
        return rows


class Race:
    def __init__(
        self,
        start: Rule,
        generators: Sequence[Generator],
        history: History,
        cap: float,
        objective: Objective = TIME,
        seconds: float = math.inf,
        screened: Screened | None = None,
    ) -> None:
        """`cap` is the most that a solve gets, and `seconds` what all workers together have for the whole race.

        A `screened` setting takes the place of the start, which any lead brings back.
        """
        self.incumbent = start
        self.won: list[Measured] = []
        self._evidence = Evidence(history, start, cap, objective)
        self._generators = generators
        self._seconds = seconds
        self._replaced: list[Rule] = []
        """The incumbent before each change that has won."""
        self._runners_up: list[Rule] = []
        self._lost: list[Measured] = []
        self._running: set[tuple[Rule, int]] = set()
        if screened:
            self._begin_with(screened)
        self._settle()

    def learn_from(self, earlier: Findings) -> None:
        for measured in earlier.challengers:
            self._evidence.priors[measured.id] += [math.log(measured.speedup)] * measured.cases
            if measured.rule:
                rule = replace(Rule.from_definition(measured.rule), memory=self._evidence.start.memory)
                self._runners_up.append(rule)
        self._settle()

    def ask(self, machine: str, machines: Collection[str], seconds: float) -> Request | None:
        """`machines` are those that are there, and `seconds` all that their workers still have."""
        request = self._selector.request(Workers(machine, machines, seconds, self._running))
        if request:
            self._running |= {(rule, request.case) for rule in request.rules}
        return request

    def tell(self, request: Request) -> None:
        self._running -= {(rule, request.case) for rule in request.rules}
        self._settle()

    def findings(self) -> Findings:
        challengers = [Measured.of(standing) for standing in self._selector.standings if standing.gains]
        return Findings(
            rule=self.incumbent.definition,
            compared=bool(self.won) or any(measured.cases >= FEWEST for measured in challengers),
            won=self.won,
            challengers=challengers,
            lost=self._lost,
        )

    def _begin_with(self, screened: Screened) -> None:
        name = differences(self.incumbent, screened.rule)
        self._replaced.append(self.incumbent)
        self.won.append(Measured(change=name, speedup=screened.speedup, cases=screened.cases))
        self.incumbent = screened.rule
        log.info("The best of %s, by about %.2f: %s.", counted(screened.settings, "setting"), screened.speedup, name)

    def _settle(self) -> None:
        """Puts whoever has won in the incumbent's place. A history that has the solves is so played back at no cost."""
        have_led = {self.incumbent}
        while True:
            self._selector = Selector(self._evidence, self.incumbent, self._standings(), self._seconds)
            if self.incumbent in self._evidence.barred:
                self.incumbent = self._replaced.pop()
                self.won.pop()
                continue
            winners = [standing for standing in self._selector.winners() if standing.challenger not in have_led]
            if not winners:
                return
            self._replace_incumbent(max(winners, key=lambda standing: standing.mean_gain))
            have_led.add(self.incumbent)

    def _replace_incumbent(self, winner: Standing) -> None:
        # The other changes are now built on the new incumbent, and then have no solves yet.
        for loser in self._selector.standings:
            if loser is not winner and loser.gains and not loser.change.on_par:
                self._evidence.priors[loser.change.id] += loser.gains
                self._runners_up.append(loser.challenger)
                self._lost.append(Measured.of(loser).model_copy(update={"rule": None}))

        measured = Measured.of(winner)
        if winner.challenger in self._replaced:
            back_to = self._replaced.index(winner.challenger)
            del self._replaced[back_to:], self.won[back_to:]
        else:
            self._replaced.append(self.incumbent)
            self.won.append(measured)
        self.incumbent = winner.challenger
        lead = f"Better by {measured.speedup:.2f}" if round(measured.speedup, 2) > 1 else "As good, within the noise,"
        log.info("%s on %s: %s.", lead, counted(measured.cases, "case"), measured.change)

    def _standings(self) -> list[Standing]:
        incumbent, evidence = self.incumbent, self._evidence
        profile = evidence.profile(incumbent)
        offered = [Change.to(rule, _back_to(rule, incumbent), on_par=True) for rule in self._replaced]
        for generate in self._generators:
            offered += generate(incumbent, profile)
        changes: dict[Rule, Change] = {}
        for change in offered:
            changes.setdefault(change.apply(incumbent), change)

        standings = [
            evidence.standing(change, rule, incumbent) for rule, change in changes.items() if rule != incumbent
        ]
        # No change of this incumbent may lead to a runner-up, so it stays for as long as it is ahead.
        for rule in dict.fromkeys(self._runners_up):
            if rule not in changes and rule != incumbent:
                standing = evidence.standing(Change.to(rule, differences(incumbent, rule)), rule, incumbent)
                if sum(standing.gains) > 0:
                    standings.append(standing)
        standings = [standing for standing in standings if standing.challenger not in evidence.barred]
        estimate_noise(standings)
        return standings


def _back_to(earlier: Rule, incumbent: Rule) -> str:
    change = differences(incumbent, earlier) if earlier.acts else "SCIP's default throughout"
    return f"{change}, as in an earlier incumbent"

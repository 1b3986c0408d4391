"""A heat: one case, solved by several entrants on one worker.

Until the first branching every entrant does the same, and on easy instances that is half of the time or more. So the
root is solved once, and the process is forked there for each entrant.
"""

import json
import os
import time
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, NoReturn

from dso_branch.evaluation.solving import Case, Outcome, outcome_of
from dso_branch.formula.expression import Formula
from dso_branch.runtime import forking
from dso_branch.solver import plugin, scip
from dso_branch.solver.rule import Rule
from dso_branch.solver.scip import CRASHED
from dso_branch.solver.watching import Watcher
from dso_branch.workers.local import exit_with

Entrant = Rule | None
"""None is SCIP's default."""

_STANDS_ASIDE = Rule(Formula((1.0,)), max_nodes=0)
_CAP = 3.0
"""An entrant is stopped once it has taken this many times as long as the heat's fastest: it has lost either way."""


@dataclass(frozen=True)
class Lap:
    outcome: Outcome
    """Of the whole solve, the root included."""
    formula_seconds: float = 0.0

    @classmethod
    def from_plain(cls, content: dict[str, Any]) -> "Lap":
        return cls(Outcome(**content["outcome"]), content["formula_seconds"])


@dataclass(frozen=True)
class Result:
    root: Outcome | None
    """The state at the first branching; None if SCIP never got there."""
    laps: list[Lap]
    """Of the first entrants, as far as the allowance went."""


def run_heat(case: Case, entrants: Sequence[Entrant], allowance: float, fork: bool = forking.CAN_FORK) -> Result:
    """After `allowance` seconds it returns with the laps that are done. Without `fork`, each lap has its own root."""
    heat = _Heat(case, entrants, time.monotonic() + allowance, fork)
    while heat.goes_on:
        heat.solve()
        if heat.root is None:
            break
    return Result(heat.root, heat.laps)


class _Heat:
    def __init__(self, case: Case, entrants: Sequence[Entrant], deadline: float, fork: bool) -> None:
        self.case, self.entrants, self.deadline, self.fork = case, entrants, deadline, fork
        self.root: Outcome | None = None
        self.laps: list[Lap] = []
        self.given_up = False
        self.pipe: int | None = None
        """In a forked process, where its lap goes."""

    @property
    def goes_on(self) -> bool:
        # An instance on which the first two entrants run out of time would only use up the budget.
        too_hard = len(self.laps) > 1 and not any(lap.outcome.finished for lap in self.laps)
        return (
            len(self.laps) < len(self.entrants) and time.monotonic() < self.deadline and not (too_hard or self.given_up)
        )

    def solve(self) -> None:
        self.model = model = self.case.model()
        self.limit = model.getParam("limits/time")
        model.setParam("limits/time", min(self.limit, max(self.deadline - time.monotonic(), 0.0)))
        self.handle = plugin.attach(model, _STANDS_ASIDE)
        self.in_lap, self.started = False, time.process_time()
        try:
            _FirstBranching(self).solve(model, max_depth=0)
            if self.in_lap:
                lap = Lap(outcome_of(model, self.seconds(), self.handle), plugin.formula_seconds(self.handle))
                if self.pipe is not None:
                    _report(lap, self.pipe)
                self._record(lap)
        except BaseException as error:
            if self.pipe is not None:
                os._exit(1)
            if not scip.is_its_error(error):
                raise
            self.given_up = True
        finally:
            model.free()

    def seconds(self) -> float:
        return time.process_time() - self.started

    def at_first_branching(self) -> None:
        """Returns in a process that is to run a lap, or else with the solve interrupted."""
        self.root = root = outcome_of(self.model, self.seconds(), None)
        while self.fork and self.goes_on:
            reading, writing = os.pipe()
            parent = os.getpid()
            if (child := forking.fork()) == 0:
                self.pipe, self.started = writing, time.process_time() - root.seconds
                exit_with(parent)
                self._begin_lap(root)
                return
            os.close(writing)
            with open(reading) as pipe:
                text = pipe.read()
            failed = os.waitpid(child, 0)[1] != 0
            self._record(Lap(Outcome(CRASHED)) if failed else Lap.from_plain(json.loads(text)))
        if self.fork:
            self.model.interruptSolve()
        else:
            self._begin_lap(root)

    def _begin_lap(self, root: Outcome) -> None:
        fastest = min((lap.outcome.seconds for lap in self.laps if lap.outcome.finished), default=self.limit)
        left = min(min(self.limit, _CAP * fastest + 1) - root.seconds, self.deadline - time.monotonic())
        # SCIP's clock has run on while the earlier laps did.
        self.model.setParam("limits/time", self.model.getSolvingTime() + max(left, 0.0))
        plugin.deploy(self.handle, self.entrants[len(self.laps)] or _STANDS_ASIDE)
        self.in_lap = True

    def _record(self, lap: Lap) -> None:
        if lap.outcome.status == CRASHED:
            lap = Lap(replace(lap.outcome, seconds=self.limit))
        if lap.outcome.finished or time.monotonic() < self.deadline:
            self.laps.append(lap)


def _report(lap: Lap, pipe: int) -> NoReturn:
    with open(pipe, "w") as file:
        json.dump(asdict(lap), file)
    os._exit(0)


class _FirstBranching(Watcher):
    def __init__(self, heat: _Heat) -> None:
        self.heat, self.passed = heat, False

    def visit(self) -> None:
        if not self.passed:
            self.passed = True
            self.heat.at_first_branching()

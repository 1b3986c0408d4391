"""Adds a finished solve to a run. Whatever goes wrong there costs that record, and never the solve."""

import hashlib
import sys
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path

import pyscipopt

from dso_branch.evaluation.outcome import outcome_of
from dso_branch.records import store
from dso_branch.runtime.progress import log
from dso_branch.runtime.returning import on_return_to
from dso_branch.solver import scip
from dso_branch.solver.memory import past_of
from dso_branch.solver.plugin import Handle
from dso_branch.solver.rule import Rule

_NOT_ENDED = ("unknown", "userinterrupt")


@dataclass(frozen=True)
class Recorder:
    run: Path
    rule: Rule
    """As it is applied, with the run's first memory."""

    def add(self, model: pyscipopt.Model, handle: Handle | None, name: str) -> None:
        try:
            if model.getStatus() not in _NOT_ENDED:
                store.add(self.run, self._record(model, handle, name))
                if self.rule.uses_memory and (past := past_of(model, name, "")):
                    key = hashlib.sha256(past.names.keys.tobytes() + past.values.tobytes()).hexdigest()
                    store.remember(self.run, self.rule.memory, replace(past, sha256=key))
        except Exception as error:
            log.warning("The solve is done, but it is not recorded in full in %s: %s", self.run, error)

    def watch(self, model: pyscipopt.Model, handle: Handle) -> None:
        """For solves that the user's program starts."""
        model.includeEventhdlr(_Watcher(self, handle), "dso_branch_recorder", "records the solve")

    def _record(self, model: pyscipopt.Model, handle: Handle | None, name: str) -> store.Record:
        outcome, use = outcome_of(model, model.getSolvingTime(), handle), handle.memory if handle else None
        variables, constraints = scip.size(scip.address(model))
        return store.Record(
            time=datetime.now(UTC),
            model=name,
            variables=variables,
            constraints=constraints,
            rule=store.rule_key(self.rule.definition),
            status=outcome.status,
            seconds=outcome.seconds,
            work=outcome.work,
            gap=outcome.gap,
            has_solution=outcome.objective is not None,
            fell_back=outcome.fell_back,
            matched=use.matched / use.variables if use and use.variables else None,
        )


class _Watcher(pyscipopt.Eventhdlr):
    """A solve begins with presolving or, if the program has presolved the model itself, with the root."""

    def __init__(self, recorder: Recorder, handle: Handle) -> None:
        self._recorder, self._handle, self._waiting = recorder, handle, False

    def eventinit(self) -> None:
        if not self._waiting:
            self._waiting = True
            on_return_to(sys._getframe(1), self._ended)

    eventinitsol = eventinit

    def _ended(self) -> None:
        self._waiting = False
        self._recorder.add(self.model, self._handle, self.model.getProbName())

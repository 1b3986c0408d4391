"""Adds a finished solve to a run. Whatever goes wrong there costs that record, and never the solve."""

import hashlib
import os
import weakref
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from multiprocessing.util import Finalize
from pathlib import Path

import pyscipopt

from dso_branch.evaluation.outcome import outcome_of
from dso_branch.native.python_calls import shielded
from dso_branch.runs import recorded
from dso_branch.runtime.progress import log
from dso_branch.solver import scip
from dso_branch.solver.memory.solves import past_of
from dso_branch.solver.plugins import branching_rule, ending
from dso_branch.solver.plugins.branching_rule import Handle
from dso_branch.solver.rule import Rule

_NOT_ENDED = ("unknown", "userinterrupt")


@dataclass(frozen=True)
class Recorder:
    run: Path
    rule: Rule
    """As it is applied, with the run's first memory."""

    def add(self, model: pyscipopt.Model, handle: Handle | None, name: str, status: str) -> Path | None:
        """Returns the record's file."""
        if status in _NOT_ENDED:
            return None
        path = None
        try:
            path = recorded.add(self.run, self._record(model, handle, name, status))
            if self.rule.uses_memory and (past := past_of(model, name, "")):
                key = hashlib.sha256(past.names.keys.tobytes() + past.values.tobytes()).hexdigest()
                recorded.remember(self.run, self.rule.memory, replace(past, sha256=key))
        except Exception as error:
            log.warning("The solve is done, but it is not recorded in full in %s: %s", self.run, error)
        return path

    def _record(self, model: pyscipopt.Model, handle: Handle | None, name: str, status: str) -> recorded.Record:
        outcome, use = outcome_of(model, model.getSolvingTime(), handle), handle.memory if handle else None
        variables, constraints = scip.size(scip.address(model))
        return recorded.Record(
            time=datetime.now(UTC),
            model=name,
            variables=variables,
            constraints=constraints,
            rule=recorded.rule_key(self.rule.definition),
            status=status,
            seconds=outcome.seconds,
            work=outcome.work,
            gap=outcome.gap,
            primal_dual_integral=outcome.primal_dual_integral,
            has_solution=outcome.objective is not None,
            fell_back=outcome.fell_back,
            matched=use.matched / use.variables if use and use.variables else None,
        )


class Recording:
    """Records each solve of one model once. It holds neither the model nor the handle, so both are freed as usual."""

    def __init__(self, recorder: Recorder, handle: Handle) -> None:
        self._recorder, self._handle = recorder, weakref.ref(handle)
        self._recorded: tuple[int, int] | None = None
        branching_rule.record_by(handle, self.record)

    def record(self) -> None:
        handle = self._handle()
        if handle and (solver := branching_rule.solver_of(handle)):
            shielded(lambda: self._add(handle, scip.borrowed(solver).getStatus()))

    def _is_due(self, handle: Handle, status: str) -> bool:
        return status not in _NOT_ENDED and self._recorded != branching_rule.solves_begun(handle)

    def _add(self, handle: Handle, status: str) -> Path | None:
        if not self._is_due(handle, status):
            return None
        self._recorded, model = branching_rule.solves_begun(handle), scip.borrowed(branching_rule.solver_of(handle))
        return self._recorder.add(model, handle, model.getProbName(), status)


class WatchingRecording(Recording):
    """For solves that the user's program starts: each is recorded when it is over, or else as the process ends."""

    def __init__(self, recorder: Recorder, handle: Handle) -> None:
        super().__init__(recorder, handle)
        self._solver = branching_rule.solver_of(handle)
        self._data = ending.include(self._solver, self)
        self._solving_process: int | None = None
        self._at_exit: Finalize | None = None
        self._unconfirmed: Path | None = None
        """A record that was written before SCIP had set its status."""

    def __call__(self, occasion: int) -> None:
        handle, model = self._handle(), scip.borrowed(self._solver)
        assert handle
        if occasion == ending.BEGUN:
            self._begin(handle)
        elif self._solving_process != os.getpid():  # a forked child must not record its parent's solve
            return
        elif occasion == ending.FREED:
            self._confirm(handle, model.getStatus())
        elif model.getStatus() == "unknown":
            self._unconfirmed = self._add(handle, _coming_status(model))
        else:
            self._add(handle, model.getStatus())

    def _begin(self, handle: Handle) -> None:
        if self._at_exit:
            self._at_exit.cancel()
        if scip.is_counting(self._solver):
            self._solving_process = None
            return
        self._solving_process = os.getpid()
        # Unlike `atexit`, this also runs as a worker of `multiprocessing` ends. It is dropped with the handle.
        self._at_exit = Finalize(handle, self.record, exitpriority=0)

    def _confirm(self, handle: Handle, status: str) -> None:
        if status == "unknown" and self._unconfirmed:  # SCIP had failed in its last node
            self._unconfirmed.unlink(missing_ok=True)
        self._unconfirmed = None
        if self._is_due(handle, status):
            log.warning("A solve stopped just before its root, and is not recorded. Call handle.record() after it.")
            self._recorded = branching_rule.solves_begun(handle)


def _coming_status(model: pyscipopt.Model) -> str:
    """That which SCIP sets once no node is left."""
    sign = -1 if model.getObjectiveSense() == "maximize" else 1
    if model.isInfinity(-sign * model.getDualbound()):
        return "unbounded" if model.getNSols() else "inforunbd"
    return "optimal" if model.getNLimSolsFound() else "infeasible"

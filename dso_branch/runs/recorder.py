"""Adds a finished solve to a run. Whatever goes wrong there costs that record, and never the solve."""

import hashlib
import math
import os
import weakref
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from multiprocessing.util import Finalize
from pathlib import Path

import pyscipopt

from dso_branch.evaluation.outcome import PROVED, outcome_of
from dso_branch.native.python_calls import shielded
from dso_branch.runs import recorded
from dso_branch.runtime.progress import log
from dso_branch.solver import scip
from dso_branch.solver.memory.solves import past_of
from dso_branch.solver.plugins import branching_rule, ending
from dso_branch.solver.plugins.branching_rule import Handle
from dso_branch.solver.rule import Rule

_NOT_ENDED = ("unknown", "userinterrupt")


@dataclass
class Entry:
    """What a run holds of one solve."""

    path: Path
    solution: str | None = None
    """Its hash in the memory."""


@dataclass(frozen=True)
class Recorder:
    run: Path
    rule: Rule
    """As it is applied, with the run's first memory."""

    def add(
        self,
        model: pyscipopt.Model,
        handle: Handle | None,
        name: str,
        status: str,
        replacing: Entry | None = None,
        dual_bound: float = math.nan,
    ) -> Entry | None:
        """`replacing` is what was recorded of the same solve when it stopped before.

        A `dual_bound` is given where SCIP no longer has that of the stop.
        """
        if status in _NOT_ENDED:
            return None
        entry = None
        try:
            entry = Entry(recorded.add(self.run, self._record(model, handle, name, status, dual_bound)))
            if replacing:
                replacing.path.unlink(missing_ok=True)
            if self.rule.uses_memory and (past := past_of(model, name, "")):
                entry.solution = hashlib.sha256(past.names.keys.tobytes() + past.values.tobytes()).hexdigest()
                outdated = replacing.solution if replacing else None
                recorded.remember(self.run, self.rule.memory, replace(past, sha256=entry.solution), outdated)
        except Exception as error:
            log.warning("The solve is done, but it is not recorded in full in %s: %s", self.run, error)
        return entry

    def _record(
        self, model: pyscipopt.Model, handle: Handle | None, name: str, status: str, dual_bound: float
    ) -> recorded.Record:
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
            gap=outcome.gap if math.isnan(dual_bound) else _gap(model, dual_bound),
            primal_dual_integral=outcome.primal_dual_integral,
            has_solution=outcome.objective is not None,
            fell_back=outcome.fell_back,
            matched=use.matched / use.variables if use and use.variables else None,
        )


class Recording:
    """Records each solve of one model once. It holds neither the model nor the handle, so both are freed as usual."""

    def __init__(self, recorder: Recorder, handle: Handle) -> None:
        self._recorder, self._handle = recorder, weakref.ref(handle)
        self._solve: tuple[int, int] | None = None
        self._progress: tuple[str, int] | None = None
        """Its status and nodes when it was recorded. A stopped solve may go on."""
        self._entry: Entry | None = None
        branching_rule.record_by(handle, self.record)

    def record(self) -> None:
        handle = self._handle()
        if handle and (solver := branching_rule.solver_of(handle)):
            shielded(lambda: self._add(handle, scip.borrowed(solver).getStatus()))

    def _is_recorded(self, handle: Handle) -> bool:
        return self._solve == branching_rule.solves_begun(handle)

    def _add(self, handle: Handle, status: str, dual_bound: float = math.nan) -> Entry | None:
        """Returns the entry, if it is a new one."""
        if status in _NOT_ENDED:
            return None
        model = scip.borrowed(branching_rule.solver_of(handle))
        progress = (status, model.getNTotalNodes())
        if not self._is_recorded(handle):
            self._entry = None
        elif self._progress == progress or (self._progress and self._progress[0] in PROVED):
            return None
        self._solve = branching_rule.solves_begun(handle)
        self._progress = progress
        self._entry = self._recorder.add(model, handle, model.getProbName(), status, self._entry, dual_bound)
        return self._entry


class WatchingRecording(Recording):
    """For solves that the user's program starts: each is recorded when it is over, or else as the process ends."""

    def __init__(self, recorder: Recorder, handle: Handle) -> None:
        super().__init__(recorder, handle)
        self._solver = branching_rule.solver_of(handle)
        self._data = ending.include(self._solver, self)
        self._solving_process: int | None = None
        self._at_exit: Finalize | None = None
        self._unconfirmed: Entry | None = None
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
        elif occasion == ending.DISMANTLING:
            self._add(handle, model.getStatus(), float(self._data["dual_bound"][0]))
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
            self._unconfirmed.path.unlink(missing_ok=True)
        self._unconfirmed = None
        if status not in _NOT_ENDED and not self._is_recorded(handle):
            log.warning("A solve stopped just before its root, and is not recorded. Call handle.record() after it.")
            self._solve = branching_rule.solves_begun(handle)
            self._progress = self._entry = None


def _gap(model: pyscipopt.Model, dual_bound: float) -> float | None:
    gap = scip.function("computeGap")(model.epsilon(), model.infinity(), model.getPrimalbound(), dual_bound)
    return None if model.isInfinity(gap) else gap


def _coming_status(model: pyscipopt.Model) -> str:
    """That which SCIP sets once no node is left."""
    sign = -1 if model.getObjectiveSense() == "maximize" else 1
    if model.isInfinity(-sign * model.getDualbound()):
        return "unbounded" if model.getNSols() else "inforunbd"
    return "optimal" if model.getNLimSolsFound() else "infeasible"

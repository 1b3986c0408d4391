"""The SCIP heuristic that gives a solve the memory's hints, at the root. It also holds the `past_*` features' table."""

import ctypes
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyscipopt

from dso_branch.runtime.progress import notice_once
from dso_branch.solver import integers, presets, scip
from dso_branch.solver.features import past
from dso_branch.solver.hints import Hinter
from dso_branch.solver.rule import Rule

_PRIORITY = 10_000_000
_SEARCH_ROUNDS = (1, 6)
"""The root's LPs after which a sub-problem is tried. The last is tried after all cuts."""


@dataclass
class MemoryUse:
    """What the memory gave in the last solve."""

    variables: int = 0
    """The model's integer variables."""
    matched: int = 0
    """Those that the memory knows."""
    solutions: int = 0
    """That it led to, and that were the best so far."""
    pseudocosts: int = 0
    """The variables that began with one."""
    seconds: float = 0.0

    def __str__(self) -> str:
        known = f"knew {self.matched:,} of {self.variables:,} integer variables"
        return f"{known}; solutions: {self.solutions}, pseudocosts: {self.pseudocosts:,}, in {self.seconds:.3g} s"


class Heuristic:
    """It must outlive the model's solves."""

    def __init__(self, model: pyscipopt.Model, rule: Rule) -> None:
        assert rule.memory
        self.use, self.tells = MemoryUse(), False
        self.on_interrupt: Callable[[BaseException], None] = lambda error: None
        self._memory, self._hints, self._solver = rule.memory, rule.hints, scip.address(model)
        self._hinter: Hinter | None = None
        self._data = np.array([(0, 0, id(self))], past.DATA)
        own, timing = ctypes.c_void_p(), scip.BEFOREPRESOL | scip.DURINGLPLOOP | scip.AFTERLPLOOP
        about = (past.HEURISTIC, b"hints from earlier solves", ord("M"), _PRIORITY, 0, 0, 0, timing, True)
        scip.call("includeHeurBasic", self._solver, ctypes.byref(own), *about, _execute, self._data.ctypes.data)
        for name, callback in _CALLBACKS.items():
            scip.call(name, self._solver, own, callback)
        self._own = own.value or 0
        integers.load()

    def begin(self) -> None:
        self.end()
        self.use, self._started, self._searched = MemoryUse(), False, False
        if self._memory.solves and not scip.function("isExact")(self._solver):
            self._hinter = hinter = Hinter(self._solver, self._own, self._memory.solves)
            self.use.variables, self.use.matched = len(hinter.variables), hinter.matched
            if self.tells and 2 * hinter.matched < len(hinter.variables):
                notice_once(
                    "The rule's memory knows few of this model's variables, so the gain may not hold. "
                    "Give them the names that they have in the models that it was trained on."
                )

    def begin_run(self) -> None:
        self._lps = 0
        if self._hinter and self._hinter.matched:
            variables, recalled = self._hinter.presolved()
            self._table = past.table(integers.state(self._solver, variables).indices.astype(int), recalled)
            self._data["table"], self._data["rows"] = self._table.ctypes.data, len(self._table)

    def end(self) -> None:
        self._hinter, self._data["rows"], self._table = None, 0, np.empty(0)

    def execute(self, timing: int) -> None:
        if not (hinter := self._hinter) or not hinter.matched:
            return
        before, wanted = hinter.solutions(), self._hints
        marker = scip.function("getParam")(self._solver, presets.MARKER.encode())
        if marker and scip.function("paramGetInt")(marker) < 0:
            wanted = tuple(hint for hint in wanted if hint == "pseudocosts")  # the user has switched heuristics off
        if timing == scip.BEFOREPRESOL:
            if "starts" in wanted and not self._started:
                self._started = True
                hinter.offer_starts()
        elif scip.function("getLPSolstat")(self._solver) == scip.LP_OPTIMAL:
            self._lps += 1
            if self._lps == 1 and "pseudocosts" in wanted:
                self.use.pseudocosts = hinter.carry_pseudocosts()
            if "starts" in wanted and not self._searched:
                self._searched = True
                hinter.search_consensus()
            if "subproblem" in wanted and (self._lps in _SEARCH_ROUNDS or timing & scip.AFTERLPLOOP):
                hinter.search_nearby()
        self.use.solutions += hinter.solutions() - before

    def carry_out(self, step: Callable[..., None], *arguments: Any) -> None:
        """No exception can pass through SCIP, and no fault of the memory's may cost the solve."""
        started = time.process_time()
        try:
            step(self, *arguments)
        except Exception as error:
            self.end()
            notice_once(f"The solve goes on without the memory, which failed: {error}")
        except BaseException as error:
            self.on_interrupt(error)
            scip.function("interruptSolve")(self._solver)
        self.use.seconds += time.process_time() - started


def _owner(heuristic: int) -> Heuristic:
    data = (ctypes.c_void_p * 3).from_address(scip.function("heurGetData")(heuristic))
    found: Heuristic = ctypes.cast(data[-1] or 0, ctypes.py_object).value
    return found


def _callback(step: Callable[[Heuristic], None]) -> Any:
    def call(solver: int, heuristic: int) -> int:
        _owner(heuristic).carry_out(step)
        return scip.OKAY

    return ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p)(call)


@ctypes.CFUNCTYPE(ctypes.c_int, *[ctypes.c_void_p] * 2, *[ctypes.c_uint] * 2, ctypes.POINTER(ctypes.c_int))
def _execute(solver: int, heuristic: int, timing: int, infeasible: int, result: Any) -> int:
    before = (own := _owner(heuristic)).use.solutions
    if not infeasible:
        own.carry_out(Heuristic.execute, timing)
    result[0] = scip.FOUNDSOL if own.use.solutions > before else scip.DIDNOTFIND
    return scip.OKAY


_CALLBACKS = {
    "setHeurInit": _callback(Heuristic.begin),
    "setHeurInitsol": _callback(Heuristic.begin_run),
}
"""None is called when the model is freed: that may be as Python shuts down, when its callbacks no longer run."""

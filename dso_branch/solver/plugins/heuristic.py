"""The SCIP heuristic that gives a solve the memory's hints, at the root. It also holds the `past_*` features' table."""

import ctypes
import time
from dataclasses import dataclass

import numpy as np
import pyscipopt

from dso_branch.native import ints, record_cast
from dso_branch.native.callbacks import callback
from dso_branch.native.python_calls import call_python
from dso_branch.runtime.progress import notice_once
from dso_branch.solver import integers, scip
from dso_branch.solver.features import past
from dso_branch.solver.memory.hints import Hinter
from dso_branch.solver.memory.subproblems import Parent
from dso_branch.solver.plugins.safeguard import TIME_SHARE, Handler
from dso_branch.solver.rule import Rule

HINTS_SHARE = TIME_SHARE / 2
"""Of the user's time limit, for all hints together. So SCIP has as long again before the safeguard looks."""

_PRIORITY = 10_000_000
_SEARCH_ROUNDS = (1, 6)
"""The root's LPs after which a sub-problem is tried. The last is tried after all cuts."""
_BEGIN, _BEGIN_RUN = -1, -2
"""What a `Heuristic` is called for, beside SCIP's timings."""
_data_at = record_cast(past.DATA)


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
    shift: int | None = None
    """On a rolling horizon, the places by which the latest solution was moved."""

    def __str__(self) -> str:
        known = f"knew {self.matched:,} of {self.variables:,} integer variables"
        if self.shift is not None:
            known += f", shifted by {self.shift}"
        return f"{known}; solutions: {self.solutions}, pseudocosts: {self.pseudocosts:,}, in {self.seconds:.3g} s"


class Heuristic:
    """It must outlive the model's solves."""

    def __init__(self, model: pyscipopt.Model, rule: Rule, safeguard: Handler | None = None) -> None:
        """The `safeguard` knows the user's time limit in a race, where limits/time is another."""
        assert rule.memory
        self.use, self.tells = MemoryUse(), False
        self._memory, self._hints, self._safeguard = rule.memory, rule.hints, safeguard or Handler()
        self._solver = solver = scip.address(model)
        self._hinter: Hinter | None = None
        self._data = np.array([(0, 0, id(self), 0)], past.DATA)
        own, timing = ctypes.c_void_p(), scip.BEFOREPRESOL | scip.DURINGLPLOOP | scip.AFTERLPLOOP
        uses_sub_scips = False  # or SCIP's fast heuristics and emphases would switch it off
        about = (past.HEURISTIC, b"hints from earlier solves", ord("M"), _PRIORITY, 0, 0, 0, timing, uses_sub_scips)
        execute = callback(_execute, "ppiip")
        scip.call("includeHeurBasic", solver, ctypes.byref(own), *about, execute, self._data.ctypes.data)
        scip.call("setHeurInit", solver, own, callback(_init, "pp"))
        scip.call("setHeurInitsol", solver, own, callback(_init_run, "pp"))
        self._parent = Parent(solver, own.value or 0)
        integers.load()

    def __call__(self, occasion: int) -> None:
        """No fault of the memory's may cost the solve."""
        started = time.process_time()
        try:
            if occasion == _BEGIN:
                self._begin()
            elif occasion == _BEGIN_RUN:
                self._begin_run()
            elif self._hinter and self._hinter.matched:
                self._give_hints(self._hinter, occasion)
        except Exception as error:
            self._end()
            notice_once(f"The solve goes on without the memory, which failed: {error}")
        self.use.seconds += time.process_time() - started

    def _begin(self) -> None:
        self._end()
        self.use, self._spent = MemoryUse(), 0.0
        self._started = self._searched = False
        self._to_shift = self._memory.window if "shift" in self._hints else None
        if not self._memory.solves or scip.function("isExact")(self._solver) or scip.is_counting(self._solver):
            return
        self._hinter = hinter = Hinter(self._parent, self._memory.solves)
        self.use.variables, self.use.matched = len(hinter.variables), hinter.matched
        if self.tells and 2 * hinter.matched < len(hinter.variables):
            notice_once(
                "The rule's memory knows few of this model's variables, so the gain may not hold. "
                "Give them the names that they have in the models that it was trained on."
            )

    def _begin_run(self) -> None:
        if self._hinter and self._hinter.matched:
            variables, recalled = self._hinter.presolved()
            self._table = past.table(integers.state(self._solver, variables).indices.astype(int), recalled)
            self._data["table"], self._data["rows"] = self._table.ctypes.data, len(self._table)

    def _end(self) -> None:
        self._hinter, self._data["rows"], self._table = None, 0, np.empty(0)

    def _give_hints(self, hinter: Hinter, timing: int) -> None:
        clock, solutions_before = scip.function("getSolvingTime"), hinter.solutions()
        started = clock(self._solver)
        self._parent.deadline = started + HINTS_SHARE * self._safeguard.users_time_limit(self._solver) - self._spent
        if timing != scip.BEFOREPRESOL:
            self._give_hints_after_lp(hinter)
        elif not self._starts_wait_for_lp():
            self._offer_starts(hinter)
        self.use.solutions += hinter.solutions() - solutions_before
        self._spent += clock(self._solver) - started

    def _starts_wait_for_lp(self) -> bool:
        """The first LP tells the shift. And a sub-problem may reach the user's gap at less cost than a repair."""
        has_gap = any(scip.borrowed(self._solver).getParam(name) > 0 for name in ("limits/gap", "limits/absgap"))
        return bool(self._to_shift) or ("subproblem" in self._hints and has_gap)

    def _offer_starts(self, hinter: Hinter) -> None:
        if "starts" in self._hints and not self._started:
            self._started = True
            hinter.offer_starts()

    def _give_hints_after_lp(self, hinter: Hinter) -> None:
        if self._to_shift:
            self.use.shift = hinter.shift(self._to_shift)
            self._to_shift = None
            self._begin_run()
        if self._data["lps"][0] == 1 and "pseudocosts" in self._hints:
            self.use.pseudocosts = hinter.carry_pseudocosts()
        if "subproblem" in self._hints:
            hinter.search_nearby()
        self._offer_starts(hinter)
        if "starts" in self._hints and not self._searched:
            self._searched = True
            hinter.search_consensus()


def _init(solver: int, heuristic: int) -> int:
    call_python(_data_at(scip.heurGetData(heuristic)).owner, _BEGIN)
    return scip.OKAY


def _init_run(solver: int, heuristic: int) -> int:
    data = _data_at(scip.heurGetData(heuristic))
    data.lps = 0
    call_python(data.owner, _BEGIN_RUN)
    return scip.OKAY


def _execute(solver: int, heuristic: int, timing: int, infeasible: int, result: int) -> int:
    data = _data_at(scip.heurGetData(heuristic))
    ints(result)[0] = scip.DIDNOTFIND
    if infeasible:
        return scip.OKAY
    if timing != scip.BEFOREPRESOL:
        if scip.getLPSolstat(solver) != scip.LP_OPTIMAL:
            return scip.OKAY
        data.lps += 1
        if data.lps not in _SEARCH_ROUNDS and not timing & scip.AFTERLPLOOP:
            return scip.OKAY
    solutions_before = scip.getNBestSolsFound(solver)
    call_python(data.owner, np.int64(timing))
    if scip.getNBestSolsFound(solver) > solutions_before:
        ints(result)[0] = scip.FOUNDSOL
    return scip.OKAY

"""The event handler that bounds what a rule can cost on a model unlike those that it was made on.

Heuristics that the rule weakens stay at SCIP's defaults until there is an incumbent and the first LP is solved: a
handler gets no turn inside an LP, which may take the whole time limit. exports/c/safeguard.c is the same in C.
"""

import ctypes
import math
from functools import partial
from typing import Any

import numpy as np
import pyscipopt

from dso_branch.native import helper, record_cast
from dso_branch.native.callbacks import callback
from dso_branch.solver import parameters, presets, scip
from dso_branch.solver.parameters import Parameters
from dso_branch.solver.rule import Rule, Safeguard

TIME_SHARE = 0.2
"""Of the user's time limit. After it SCIP has its heuristics back, or all its defaults if there is no incumbent."""
RESTART_SHARE = 0.5
"""Of that limit. Later, a restart would lose more than the rest of the time could make up for."""
SIZE_EXPONENT = 4
"""The work allowed grows with this power of a model's size, beyond the largest that the rule was made on."""

HEURISTICS_BACK, NO_SOLUTION, TOO_MUCH_WORK = 1, 2, 3
REASONS = (None, "time_limit", "no_solution", "work")

_EVENTS = scip.PRESOLVEROUND | scip.NODEFOCUSED | scip.NODESOLVED | scip.FIRSTLPSOLVED | scip.LPSOLVED
_EVENTS |= scip.BESTSOLFOUND

_CHANGE = np.dtype(
    [("param", np.intp), ("value", float), ("default", float), ("weakens", np.intp), ("in_force", np.intp)]
)
_WATCHED = {
    "time_param": "limits/time",
    "marker_param": presets.MARKER,
    "restart_param": "presolving/maxrestarts",
    "restart_limit_param": "limits/restarts",
    "counting_param": scip.COUNTING,
}
_WHOLE = ("changes", "change_count", *_WATCHED, "acts", "variables", "constraints")
_STATE = ("fell_back", "default_heuristics", "first_lp_solved", "incumbent")
_REAL = ("marker", "max_work", "work_allowed", "tuned_time_limit", "time_limit", "delay")
_DATA = np.dtype([*((name, np.intp) for name in (*_WHOLE, *_STATE)), *((name, float) for name in _REAL)])
_data_at, _change_at, _CHANGE_BYTES = record_cast(_DATA), record_cast(_CHANGE), _CHANGE.itemsize


class Handler:
    """The memory of one model's event handler. It must outlive the model's solves."""

    def __init__(self) -> None:
        self._data = np.zeros(1, _DATA)
        self.address = self._data.ctypes.data
        self._set(time_limit=math.nan)

    @property
    def fell_back(self) -> str | None:
        return REASONS[int(self._data["fell_back"][0])] if self._data["acts"][0] else None

    def include(self, model: pyscipopt.Model, rule: Rule, changed: Parameters) -> None:
        """`changed` is what the rule has set on the model. Only that is ever put back."""
        if rule.safeguard is None:
            return
        param = partial(scip.find_parameter, scip.address(model))
        weakened, usual = presets.weakened_heuristics(rule.parameters), parameters.defaults()
        number, changed = parameters.as_number, {name: own for name, own in changed.items() if not presets.lasts(name)}
        rows = [(param(name), number(own), number(usual[name]), name in weakened, 0) for name, own in changed.items()]
        self._changes = np.array(rows, _CHANGE)
        self._set(changes=self._changes.ctypes.data, change_count=len(rows), marker=model.getParam(presets.MARKER))
        self._set(**{field: param(name) for field, name in _WATCHED.items()})
        self._set(**limits(rule.safeguard))
        solver, own, about = scip.address(model), ctypes.c_void_p(), (b"dso_branch", b"falls back on SCIP's defaults")
        scip.call("includeEventhdlrBasic", solver, ctypes.byref(own), *about, callback(_react, "pppp"), self.address)
        scip.call("setEventhdlrInit", solver, own, callback(_begin, "pp"))
        scip.call("setEventhdlrExit", solver, own, callback(_end, "pp"))

    def guard(self, rule: Rule) -> None:
        """SCIP's default has nothing to fall back from. It may share a root with a formula, so the state is kept."""
        self._set(acts=rule.acts)

    def assume(self, time_limit: float, delay: float = 0.0) -> None:
        """For a race, where limits/time is not the user's limit and SCIP's clock runs `delay` seconds ahead."""
        self._set(time_limit=time_limit, delay=delay)

    def users_time_limit(self, solver: int) -> float:
        if math.isnan(assumed := float(self._data["time_limit"][0])):
            return float(scip.function("paramGetReal")(scip.find_parameter(solver, "limits/time")))
        return assumed

    def _set(self, **fields: Any) -> None:
        for name, value in fields.items():
            self._data[name] = value


def limits(own: Safeguard) -> dict[str, float]:
    """As the handler takes them: 0 for what is not known."""
    largest = {name: (getattr(own, name) or (0, 0))[1] for name in ("variables", "constraints")}
    return largest | {"max_work": own.max_work or 0, "tuned_time_limit": own.tuned_time_limit or 0}


@helper
def gave_up(address: int) -> bool:
    return _data_at(address).fell_back >= NO_SOLUTION


@helper
def _value(param: int) -> float:
    kind = scip.paramGetType(param)
    if kind == scip.REAL_PARAM:
        return scip.paramGetReal(param)
    if kind == scip.LONGINT_PARAM:
        return np.float64(scip.paramGetLongint(param))
    if kind == scip.CHAR_PARAM:
        return np.float64(scip.paramGetChar(param) & 0xFF)
    return np.float64(scip.paramGetInt(param) if kind == scip.INT_PARAM else scip.paramGetBool(param))


@helper
def _assign(solver: int, param: int, value: float) -> int:
    kind = scip.paramGetType(param)
    if kind == scip.REAL_PARAM:
        return scip.chgRealParam(solver, param, value)
    if kind == scip.LONGINT_PARAM:
        return scip.chgLongintParam(solver, param, np.int64(value) if value < 9e18 else np.int64(2**63 - 1))
    if kind == scip.CHAR_PARAM:
        return scip.chgCharParam(solver, param, np.int32(value))
    if kind == scip.INT_PARAM:
        return scip.chgIntParam(solver, param, np.int32(value))
    return scip.chgBoolParam(solver, param, np.int32(value))


@helper
def _switch(solver: int, data: Any, to_default: bool, only_heuristics: bool) -> int:
    """A parameter that SCIP or the user has changed since is left alone."""
    for i in range(data.change_count):
        change = _change_at(data.changes + i * _CHANGE_BYTES)
        old, new = (change.value, change.default) if to_default else (change.default, change.value)
        meant = change.in_force and (change.weakens or not only_heuristics)
        if meant and _value(change.param) == old and not scip.paramIsFixed(change.param):
            code = _assign(solver, change.param, new)
            if code != scip.OKAY:
                return code
    return scip.OKAY


def _begin(solver: int, handler: int) -> int:
    data = _data_at(scip.eventhdlrGetData(handler))
    users_preset = _value(data.marker_param) != data.marker
    for i in range(data.change_count):
        change = _change_at(data.changes + i * _CHANGE_BYTES)
        change.in_force = _value(change.param) == change.value and not (change.weakens and users_preset)
    growth = 1.0
    if data.variables:
        growth = max(growth, scip.getNOrigVars(solver) / data.variables)
    if data.constraints:
        growth = max(growth, scip.getNOrigConss(solver) / data.constraints)
    data.work_allowed = data.max_work * growth**SIZE_EXPONENT if data.max_work else np.inf
    data.fell_back, data.first_lp_solved, data.incumbent, data.default_heuristics = 0, 0, 0, 1
    code = _switch(solver, data, np.bool_(True), np.bool_(True))
    return code if code != scip.OKAY else scip.catchEvent(solver, _EVENTS, handler, 0, 0)


def _end(solver: int, handler: int) -> int:
    """The model's next solve starts with the whole rule again."""
    code = _switch(solver, _data_at(scip.eventhdlrGetData(handler)), np.bool_(False), np.bool_(False))
    return code if code != scip.OKAY else scip.dropEvent(solver, _EVENTS, handler, 0, -1)


@helper
def _weakens_heuristics(data: Any) -> bool:
    for i in range(data.change_count):
        change = _change_at(data.changes + i * _CHANGE_BYTES)
        if change.weakens and change.in_force:
            return True
    return False


@helper
def _work(solver: int) -> int:
    return scip.getNLPIterations(solver) + scip.getNStrongbranchLPIterations(solver) + scip.getNTotalNodes(solver)


@helper
def _is_ordinary(solver: int) -> bool:
    """The other ways to solve bear no restart, and rely on parameters that they set, perhaps to the rule's values."""
    decomposed = scip.getNActivePricers(solver) or scip.getNActiveBenders(solver)
    return not (decomposed or scip.isReoptEnabled(solver) or scip.isExact(solver))


@helper
def _may_restart(solver: int, data: Any) -> bool:
    """Under limits/restarts, a restart may end the solve, or use up one that SCIP will need."""
    most = _value(data.restart_param)
    allowed = most < 0 or scip.getNRuns(solver) <= most
    return allowed and _value(data.restart_limit_param) < 0 and _is_ordinary(solver)


def _react(solver: int, handler: int, event: int, unused: int) -> int:
    data, stage = _data_at(scip.eventhdlrGetData(handler)), scip.getStage(solver)
    if data.fell_back >= NO_SOLUTION or stage > scip.SOLVING or _value(data.counting_param):
        return scip.OKAY
    if scip.eventGetType(event) & (scip.FIRSTLPSOLVED | scip.NODESOLVED):
        data.first_lp_solved = 1
    # At that event, SCIP's primal bound is not yet the solution's.
    if scip.eventGetType(event) & scip.BESTSOLFOUND or scip.isPrimalboundSol(solver):
        data.incumbent = 1
    limit = _value(data.time_param) if np.isnan(data.time_limit) else data.time_limit
    seconds, solving = scip.getSolvingTime(solver) - data.delay, stage == scip.SOLVING
    late, incumbent = seconds >= TIME_SHARE * limit, data.incumbent != 0

    if (late and not incumbent) or (solving and _work(solver) > data.work_allowed):
        data.fell_back = NO_SOLUTION if late and not incumbent else TOO_MUCH_WORK
        code = _switch(solver, data, np.bool_(True), np.bool_(not _is_ordinary(solver)))
        # A root that is under way goes on with the defaults. Starting it again would only put off its heuristics.
        worth_it = solving and scip.getNNodes(solver) > 1 and seconds <= RESTART_SHARE * limit
        restarts = data.acts and worth_it and _may_restart(solver, data)
        return scip.restartSolve(solver) if code == scip.OKAY and restarts else code

    if late and not data.fell_back and limit != data.tuned_time_limit and _weakens_heuristics(data):
        data.fell_back = HEURISTICS_BACK
    wanted = data.fell_back != 0 or not incumbent or (solving and not data.first_lp_solved)
    if wanted == data.default_heuristics:
        return scip.OKAY
    data.default_heuristics = wanted
    return _switch(solver, data, wanted, np.bool_(True))

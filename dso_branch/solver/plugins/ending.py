"""Tells Python when a solve that the user's program has started is over.

SCIP has no callback for that, and by its exit callbacks it no longer gives the solve's figures. But before those it
deletes nodes: the root as soon as the model is solved, and the open ones when it frees a solve that stopped at a limit.

That may be long after the stop. So a solve in the main thread also leaves a pending call, which Python makes at its
next step there, and so as `optimize()` returns. Any Python plugin takes that step too soon, so each node renews it.
"""

import ctypes
import threading
from collections.abc import Callable

import numpy as np
from llvmlite import binding

from dso_branch.native import function_address, helper, record_cast
from dso_branch.native.callbacks import callback
from dso_branch.native.python_calls import call_python, python_function
from dso_branch.solver import scip

BEGUN, OVER, DISMANTLING, FREED = range(4)
"""What the listener is told. At `OVER` the status is still unknown if the last node has just been solved.

`DISMANTLING` stands for it where a stop at a limit shows only by a deleted node. SCIP may have cut off its last node by
then, which raises its dual bound, so the `dual_bound` of the handler's data is the one to go by, unless it is NaN.
"""

_DATA = np.dtype([("listener", np.intp), ("told", np.intp), ("dual_bound", float)])
_data_at = record_cast(_DATA)
_EVENTS = scip.NODEDELETE | scip.NODEFOCUSED | scip.NODESOLVED | scip.PRESOLVEROUND | scip.DUALBOUNDIMPROVED

# One for the whole process, since a pending call can outlive its model.
_PENDING = np.dtype([(name, np.intp) for name in ("solver", "listener", "is_queued", "function", "main_thread")])
_pending = np.zeros(1, _PENDING)
_pending_at = record_cast(_PENDING)
binding.add_symbol("dso_branch_pending", _pending.ctypes.data)
_pending_address = function_address("dso_branch_pending")
_add_pending_call = python_function("Py_AddPendingCall", "i:pp")
_this_thread = python_function("PyThread_get_thread_ident", "p:")


def include(solver: int, listener: Callable[[int], None]) -> np.ndarray:
    """The listener and the returned array must outlive the model."""
    data, own = np.array([(id(listener), 0, np.nan)], _DATA), ctypes.c_void_p()
    react, callbacks = load()
    about = (b"dso_branch_ending", b"tells when a solve is over")
    scip.call("includeEventhdlrBasic", solver, ctypes.byref(own), *about, react, data.ctypes.data)
    for name, address in callbacks.items():
        scip.call(f"setEventhdlr{name}", solver, own, address)
    return data


def load() -> tuple[int, dict[str, int]]:
    scip.load()
    _pending["function"] = callback(_after_return, "p")
    _pending["main_thread"] = threading.main_thread().ident
    callbacks = {"Init": _begin, "Exit": _end, "Initsol": _begin_run, "Exitsol": _end_run}
    return callback(_react, "pppp"), {name: callback(function, "pp") for name, function in callbacks.items()}


@helper
def _await_return(solver: int, listener: int) -> None:
    pending = _pending_at(_pending_address())
    if _this_thread() == pending.main_thread:
        pending.solver = solver
        pending.listener = listener
        if not pending.is_queued:
            pending.is_queued = _add_pending_call(pending.function, 0) == 0


def _after_return(unused: int) -> int:
    pending = _pending_at(_pending_address())
    solver = pending.solver
    pending.solver = 0
    pending.is_queued = 0
    if solver and scip.getStatus(solver) >= scip.FIRST_LIMIT:
        call_python(pending.listener, OVER)
    return 0


def _begin(solver: int, handler: int) -> int:
    data = _data_at(scip.eventhdlrGetData(handler))
    data.told = 0
    call_python(data.listener, BEGUN)
    _await_return(solver, data.listener)
    return scip.catchEvent(solver, _EVENTS, handler, 0, 0)


def _end(solver: int, handler: int) -> int:
    pending = _pending_at(_pending_address())
    if pending.solver == solver:
        pending.solver = 0
    if scip.getStatus(solver) != scip.UNKNOWN:
        call_python(_data_at(scip.eventhdlrGetData(handler)).listener, FREED)
    return scip.dropEvent(solver, _EVENTS, handler, 0, -1)


def _begin_run(solver: int, handler: int) -> int:
    data = _data_at(scip.eventhdlrGetData(handler))
    data.told = 0
    data.dual_bound = np.nan
    return scip.OKAY


def _end_run(solver: int, handler: int) -> int:
    if not scip.isInRestart(solver):
        call_python(_data_at(scip.eventhdlrGetData(handler)).listener, FREED)
    return scip.OKAY


def _react(solver: int, handler: int, event: int, unused: int) -> int:
    data, stage, status = _data_at(scip.eventhdlrGetData(handler)), scip.getStage(solver), scip.getStatus(solver)
    has_stopped = stage == scip.SOLVING and status >= scip.FIRST_LIMIT
    if stage == scip.SOLVING and not has_stopped:
        data.dual_bound = scip.getDualbound(solver)
    if scip.eventGetType(event) == scip.DUALBOUNDIMPROVED:
        return scip.OKAY
    if scip.eventGetType(event) != scip.NODEDELETE:
        _await_return(solver, data.listener)
        return scip.OKAY
    if stage == scip.EXITPRESOLVE:
        is_over = status not in (scip.UNKNOWN, scip.OPTIMAL)  # an optimal solution is yet to be made
    elif stage == scip.SOLVING:
        is_root = scip.nodeGetDepth(scip.eventGetNode(event)) == 0
        is_over = has_stopped or (is_root and not scip.isInRestart(solver))
    else:
        is_over = stage == scip.SOLVED
    if is_over and not data.told:
        data.told = 1
        call_python(data.listener, DISMANTLING if has_stopped else OVER)
    return scip.OKAY

"""Lets native code call Python in the middle of a user's solve, without disturbing the user's program.

Python runs signal handlers in the main thread, between any two of its steps. If our code ran there during a solve, a
handler's exception would be raised in our code, from where it cannot pass through SCIP. So ours runs in a thread of its
own while the solve's thread waits in C, and the signal stays pending until `optimize()` returns.

What may reach the user's plugins or output goes back to the solve's thread, through `in_calling_thread`.
"""

import ctypes
import threading
from collections.abc import Callable
from typing import Any, TypeVar

from llvmlite import binding

from dso_branch.native import addresses, call_with_eight, external, function_address, helper, stack_words
from dso_branch.native.callbacks import caller

Result = TypeVar("Result")

_TARGET, _ARGUMENT, _ASKED, _ANSWERED, _FUNCTION, _RESULT, _FIRST_ARGUMENT = range(7)
"""The words that the two threads share. `_ASKED` and `_ANSWERED` are locks, by which each wakes the other."""
_MOST_ARGUMENTS = 8
_Words = ctypes.c_ssize_t * (_FIRST_ARGUMENT + _MOST_ARGUMENTS)
_WAIT = 1

_this_thread = threading.local()


def python_function(name: str, prototype: str) -> Any:
    """A function of Python's C API, for compiled code."""
    binding.add_symbol(name, ctypes.cast(getattr(ctypes.pythonapi, name), ctypes.c_void_p).value)
    return external(name, prototype)


hold_gil = python_function("PyGILState_Ensure", "i:")
release_gil = python_function("PyGILState_Release", "v:i")
_is_running = python_function("Py_IsInitialized", "i:")
_allow_threads = python_function("PyEval_SaveThread", "p:")
_end_allow_threads = python_function("PyEval_RestoreThread", "v:p")
_start_thread = python_function("PyThread_start_new_thread", "i:pp")
_new_lock = python_function("PyThread_allocate_lock", "p:")
_free_lock = python_function("PyThread_free_lock", "v:p")
_acquire = python_function("PyThread_acquire_lock", "i:pi")
_release = python_function("PyThread_release_lock", "v:p")

_wake = ctypes.PYFUNCTYPE(None, ctypes.c_void_p)(("PyThread_release_lock", ctypes.pythonapi))
_sleep = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_int)(("PyThread_acquire_lock", ctypes.pythonapi))


@ctypes.CFUNCTYPE(None, ctypes.c_void_p)
def _run_thread(address: int) -> None:
    words = _this_thread.words = _Words.from_address(address)
    try:
        ctypes.cast(words[_TARGET], ctypes.py_object).value(words[_ARGUMENT])
    finally:
        # Logging enters this thread in `threading.enumerate()`, where Python before 3.13 would leave it for good.
        vars(threading)["_active"].pop(threading.get_ident(), None)
        words[_FUNCTION] = 0
        _wake(words[_ASKED])


binding.add_symbol("dso_branch_run_thread", ctypes.cast(_run_thread, ctypes.c_void_p).value)
_run_thread_address = function_address("dso_branch_run_thread")


@helper
def _wait_for(lock: int) -> None:
    """Whether or not this thread has the GIL. No signal handler runs meanwhile."""
    gil = hold_gil()
    state = _allow_threads()
    _acquire(lock, _WAIT)
    _end_allow_threads(state)
    release_gil(gil)


@helper
def call_python(target: int, argument: int) -> None:
    """Calls the object whose `id` is `target`, unless Python is shutting down or no thread can be started."""
    if not _is_running():
        return
    address = stack_words()
    words = addresses(address)
    words[_TARGET], words[_ARGUMENT] = target, argument
    for lock in (_ASKED, _ANSWERED):
        words[lock] = _new_lock()
        _acquire(words[lock], _WAIT)
    if _start_thread(_run_thread_address(), address) != -1:
        _wait_for(words[_ASKED])
        while words[_FUNCTION]:
            words[_RESULT] = call_with_eight(words[_FUNCTION], address + 8 * _FIRST_ARGUMENT)
            _release(words[_ANSWERED])
            _wait_for(words[_ASKED])
    for lock in (_ASKED, _ANSWERED):
        _free_lock(words[lock])


def in_calling_thread(function: int, *arguments: int) -> int:
    """For code that `call_python` runs: calls a C function of whole numbers and addresses, which returns an int.

    It has the GIL only if the caller of `call_python` had, just as if that had called it.
    """
    words = _this_thread.words
    words[_FUNCTION] = function
    words[_FIRST_ARGUMENT : _FIRST_ARGUMENT + len(arguments)] = arguments
    _wake(words[_ASKED])
    _sleep(words[_ANSWERED], _WAIT)
    return int(words[_RESULT])


def _call(target: int) -> int:
    call_python(target, 0)
    return 0


def load() -> None:
    caller(_call)


def shielded(function: Callable[[], Result]) -> Result:
    """Puts signals off until the function ends, so that its `except` clauses cannot swallow a handler's exception."""
    results: list[Result] = []
    errors: list[BaseException] = []

    def run(unused: int) -> None:
        try:
            results.append(function())
        except BaseException as error:
            errors.append(error)

    caller(_call)(id(run))
    if errors:
        raise errors.pop()
    return results[0] if results else function()

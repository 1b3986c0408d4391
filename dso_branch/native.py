"""How this package compiles with numba: cached decorators, and raw memory access for kernels."""

import ast
import hashlib
import threading
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numba
from numba import types
from numba.core import cgutils, event
from numba.extending import intrinsic

from dso_branch.runtime.progress import notice_once

_ROOT = Path(__file__).parent.parent
_FIRST_CALLBACK = threading.RLock()
"""Threads that made one callback at once would key it twice, and free the code that one of them gave to SCIP."""

Pointer = Any
"""In a kernel, a C pointer that can be indexed. Opaque pointers, such as SCIP's, travel as plain `int`."""


class _CompileNotice(event.Listener):
    """Numba sends this event only when its cache has nothing, which is when a user would wait without a word."""

    def on_start(self, started: Any) -> None:
        if started.data["dispatcher"].py_func.__module__.startswith("dso_branch."):
            notice_once("Compiling dso-branch's native code. This happens once, and takes up to a minute.")

    def on_end(self, ended: Any) -> None:
        pass


event.register("numba:compile", _CompileNotice())


@cache
def _imported_files(file: Path) -> list[Path]:
    files = []
    for statement in ast.parse(file.read_bytes()).body:
        if isinstance(statement, ast.ImportFrom) and (statement.module or "").startswith("dso_branch"):
            base = _ROOT.joinpath(*str(statement.module).split("."))
            files += [base.with_suffix(".py"), *(base / f"{name.name}.py" for name in statement.names)]
    return [file for file in files if file.is_file()]


@cache
def _source_digest(file: Path) -> str:
    files = [file]
    for known in files:
        files += [other for other in _imported_files(known) if other not in files]
    return hashlib.sha256(b"".join(known.read_bytes() for known in files)).hexdigest()[:12]


def _keyed(function: Any) -> Any:
    # Numba's cache notices edits to a function's own file but not to its callees' files. It names cache
    # entries after __qualname__, so a digest of every imported file in there keeps stale code from running.
    function.__qualname__ += "_" + _source_digest(Path(function.__code__.co_filename))
    return function


def kernel(function: Callable[..., Any]) -> Any:
    """Compile a function that Python calls. It is cached on disk, releases the GIL and follows IEEE 754."""
    return numba.njit(cache=True, nogil=True, error_model="numpy")(_keyed(function))


def helper(function: Callable[..., Any]) -> Any:
    """Compile a function that only compiled code calls."""
    return numba.njit(error_model="numpy", no_cpython_wrapper=True, no_cfunc_wrapper=True)(function)


def callback(function: Callable[..., Any], signature: Any) -> Any:
    """Compile a function with the C calling convention; its `address` stays valid until the process ends.

    Such a function cannot raise, so it reports failure through its return value.
    """
    with _FIRST_CALLBACK:
        return _callback(function, signature)


@cache
def _callback(function: Callable[..., Any], signature: Any) -> Any:
    return numba.cfunc(signature, cache=True, error_model="numpy")(_keyed(function))


def _pointer_cast(element: Any) -> Any:
    @intrinsic
    def cast(typing: Any, address: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return builder.inttoptr(args[0], context.get_value_type(signature.return_type))

        return types.CPointer(element)(types.intp), emit

    return cast


doubles = _pointer_cast(types.float64)
floats = _pointer_cast(types.float32)
chars = _pointer_cast(types.uint8)
ints = _pointer_cast(types.int32)
addresses = _pointer_cast(types.intp)


def record_cast(dtype: Any) -> Any:
    """A compiled function that views the memory at an address as one record of the structured `dtype`."""
    record = numba.from_dtype(dtype)

    @intrinsic
    def cast(typing: Any, address: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return builder.inttoptr(args[0], context.get_value_type(record))

        return record(types.intp), emit

    return cast


@intrinsic
def stack_words(typing: Any) -> Any:
    """The address of sixteen zeroed 64-bit words on the caller's stack, for C's output arguments."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        words = cgutils.alloca_once(builder, cgutils.ir.ArrayType(cgutils.ir.IntType(64), 16), zfill=True)
        return builder.ptrtoint(words, cgutils.intp_t)

    return types.intp(), emit


@intrinsic
def call_address(typing: Any, function: Any, argument: Any) -> Any:
    """Call the C function `int function(void*)` at an address."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind = cgutils.ir.FunctionType(cgutils.int32_t, [cgutils.intp_t])
        return builder.call(builder.inttoptr(args[0], kind.as_pointer()), [args[1]])

    return types.int32(types.intp, types.intp), emit


malloc = types.ExternalFunction("malloc", types.intp(types.intp))
free = types.ExternalFunction("free", types.void(types.intp))


@intrinsic
def keep_alive(typing: Any, array: Any) -> Any:
    """Numba frees an array after its last mention. Mention it here if only its address was used until now."""
    return types.none(array), lambda context, builder, signature, args: context.get_dummy_value()

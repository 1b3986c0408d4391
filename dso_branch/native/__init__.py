"""How this package compiles with numba: decorators, and raw memory access for compiled code.

Numba is imported only when something has to be compiled, or a kernel is called. A solve needs neither.
"""

import importlib
import threading
from collections.abc import Callable
from functools import cache, partial
from typing import Any

from dso_branch.native.sources import digest
from dso_branch.runtime.progress import notice_once

Pointer = Any
"""In compiled code, a C pointer that can be indexed. Opaque pointers, such as SCIP's, travel as plain `int`."""

_TYPES = {"p": "intp", "i": "int32", "l": "int64", "d": "float64", "v": "void"}
_MAKING = threading.RLock()


class Deferred:
    """Stands for an object of numba's, in Python and in compiled code, and makes it at its first use."""

    def __init__(self, make: Callable[[], Any]) -> None:
        self._make, self._made = make, list[Any]()

    @property
    def _real(self) -> Any:
        with _MAKING:
            self._made = self._made or [self._make()]
        return self._made[0]

    @property
    def _numba_type_(self) -> Any:
        real, context = self._real, _numba().core.registry.cpu_target.typing_context
        context.refresh()
        return context.resolve_value_type(real)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._real, name)

    def __call__(self, *arguments: Any) -> Any:
        return self._real(*arguments)


@cache
def _numba() -> Any:
    import numba
    from numba.core import event

    class Notice(event.Listener):
        """Numba sends this event only when it compiles, which is when a user would wait without a word."""

        def on_start(self, started: Any) -> None:
            if started.data["dispatcher"].py_func.__module__.startswith("dso_branch."):
                notice_once("Compiling dso-branch's native code. This happens once, and takes up to a minute.")

        def on_end(self, ended: Any) -> None:
            pass

    event.register("numba:compile", Notice())
    return numba


types: Any = Deferred(lambda: _numba().types)
cgutils: Any = Deferred(partial(importlib.import_module, "numba.core.cgutils"))


def type_of(code: Any) -> Any:
    """For a letter of a prototype: pointer, int (or enum or bool), long long, double, void. Or for a record's dtype."""
    return getattr(types, _TYPES[code]) if isinstance(code, str) else _numba().from_dtype(code)


def kernel(function: Callable[..., Any]) -> Any:
    """A function that Python calls in training. It is compiled for this processor, cached, and releases the GIL."""

    def make() -> Any:
        function.__qualname__ += "_" + digest(function)  # numba names its cache's entries after this
        return _numba().njit(cache=True, nogil=True, error_model="numpy")(function)

    deferred: Any = Deferred(make)
    deferred.py_func = function
    return deferred


def helper(function: Callable[..., Any]) -> Any:
    """A function that only compiled code calls."""
    return Deferred(
        lambda: _numba().njit(error_model="numpy", no_cpython_wrapper=True, no_cfunc_wrapper=True)(function)
    )


def intrinsic(function: Callable[..., Any]) -> Any:
    return Deferred(lambda: _numba().extending.intrinsic(function))


def external(name: str, prototype: str) -> Any:
    """A C function, with a prototype such as "i:pd". It is found by its name when the calling code is loaded."""
    result, arguments = prototype.split(":")
    return Deferred(lambda: types.ExternalFunction(name, type_of(result)(*map(type_of, arguments))))


def _cast(result: Callable[[], Any]) -> Any:
    @intrinsic
    def cast(typing: Any, address: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return builder.inttoptr(args[0], context.get_value_type(signature.return_type))

        return result()(types.intp), emit

    return cast


doubles = _cast(lambda: types.CPointer(types.float64))
floats = _cast(lambda: types.CPointer(types.float32))
chars = _cast(lambda: types.CPointer(types.uint8))
ints = _cast(lambda: types.CPointer(types.int32))
addresses = _cast(lambda: types.CPointer(types.intp))


def record_cast(dtype: Any) -> Any:
    """A compiled function that views the memory at an address as one record of the structured `dtype`."""
    return _cast(partial(type_of, dtype))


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


@intrinsic
def call_with_eight(typing: Any, function: Any, arguments: Any) -> Any:
    """The same with the eight words at an address as its arguments. The function may take fewer."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind = cgutils.ir.FunctionType(cgutils.int32_t, [cgutils.intp_t] * 8)
        words = builder.inttoptr(args[1], cgutils.intp_t.as_pointer())
        values = [builder.load(builder.gep(words, [cgutils.int32_t(at)])) for at in range(8)]
        return builder.call(builder.inttoptr(args[0], kind.as_pointer()), values)

    return types.int32(types.intp, types.intp), emit


def function_address(name: str) -> Any:
    """A compiled function that gives the address of the C function of this name."""

    @intrinsic
    def address(typing: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            kind = cgutils.ir.FunctionType(cgutils.ir.VoidType(), [])
            return builder.ptrtoint(cgutils.get_or_insert_function(builder.module, kind, name), cgutils.intp_t)

        return types.intp(), emit

    return address


malloc = external("malloc", "p:p")
free = external("free", "v:p")


@intrinsic
def keep_alive(typing: Any, array: Any) -> Any:
    """Numba frees an array after its last mention. Mention it here if only its address was used until now."""
    return types.none(array), lambda context, builder, signature, args: context.get_dummy_value()

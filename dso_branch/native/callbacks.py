"""The native code of a solve: C functions, loaded from a cache that need not be writable."""

import ctypes
import os
import threading
import zlib
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from llvmlite import binding

from dso_branch.native import objects
from dso_branch.native.sources import digest
from dso_branch.runtime import storage
from dso_branch.runtime.progress import notice_once

_LOADING = threading.RLock()
_loaded: dict[Callable[..., Any], tuple[int, Path | None]] = {}


def callback(function: Callable[..., Any], arguments: Sequence[Any]) -> int:
    """The address of a C function that returns an int. `arguments` are for `type_of`. It stays valid."""
    with _LOADING:
        if function not in _loaded:
            symbol = f"{function.__module__}.{function.__name__}.{digest(function)}{digest(objects.compiled)}"
            code, folder = _cached(function, arguments, symbol)
            _engine().add_object_file(binding.ObjectFileRef.from_data(code))
            _engine().finalize_object()
            _loaded[function] = _engine().get_function_address(symbol), folder
        return _loaded[function][0]


@cache
def caller(function: Callable[..., Any]) -> Callable[..., int]:
    """The same for Python to call, for a function of addresses and counts."""
    count = function.__code__.co_argcount
    return ctypes.CFUNCTYPE(ctypes.c_int, *[ctypes.c_ssize_t] * count)(callback(function, "p" * count))


def folders() -> list[Path]:
    """Where the cache may be, in order."""
    if chosen := os.environ.get("NUMBA_CACHE_DIR"):
        return [Path(chosen, "dso-branch")]
    return [Path(__file__).with_name("__pycache__"), storage.cache_folder()]


def folders_in_use() -> set[Path | None]:
    """Of the code that is loaded. None stands for code that could not be stored."""
    return {folder for _, folder in _loaded.values()}


@cache
def _engine() -> Any:
    return binding.create_mcjit_compiler(binding.parse_assembly(""), objects.machine())


def _cached(function: Callable[..., Any], arguments: Sequence[Any], symbol: str) -> tuple[bytes, Path | None]:
    """It is compressed for the sake of the checksum."""
    name = f"{symbol}.{binding.get_process_triple()}.o.z"
    for folder in folders():
        with suppress(OSError, zlib.error):
            return zlib.decompress((folder / name).read_bytes()), folder
    code = objects.compiled(function, arguments, symbol)
    for folder in folders():
        with suppress(OSError):
            with storage.atomic_file(folder / name) as file:
                file.write(zlib.compress(code))
            return code, folder
    notice_once(
        f"The native code cannot be stored in {folders()[0]}, so every start compiles it. "
        "Run `dso-branch compile` while that can be written, or set NUMBA_CACHE_DIR."
    )
    return code, None

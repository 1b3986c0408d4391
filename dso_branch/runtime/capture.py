"""Redirects what SCIP's C code prints, which Python's own redirection does not reach."""

import ctypes
import io
import os
import re
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, redirect_stderr

_ONE_AT_A_TIME = threading.RLock()
"""Standard error belongs to the whole process, and threads that overlapped would leave it redirected."""


@contextmanager
def scip_errors() -> Iterator[list[str]]:
    """Yields a list that holds SCIP's error messages once the block has ended, for telling a mistake in one line."""
    messages: list[str] = []
    relayed = io.StringIO()  # once any model has called `redirectOutput`, as CVXPY's do, they go to `sys.stderr`
    with _ONE_AT_A_TIME, tempfile.TemporaryFile() as file:
        try:
            with _redirected(2, file.fileno()), redirect_stderr(relayed):
                yield messages
        finally:
            file.seek(0)
            messages += re.findall(r"ERROR: (.*\S)", file.read().decode(errors="replace") + relayed.getvalue())


def stdout_to_stderr() -> AbstractContextManager[None]:
    """Even a silent SCIP prints on standard output, for instance when it catches Ctrl-C."""
    return _redirected(1, 2)


@contextmanager
def _redirected(descriptor: int, target: int) -> Iterator[None]:
    _flush()
    original = os.dup(descriptor)
    os.dup2(target, descriptor)
    try:
        yield
    finally:
        _flush()
        os.dup2(original, descriptor)
        os.close(original)


def _flush() -> None:
    sys.stdout.flush()
    sys.stderr.flush()
    if os.name == "posix":
        ctypes.pythonapi.fflush(None)

"""Child processes that start with this one's memory, and so with its SCIP model as it is."""

import faulthandler
import logging
import os
import pickle
import warnings
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NoReturn

CAN_FORK = hasattr(os, "fork")


class Fork:
    """Both processes go on from its making. The child must take no lock that another thread could hold."""

    def __init__(self) -> None:
        self._reading, self._writing = os.pipe()
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", DeprecationWarning)
            self._child = os.fork()

    @property
    def in_child(self) -> bool:
        return self._child == 0

    def end(self, result: Any) -> NoReturn:
        """In the child."""
        try:
            with open(self._writing, "wb") as pipe:
                pickle.dump(result, pipe)
        finally:
            os._exit(0)

    def result(self) -> Any:
        """In the parent: what the child ended with, or None if it died."""
        os.close(self._writing)
        with open(self._reading, "rb") as pipe:
            data = pipe.read()
        with suppress(ChildProcessError):  # a host that ignores SIGCHLD leaves nothing to wait for
            os.waitpid(self._child, 0)
        return pickle.loads(data) if data else None


def apart(task: Callable[[], Any], failed: Any = None) -> Any:
    """Its result; `failed` if it raises, and None if it takes its process down, as a malformed file can SCIP's."""
    fork, result = Fork() if CAN_FORK else None, failed
    if fork and not fork.in_child:
        return fork.result()
    try:
        if fork:
            logging.disable()
            os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
            faulthandler.disable()
        with suppress(Exception):
            result = task()
    finally:
        if fork:
            fork.end(result)
    return result


def crashes(task: Callable[[], object]) -> bool:
    """Where the system can fork, and so tell."""
    return CAN_FORK and not apart(lambda: [task()], failed=True)

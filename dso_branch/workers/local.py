"""A worker that is a process on this machine."""

import logging
import multiprocessing
import os
import platform
import signal
import threading
import time
import warnings
from collections.abc import Callable
from concurrent.futures import BrokenExecutor, Future
from contextlib import suppress
from functools import partial
from typing import Any

import cloudpickle
import loky
import psutil

from dso_branch.workers.pool import ONE_THREAD


class LocalWorker:
    """Its process starts with its first job."""

    def __init__(self) -> None:
        self.machine = platform.node()
        self._executor: Any = None

    def submit(self, function: Callable[..., Any], *arguments: Any) -> Future[Any]:
        # loky would pickle in a thread, and hide what that raises, such as for a model file that is gone.
        job = cloudpickle.dumps(partial(function, *arguments))
        if self._executor is None:
            # loky replaces a process that has grown, and warns of a leak. Here the cause is a large tree.
            warnings.filterwarnings("ignore", "A worker (stopped|was restarted) while", module="loky")
            self._executor = loky.ProcessPoolExecutor(1, initializer=_start, initargs=(os.getpid(),), env=ONE_THREAD)
        # A worker of a multiprocessing pool may have no children, lest they outlive it. Ours end with their parent.
        host = multiprocessing.current_process()
        daemon, host.daemon = host.daemon, False
        try:
            return self._executor.submit(_run, job)
        except BrokenExecutor as error:  # it died while it was idle
            failed: Future[Any] = Future()
            failed.set_exception(error)
            return failed
        finally:
            host.daemon = daemon

    def died_of(self, error: BaseException) -> bool:
        return isinstance(error, loky.process_executor.TerminatedWorkerError)

    def restart(self) -> bool:
        self.close()
        return True

    def close(self) -> None:
        if self._executor is not None:
            self._executor.shutdown(wait=True, kill_workers=True)
            self._executor = None


def _run(job: bytes) -> Any:
    return cloudpickle.loads(job)()


def _start(parent: int) -> None:
    # A terminal or a scheduler signals the whole process group. The parent alone acts on it.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    logging.disable()  # notices about a file were given when the parent checked it
    exit_with(parent)


def exit_with(parent: int) -> None:
    """End this process soon after its parent, however that one ends."""

    def watch() -> None:
        # Asking for the parent's id would not do: on Windows it never changes.
        with suppress(psutil.Error):
            process = psutil.Process(parent)
            while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                time.sleep(1)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()

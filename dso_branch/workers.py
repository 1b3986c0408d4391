"""The pool of processes that runs solves."""

import logging
import os
import signal
import threading
import time
from collections.abc import Iterator
from concurrent.futures import Executor
from contextlib import contextmanager

import loky

_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")


def core_count() -> int:
    return int(loky.cpu_count())


@contextmanager
def worker_pool(jobs: int) -> Iterator[Executor]:
    """Leaving the block, also by Ctrl-C or an error, kills whatever is still running."""
    pool = loky.ProcessPoolExecutor(jobs, initializer=_start_worker, initargs=(os.getpid(),), env=_ONE_THREAD)
    try:
        yield pool
    finally:
        pool.shutdown(wait=True, kill_workers=True)


def _start_worker(parent: int) -> None:
    # A terminal sends Ctrl-C to the whole process group. The parent alone acts on it.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    logging.disable()  # notices about a file were given when the parent checked it
    threading.Thread(target=_exit_with, args=(parent,), daemon=True).start()


def _exit_with(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(1)
    os._exit(1)

"""Hands jobs to workers as they fall idle, and tries a lost job again."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import dataclass
from typing import Any, Protocol, Self

from dso_branch.errors import Failure
from dso_branch.runtime import own_features
from dso_branch.runtime.progress import log

ATTEMPTS = 3
ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "NUMBA_NUM_THREADS"), "1")
"""A worker's environment: it has one core, so its libraries get one thread."""


class Worker(Protocol):
    """One process, which runs one job at a time. So a crash takes only its own job with it."""

    machine: str
    """Processor times compare only between workers whose `machine` is the same."""

    def submit(self, function: Callable[..., Any], *arguments: Any) -> Future[Any]: ...

    def died_of(self, error: BaseException) -> bool:
        """Whether a job's error means that the process is gone, and not that the job raised it."""

    def restart(self) -> bool:
        """Replace the process. False if its machine is gone."""

    def close(self) -> None: ...


@dataclass(frozen=True)
class Job:
    name: str
    """For messages."""
    key: Any
    """For the caller, to tell its jobs apart."""
    function: Callable[..., Any]
    arguments: tuple[Any, ...]


@dataclass(frozen=True)
class Done:
    job: Job
    machine: str
    result: Any
    """None if its worker died at every attempt."""


class Pool:
    def __init__(self, workers: Sequence[Worker]) -> None:
        self._workers = list(workers)

    def __len__(self) -> int:
        return len(self._workers)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        for worker in self._workers:
            worker.close()

    @property
    def machines(self) -> Counter[str]:
        """Those that are still there, with their numbers of workers."""
        return Counter(worker.machine for worker in self._workers)

    def run(self, offer: Callable[[str], Job | None]) -> Iterator[Done]:
        """Yields jobs as they end, and raises what a job raised.

        `offer(machine)` gives an idle worker's next job, or None for now. It is asked again whenever a job has
        ended, and the run is over when nothing is running or offered.
        """
        running: dict[Future[Any], tuple[Worker, Job, int]] = {}
        lost: list[tuple[Job, int, str]] = []
        features = own_features.packed()
        while True:
            busy = [worker for worker, _, _ in running.values()]
            for worker in (worker for worker in self._workers if worker not in busy):
                again = next((e for e in lost if e[2] == worker.machine or e[2] not in self.machines), None)
                if again:
                    lost.remove(again)
                job, attempt = again[:2] if again else (offer(worker.machine), 1)
                if job:
                    future = worker.submit(own_features.run_with, features, job.function, *job.arguments)
                    running[future] = (worker, job, attempt)
            if not running:
                return
            ended = wait(running, return_when=FIRST_COMPLETED).done
            # Results come before errors, so that the caller can store them.
            for future in sorted(ended, key=lambda future: future.exception() is not None):
                worker, job, attempt = running.pop(future)
                error = future.exception()
                if error is None or not worker.died_of(error):
                    yield Done(job, worker.machine, future.result())
                    continue
                log.warning("A worker died on %s (attempt %d of %d).", job.name, attempt, ATTEMPTS)
                self._replace(worker)
                if attempt < ATTEMPTS:
                    lost.append((job, attempt + 1, worker.machine))
                else:
                    yield Done(job, worker.machine, None)

    def run_one(self, job: Job) -> Done:
        waiting = iter([job])
        (done,) = self.run(lambda machine: next(waiting, None))
        return done

    def _replace(self, worker: Worker) -> None:
        if not worker.restart():
            self._workers.remove(worker)
        if not self._workers:
            raise Failure("Every worker's machine is gone. Finished work is kept: run again once the cluster is up.")

"""Independent jobs, run on local processes or on a Ray cluster through one interface."""

from collections.abc import Iterator
from contextlib import contextmanager

import loky

from dso_branch.workers.local import LocalWorker
from dso_branch.workers.pool import Pool


def core_count() -> int:
    return int(loky.cpu_count())


@contextmanager
def open_pool(jobs: int | None, ray: str | None = None, gpu: bool = False) -> Iterator[Pool]:
    """`jobs` workers, or one for each core. Leaving the block, also by Ctrl-C or an error, kills what still runs."""
    if ray is None:
        with Pool([LocalWorker() for _ in range(jobs or core_count())]) as pool:
            yield pool
    else:
        from dso_branch.workers.cluster import cluster_workers

        with cluster_workers(ray, jobs, gpu) as workers, Pool(workers) as pool:
            yield pool

"""A memory's file, and the time to load it and match it to a model: `python -m benchmarks.memory_size`.

The solutions are synthetic: a tenth of the binary variables are 1, 2% change from day to day, and 1% have pseudocosts.
"""

import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyscipopt

from benchmarks.common import print_table
from dso_branch.solver import integers, scip
from dso_branch.solver.memory.recalling import recall
from dso_branch.solver.memory.solves import MEMORY_FILE, Memory, Past


def solves(names: integers.Names, days: int) -> Iterator[Past]:
    rng, count = np.random.default_rng(0), len(names.keys)
    values = rng.random(count) < 0.1
    for day in range(days):
        values = np.where(rng.random(count) < 0.02, rng.random(count) < 0.1, values)
        branched = np.flatnonzero(rng.random(count) < 0.01).astype(np.int32)
        yield Past(
            f"day{day}", str(day), names, values.astype(np.float32), branched, rng.random((2, len(branched)), "f")
        )


def measure(count: int) -> Iterator[list[object]]:
    model, started = pyscipopt.Model(), time.process_time()
    for number in range(count):
        model.addVar(f"on[{number % 1000},{number // 1000}]", "B")
    building = time.process_time() - started
    for days in (16, 100):
        with tempfile.TemporaryDirectory() as folder:
            Memory.of(solves(integers.originals(scip.address(model))[1], days)).save(path := Path(folder, MEMORY_FILE))
            started = time.process_time()
            recall(Memory.load(path).solves, integers.originals(scip.address(model))[1])
            seconds = time.process_time() - started
            yield [f"{count:,}", days, f"{path.stat().st_size / 1e6:.1f}", f"{seconds:.2f}", f"{building:.1f}"]


if __name__ == "__main__":
    header = ["Integer variables", "Days", "File, MB", "Loading and matching, s", "Making the variables, s"]
    print_table(header, [row for count in (10**5, 10**6) for row in measure(count)])

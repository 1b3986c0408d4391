"""Reading a model file, beside SCIP's own reader: `python -m benchmarks.reading [FILE ...]`.

Without files it has SCIP write covering models of 1,000 to a million variables, with a row of twelve for every four.
"""

import random
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import pyscipopt

from benchmarks.common import print_table
from dso_branch.instances.reading.files import read_model

SIZES = (1_000, 10_000, 100_000, 1_000_000)
SECONDS, FEWEST_READS = 3.0, 3


def generated(folder: Path) -> Iterator[Path]:
    for size in SIZES:
        rng, model = random.Random(size), pyscipopt.Model()
        x = [model.addVar(f"x{j}", "B", obj=rng.randint(1, 99)) for j in range(size)]
        for _ in range(size // 4):
            model.addCons(pyscipopt.quicksum(rng.randint(1, 9) * each for each in rng.sample(x, 12)) >= 5)
        paths = [folder / f"{size}.{suffix}" for suffix in ("lp", "mps")]
        for path in paths:
            model.writeProblem(str(path), verbose=False)
        del x, model
        yield from paths


def by_scip(path: Path) -> pyscipopt.Model:
    model = pyscipopt.Model()
    model.hideOutput()
    model.readProblem(str(path))
    return model


def timed(read: Callable[[Path], pyscipopt.Model], path: Path) -> float:
    """Wall time, so that a child process counts too."""
    started = time.perf_counter()
    model = read(path)
    seconds = time.perf_counter() - started
    model.free()
    return seconds


def row(path: Path) -> list[str]:
    variables = read_model(path).getNVars()  # and the code is loaded
    pairs: list[tuple[float, float]] = []
    while len(pairs) < FEWEST_READS or sum(map(sum, pairs)) < SECONDS:
        pairs.append((timed(by_scip, path), timed(read_model, path)))
    own, ours = map(statistics.median, zip(*pairs, strict=True))
    return [path.name, f"{variables:,}", f"{1000 * own:,.1f}", f"{1000 * ours:,.1f}", f"{ours / own:.2f}"]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        rows = [*map(row, [*map(Path, sys.argv[1:])] or generated(Path(folder)))]
    print_table(["file", "variables", "SCIP, ms", "dso-branch, ms", "ratio"], rows)

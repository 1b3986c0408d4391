"""The ensemble and a whole iteration beside their baselines, with one thread and with two."""

import argparse
import time
import tracemalloc
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numba
import numpy as np
import torch
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from benchmarks.common import PAPER_SEARCH, collected, print_table
from benchmarks.eager import EagerEnsemble
from dso_branch import accuracy
from dso_branch.data.accuracy import scores_of
from dso_branch.data.dataset import SampleDataset
from dso_branch.data.samples import Samples
from dso_branch.data.store import Store
from dso_branch.formula import vectors
from dso_branch.formula.expression import Formula, Token, fold
from dso_branch.formula.machine import TILE
from dso_branch.formula.vocabulary import lengths
from dso_branch.native import kernel
from dso_branch.search.ensemble import fused
from dso_branch.search.ensemble.fused import FusedEnsemble
from dso_branch.search.ensemble.threads import in_threads
from dso_branch.search.sampling import sample
from dso_branch.search.search import Search
from dso_branch.settings.loading import load_settings
from dso_branch.solver.features.catalogue import SYMB4CO
from dso_branch.workers import core_count

THREADS = (1, 2)
FORMULAS, NODES = 1024, 1000


def seconds(task: Callable[[], object], repeats: int) -> float:
    """The best time: on a shared machine, the others measure the neighbours."""
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        task()
        times.append(time.perf_counter() - started)
    return min(times)


@intrinsic
def _add_repeatedly(typing: Any, address: Any, rounds: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        total = cgutils.alloca_once_value(builder, vectors.load(builder, args[0], vectors.FLOAT, TILE))
        with cgutils.for_range(builder, args[1]):
            added = vectors.Vector(builder, builder.load(total)) + 0.25
            builder.store(added.value, total)
        vectors.store(builder, args[0], builder.load(total))
        return context.get_dummy_value()

    return types.none(types.intp, types.intp), emit


@kernel
def additions(values: np.ndarray, rounds: int) -> None:
    """Independent additions on registers alone: the most that a core can do of one kind of operation."""
    _add_repeatedly(values.ctypes.data, rounds)


def operon_evaluator(formulas: list[Formula], samples: Samples) -> Callable[[int], np.ndarray]:
    """Evaluation alone, with no choice of a top candidate, into a buffer that is made beforehand."""
    import pyoperon

    columns = np.asfortranarray(samples.values)
    dataset = pyoperon.Dataset(columns)  # a view, so `evaluate` keeps `columns` alive
    hashes = [variable.Hash for variable in sorted(dataset.Variables, key=lambda variable: variable.Index)]

    def leaf(token: Token) -> list[Any]:
        if not isinstance(token, str):
            return [pyoperon.Node.Constant(token)]
        node = pyoperon.Node.Variable(1.0)
        node.HashValue = hashes[samples.features.index(token)]
        return [node]

    def postfix(operator: Any, left: list[Any], right: list[Any]) -> list[Any]:
        return [*right, *left, getattr(pyoperon.Node, operator.name.capitalize())()]

    trees = [pyoperon.Tree(fold(formula, leaf, postfix)).UpdateNodes() for formula in formulas]
    out, rows = np.ones(len(trees) * len(samples.values), np.float32), pyoperon.Range(0, len(samples.values))

    def evaluate(threads: int) -> np.ndarray:
        pyoperon.EvaluateTrees(trees, dataset, rows, out, threads)
        return out.reshape(len(trees), len(columns))

    np.testing.assert_allclose(evaluate(1)[0], scores_of(formulas[0], samples), rtol=1e-4, atol=1e-4)
    return evaluate


def vector_instructions() -> str:
    """How many of the kernel's float additions, subtractions and multiplications work on whole registers."""
    fresh = numba.njit(error_model="numpy")(fused._score.py_func)  # cached code has no text
    fresh.compile(fused._score.signatures[0])
    lines = [line.split() for line in next(iter(fresh.inspect_asm().values())).splitlines()]
    names = [line[0].removeprefix("v") for line in lines if line]
    packed, scalar = (sum(names.count(name + kind) for name in ("add", "sub", "mul")) for kind in ("ps", "ss"))
    multiply_adds = sum(name.startswith(("fmadd", "fmsub", "fnm")) for name in names)
    return (
        f"x86 assembly: {packed} packed ({vectors.LANES} lanes), {scalar} scalar and {multiply_adds} fused operations."
    )


def public_accuracy(formulas: list[Formula], samples: Samples, batch: tuple[Any, Any]) -> None:
    """Both with their set-up, and on all cores."""
    torch.set_num_threads(core_count())
    ours, eager = partial(accuracy, formulas, SampleDataset(samples)), lambda: EagerEnsemble(samples).totals(*batch)
    np.testing.assert_array_equal(ours(), eager().hits / len(samples))
    fast, slow = np.median([(seconds(ours, 1), seconds(eager, 1)) for _ in range(3)], axis=0)
    print(f"accuracy(): {1e3 * fast:.0f} ms. Eager torch: {1e3 * slow:.0f} ms ({slow / fast:.0f}x).")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--family", default="setcover")
    parser.add_argument("--only", choices=["accuracy"], help="the public accuracy()")
    parser.add_argument("--store", metavar="FOLDER", help="a stored split to use, in place of collecting one")
    given = parser.parse_args()
    family, only = given.family, given.only
    stored = (
        Store.open(Path(given.store))
        if given.store
        else collected(family, "train", {"collect.train_samples": NODES}).store
    )
    samples = stored.load(NODES).with_features(SYMB4CO)
    samples = replace(samples, scores=np.nan_to_num(samples.scores))  # every candidate counts, scored or not

    def search(threads: int, make: Any = None) -> Search:
        return Search(samples, samples.take(range(400)), load_settings(None, PAPER_SEARCH, {"jobs": threads}), make)

    source = search(1)
    rows = sample(source.agent, source.grammar, FORMULAS, np.random.default_rng(0))
    assert len(np.unique(rows, axis=0)) == FORMULAS
    batch, formulas = (source.vocabulary, rows), [source.vocabulary.decode(row) for row in rows]
    operations = int((lengths(rows) // 2).sum()) * len(samples.values)
    print(
        f"{FORMULAS} formulas of {lengths(rows).mean():.1f} tokens, {len(samples)} nodes, {len(samples.values)} rows."
    )
    if only:
        return public_accuracy(formulas, samples, batch)
    eager, operon = EagerEnsemble(samples), operon_evaluator(formulas, samples)
    np.testing.assert_array_equal(FusedEnsemble(samples).picks(*batch), eager.picks(*batch))
    print("The picks of the fused and the eager ensemble are identical.", vector_instructions(), "\n")

    tenfold, columns = Samples.join([samples] * 10), []
    for threads in THREADS:
        torch.set_num_threads(threads)
        small, large = (partial(FusedEnsemble(data, threads).totals, *batch) for data in (samples, tenfold))
        # In turns, and each for about as long, so that both meet the same machine.
        turns = [(seconds(lambda s=small: [s() for _ in range(10)], 1) / 10, seconds(large, 1)) for _ in range(9)]
        ours, larger = np.min(turns, axis=0)
        by_torch, by_operon = seconds(partial(eager.totals, *batch), 2), seconds(partial(operon, threads), 3)
        rounds = operations // TILE // threads
        limit = seconds(partial(in_threads, lambda _, n=rounds: additions(np.zeros(TILE, np.float32), n), threads), 9)
        iteration, eager_iteration = seconds(search(threads).step, 9), seconds(search(threads, EagerEnsemble).step, 2)
        columns.append(
            {
                "Fused ensemble": f"{1e3 * ours:.1f} ms",
                "Eager torch": f"{1e3 * by_torch:.0f} ms ({by_torch / ours:.0f}x)",
                "Operon, evaluation alone": f"{1e3 * by_operon:.0f} ms ({by_operon / ours:.1f}x)",
                "As many additions on registers": f"{1e3 * limit:.1f} ms ({limit / ours:.0%})",
                "Fused ensemble, ten times the samples": f"{1e3 * larger:.0f} ms ({larger / ours:.1f}x)",
                "Iteration of symb4co.yaml": f"{1e3 * iteration:.0f} ms",
                "The same with eager torch": f"{1e3 * eager_iteration:.0f} ms ({eager_iteration / iteration:.1f}x)",
            }
        )
    print_table(
        ["", "One thread", "Two threads"], [[name, *(column[name] for column in columns)] for name in columns[0]]
    )

    for data in (samples, tenfold):
        ensemble = FusedEnsemble(data)
        tracemalloc.start()  # the kernel allocates nothing itself, so NumPy's allocations are all there is
        ensemble.totals(*batch)
        print(f"Working memory for {len(data)} nodes: {tracemalloc.get_traced_memory()[1] / 1e6:.2f} MB.")
        tracemalloc.stop()


if __name__ == "__main__":
    main()

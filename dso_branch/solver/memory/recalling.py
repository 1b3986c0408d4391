"""What the stored solves say about each variable of today's model."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dso_branch.solver.integers import Names
from dso_branch.solver.memory.matching import places, share_known
from dso_branch.solver.memory.solves import MOST_SOLVES, Past


class Recalled(NamedTuple):
    """For each integer variable of a model, with NaN for what is not known."""

    values: np.ndarray
    """A row for each solve, the latest last."""
    pseudocosts: np.ndarray
    """The means, down and up."""
    observed: np.ndarray
    """The numbers of solves behind those."""


def closest(solves: Sequence[Past], names: Names) -> Sequence[Past]:
    """Those to take hints from, where the memory has solves of several kinds of model."""
    kinds = {past.names for past in solves}
    if len(kinds) > 1:
        known = {kind: share_known(kind, names) for kind in kinds}
        solves = [past for past in solves if 2 * known[past.names] >= max(known.values())]
    return solves[-MOST_SOLVES:]


def recall(solves: Sequence[Past], names: Names, stand_ins: Sequence[np.ndarray] = ()) -> Recalled:
    """After a shift, each solve has `stand_ins`: for each variable, the one whose past it takes, or -1."""
    count, matches = len(names.keys), dict[int, np.ndarray]()
    values, sums, observed = np.empty((len(solves), count), np.float32), np.zeros((2, count)), np.zeros((2, count))
    for at, (row, past) in enumerate(zip(values, solves, strict=True)):
        if id(past.names) not in matches:
            matches[id(past.names)] = places(past.names, names)
        there = matches[id(past.names)]
        if stand_ins:
            there = np.append(there, -1)[stand_ins[at]]
        row[:] = np.append(past.values, np.float32("nan"))[there]
        if len(past.branched):
            here = np.full(len(past.values) + 1, -1)
            here[there] = np.arange(count)
            for way, costs in enumerate(past.pseudocosts):
                known = (here[past.branched] >= 0) & np.isfinite(costs)
                sums[way, here[past.branched[known]]] += costs[known]
                observed[way, here[past.branched[known]]] += 1
    return Recalled(values, np.where(observed > 0, sums / np.maximum(observed, 1), np.nan), observed)


def agreement(solves: Sequence[Past]) -> float:
    """How far the others foretell the latest solution, as Cohen's kappa: 0 by chance, and 1 if they equal it."""
    *others, latest = recall(solves, solves[-1].names).values
    seen = expected = 0.0
    for other in others:
        own, theirs = latest[known := ~np.isnan(other)], other[known]
        if len(own):
            kinds = np.unique(np.concatenate([own, theirs]), return_inverse=True)[1].reshape(2, -1)
            shares = [np.bincount(row, minlength=kinds.max() + 1) / len(own) for row in kinds]
            seen, expected = seen + float(np.mean(own != theirs)), expected + 1 - float(shares[0] @ shares[1])
    return 1 - seen / expected if expected else 0.0

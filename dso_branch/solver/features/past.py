"""Features from the memory of earlier solves. Without one they are 0, and so they are for a variable that is new."""

import numpy as np

from dso_branch.native import addresses, floats, stack_words
from dso_branch.solver import scip
from dso_branch.solver.features.definition import group
from dso_branch.solver.memory.recalling import Recalled
from dso_branch.solver.node import Node, column, fraction, put, variable

HEURISTIC = b"dso_branch"
DATA = np.dtype([("table", np.intp), ("rows", np.intp), ("owner", np.intp), ("lps", np.intp)])
"""Of that heuristic. The table has a row for each index of a variable, and `lps` counts the root's solved LPs."""

_NAME_WORDS = tuple(np.frombuffer(HEURISTIC.ljust(16, b"\0"), np.int64).tolist())
_KNOWN, _MEAN, _SPREAD, _DOWN, _UP, _WIDTH = range(6)


@np.errstate(over="ignore")
def table(indices: np.ndarray, recalled: Recalled) -> np.ndarray:
    """A pseudocost that was never observed is taken to be the mean of those that were, as SCIP takes it."""
    found, known = np.zeros((indices.max(initial=-1) + 1, _WIDTH), np.float32), ~np.isnan(recalled.values)
    count = np.maximum(known.sum(axis=0), 1)
    mean = np.nansum(recalled.values, axis=0) / count
    found[indices, _KNOWN], found[indices, _MEAN] = known.any(axis=0), mean
    found[indices, _SPREAD] = np.sqrt(np.nansum((recalled.values - mean.astype(np.float32)) ** 2, axis=0) / count)
    for at, costs in zip((_DOWN, _UP), recalled.pseudocosts, strict=True):
        found[indices, at] = np.where(np.isnan(costs), np.nansum(costs) / max(np.isfinite(costs).sum(), 1), costs)
    return found


@group(
    {
        "past_mean": "its mean value m in the remembered solutions: for a binary variable, how often it was 1",
        "past_distance": "|x - m|, the distance of its LP value from that mean",
        "past_spread": "the standard deviation of its values in those solutions",
        "past_down": "its mean pseudocost D down in the remembered solves",
        "past_up": "its mean pseudocost U up in them",
        "past_score": "the product of f D and (1 - f) U, for those pseudocosts",
    },
    cost=4,
)
def past_solves(node: Node) -> int:
    name = stack_words()
    addresses(name)[0], addresses(name)[1] = _NAME_WORDS
    heuristic = scip.findHeur(node.scip, name)
    data = scip.heurGetData(heuristic) if heuristic else 0
    for k in range(node.count):
        index = scip.varGetIndex(variable(node, k))
        put(node, k, (0.0, 0.0, 0.0, 0.0, 0.0, 0.0))
        if data and index < addresses(data)[1]:
            row = floats(addresses(data)[0] + 4 * _WIDTH * index)
            if row[_KNOWN]:
                mean, down, up, f = (
                    np.float64(row[_MEAN]),
                    np.float64(row[_DOWN]),
                    np.float64(row[_UP]),
                    fraction(node, k),
                )
                distance = abs(scip.colGetPrimsol(column(node, k)) - mean)
                put(node, k, (mean, distance, np.float64(row[_SPREAD]), down, up, f * down * (1 - f) * up))
    return scip.OKAY

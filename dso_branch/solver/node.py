"""The view of one branch-and-bound node that feature definitions work on."""

from typing import Any

import numpy as np

from dso_branch.native import addresses, floats, helper, record_cast
from dso_branch.solver import scip

_FIELDS = ("scip", "count", "variables", "columns", "out", "needed", "stride", "all_rows", "tight_rows")
NODE = np.dtype([(field, np.intp) for field in _FIELDS])
"""`count` candidates with their SCIP_VAR* and SCIP_COL*; float32 arrays of `stride` values a feature; and the
blocks of `submatrix`, which are 0 until a group asks for them."""

Node = Any
node_at = record_cast(NODE)

LARGEST = 1e30
"""Features are clipped to this size, so that the difference of two fits in float32."""


@helper
def variable(node: Node, k: int) -> int:
    return addresses(node.variables)[k]


@helper
def column(node: Node, k: int) -> int:
    return addresses(node.columns)[k]


@helper
def fraction(node: Node, k: int) -> float:
    """The fractional part of the LP value. Just below an integer it is slightly negative."""
    return scip.feasFrac(node.scip, scip.colGetPrimsol(column(node, k)))


@helper
def needed(node: Node, k: int, feature: int) -> float:
    """Candidate k's value of a feature, by its number within the group that this group `needs`."""
    return np.float64(floats(node.needed)[feature * node.stride + k])


@helper
def larger(a: float, b: float) -> float:
    """One instruction, where `max` spends several on NaN."""
    return a if a > b else b


@helper
def smaller(a: float, b: float) -> float:
    return a if a < b else b


@helper
def ratio(a: float, b: float) -> float:
    return a / b if b != 0 else 0.0


@helper
def put(node: Node, k: int, values: tuple[float, ...], first: int = 0) -> None:
    """Record candidate k's features, starting with the group's feature number `first`. They are made finite."""
    out = floats(node.out)
    for i in range(len(values)):
        out[(first + i) * node.stride + k] = (
            0.0 if np.isnan(values[i]) else smaller(larger(values[i], -LARGEST), LARGEST)
        )


Tally = tuple[float, float, float, float, float, float]
EMPTY: Tally = (0.0, 0.0, 0.0, 0.0, 0.0, 0.0)


@helper
def tally(so_far: Tally, value: float) -> Tally:
    """Add a value to running statistics that began as EMPTY."""
    count, high, low, first, shifted, squares = so_far
    if count == 0:
        return 1.0, value, value, value, 0.0, 0.0
    # Sums are taken around the first value, so that equal values have a variance of exactly 0.
    offset = value - first
    return count + 1, larger(value, high), smaller(value, low), first, shifted + offset, squares + offset * offset


@helper
def statistics(so_far: Tally) -> tuple[float, float, float, float, float]:
    """Count, maximum, mean, minimum and population variance; all 0 for no values."""
    count, high, low, first, shifted, squares = so_far
    offset = ratio(shifted, count)
    return count, high, first + offset, low, max(ratio(squares, count) - offset * offset, 0.0)

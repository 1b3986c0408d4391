"""The view of one branch-and-bound node that feature definitions work on."""

from typing import Any

import numba
import numpy as np

from dso_branch.native import Pointer, addresses, doubles, floats, helper, record_cast
from dso_branch.solver import scip

NODE = np.dtype([(field, np.intp) for field in ("scip", "count", "variables", "columns", "out", "needed", "stride")])
"""`count` candidates with their SCIP_VAR* and SCIP_COL*, and float32 arrays of `stride` values a feature."""

Node = Any
NODE_TYPE = numba.from_dtype(NODE)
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
def column_entries(col: int) -> tuple[int, Pointer, Pointer]:
    """The number of LP rows in a column, the rows, and its coefficients. Rows that have left the LP do not count."""
    return scip.colGetNLPNonz(col), addresses(scip.colGetRows(col)), doubles(scip.colGetVals(col))


@helper
def entries(node: Node, k: int) -> tuple[int, Pointer, Pointer]:
    return column_entries(column(node, k))


@helper
def needed(node: Node, k: int, feature: int) -> float:
    """Candidate k's value of a feature, by its number within the group that this group `needs`."""
    return np.float64(floats(node.needed)[feature * node.stride + k])


@helper
def per_row(node: Node, width: int) -> np.ndarray:
    """Room for `width` numbers about each LP row, by LP position. The first starts as NaN, the rest as 0."""
    memo = np.zeros((scip.getNLPRows(node.scip), width))
    for row in range(len(memo)):
        memo[row, 0] = np.nan
    return memo


@helper
def is_tight(node: Node, row: int) -> bool:
    activity = scip.getRowActivity(node.scip, row)
    return bool(
        scip.isEQ(node.scip, activity, scip.rowGetLhs(row)) or scip.isEQ(node.scip, activity, scip.rowGetRhs(row))
    )


@helper
def ratio(a: float, b: float) -> float:
    return a / b if b != 0 else 0.0


@helper
def put(node: Node, k: int, values: tuple[float, ...], first: int = 0) -> None:
    """Record candidate k's features, starting with the group's feature number `first`. They are made finite."""
    out = floats(node.out)
    for i in range(len(values)):
        out[(first + i) * node.stride + k] = 0.0 if np.isnan(values[i]) else min(max(values[i], -LARGEST), LARGEST)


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
    return count + 1, max(high, value), min(low, value), first, shifted + offset, squares + offset * offset


@helper
def statistics(so_far: Tally) -> tuple[float, float, float, float, float]:
    """Count, maximum, mean, minimum and population variance; all 0 for no values."""
    count, high, low, first, shifted, squares = so_far
    offset = ratio(shifted, count)
    return count, high, first + offset, low, max(ratio(squares, count) - offset * offset, 0.0)

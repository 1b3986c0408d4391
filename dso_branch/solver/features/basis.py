"""Features from the simplex basis: estimates of how far dual pivots move the bound.

They are 0 for a non-basic candidate, and where the LP was solved without a basis.
"""

import numpy as np

from dso_branch.native import addresses, helper, ints, stack_words
from dso_branch.solver import scip
from dso_branch.solver.features.definition import group
from dso_branch.solver.features.neighbourhood import is_binding, move_costs
from dso_branch.solver.node import Node, column, fraction, put, ratio
from dso_branch.solver.submatrix import column_entries

_BATCH = 32


@helper
def _basis_rows(node: Node) -> tuple[int, np.ndarray]:
    """A return code, and for each LP column 1 + its row of the basis inverse, or 0 if it has none."""
    found = np.zeros(scip.getNLPCols(node.scip), np.int64)
    if not scip.isLPSolBasic(node.scip):
        return scip.OKAY, found
    basic = np.empty(scip.getNLPRows(node.scip), np.int32)
    code = scip.getLPBasisInd(node.scip, basic.ctypes.data)
    for row in range(len(basic) if code == scip.OKAY else 0):
        if basic[row] >= 0:
            found[basic[row]] = row + 1
    return code, found


@helper
def _inverse_row(node: Node, row: int, values: np.ndarray, indices: np.ndarray) -> tuple[int, int]:
    """Fetch a row of the basis inverse: a return code, and how many of `indices` name its nonzeros in `values`."""
    out = stack_words()
    code = scip.getLPBInvRow(node.scip, row, values.ctypes.data, indices.ctypes.data, out)
    if ints(out)[0] >= 0:
        return code, ints(out)[0] + 0
    for i in range(len(indices)):  # the LP solver gave a dense row
        indices[i] = i
    return code, len(indices)


@group(
    {
        "basis_step": "1 / the 2-norm of its row of the basis inverse",
        "basis_gain": "f (1 - f) sqrt(basis_step)",
    },
    cost=509,
    quadratic=True,
)
def basis_inverse(node: Node) -> int:
    code, basis_rows = _basis_rows(node)
    values, indices = np.zeros(scip.getNLPRows(node.scip)), np.empty(scip.getNLPRows(node.scip), np.int32)
    for k in range(node.count):
        row, squares = basis_rows[scip.colGetLPPos(column(node, k))] - 1, 0.0
        if row >= 0 and code == scip.OKAY:
            code, count = _inverse_row(node, row, values, indices)
            for i in range(count):
                squares += values[indices[i]] * values[indices[i]]
                values[indices[i]] = 0
        step, f = ratio(1.0, np.sqrt(squares)), fraction(node, k)
        put(node, k, (step, f * (1 - f) * np.sqrt(step)))
    return code


@helper
def _add_move(ease: np.ndarray, rates: np.ndarray, source: int, sign: float, cost: float) -> None:
    """A non-basic variable that may move in direction `sign` lowers candidate b by sign * rates[source, b] a unit."""
    weight = 1 / cost
    for b in range(_BATCH):
        rate = sign * rates[source, b]
        ease[0, b] += weight * rate * rate if rate > 0 else 0.0
        ease[1, b] += weight * rate * rate if rate < 0 else 0.0


@group(
    {
        "pivot_down": "1 / sqrt(sum of t^2 / (|reduced cost| + a floor)) over the entries t of its simplex tableau row "
        "whose variables can push it down: a smooth ratio test; at most 1 / sqrt(1e-6 / the floor)",
        "pivot_up": "the cost of pushing it up, by the smooth ratio test of pivot_down",
        "pivot_gain": "f (1 - f) sqrt(pivot_down pivot_up)",
    },
    cost=1025,
    quadratic=True,
)
def tableau(node: Node) -> int:
    code, basis_rows = _basis_rows(node)
    columns, rows, height = (
        addresses(scip.getLPCols(node.scip)),
        addresses(scip.getLPRows(node.scip)),
        scip.getNLPRows(node.scip),
    )
    values, indices = np.zeros(height), np.empty(height, np.int32)
    costs, floor = move_costs(node)

    # SCIP's own tableau rows cost milliseconds a node. Multiplying the inverse by the matrix here, for a batch of
    # candidates at once, walks each column once per batch and leaves the inner loop to vector instructions.
    inverse = np.empty((height + 1, _BATCH))
    touched = np.zeros(height, np.int64)
    for first in range(0, node.count, _BATCH):
        batch = min(_BATCH, node.count - first)
        for b in range(batch):
            row = basis_rows[scip.colGetLPPos(column(node, first + b))] - 1
            if row >= 0 and code == scip.OKAY:
                code, count = _inverse_row(node, row, values, indices)
                for i in range(count):
                    at = indices[i]
                    if values[at] != 0 and touched[at] != first + 1:
                        touched[at] = first + 1
                        for other in range(_BATCH):
                            inverse[at, other] = 0
                    inverse[at, b], values[at] = values[at], 0

        ease = np.zeros((2, _BATCH))
        for at in range(height):
            if (
                touched[at] == first + 1
                and is_binding(rows[at])
                and scip.rowGetLhs(rows[at]) != scip.rowGetRhs(rows[at])
            ):
                sign = -1.0 if scip.rowGetBasisStatus(rows[at]) == scip.LOWER else 1.0
                _add_move(ease, inverse, at, sign, abs(scip.rowGetDualsol(rows[at])) + floor)
        for j in range(len(costs)):
            if basis_rows[j] or costs[j] == np.inf:
                continue
            count, members, coefficients = column_entries(columns[j])
            for b in range(_BATCH):
                inverse[height, b] = 0
            for i in range(count):
                at, coefficient = scip.rowGetLPPos(members[i]), coefficients[i]
                if touched[at] == first + 1:
                    for b in range(_BATCH):
                        inverse[height, b] += coefficient * inverse[at, b]
            status = scip.colGetBasisStatus(columns[j])
            if status != scip.UPPER:
                _add_move(ease, inverse, height, 1.0, costs[j] + floor)
            if status != scip.LOWER:
                _add_move(ease, inverse, height, -1.0, costs[j] + floor)

        for b in range(batch):
            basic = basis_rows[scip.colGetLPPos(column(node, first + b))] > 0
            down, up = basic / np.sqrt(max(ease[0, b], 1e-6 / floor)), basic / np.sqrt(max(ease[1, b], 1e-6 / floor))
            f = fraction(node, first + b)
            put(node, first + b, (down, up, f * (1 - f) * np.sqrt(down * up)))
    return code

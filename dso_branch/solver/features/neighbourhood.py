"""Features of the other variables that a candidate meets in its tight rows.

A row is *binding* if it is non-basic. Binding rows are tight; a degenerate tight row is not binding.
"""

import numpy as np

from dso_branch.native import addresses, helper, ints, stack_words
from dso_branch.solver import scip
from dso_branch.solver.features.definition import group
from dso_branch.solver.node import Node, column, put, ratio
from dso_branch.solver.submatrix import Submatrix, all_rows, column_entries, tight_rows_only

_ZERO = 1e-9


@helper
def _put_sums(node: Node, matrix: Submatrix, weights: np.ndarray) -> int:
    """Two features: the sum of its rows' weights, and the same with each weight times |dual value|."""
    duals = np.empty(matrix.height)
    for place in range(matrix.height):
        duals[place] = abs(scip.rowGetDualsol(matrix.rows[place]))
    for k in range(node.count):
        plain = by_dual = 0.0
        for e in range(matrix.starts[k], matrix.starts[k + 1]):
            plain += weights[matrix.places[e]]
            by_dual += weights[matrix.places[e]] * duals[matrix.places[e]]
        put(node, k, (plain, by_dual))
    return scip.OKAY


@group(
    {
        "tight_share": "sum over its tight rows of 1 / the row's number of fractional candidates",
        "dual_share": "sum over its tight rows of |dual value| / the row's number of fractional candidates",
    },
    cost=76,
)
def shared_rows(node: Node) -> int:
    out = stack_words()
    code = scip.getLPBranchCands(node.scip, out, 0, 0, out + 8, 0, 0)
    if code != scip.OKAY:
        return code
    fractional = np.zeros(scip.getNLPRows(node.scip))
    for j in range(ints(out + 8)[0]):
        count, rows, _ = column_entries(scip.varGetCol(addresses(addresses(out)[0])[j]))
        for i in range(count):
            fractional[scip.rowGetLPPos(rows[i])] += 1
    matrix = tight_rows_only(node)
    weights = np.empty(matrix.height)
    for place in range(matrix.height):
        weights[place] = ratio(1.0, fractional[scip.rowGetLPPos(matrix.rows[place])])
    return _put_sums(node, matrix, weights)


@helper
def is_binding(row: int) -> bool:
    return scip.rowGetBasisStatus(row) != scip.BASIC


@helper
def move_costs(node: Node) -> tuple[np.ndarray, float]:
    """Each LP column's |reduced cost|, infinite if it is fixed, and a floor: a tenth of the mean positive one."""
    columns = addresses(scip.getLPCols(node.scip))
    costs = np.empty(scip.getNLPCols(node.scip))
    total = count = 0.0
    for j in range(len(costs)):
        costs[j] = np.inf
        if scip.colGetUb(columns[j]) - scip.colGetLb(columns[j]) > _ZERO:
            costs[j] = abs(scip.getColRedcost(node.scip, columns[j]))
            if costs[j] > _ZERO:
                total, count = total + costs[j], count + 1
    return costs, 0.1 * (total / count if count else 1.0)


@group(
    {
        "stiffness": "sum over its binding rows of 1 / W; W sums 1 / (|reduced cost| + a floor) over the row's "
        "unfixed variables. Cheap substitutes raise W, and so lower the stiffness",
        "dual_stiffness": "sum over its binding rows of |dual value| / W; large where cheap substitutes are few",
    },
    cost=93,
)
def substitutes(node: Node) -> int:
    costs, floor = move_costs(node)
    matrix = all_rows(node)
    weights = np.zeros(matrix.height)
    for place in range(matrix.height):
        if is_binding(matrix.rows[place]):
            members, ease = addresses(scip.rowGetCols(matrix.rows[place])), 0.0
            for j in range(scip.rowGetNLPNonz(matrix.rows[place])):
                ease += 1 / (costs[scip.colGetLPPos(members[j])] + floor)
            weights[place] = ratio(1.0, ease)
    return _put_sums(node, matrix, weights)


@group(
    {
        "rival_value": "sum of |x| over the other variables that share a binding row with it, each counted once",
        "rival_cost": "sum of |c x| over the other variables that share a binding row with it, each counted once",
    },
    cost=100,
    quadratic=True,
)
def rivals(node: Node) -> int:
    columns, matrix = addresses(scip.getLPCols(node.scip)), all_rows(node)
    about = np.zeros((scip.getNLPCols(node.scip), 3))  # |x|, |c x|, and 1 + the last candidate that met it
    for j in range(len(about)):
        about[j, 0] = abs(scip.colGetPrimsol(columns[j]))
        about[j, 1] = abs(scip.colGetObj(columns[j])) * about[j, 0]

    # Few columns are nonzero in an LP solution, so each binding row is first cut down to those.
    starts = np.zeros(matrix.height + 1, np.int64)
    room = 0
    for at in range(matrix.height):
        room += scip.rowGetNLPNonz(matrix.rows[at])
    support = np.empty(room, np.int64)
    for at in range(matrix.height):
        end = starts[at]
        if is_binding(matrix.rows[at]):
            members = addresses(scip.rowGetCols(matrix.rows[at]))
            for j in range(scip.rowGetNLPNonz(matrix.rows[at])):
                support[end] = scip.colGetLPPos(members[j])
                end += about[support[end], 0] > 0
        starts[at + 1] = end

    for k in range(node.count):
        about[scip.colGetLPPos(column(node, k)), 2] = k + 1
        value = cost = 0.0
        for e in range(matrix.starts[k], matrix.starts[k + 1]):
            for entry in range(starts[matrix.places[e]], starts[matrix.places[e] + 1]):
                j = support[entry]
                fresh = about[j, 2] != k + 1
                about[j, 2] = k + 1
                value, cost = value + fresh * about[j, 0], cost + fresh * about[j, 1]
        put(node, k, (value, cost))
    return scip.OKAY

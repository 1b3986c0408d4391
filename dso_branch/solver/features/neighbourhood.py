"""Features of the other variables that a candidate meets in its tight rows.

A row is *binding* if it is non-basic. Binding rows are tight; a degenerate tight row is not binding.
"""

import numpy as np

from dso_branch.native import addresses, helper, ints, stack_words
from dso_branch.solver import scip
from dso_branch.solver.features.definition import group
from dso_branch.solver.node import Node, column, column_entries, entries, is_tight, per_row, put, ratio

_ZERO = 1e-9


@group(
    {
        "tight_share": "sum over its tight rows of 1 / the row's number of fractional candidates",
        "dual_share": "the same sum with each row's |dual value| for 1",
    },
    cost=1,
)
def shared_rows(node: Node) -> int:
    out = stack_words()
    code = scip.getLPBranchCands(node.scip, out, 0, 0, out + 8, 0, 0)
    if code != scip.OKAY:
        return code
    memo = per_row(node, 2)
    for j in range(ints(out + 8)[0]):
        count, rows, _ = column_entries(scip.varGetCol(addresses(addresses(out)[0])[j]))
        for i in range(count):
            memo[scip.rowGetLPPos(rows[i]), 1] += 1
    for k in range(node.count):
        count, rows, _ = entries(node, k)
        plain = by_dual = 0.0
        for i in range(count):
            at = scip.rowGetLPPos(rows[i])
            if np.isnan(memo[at, 0]):
                memo[at, 0] = ratio(1.0, memo[at, 1]) if is_tight(node, rows[i]) else 0.0
            if memo[at, 0]:
                plain += memo[at, 0]
                by_dual += memo[at, 0] * abs(scip.rowGetDualsol(rows[i]))
        put(node, k, (plain, by_dual))
    return scip.OKAY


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
        "unfixed variables, so it is large where cheap substitutes abound",
        "dual_stiffness": "the same sum with each row's |dual value| for 1",
    },
    cost=1,
)
def substitutes(node: Node) -> int:
    costs, floor = move_costs(node)
    memo = per_row(node, 1)
    for k in range(node.count):
        count, rows, _ = entries(node, k)
        plain = by_dual = 0.0
        for i in range(count):
            if not is_binding(rows[i]):
                continue
            at = scip.rowGetLPPos(rows[i])
            if np.isnan(memo[at, 0]):
                members, ease = addresses(scip.rowGetCols(rows[i])), 0.0
                for j in range(scip.rowGetNLPNonz(rows[i])):
                    ease += 1 / (costs[scip.colGetLPPos(members[j])] + floor)
                memo[at, 0] = ratio(1.0, ease)
            plain += memo[at, 0]
            by_dual += memo[at, 0] * abs(scip.rowGetDualsol(rows[i]))
        put(node, k, (plain, by_dual))
    return scip.OKAY


@group(
    {
        "rival_value": "sum of |x| over the other variables that share a binding row with it, each counted once",
        "rival_cost": "the same sum of |c x|",
    },
    cost=1,
)
def rivals(node: Node) -> int:
    columns, lp_rows = addresses(scip.getLPCols(node.scip)), addresses(scip.getLPRows(node.scip))
    about = np.zeros((scip.getNLPCols(node.scip), 3))  # |x|, |c x|, and 1 + the last candidate that met it
    for j in range(len(about)):
        about[j, 0] = abs(scip.colGetPrimsol(columns[j]))
        about[j, 1] = abs(scip.colGetObj(columns[j])) * about[j, 0]

    # Few columns are nonzero in an LP solution, so each binding row is first cut down to those.
    starts = np.zeros(scip.getNLPRows(node.scip) + 1, np.int64)
    room = 0
    for at in range(len(starts) - 1):
        room += scip.rowGetNLPNonz(lp_rows[at])
    support = np.empty(room, np.int64)
    for at in range(len(starts) - 1):
        end = starts[at]
        if is_binding(lp_rows[at]):
            members = addresses(scip.rowGetCols(lp_rows[at]))
            for j in range(scip.rowGetNLPNonz(lp_rows[at])):
                support[end] = scip.colGetLPPos(members[j])
                end += about[support[end], 0] > 0
        starts[at + 1] = end

    for k in range(node.count):
        count, rows, _ = entries(node, k)
        about[scip.colGetLPPos(column(node, k)), 2] = k + 1
        value = cost = 0.0
        for i in range(count):
            at = scip.rowGetLPPos(rows[i])
            for entry in range(starts[at], starts[at + 1]):
                j = support[entry]
                fresh = about[j, 2] != k + 1
                about[j, 2] = k + 1
                value, cost = value + fresh * about[j, 0], cost + fresh * about[j, 1]
        put(node, k, (value, cost))
    return scip.OKAY

"""Features of the rows that are tight in the LP solution.

The four `acons` groups give each tight row of a candidate a weight w, and describe v = w |a| over those rows.
"""

import numpy as np

from dso_branch.native import addresses, doubles, helper
from dso_branch.solver import scip
from dso_branch.solver.features.definition import group
from dso_branch.solver.features.matrix import signed_sums
from dso_branch.solver.node import EMPTY, Node, larger, put, ratio, statistics, tally
from dso_branch.solver.submatrix import Submatrix, all_rows, tight_rows_only


def _acons(number: int, weight: str) -> dict[str, str]:
    words = {"max": "maximum", "mean": "mean", "min": "minimum", "var": "variance", "sum": "sum"}
    meanings = {f"acons_{kind}{number}": f"{word} over its tight rows of |a|{weight}" for kind, word in words.items()}
    return meanings | {f"acons_nb{number}": f"sum over its tight rows of 1{weight}"}


@helper
def _describe(node: Node, matrix: Submatrix, row_weights: np.ndarray) -> int:
    for k in range(node.count):
        weighted, weights = EMPTY, 0.0
        for e in range(matrix.starts[k], matrix.starts[k + 1]):
            weighted = tally(weighted, row_weights[matrix.places[e]] * abs(matrix.values[e]))
            weights += row_weights[matrix.places[e]]
        count, high, mean, low, variance = statistics(weighted)
        put(node, k, (high, mean, low, variance, count * mean, weights))
    return scip.OKAY


@helper
def _inverse(norm: float) -> float:
    return 1 / norm if norm > 0 else 1.0


@group(_acons(1, ""), cost=58)
def tight_rows(node: Node) -> int:
    matrix = tight_rows_only(node)
    return _describe(node, matrix, np.ones(matrix.height))


@group(_acons(2, " / the row's 1-norm"), cost=66)
def tight_rows_by_norm(node: Node) -> int:
    matrix = tight_rows_only(node)
    weights = np.empty(matrix.height)
    for place in range(matrix.height):
        positive, negative = signed_sums(matrix.rows[place])
        weights[place] = _inverse(positive + negative)
    return _describe(node, matrix, weights)


@group(_acons(3, " / the row's 1-norm on unfixed integer variables"), cost=94)
def tight_rows_by_candidate_norm(node: Node) -> int:
    columns = addresses(scip.getLPCols(node.scip))
    unfixed = np.empty(scip.getNLPCols(node.scip))
    for j in range(len(unfixed)):
        unfixed[j] = scip.colIsIntegral(columns[j]) and scip.colGetUb(columns[j]) - scip.colGetLb(columns[j]) > 0.5
    matrix = tight_rows_only(node)
    weights = np.empty(matrix.height)
    for place in range(matrix.height):
        row, norm = matrix.rows[place], 0.0
        members, values = addresses(scip.rowGetCols(row)), doubles(scip.rowGetVals(row))
        for j in range(scip.rowGetNLPNonz(row)):
            norm += unfixed[scip.colGetLPPos(members[j])] * abs(values[j])
        weights[place] = _inverse(norm)
    return _describe(node, matrix, weights)


@group(_acons(4, " times |dual value|"), cost=53)
def tight_rows_by_dual(node: Node) -> int:
    matrix = tight_rows_only(node)
    weights = np.empty(matrix.height)
    for place in range(matrix.height):
        weights[place] = abs(scip.rowGetDualsol(matrix.rows[place]))
    return _describe(node, matrix, weights)


@group(
    {
        "dual_spread": "(sum of v)^2 / sum of v^2, for v = |a dual value|: how many of its rows carry its price",
        "dual_rest": "sum of |a dual value| over its rows, without the largest",
    },
    cost=39,
)
def dual_concentration(node: Node) -> int:
    matrix = all_rows(node)
    duals = np.empty(matrix.height)
    for place in range(matrix.height):
        duals[place] = abs(scip.rowGetDualsol(matrix.rows[place]))
    for k in range(node.count):
        total = squares = largest = 0.0
        for e in range(matrix.starts[k], matrix.starts[k + 1]):
            v = duals[matrix.places[e]] * abs(matrix.values[e])
            total, squares, largest = total + v, squares + v * v, larger(v, largest)
        put(node, k, (ratio(total * total, squares), total - largest))
    return scip.OKAY

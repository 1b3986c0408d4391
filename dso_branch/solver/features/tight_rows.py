"""Features of the rows that are tight in the LP solution.

The four `acons` groups give each tight row of a candidate a weight w, and describe v = w |a| over those rows.
"""

import numpy as np

from dso_branch.native import addresses, helper
from dso_branch.solver import scip
from dso_branch.solver.features.definition import group
from dso_branch.solver.features.matrix import signed_sums
from dso_branch.solver.node import EMPTY, Node, column_entries, entries, is_tight, per_row, put, statistics, tally

_UNIT, _INVERSE_NORM, _INVERSE_CANDIDATE_NORM, _DUAL = 1, 2, 3, 4
_LOOSE = -1.0


def _acons(number: int, weight: str) -> dict[str, str]:
    words = {"max": "maximum", "mean": "mean", "min": "minimum", "var": "variance", "sum": "sum"}
    meanings = {f"acons_{kind}{number}": f"{word} over its tight rows of |a|{weight}" for kind, word in words.items()}
    return meanings | {f"acons_nb{number}": f"sum over its tight rows of 1{weight}"}


@helper
def _weight(node: Node, row: int, weighting: int, candidate_norm: float) -> float:
    if not is_tight(node, row):
        return _LOOSE
    if weighting == _DUAL:
        return abs(scip.rowGetDualsol(row))
    norm = candidate_norm
    if weighting == _INVERSE_NORM:
        positive, negative = signed_sums(row)
        norm = positive + negative
    return 1 / norm if norm > 0 else 1.0


@helper
def _add_pseudo_candidate_norms(node: Node, memo: np.ndarray) -> None:
    columns = addresses(scip.getLPCols(node.scip))
    for j in range(scip.getNLPCols(node.scip)):
        col = columns[j]
        if scip.colGetUb(col) - scip.colGetLb(col) > 0.5 and scip.colIsIntegral(col):
            count, rows, values = column_entries(col)
            for i in range(count):
                memo[scip.rowGetLPPos(rows[i]), 1] += abs(values[i])


@helper
def _describe_tight_rows(node: Node, weighting: int) -> int:
    memo = per_row(node, 2)
    if weighting == _INVERSE_CANDIDATE_NORM:
        _add_pseudo_candidate_norms(node, memo)
    for k in range(node.count):
        count, rows, values = entries(node, k)
        weighted, total, weights = EMPTY, 0.0, 0.0
        for i in range(count):
            at = scip.rowGetLPPos(rows[i])
            if np.isnan(memo[at, 0]):
                memo[at, 0] = _weight(node, rows[i], weighting, memo[at, 1])
            if memo[at, 0] != _LOOSE:
                weighted = tally(weighted, memo[at, 0] * abs(values[i]))
                total += memo[at, 0] * abs(values[i])
                weights += memo[at, 0]
        _, high, mean, low, variance = statistics(weighted)
        put(node, k, (high, mean, low, variance, total, weights))
    return scip.OKAY


@group(_acons(_UNIT, ""), cost=1)
def tight_rows(node: Node) -> int:
    return _describe_tight_rows(node, np.int64(_UNIT))


@group(_acons(_INVERSE_NORM, " / the row's 1-norm"), cost=1)
def tight_rows_by_norm(node: Node) -> int:
    return _describe_tight_rows(node, np.int64(_INVERSE_NORM))


@group(_acons(_INVERSE_CANDIDATE_NORM, " / the row's 1-norm on unfixed integer variables"), cost=1)
def tight_rows_by_candidate_norm(node: Node) -> int:
    return _describe_tight_rows(node, np.int64(_INVERSE_CANDIDATE_NORM))


@group(_acons(_DUAL, " times |dual value|"), cost=1)
def tight_rows_by_dual(node: Node) -> int:
    return _describe_tight_rows(node, np.int64(_DUAL))

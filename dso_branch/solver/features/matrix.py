"""Features of the constraint matrix around a candidate's column, whatever the LP solution."""

import numpy as np

from dso_branch.native import doubles, helper
from dso_branch.solver import scip
from dso_branch.solver.features.definition import group
from dso_branch.solver.node import EMPTY, Node, column, larger, needed, put, ratio, smaller, statistics, tally
from dso_branch.solver.submatrix import all_rows, column_entries

_STATISTICS = {"max": "maximum", "mean": "mean", "min": "minimum", "var": "variance"}
_EXTREMES = {"max": "maximum", "min": "minimum"}


def _described(prefix: str, kinds: dict[str, str], subject: str) -> dict[str, str]:
    return {f"{prefix}_{kind}": f"{word} of {subject}" for kind, word in kinds.items()}


@group(
    {"nnzrs": "number of its rows at the root"}
    | _described("root_cdeg", _STATISTICS, "its rows' numbers of nonzeros at the root"),
    cost=4,
    root=True,
)
def root_degrees(node: Node) -> int:
    for k in range(node.count):
        count, rows, _ = column_entries(column(node, k))
        degrees = EMPTY
        for i in range(count):
            degrees = tally(degrees, float(scip.rowGetNNonz(rows[i])))
        put(node, k, statistics(degrees))
    return scip.OKAY


@group(
    _described("root_ncoefs", {"count": "number"} | _STATISTICS, "its negative coefficients at the root")
    | _described("root_pcoefs", {"count": "number"} | _STATISTICS, "its positive coefficients at the root"),
    cost=5,
    root=True,
)
def root_coefficients(node: Node) -> int:
    for k in range(node.count):
        count, _, values = column_entries(column(node, k))
        negative = positive = EMPTY
        for i in range(count):
            if values[i] < 0:
                negative = tally(negative, values[i])
            else:
                positive = tally(positive, values[i])
        put(node, k, statistics(negative))
        put(node, k, statistics(positive), 5)
    return scip.OKAY


@group(
    _described("cdeg", _STATISTICS, "its rows' numbers of LP columns")
    | {f"cdeg_{kind}_ratio": f"cdeg_{kind} / (cdeg_{kind} + root_cdeg_{kind})" for kind in ("max", "mean", "min")},
    cost=43,
    static=True,
    needs=root_degrees,
)
def degrees(node: Node) -> int:
    matrix = all_rows(node)
    row_sizes = np.empty(matrix.height)
    for place in range(matrix.height):
        row_sizes[place] = scip.rowGetNLPNonz(matrix.rows[place])
    for k in range(node.count):
        sizes = EMPTY
        for e in range(matrix.starts[k], matrix.starts[k + 1]):
            sizes = tally(sizes, row_sizes[matrix.places[e]])
        _, high, mean, low, variance = statistics(sizes)
        put(node, k, (high, mean, low, variance))
        root_high, root_mean, root_low = needed(node, k, 1), needed(node, k, 2), needed(node, k, 3)
        put(node, k, (ratio(high, high + root_high), ratio(mean, mean + root_mean), ratio(low, low + root_low)), 4)
    return scip.OKAY


@group(
    _described("prhs_ratio", _EXTREMES, "a / (|a| + |b|) over its rows' sides b >= 0, each written as a x <= b")
    | _described("nrhs_ratio", _EXTREMES, "a / (|a| + |b|) over its rows' sides b < 0, each written as a x <= b"),
    cost=45,
    static=True,
)
def side_ratios(node: Node) -> int:
    matrix = all_rows(node)
    sides = np.empty((matrix.height, 2))
    for place in range(matrix.height):
        row = matrix.rows[place]
        constant = scip.rowGetConstant(row)
        for which, side in enumerate((scip.rowGetRhs(row) - constant, constant - scip.rowGetLhs(row))):
            sides[place, which] = np.inf if scip.isInfinity(node.scip, side) else side
    for k in range(node.count):
        positive = negative = (-1.0, 1.0)
        for e in range(matrix.starts[k], matrix.starts[k + 1]):
            for which in range(2):
                value, side = (1 - 2 * which) * matrix.values[e], sides[matrix.places[e], which]
                if side < 0:
                    negative = _widened(negative, value / (abs(value) - side))
                elif side < np.inf:
                    positive = _widened(positive, value / (abs(value) + side))
        put(node, k, positive + negative)
    return scip.OKAY


@helper
def signed_sums(row: int) -> tuple[float, float]:
    """The sum of a row's positive coefficients, and of the sizes of its negative ones."""
    values = doubles(scip.rowGetVals(row))
    positive = negative = 0.0
    for j in range(scip.rowGetNNonz(row)):
        positive += values[j] if values[j] > 0 else 0.0
        negative -= values[j] if values[j] < 0 else 0.0
    return positive, negative


@group(
    _described("ota_pp", _EXTREMES, "a / P over its coefficients a > 0; P sums the row's positive coefficients")
    | _described("ota_pn", _EXTREMES, "a / (a + N) over a > 0; N sums the sizes of the row's negative coefficients")
    | _described("ota_np", _EXTREMES, "|a| / (|a| + P) over a < 0")
    | _described("ota_nn", _EXTREMES, "|a| / N over a < 0"),
    cost=79,
    static=True,
)
def one_to_all(node: Node) -> int:
    matrix = all_rows(node)
    sums = np.empty((matrix.height, 2))
    for place in range(matrix.height):
        sums[place, 0], sums[place, 1] = signed_sums(matrix.rows[place])
    for k in range(node.count):
        pp = pn = np_ = nn = (0.0, 1.0)
        for e in range(matrix.starts[k], matrix.starts[k + 1]):
            at, size = matrix.places[e], abs(matrix.values[e])
            if matrix.values[e] > 0:
                pp, pn = _widened(pp, size / sums[at, 0]), _widened(pn, size / (size + sums[at, 1]))
            else:
                np_, nn = _widened(np_, size / (size + sums[at, 0])), _widened(nn, size / sums[at, 1])
        put(node, k, pp + pn + np_ + nn)
    return scip.OKAY


@helper
def _widened(extremes: tuple[float, float], value: float) -> tuple[float, float]:
    return larger(value, extremes[0]), smaller(value, extremes[1])

"""Features of the constraint matrix around a candidate's column, whatever the LP solution."""

import numpy as np

from dso_branch.native import doubles, helper
from dso_branch.solver import scip
from dso_branch.solver.features.definition import group
from dso_branch.solver.node import EMPTY, Node, entries, needed, per_row, put, ratio, statistics, tally

_STATISTICS = {"max": "maximum", "mean": "mean", "min": "minimum", "var": "variance"}
_EXTREMES = {"max": "maximum", "min": "minimum"}


def _described(prefix: str, kinds: dict[str, str], subject: str) -> dict[str, str]:
    return {f"{prefix}_{kind}": f"{word} of {subject}" for kind, word in kinds.items()}


@group(
    {"nnzrs": "number of its rows at the root"}
    | _described("root_cdeg", _STATISTICS, "its rows' numbers of nonzeros at the root"),
    cost=1,
    root=True,
)
def root_degrees(node: Node) -> int:
    for k in range(node.count):
        count, rows, _ = entries(node, k)
        degrees = EMPTY
        for i in range(count):
            degrees = tally(degrees, float(scip.rowGetNNonz(rows[i])))
        put(node, k, statistics(degrees))
    return scip.OKAY


@group(
    _described("root_ncoefs", {"count": "number"} | _STATISTICS, "its negative coefficients at the root")
    | _described("root_pcoefs", {"count": "number"} | _STATISTICS, "its positive coefficients at the root"),
    cost=1,
    root=True,
)
def root_coefficients(node: Node) -> int:
    for k in range(node.count):
        count, _, values = entries(node, k)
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
    cost=1,
    needs=root_degrees,
)
def degrees(node: Node) -> int:
    for k in range(node.count):
        count, rows, _ = entries(node, k)
        sizes = EMPTY
        for i in range(count):
            sizes = tally(sizes, float(scip.rowGetNLPNonz(rows[i])))
        _, high, mean, low, variance = statistics(sizes)
        put(node, k, (high, mean, low, variance))
        root_high, root_mean, root_low = needed(node, k, 1), needed(node, k, 2), needed(node, k, 3)
        put(node, k, (ratio(high, high + root_high), ratio(mean, mean + root_mean), ratio(low, low + root_low)), 4)
    return scip.OKAY


@group(
    _described("prhs_ratio", _EXTREMES, "a / (|a| + |b|) over its rows' sides b >= 0, each written as a x <= b")
    | _described("nrhs_ratio", _EXTREMES, "the same over sides b < 0"),
    cost=1,
)
def side_ratios(node: Node) -> int:
    for k in range(node.count):
        count, rows, values = entries(node, k)
        positive_high = negative_high = -1.0
        positive_low = negative_low = 1.0
        for i in range(count):
            for sign, side in ((1.0, scip.rowGetRhs(rows[i])), (-1.0, -scip.rowGetLhs(rows[i]))):
                if scip.isInfinity(node.scip, side):
                    continue
                share = sign * values[i] / (abs(values[i]) + abs(side))
                if side >= 0:
                    positive_high, positive_low = max(positive_high, share), min(positive_low, share)
                else:
                    negative_high, negative_low = max(negative_high, share), min(negative_low, share)
        put(node, k, (positive_high, positive_low, negative_high, negative_low))
    return scip.OKAY


@helper
def signed_sums(row: int) -> tuple[float, float]:
    """The sum of a row's positive coefficients, and of the sizes of its negative ones."""
    values = doubles(scip.rowGetVals(row))
    positive = negative = 0.0
    for j in range(scip.rowGetNNonz(row)):
        positive += max(values[j], 0.0)
        negative -= min(values[j], 0.0)
    return positive, negative


@group(
    _described("ota_pp", _EXTREMES, "a / P over its coefficients a > 0; P sums the row's positive coefficients")
    | _described("ota_pn", _EXTREMES, "a / (a + N) over a > 0; N sums the sizes of the row's negative coefficients")
    | _described("ota_np", _EXTREMES, "|a| / (|a| + P) over a < 0")
    | _described("ota_nn", _EXTREMES, "|a| / N over a < 0"),
    cost=1,
)
def one_to_all(node: Node) -> int:
    sums = per_row(node, 2)
    for k in range(node.count):
        count, rows, values = entries(node, k)
        pp = pn = np_ = nn = (0.0, 1.0)
        for i in range(count):
            at, size = scip.rowGetLPPos(rows[i]), abs(values[i])
            if np.isnan(sums[at, 0]):
                sums[at, 0], sums[at, 1] = signed_sums(rows[i])
            if values[i] > 0:
                pp, pn = _widened(pp, size / sums[at, 0]), _widened(pn, size / (size + sums[at, 1]))
            else:
                np_, nn = _widened(np_, size / (size + sums[at, 0])), _widened(nn, size / sums[at, 1])
        put(node, k, pp + pn + np_ + nn)
    return scip.OKAY


@helper
def _widened(extremes: tuple[float, float], value: float) -> tuple[float, float]:
    return max(extremes[0], value), min(extremes[1], value)

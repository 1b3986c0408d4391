"""The candidates' columns of the LP matrix as flat arrays, fetched from SCIP once a node and shared by all groups."""

from typing import NamedTuple

import numpy as np

from dso_branch.native import Pointer, addresses, doubles, free, helper, malloc
from dso_branch.solver import scip
from dso_branch.solver.node import Node, column


class Submatrix(NamedTuple):
    """Candidate k has entries `starts[k]` to `starts[k + 1]`. Entry e is `values[e]` in the row `rows[places[e]]`."""

    height: int
    """The number of rows in which some candidate appears."""
    rows: Pointer
    starts: Pointer
    places: Pointer
    values: Pointer


@helper
def column_entries(col: int) -> tuple[int, Pointer, Pointer]:
    """The number of LP rows in a column, the rows, and its coefficients. Rows that have left the LP do not count."""
    return scip.colGetNLPNonz(col), addresses(scip.colGetRows(col)), doubles(scip.colGetVals(col))


@helper
def _allocate(node: Node, entries: int) -> int:
    """One block of words: the height, the room for entries, then the four arrays."""
    block = malloc(8 * (2 + node.count + 1 + 3 * (entries + 1)))
    if not block:
        raise MemoryError  # the group's C wrapper turns this into 0, which is SCIP_ERROR
    addresses(block)[0], addresses(block)[1], addresses(block)[2] = 0, entries + 1, 0
    return block


@helper
def _view(node: Node, block: int) -> Submatrix:
    rows, room = block + 8 * (2 + node.count + 1), 8 * addresses(block)[1]
    starts, places, values = addresses(block + 16), addresses(rows + room), doubles(rows + 2 * room)
    return Submatrix(addresses(block)[0], addresses(rows), starts, places, values)


@helper
def all_rows(node: Node) -> Submatrix:
    if not node.all_rows:
        entries = 0
        for k in range(node.count):
            entries += scip.colGetNLPNonz(column(node, k))
        node.all_rows = _allocate(node, entries)
        matrix, height = _view(node, node.all_rows), 0
        met = np.zeros(scip.getNLPRows(node.scip), np.int32)  # by LP position: 1 + the row's place
        for k in range(node.count):
            count, rows, values = column_entries(column(node, k))
            first = matrix.starts[k]
            for i in range(count):
                at = scip.rowGetLPPos(rows[i])
                if not met[at]:
                    matrix.rows[height] = rows[i]
                    met[at] = height = height + 1
                matrix.places[first + i], matrix.values[first + i] = met[at] - 1, values[i]
            matrix.starts[k + 1] = first + count
        addresses(node.all_rows)[0] = height
    return _view(node, node.all_rows)


@helper
def tight_rows_only(node: Node) -> Submatrix:
    """The rows whose activity equals a side."""
    if not node.tight_rows:
        whole = all_rows(node)
        node.tight_rows = _allocate(node, whole.starts[node.count])
        matrix, height, end = _view(node, node.tight_rows), 0, 0
        places = np.empty(whole.height, np.int64)
        for place in range(whole.height):
            row, places[place] = whole.rows[place], -1
            activity = scip.getRowActivity(node.scip, row)
            if scip.isEQ(node.scip, activity, scip.rowGetLhs(row)) or scip.isEQ(
                node.scip, activity, scip.rowGetRhs(row)
            ):
                matrix.rows[height], places[place] = row, height
                height += 1
        for k in range(node.count):
            for e in range(whole.starts[k], whole.starts[k + 1]):
                # Written always and kept sometimes: a jump here could not be predicted.
                matrix.places[end], matrix.values[end] = places[whole.places[e]], whole.values[e]
                end += places[whole.places[e]] >= 0
            matrix.starts[k + 1] = end
        addresses(node.tight_rows)[0] = height
    return _view(node, node.tight_rows)


@helper
def release(node: Node) -> None:
    free(node.all_rows)
    free(node.tight_rows)

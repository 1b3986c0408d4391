"""A node's LP as the bipartite graph of Gasse et al. 2019, in the layout of ecole's `NodeBipartite`."""

from functools import cache
from typing import NamedTuple

import numpy as np

from dso_branch.native import addresses, doubles, kernel
from dso_branch.solver import scip
from dso_branch.solver.extractor import Extractor, run_steps, state_at
from dso_branch.solver.node import ratio

VARIABLE_FEATURES = (
    *("coef_normalized", "type_0", "type_1", "type_2", "type_3", "has_lb", "has_ub", "reduced_cost", "sol_val"),
    *("sol_frac", "sol_is_at_lb", "sol_is_at_ub", "age", "inc_val", "avg_inc_val"),
    *("basis_status_0", "basis_status_1", "basis_status_2", "basis_status_3"),
)
ROW_FEATURES = ("bias", "objective_cosine", "is_tight", "dual_value", "age")
STATIC = 2
"""The first so many features of a row are the same at every node."""


class Graph(NamedTuple):
    """Each finite side of an LP row is one row `a x <= b` with a 2-norm of 1. All values are unscaled float32."""

    variables: np.ndarray
    """A row of VARIABLE_FEATURES for each variable, by its problem index; zeros for one that is not in the LP."""
    rows: np.ndarray
    sizes: np.ndarray
    """Each row's number of edges. The next two list the edges row by row."""
    columns: np.ndarray
    coefficients: np.ndarray
    candidates: np.ndarray


def graph_of(solver: int, candidates: list[int]) -> Graph:
    """In a branching callback. `candidates` are SCIP_VAR* addresses."""
    extractor = _extractor()
    code, places, values = _columns(extractor.address, solver)
    scip.check(code, "reading the node's graph")
    variables = np.zeros((scip.function("getNVars")(solver), len(VARIABLE_FEATURES)), np.float32)
    variables[places] = values[[extractor.slots[name] for name in VARIABLE_FEATURES]].T
    variables[variables[:, VARIABLE_FEATURES.index("type_3")] == 1, VARIABLE_FEATURES.index("sol_frac")] = 0
    indices = np.array([*map(scip.function("varGetProbindex"), candidates)], np.int64)
    rows, sizes, columns, coefficients = _rows(solver)
    return Graph(variables, rows, sizes, columns, coefficients, indices)


def load_native_code() -> None:
    """Once here, and not in every worker."""
    _extractor()
    _columns.compile("(int64, int64)")
    _rows.compile("(int64,)")


@cache
def _extractor() -> Extractor:
    """None of these features is kept from the root, so one extractor serves all models."""
    return Extractor(VARIABLE_FEATURES, "fractional")


@kernel
def _columns(state: int, solver: int) -> tuple[int, np.ndarray, np.ndarray]:
    count, columns = np.int64(scip.getNLPCols(solver)), addresses(scip.getLPCols(solver))
    found, places = np.empty((2, count), np.intp), np.empty(count, np.int64)
    for j in range(count):
        found[0, j], found[1, j] = scip.colGetVar(columns[j]), columns[j]
        places[j] = scip.varGetProbindex(found[0, j])
    values = np.zeros((state_at(state).slots, count), np.float32)
    return (
        run_steps(state_at(state), solver, np.int64(0), state_at(state).all_steps, found, count, values),
        places,
        values,
    )


@kernel
def _rows(solver: int) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    rows, count = addresses(scip.getLPRows(solver)), scip.getNLPRows(solver)
    room = 0
    for i in range(count):
        room += 2 * scip.rowGetNLPNonz(rows[i])
    features, sizes = np.empty((2 * count, 5), np.float32), np.empty(2 * count, np.int32)
    columns, coefficients = np.empty(room, np.int32), np.empty(room, np.float32)
    objective_norm, solved, height, end = scip.getObjNorm(solver), scip.getNLPs(solver), 0, 0
    for i in range(count):
        row = rows[i]
        members, values = addresses(scip.rowGetCols(row)), doubles(scip.rowGetVals(row))
        norm = scip.rowGetNorm(row) or 1.0
        for sign in (-1.0, 1.0):
            side = scip.rowGetLhs(row) if sign < 0 else scip.rowGetRhs(row)
            if scip.isInfinity(solver, abs(side)):
                continue
            sizes[height], cost = scip.rowGetNLPNonz(row), 0.0
            for j in range(sizes[height]):
                columns[end], coefficients[end] = (
                    scip.varGetProbindex(scip.colGetVar(members[j])),
                    sign * values[j] / norm,
                )
                cost += sign * values[j] * scip.colGetObj(members[j])
                end += 1
            features[height, 0] = sign * (side - scip.rowGetConstant(row)) / norm
            features[height, 1] = ratio(cost, norm * objective_norm)
            features[height, 2] = scip.isEQ(solver, scip.getRowActivity(solver, row), side)
            features[height, 3] = ratio(sign * scip.rowGetDualsol(row), norm * objective_norm)
            features[height, 4] = scip.rowGetAge(row) / (solved + 5)
            height += 1
    return features[:height], sizes[:height], columns[:end], coefficients[:end]

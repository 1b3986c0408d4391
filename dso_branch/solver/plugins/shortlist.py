"""Branches on a formula's best candidate, or lets relpscost choose among its best few.

The strong branching of relpscost also tightens bounds and warms the pseudocosts, which a formula alone gives up.
"""

import numpy as np

from dso_branch.formula.machine import best_candidate
from dso_branch.native import addresses, helper, ints, keep_alive, stack_words
from dso_branch.solver import scip


@helper
def branch(solver: int, variables: np.ndarray, scores: np.ndarray, length: int, result: int) -> int:
    """Returns SCIP's return code, and puts its result at `result`. It overwrites `scores`."""
    best = variables[best_candidate(scores, len(variables))]
    if length > 1:
        listed = np.empty(min(length, len(variables)), np.intp)
        values = np.empty((2, len(listed)))
        count = _fill(solver, variables, scores, listed, values)
        if count:
            fractions = values.ctypes.data + values.strides[0]
            code = scip.execRelpscostBranching(
                solver, listed.ctypes.data, values.ctypes.data, fractions, count, 1, result
            )
            keep_alive(listed)
            keep_alive(values)
            return code
    ints(result)[0] = scip.BRANCHED
    return scip.branchVar(solver, best, 0, 0, 0)


@helper
def _fill(solver: int, variables: np.ndarray, scores: np.ndarray, listed: np.ndarray, values: np.ndarray) -> int:
    """With the best candidates, their LP values and the fractions of those. relpscost takes only fractional ones."""
    count = 0
    while count < len(listed):
        best = best_candidate(scores, len(variables))
        if np.isnan(scores[best]):
            break
        scores[best] = np.nan
        value = scip.colGetPrimsol(scip.varGetCol(variables[best]))
        if not scip.isFeasIntegral(solver, value):
            listed[count] = variables[best]
            values[0, count] = value
            values[1, count] = value - np.floor(value)
            count += 1
    return count


@helper
def put_first(solver: int, side: int) -> int:
    """After a branching on a variable, whose down child SCIP makes first and whose up child last."""
    out = stack_words()
    code = scip.getChildren(solver, out, out + 8)
    count = ints(out + 8)[0]
    if code != scip.OKAY or count < 2:
        return code
    children = addresses(addresses(out)[0])
    priority = scip.infinity(solver) if side == scip.DOWN else -scip.infinity(solver)
    code = scip.chgChildPrio(solver, children[0], priority)
    return scip.chgChildPrio(solver, children[count - 1], -priority) if code == scip.OKAY else code

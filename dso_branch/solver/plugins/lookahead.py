"""Strong branching on a formula's few best candidates, inside the deployed rule."""

import numpy as np

from dso_branch.formula.machine import best_candidate
from dso_branch.native import addresses, doubles, helper, ints, stack_words
from dso_branch.solver import scip

ITERATIONS = 500
"""The most dual simplex iterations for one child."""


@helper
def look_ahead(solver: int, variables: np.ndarray, scores: np.ndarray, count: int) -> tuple[int, int, int, np.ndarray]:
    """Try the `count` top scorers, best first, and teach SCIP's pseudocosts what is found. It overwrites `scores`.

    Returns a SCIP return code; BRANCHED, REDUCEDDOM or CUTOFF; the candidate to branch on; and proven lower bounds
    for its children, down and up. The first infeasible child ends the trials and tightens the variable's bound.
    """
    choice, top, proven = best_candidate(scores, len(variables)), -1.0, np.full(2, -np.inf)
    # A child's LP proves nothing while a pricer may add columns, in floating point when the solve is to be exact,
    # or for the later objectives under which reoptimisation takes this tree up again.
    sound = scip.allColsInLP(solver) != 0 and not scip.isExact(solver) and not scip.isReoptEnabled(solver)
    idempotent = 0 if sound else 1  # or SCIP itself would learn conflicts from the children
    bound = scip.getLPObjval(solver)
    out = stack_words()
    children, valid, infeasible, failed = doubles(out), ints(out + 16), ints(out + 24), ints(out + 32)
    var, value, cut = 0, 0.0, False

    code = scip.startStrongbranch(solver, 0)
    if code != scip.OKAY:
        return code, scip.DIDNOTRUN, choice, proven
    for trial in range(min(count, len(variables))):
        k = best_candidate(scores, len(variables))
        if trial and np.isnan(scores[k]):
            break
        scores[k], var = np.nan, variables[k]
        value = scip.colGetPrimsol(scip.varGetCol(var))
        if scip.isFeasIntegral(solver, value):
            continue
        code = scip.getVarStrongbranchFrac(
            solver, var, ITERATIONS, idempotent, out, out + 8, out + 16, out + 20, out + 24, out + 28, 0, 0, out + 32
        )
        if code != scip.OKAY or failed[0]:
            break
        cut = sound and (infeasible[0] != 0 or infeasible[1] != 0)
        if cut:
            break
        gains = max(children[0] - bound, 0.0), max(children[1] - bound, 0.0)
        for side in range(2):
            if code == scip.OKAY and not scip.isInfinity(solver, children[side]):
                code = scip.updateVarPseudocost(solver, var, np.floor(value) + side - value, gains[side], 1.0)
        if code != scip.OKAY:
            break
        score = scip.getBranchScore(solver, var, gains[0], gains[1])
        if score > top:
            choice, top = k, score
            for side in range(2):
                proven[side] = children[side] if sound and valid[side] else -np.inf
    ended = scip.endStrongbranch(solver)
    code = ended if code == scip.OKAY else code

    if code != scip.OKAY or not cut:
        return code, scip.BRANCHED, choice, proven
    if infeasible[0] and infeasible[1]:
        return code, scip.CUTOFF, choice, proven
    if infeasible[0]:
        code = scip.tightenVarLb(solver, var, np.ceil(value), 1, out + 32, 0)
    else:
        code = scip.tightenVarUb(solver, var, np.floor(value), 1, out + 32, 0)
    return code, scip.CUTOFF if failed[0] else scip.REDUCEDDOM, choice, proven


@helper
def branch_on(solver: int, var: int, proven: np.ndarray, first_child: int) -> int:
    """Make the children, with their `proven` bounds. `first_child` is DOWN, UP, or -1 to leave the order to SCIP."""
    out = stack_words()
    code = scip.branchVar(solver, var, out, 0, out + 8)
    for side in range(2):
        child = addresses(out)[side]
        if child and code == scip.OKAY and first_child >= 0:
            code = scip.chgChildPrio(solver, child, scip.infinity(solver) * (1 if side == first_child else -1))
        if child and code == scip.OKAY and proven[side] > -np.inf:
            code = scip.updateNodeLowerbound(solver, child, proven[side])
    return code

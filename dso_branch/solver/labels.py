"""Strong-branching scores: the expert that formulas learn to imitate."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
import pyscipopt

Teacher = Literal["strong branching", "pscost"]
"""Whose scores are the labels."""

_NO_LIMIT = 2**31 - 1


def choose_scored(rankings: Sequence[np.ndarray], cap: int | None, rng: np.random.Generator) -> np.ndarray:
    """The indices, ascending, of at most `cap` candidates to score.

    Half are promising, taken in turn from the top of each ranking. The rest are drawn at random, so that a formula
    is also scored on the poor candidates that it will meet when it is deployed.
    """
    count = len(rankings[0])
    if cap is None or count <= cap:
        return np.arange(count)
    shuffled = rng.permutation(count)  # breaks ties at random
    orders = [shuffled[np.argsort(-ranking[shuffled], kind="stable")] for ranking in rankings]
    promising = list(dict.fromkeys(np.stack(orders, axis=1).ravel().tolist()))[: cap // 2]
    others = np.setdiff1d(shuffled, promising)
    return np.sort([*promising, *rng.choice(others, cap - len(promising), replace=False)])


def strong_branching_scores(model: pyscipopt.Model, variables: Sequence[pyscipopt.Variable]) -> np.ndarray | None:
    """Each variable's score, or None if an LP failed or a limit was reached. Call it in a branching callback.

    The score is SCIP's, by default max(gain down, 1e-6) * max(gain up, 1e-6). A child's bound is capped at the
    cutoff bound, which is also the bound of an infeasible child, so every score is finite. SCIP's pseudocosts,
    bounds, conflicts and statistics are left as they were.
    """
    scores, bound = np.zeros(len(variables)), model.getLPObjVal()
    model.startStrongbranch()
    try:
        for k, variable in enumerate(variables):
            integral = model.isFeasIntegral(variable.getLPSol())
            down, up, *_, failed = model.getVarStrongbranch(variable, _NO_LIMIT, True, integral)
            if failed:
                return None
            gains = [max(down - bound, 0.0), max(up - bound, 0.0)] + [0.0] * integral
            scores[k] = model.getBranchScoreMultiple(variable, gains)
    finally:
        model.endStrongbranch()
    # SCIP reports a limit only when it is reached before an LP starts; an LP that it cut short looks like a success.
    in_time = model.getSolvingTime() < model.getParam("limits/time")
    return scores if in_time else None

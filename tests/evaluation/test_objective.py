"""How solves that did not finish are ordered when a rule is chosen."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest

from dso_branch.evaluation.objective import OBJECTIVES
from dso_branch.evaluation.outcome import Outcome

FROM_THE_BEST = [(100.0, 90.0), (100.0, 10.0), (100.0, 0.0), (100.0, -50.0), (400.0, -50.0), (None, 90.0), (None, 10.0)]


def stopped(objective, bound, sign=1):
    """With SCIP's integral over 25 s, had its gap been the same throughout."""
    gap = 1.0 if objective is None else min((objective - bound) / objective, 1.0)
    objective = objective and sign * objective
    return Outcome("timelimit", 25.0, objective, sign * bound, primal_dual_integral=2500 * gap, maximising=sign < 0)


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("name", OBJECTIVES)
def test_the_solve_that_got_further_is_better_even_at_a_gap_over_100_percent(name, sign):
    outcomes = [stopped(*ends, sign) for ends in FROM_THE_BEST]
    assert (np.diff(OBJECTIVES[name].costs(outcomes)) > 0).all()
    for pair in pairwise(outcomes):
        assert OBJECTIVES[name].compares(pair) and np.diff(OBJECTIVES[name].costs(pair)) > 0


@pytest.mark.parametrize("name", ["gap", "integral"])
def test_half_the_distance_is_a_gain_of_two_in_a_race_and_none_in_a_verdict(name):
    near, far = stopped(100.0, -50.0), stopped(200.0, -100.0)
    assert np.exp(np.diff(OBJECTIVES[name].costs([near, far]))) == pytest.approx(2, rel=1e-3)
    assert OBJECTIVES[name].reported(near, far) == OBJECTIVES[name].reported(far, far)


def test_a_proof_of_infeasibility_is_not_behind_a_solve_that_was_stopped():
    proved = replace(stopped(None, 0.0), status="infeasible", bound=None, primal_dual_integral=2000.0)
    assert np.diff(OBJECTIVES["integral"].costs([proved, stopped(None, 10.0)])) > 0

import ctypes

import numpy as np
import pyscipopt
import pytest

from dso_branch.solver import labels, scip
from dso_branch.solver.extractor import Extractor
from dso_branch.solver.features.catalogue import FEATURES
from tests.support import models, plain_features
from tests.support.plain_features import c_call, pointer


def vanilla_scores(model):
    """What SCIP's vanillafullstrong rule found at the node that it has just looked at, by variable address."""
    variables, scores = ctypes.POINTER(ctypes.c_void_p)(), ctypes.POINTER(ctypes.c_double)()
    counts = [ctypes.c_int() for _ in range(3)]
    c_call(
        "SCIPgetVanillafullstrongData", ctypes.c_int, pointer(model), *map(ctypes.pointer, (variables, scores, *counts))
    )
    return dict(zip(variables[: counts[0].value], scores[: counts[0].value], strict=True))


@pytest.mark.parametrize("kind", ["fractional", "pseudo"])
@pytest.mark.parametrize("make", [lambda: models.mixed(0), lambda: models.small("cauctions")], ids=["mixed", "auction"])
def test_scores_equal_those_of_scips_own_strong_branching(make, kind):
    model = make()
    switches = dict.fromkeys(("scoreall", "collectscores", "donotbranch", "idempotent"), True)
    for name, value in (switches | {"integralcands": kind == "pseudo", "priority": 10_000_000}).items():
        model.setParam(f"branching/vanillafullstrong/{name}", value)

    def visit(model):
        expected, variables = vanilla_scores(model), plain_features.candidates(model, kind)
        found = labels.strong_branching_scores(model, variables)
        assert found == pytest.approx([expected[variable.ptr()] for variable in variables], rel=1e-6)

    models.Watcher(model, visit).solve(8)


def test_labelling_leaves_no_trace():
    extractor = Extractor(FEATURES, "pseudo")

    def state(model):
        bounds = [(variable.getLbLocal(), variable.getUbLocal()) for variable in model.getVars(transformed=True)]
        counters = model.getNLPIterations(), model.getNStrongbranchLPIterations(), model.getNConss(), model.getNSols()
        return extractor.extract(scip.address(model))[1], (bounds, counters, model.getLPObjVal())

    def visit(model):
        before = state(model)
        assert labels.strong_branching_scores(model, model.getLPBranchCands()[0]) is not None
        after = state(model)
        np.testing.assert_allclose(after[0], before[0], rtol=1e-5, atol=1e-9)
        assert after[1] == before[1]

    models.Watcher(models.mixed(0), visit).solve(40)


@pytest.mark.parametrize("incumbent", [False, True])
def test_infeasible_children_rank_first_and_stay_finite(incumbent):
    # Each x has LP value 1/2. Branching gains: `free` 1/2 and 1; `one` infeasible and 1/2; `both` infeasible twice.
    model = models.bare(pyscipopt.Model())
    model.setParams({"propagating/maxroundsroot": 0, "constraints/linear/propfreq": -1})
    free, one, both = (model.addVar(name, "I", -9, 9) for name in ("free", "one", "both"))
    floor = model.addVar("floor", lb=0.5, ub=0.6)
    cost = model.addVar("cost", lb=-50, ub=50, obj=1)
    one_cost, link = model.addVar("one_cost", lb=-50, ub=50, obj=1), model.addVar("link", lb=0.4, ub=0.5)
    for constraint in (cost >= 0.5 - free, cost >= 2 * free - 1, one >= floor, one_cost >= one, both == link):
        model.addCons(constraint)
    model.setObjective(cost + one_cost - 1e-9 * link)
    if incumbent:
        model.setObjlimit(10.5)  # what a solution of this value does to the cutoff bound
    found = {}

    def visit(model):
        variables = model.getLPBranchCands()[0]
        found.update(zip((v.name for v in variables), labels.strong_branching_scores(model, variables), strict=True))
        found["gap"] = model.getCutoffbound() - model.getLPObjVal()

    models.Watcher(model, visit).solve(1)
    gap = found.pop("gap")
    assert gap == pytest.approx(10) if incumbent else gap > 50
    assert found == pytest.approx({"t_free": 0.5, "t_one": 0.5 * gap, "t_both": gap * gap})
    assert np.isfinite(list(found.values())).all()


def test_a_limit_in_the_middle_gives_no_labels():
    def visit(model):
        model.setParam("limits/time", model.getSolvingTime() + 1e-4)
        assert labels.strong_branching_scores(model, model.getLPBranchCands()[0] * 50) is None

    models.Watcher(models.small("setcover"), visit).solve()


def test_a_cap_takes_the_promising_and_some_at_random():
    rankings = [np.arange(100.0), -np.arange(100.0)]
    first, second = (labels.choose_scored(rankings, 8, np.random.default_rng(seed)).tolist() for seed in (0, 1))
    assert {0, 1, 98, 99} <= set(first) & set(second) and first != second
    assert first == sorted(set(first)) and len(first) == 8
    assert len(labels.choose_scored(rankings, None, np.random.default_rng(0))) == 100

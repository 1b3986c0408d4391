"""A rule may change the tree and never the optimum, in whatever mode SCIP is run."""

import itertools
from dataclasses import replace

import numpy as np
import pyscipopt
import pytest

from dso_branch.solver import scip
from dso_branch.solver.features.catalogue import FEATURES
from dso_branch.solver.plugins import branching_rule
from dso_branch.solver.rule import Deployment, Rule
from tests.support import models, plain_formulas

ITEMS = 14
POINTS = np.array(list(itertools.product((0, 1), repeat=ITEMS)))


def random_rule(rng):
    deployment = Deployment(
        max_depth=int(rng.choice([-1, -1, 4])),
        max_nodes=int(rng.choice([-1, -1, 20])),
        shortlist=int(rng.choice([1, 3, 14, 14])),
        first_child=str(rng.choice(["auto", "down", "up"])),
    )
    formula = plain_formulas.random_formula(rng, 2, FEATURES)
    formula = replace(formula, tokens=("add", "slack", *formula.tokens))
    return Rule(formula, str(rng.choice(["fractional", "pseudo"])), deployment)


def total(row, variables):
    return pyscipopt.quicksum(int(a) * x for a, x in zip(row, variables, strict=True))


class Lazy(pyscipopt.Conshdlr):
    """Adds a row only once an integer solution violates it."""

    def __init__(self, variables, row):
        self.variables, self.row = variables, row

    def holds(self, solution):
        return self.row @ [self.model.getSolVal(solution, x) for x in self.variables] <= 350 + 1e-6

    def conscheck(self, constraints, solution, *flags):
        return {"result": pyscipopt.SCIP_RESULT.FEASIBLE if self.holds(solution) else pyscipopt.SCIP_RESULT.INFEASIBLE}

    def consenfolp(self, *arguments):
        if self.holds(None):
            return {"result": pyscipopt.SCIP_RESULT.FEASIBLE}
        self.model.addCons(total(self.row, self.variables) <= 350)
        return {"result": pyscipopt.SCIP_RESULT.CONSADDED}

    def conslock(self, constraint, kind, positive, negative):
        for x in self.variables:
            self.model.addVarLocksType(x, kind, negative, positive)


def optima(mode, rule, weights, profits):
    model = pyscipopt.Model()
    if mode == "reoptimisation":
        model.enableReoptimization()
    models.bare(model, cuts=mode == "cuts")
    x = [model.addVar(vtype="B") for _ in range(ITEMS)]
    for row in weights[mode == "lazy rows" :]:
        model.addCons(total(row, x) <= 350, initial=mode != "late rows", removable=mode == "late rows")
    if mode == "lazy rows":
        model.includeConshdlr(Lazy(x, weights[0]), "lazy", "", enfopriority=-1, chckpriority=-1, needscons=False)
    if mode == "restarts":
        models.restarting(model)
    model.setParams(PARAMETERS.get(mode, {}))
    handle, found = branching_rule.attach(model, rule), []
    for turn, row in enumerate(profits):
        if mode == "reoptimisation" and turn:
            model.freeReoptSolve()
            model.chgReoptObjective(total(row, x), "maximize")
        else:
            model.freeTransform()
            model.setObjective(total(row, x), "maximize")
        model.optimize()
        found.append(round(model.getObjVal()))
    return found, handle.calls, scip.reductions(model)


PARAMETERS = {
    "few LPs": {"lp/solvefreq": 2},
    "LP iteration limit": {"lp/iterlim": 2},
    "no LP cutoff": {"lp/disablecutoff": 1},
    "no dual reductions": {"misc/allowstrongdualreds": False, "misc/allowweakdualreds": False},
    "primal simplex": {"lp/initalgorithm": "p", "lp/resolvealgorithm": "p"},
}


@pytest.mark.parametrize("mode", ["plain", "cuts", "reoptimisation", "restarts", "lazy rows", "late rows", *PARAMETERS])
def test_random_rules_find_what_enumeration_does(mode):
    calls = deductions = 0
    for seed in range(12):
        rng = np.random.default_rng(seed)
        weights, profits = rng.integers(10, 99, (3, ITEMS)), rng.integers(50, 99, (3, ITEMS))
        expected = (POINTS[(POINTS @ weights.T <= 350).all(axis=1)] @ profits.T).max(axis=0).tolist()
        found, own_calls, own_deductions = optima(mode, rule := random_rule(rng), weights, profits)
        assert found == expected, rule
        calls, deductions = calls + own_calls, deductions + own_deductions
    assert calls and (deductions or mode != "plain")


def test_counting_finds_every_solution():
    rng = np.random.default_rng(0)
    for _ in range(4):
        weights, model = rng.integers(10, 99, (3, ITEMS)), pyscipopt.Model()
        model.hideOutput()
        model.setParamsCountsols()
        x = [model.addVar(vtype="B", obj=-float(rng.integers(50, 99))) for _ in range(ITEMS)]
        for row in weights:
            model.addCons(total(row, x) <= 200)
        model.setParams({"lp/solvefreq": 1, "branching/inference/priority": 0, "branching/mostinf/priority": 0})
        handle = branching_rule.attach(model, random_rule(rng).deployed(shortlist=14))
        model.count()
        assert model.getNCountedSols() == (POINTS @ weights.T <= 200).all(axis=1).sum() and handle.calls


class HeldBack(pyscipopt.Pricer):
    """Adds a column only once its reduced cost is negative. More items never make a knapsack feasible."""

    def __init__(self, rows, columns):
        self.rows, self.columns = rows, columns

    def pricerredcost(self):
        rows = [self.model.getTransformedCons(row) for row in self.rows]
        duals = np.array([self.model.getDualsolLinear(row) for row in rows])
        for column in [each for each in self.columns if each[0] - duals @ each[1:] < -1e-9][:1]:
            self.columns.remove(column)
            x = self.model.addVar(vtype="B", obj=column[0], pricedVar=True)
            for row, weight in zip(rows, column[1:], strict=True):
                self.model.addConsCoeff(row, x, weight)
        return {"result": pyscipopt.SCIP_RESULT.SUCCESS}

    def pricerfarkas(self):
        return {"result": pyscipopt.SCIP_RESULT.SUCCESS}


def test_with_a_pricer_random_rules_find_what_enumeration_does():
    calls = 0
    for seed in range(30):
        rng, model = np.random.default_rng(seed), models.bare(pyscipopt.Model())
        weights, costs = rng.integers(10, 99, (3, ITEMS)), -rng.integers(50, 99, ITEMS)
        x = [model.addVar(vtype="B", obj=float(cost)) for cost in costs[:4]]
        rows = [model.addCons(total(row[:4], x) <= 350, modifiable=True) for row in weights]
        model.includePricer(HeldBack(rows, np.vstack([costs, weights]).T[4:].tolist()), "held back", "")
        handle = branching_rule.attach(model, rule := random_rule(rng))
        model.optimize()
        assert round(model.getObjVal()) == (POINTS[(POINTS @ weights.T <= 350).all(axis=1)] @ costs).min(), rule
        calls += handle.calls
    assert calls

"""A verdict from a library's files holds for its adapter only if SCIP gets the same model both ways."""

from unittest import mock

import cvxpy as cp
import linopy
import pandas as pd
import pulp
import pyomo.environ as pyo
import pyscipopt
import pytest
from cvxpy.reductions.solvers.conic_solvers.scip_conif import SCIP

from dso_branch.adapters import pyomo as with_pyomo
from dso_branch.adapters.common import as_scip_model

pytestmark = pytest.mark.filterwarnings("ignore:.*PuLP 4:DeprecationWarning")

ONE = "ONE_VAR_CONSTANT"
"""Pyomo's files have a constant as this variable."""


def contents(model):
    variables = {
        v.name: (v.getObj(), v.getLbOriginal(), v.getUbOriginal(), v.vtype() == "CONTINUOUS") for v in model.getVars()
    }
    constant = model.getObjoffset() + variables.pop(ONE, [0])[0]
    rows = {
        row.name: (model.getLhs(row), {k: v for k, v in model.getValsLinear(row).items() if v}, model.getRhs(row))
        for row in model.getConss()
    }
    return {"sense": model.getObjectiveSense(), "constant": constant, "variables": variables, "rows": rows}


def read(path):
    model = pyscipopt.Model()
    model.hideOutput()
    model.readProblem(str(path))
    return model


def pyomo_model(sense=pyo.maximize):
    m = pyo.ConcreteModel()
    m.works = pyo.Var(["ann", "bo b"], [1, 2], domain=pyo.Binary)
    m.hours, m.extra = pyo.Var(domain=pyo.Integers, bounds=(-3, 9)), pyo.Var(bounds=(0, 2.5))
    m.rate, m.wage = pyo.Var(initialize=3), pyo.Param(initialize=7, mutable=True)
    m.rate.fix()
    m.staff = pyo.Expression(expr=sum(m.works.values()))
    m.ward = pyo.Block()
    m.ward.cover = pyo.Constraint([1, 2], rule=lambda _, day: m.works["ann", day] + m.works["bo b", day] >= 1)
    m.band = pyo.Constraint(expr=(2, m.rate * m.hours + m.extra + 1, 20))
    m.link = pyo.Constraint(expr=m.hours == 2 * (m.staff - m.works["ann", 1]) + m.extra)
    m.most = pyo.Constraint(expr=m.staff / 2 + m.rate <= m.wage - m.extra)
    m.cost = pyo.Objective(expr=m.wage * m.staff - m.rate * m.hours + m.extra + 10, sense=sense)
    return m


@pytest.mark.parametrize("sense", [pyo.minimize, pyo.maximize])
def test_pyomo(tmp_path, sense):
    pyomo_model(sense).write(str(path := tmp_path / "m.lp"), io_options={"symbolic_solver_labels": True})
    from_file = read(path)
    assert contents(as_scip_model(pyomo_model(sense))) == contents(from_file)
    from_file.optimize()
    results = with_pyomo.Solver("slack").solve(model := pyomo_model(sense))
    assert results.incumbent_objective == pytest.approx(from_file.getObjVal()) == pyo.value(model.cost)


def test_pyomo_still_solves_what_is_not_linear_and_gives_each_variable_a_value():
    m = pyo.ConcreteModel()
    m.x, m.y, m.idle = (pyo.Var(domain=pyo.Integers, bounds=(1, 9)) for _ in range(3))
    m.weight = pyo.Param(initialize=0, mutable=True)
    m.area = pyo.Constraint(expr=m.x * m.y >= 12)
    m.order = pyo.Constraint(expr=m.x + m.weight * m.idle <= m.y)
    m.cost = pyo.Objective(expr=m.x**2 + m.y**2)
    assert with_pyomo.Solver("slack").solve(m).incumbent_objective == pytest.approx(25)
    assert (m.x.value, m.y.value) == pytest.approx((3, 4)) and m.idle.value is not None
    m.cost.deactivate()
    assert with_pyomo.Solver("slack").solve(m).incumbent_objective is None


def test_pulp(tmp_path):
    problem = pulp.LpProblem("plan", pulp.LpMaximize)
    take = pulp.LpVariable.dicts("take", ["a", "b c"], cat="Binary")
    hours, extra = pulp.LpVariable("hours", -3, 9, "Integer"), pulp.LpVariable("extra", None, 2.5)
    problem += 7 * pulp.lpSum(take.values()) - 3 * hours + extra + 10
    problem += hours == 2 * take["a"] + extra + 1, "link"
    problem += pulp.lpSum(take.values()) / 2 <= 4 - extra
    problem.writeLP(str(path := tmp_path / "m.lp"))
    assert contents(as_scip_model(problem)) == contents(read(path))


def test_linopy(tmp_path):
    m = linopy.Model()
    take = m.add_variables(coords=[pd.Index(["a", "b"], name="item")], binary=True, name="take")
    hours = m.add_variables(-3, 9, integer=True, name="hours")
    m.add_constraints(hours - 2 * take.sum() == 1)
    m.add_constraints(0.5 * take + hours <= 4)
    m.add_objective(7 * take.sum() - 3 * hours, sense="max")
    m.to_file(path := tmp_path / "m.lp")
    assert contents(as_scip_model(m)) == contents(read(path))


def test_cvxpy():
    """It writes no files, so this is against the model that its own solver builds."""
    take, hours = cp.Variable(2, boolean=True), cp.Variable(integer=True)
    problem = cp.Problem(cp.Maximize(7 * cp.sum(take) - 3 * hours), [hours == 2 * take[0] + 1, take / 2 + hours <= 4])
    built = []
    with mock.patch.object(SCIP, "_set_params", side_effect=lambda model, *_: built.append(contents(model))):
        problem.solve(solver=cp.SCIP)
    assert contents(as_scip_model(problem)) == built[0]

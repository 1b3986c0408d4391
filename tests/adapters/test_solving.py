"""Each adapter against its library's own SCIP solver, on a knapsack with one optimum, which enumeration finds."""

import itertools
import pickle
from dataclasses import replace
from functools import partial
from types import SimpleNamespace
from unittest import mock

import cvxpy as cp
import linopy
import numpy as np
import pulp
import pyomo.environ as pyo
import pytest
import xarray as xr
from cvxpy.reductions.solvers.conic_solvers.scip_conif import SCIP
from pyomo.contrib.solver.solvers.scip.scip_direct import ScipDirect

import dso_branch
from dso_branch.adapters import common
from dso_branch.adapters import cvxpy as with_cvxpy
from dso_branch.adapters import linopy as with_linopy
from dso_branch.adapters import pulp as with_pulp
from dso_branch.adapters import pyomo as with_pyomo
from dso_branch.instances.gathering import gather_built
from dso_branch.instances.reading.files import read_model
from dso_branch.runs import recorded
from dso_branch.runtime.progress import log
from dso_branch.solver.memory.solves import Memory, past_of
from dso_branch.solver.rule import Rule, Safeguard
from dso_branch.solver.rule_files import load_rule
from tests.support.rules import rule_of
from tests.support.series import saved

pytestmark = pytest.mark.filterwarnings("ignore:.*PuLP 4:DeprecationWarning")

ITEMS = 14
WEIGHTS = np.random.default_rng(0).integers(10, 99, (3, ITEMS))
PROFITS = np.random.default_rng(1).uniform(50, 99, ITEMS).round(3)
POINTS = np.array(list(itertools.product((0, 1), repeat=ITEMS)))
BEST = max(POINTS[(POINTS @ WEIGHTS.T <= 350).all(axis=1)], key=lambda point: point @ PROFITS)


class Pulp:
    def build(self, room=350):
        problem = pulp.LpProblem("knapsack", pulp.LpMaximize)
        x = [pulp.LpVariable(f"x{j:02d}", cat="Binary") for j in range(ITEMS)]
        problem += pulp.lpDot(PROFITS.tolist(), x)
        for row in WEIGHTS.tolist():
            problem += pulp.lpDot(row, x) <= room
        return problem

    def solve(self, problem, rule, limit=None, parameters=()):
        options = {
            "msg": False,
            "timeLimit": limit,
            "options": [word for pair in dict(parameters).items() for word in pair],
        }
        solver = with_pulp.Solver(rule, **options).copy() if rule else pulp.SCIP_PY(**options)
        status = problem.solve(solver)
        return status, [x.varValue for x in problem.variables()], problem.solverModel, getattr(solver, "handle", None)


class Pyomo:
    def build(self, room=350):
        m = pyo.ConcreteModel()
        m.x = pyo.Var(range(ITEMS), domain=pyo.Binary)
        m.room = pyo.Constraint(range(3), rule=lambda m, i: sum(int(WEIGHTS[i, j]) * m.x[j] for j in m.x) <= room)
        m.gain = pyo.Objective(expr=sum(float(PROFITS[j]) * m.x[j] for j in m.x), sense=pyo.maximize)
        return m

    def solve(self, model, rule, limit=None, parameters=()):
        solver = with_pyomo.Solver(rule) if rule else ScipDirect()
        lenient = {"raise_exception_on_nonoptimal_result": False, "load_solutions": False}
        results = solver.solve(model, time_limit=limit, solver_options=dict(parameters), **lenient)
        if results.incumbent_objective is not None:
            results.solution_loader.load_vars()
        values = [x.value for x in model.x.values()]
        return results.termination_condition, values, solver._solver_model, getattr(solver, "handle", None)


class Cvxpy:
    def build(self, room=350):
        x = cp.Variable(ITEMS, boolean=True)
        return cp.Problem(cp.Maximize(PROFITS @ x), [WEIGHTS @ x <= room])

    def solve(self, problem, rule, limit=None, parameters=()):
        solver = with_cvxpy.Solver(rule) if rule else cp.SCIP
        try:
            with mock.patch.object(SCIP, "_solve", autospec=True, side_effect=SCIP._solve) as watched:
                problem.solve(
                    solver=solver, scip_params=dict(parameters) | ({} if limit is None else {"limits/time": limit})
                )
        except cp.SolverError:
            return "error", None, None, getattr(solver, "handle", None)
        model = watched.call_args.args[1]  # older releases do not hand it out
        return problem.status, problem.variables()[0].value, model, getattr(solver, "handle", None)


class Linopy:
    def build(self, room=350):
        m = linopy.Model()
        x = m.add_variables(
            coords=[xr.DataArray(range(ITEMS), {"j": range(ITEMS)}).indexes["j"]], binary=True, name="x"
        )
        m.add_constraints((xr.DataArray(WEIGHTS, {"i": range(3), "j": range(ITEMS)}) * x).sum("j") <= room)
        m.add_objective((xr.DataArray(PROFITS, {"j": range(ITEMS)}) * x).sum(), sense="max")
        return m

    def solve(self, model, rule, limit=None, parameters=()):
        options = dict(parameters) | ({} if limit is None else {"limits/time": limit})
        try:
            result = with_linopy.solve(model, rule, **options) if rule else model.solve("scip", **options)
        except Warning as error:  # linopy asks for the solution of a stopped solve that has none
            return str(error), None, None, None
        values = model.variables["x"].solution.values if result[1] == "optimal" else None
        return tuple(result), values, model.solver_model, getattr(result, "handle", None)


KEPT_SOLVERS = {
    "pulp": (with_pulp, lambda solver: Pulp().build().solve(solver)),
    "pyomo": (with_pyomo, lambda solver: solver.solve(Pyomo().build())),
    "cvxpy": (with_cvxpy, lambda solver: Cvxpy().build().solve(solver=solver)),
}


@pytest.fixture(params=[Pulp, Pyomo, Cvxpy, Linopy])
def library(request):
    return request.param()


def test_each_adapter_records_its_solves_and_the_next_one_remembers_them(library, tmp_path, monkeypatch):
    run = saved(tmp_path / "run", Rule(hints=("starts",), memory=Memory.of([])))
    for module, name in ((with_pulp, "Solver"), (with_pyomo, "Solver"), (with_cvxpy, "Solver"), (with_linopy, "solve")):
        monkeypatch.setattr(module, name, partial(getattr(module, name), record=True))
    handles = [library.solve(library.build(), run)[3] for _ in range(2)]
    assert [handle.memory.matched for handle in handles] == [0, ITEMS]
    assert [(record.status, record.variables >= ITEMS) for record in recorded.read(run)] == [("optimal", True)] * 2


@pytest.fixture
def rule(tmp_path):
    carried = {"heuristics": "off", "separating": "off", "conflict/enable": False}
    rule_of("slack * coefs", parameters=carried).save(tmp_path / "rule.json")
    return tmp_path


def solved(library, *arguments, **options):
    return SimpleNamespace(
        **dict(zip(("status", "values", "scip", "handle"), library.solve(*arguments, **options), strict=True))
    )


def test_it_finds_the_same_maximum_as_the_librarys_own_solver_also_a_second_time(library, rule):
    own, model = solved(library, library.build(), None), library.build()
    first, second = solved(library, model, rule), solved(library, model, rule)
    for found in (own, first, second):
        assert found.status == own.status and list(found.values) == pytest.approx(list(BEST), abs=1e-6)
    assert first.handle.calls and second.handle.calls and first.handle is not second.handle
    again = solved(library, library.build(), None)
    assert "branching/dso_branch/priority" not in again.scip.getParams()  # the library itself is as it was


def test_the_rules_parameters_are_applied_and_the_users_options_win(library, rule):
    model = solved(
        library, library.build(), rule, parameters={"conflict/enable": True, "separating/gomory/freq": 3}
    ).scip
    assert [model.getParam(name) for name in ("conflict/enable", "separating/gomory/freq", "heuristics/rens/freq")] == [
        True,
        3,
        -1,
    ]


@pytest.mark.parametrize(("room", "limit"), [(-1, None), (350, 0)], ids=["infeasible", "time limit"])
def test_without_an_optimum_it_ends_as_the_librarys_own_solver_does(library, rule, room, limit):
    own, ours = (solved(library, library.build(room), each, limit) for each in (None, rule))
    assert ours.status == own.status != solved(library, library.build(), None).status


def test_what_is_trained_on_is_the_model_that_the_adapter_solves(library, rule, tmp_path):
    def text(model):
        model.writeProblem(str(tmp_path / "written.cip"), genericnames=True, verbose=False)
        return (tmp_path / "written.cip").read_text().partition("OBJECTIVE")[2].replace("[-0,", "[0,")

    folder, parameters = gather_built(lambda _: common.as_scip_model(library.build()), 1, tmp_path)
    handed = solved(library, library.build(), rule).scip
    assert text(read_model(folder / "00000.cip")) == text(handed) != "" and not parameters


def starts_from(library, path, folder):
    """Whether the adapter's solve begins with the optimum, given the memory of a stored model."""
    (earlier := read_model(path)).optimize()
    rule = Rule(hints=("starts",), memory=Memory.of([past_of(earlier, "", "")]))
    found = solved(library, library.build(), saved(folder / "run", rule))
    use, others = found.handle.memory, found.scip.getNBestSolsFound() - found.handle.memory.solutions
    return (use.matched, others) == (ITEMS, 0) and list(found.values) == pytest.approx(list(BEST), abs=1e-6)


def test_the_memory_of_built_models_serves_the_adapter(library, tmp_path):
    folder = gather_built(lambda _: common.as_scip_model(library.build()), 1, tmp_path)[0]
    assert starts_from(library, folder / "00000.cip", tmp_path)


@pytest.mark.parametrize(
    ("library", "write"),
    [
        (Pulp(), lambda model, path: model.writeLP(path)),
        (Pyomo(), lambda model, path: model.write(path)),
        (Pyomo(), lambda model, path: model.write(path, io_options={"symbolic_solver_labels": True})),
        (Linopy(), lambda model, path: model.to_file(path)),
    ],
)
def test_the_memory_of_written_files_serves_the_adapter(library, write, tmp_path):
    write(library.build(), str(tmp_path / "day.lp"))
    assert starts_from(library, tmp_path / "day.lp", tmp_path)


def test_attach_names_the_adapter(library):
    with pytest.raises(
        dso_branch.UserError, match=f"from dso_branch.adapters import {type(library).__name__.lower()}`"
    ):
        dso_branch.attach(library.build(), "slack")


def test_a_library_that_is_missing_or_too_new_gets_one_line(monkeypatch):
    monkeypatch.setattr(common, "VERSIONS", {"pulp": ((0, 1), (1,)), "no-such-library": ((1,), (2,))})
    with pytest.raises(dso_branch.UserError, match=r"does not support pulp \d.*'pulp>=0.1,<1'`.$"):
        common.require("pulp")
    with pytest.raises(dso_branch.UserError, match="needs no-such-library"):
        common.require("no-such-library")


def test_importing_the_adapters_imports_only_pyomo_to_register_its_solver(python):
    program = (
        "import sys; from dso_branch.adapters import *; print({'pulp', 'pyomo', 'cvxpy', 'linopy'} & {*sys.modules})"
    )
    assert python("-c", program).stdout == "{'pyomo'}\n"


def test_a_rule_that_lost_its_check_is_not_applied(library, tmp_path):
    rule_of("slack", parameters={"conflict/enable": False}).noting(advice="keep the default").save(
        tmp_path / "rule.json"
    )
    found = solved(library, library.build(), tmp_path)
    assert found.scip.getParam("conflict/enable") and not found.handle.calls


def test_the_safeguard_acts_but_leaves_an_option_that_equals_the_rules(library, tmp_path):
    rule = rule_of("slack", parameters={"separating": "off"})
    replace(rule, safeguard=Safeguard(max_work=1.0)).save(tmp_path / "rule.json")
    found = solved(library, library.build(), tmp_path, parameters={"separating/gomory/freq": -1})
    assert found.handle.fell_back == "work" and list(found.values) == pytest.approx(list(BEST), abs=1e-6)
    assert found.scip.getParam("separating/gomory/freq") == -1 < found.scip.getParam("separating/clique/freq")


@pytest.mark.parametrize("option", ["setHeuristics", "setEmphasis"])
def test_linopys_presets_win(rule, option):
    with_linopy.solve(model := Linopy().build(), rule, **{option: "default"})
    assert model.solver_model.getParam("heuristics/rens/freq") == 0
    assert model.solver_model.getParam("conflict/enable") == (option == "setEmphasis")


def test_solvers_and_solved_models_can_be_pickled(rule):
    def copied(thing):
        return pickle.loads(pickle.dumps(thing))

    solvers = [copied(each) for each in (with_pulp.Solver(rule, msg=False), with_cvxpy.Solver(rule))]
    Pulp().build().solve(solvers[0])
    Cvxpy().build().solve(solver=solvers[1])
    result = with_linopy.solve(model := Linopy().build(), rule)
    assert all(copied(each).handle.calls == each.handle.calls > 0 for each in (*solvers, result))
    assert copied(model).objective.value == pytest.approx(BEST @ PROFITS)


def test_each_adapter_records_a_solve_that_stops_at_a_limit_as_it_returns(library, tmp_path, monkeypatch):
    Rule().save(tmp_path / "rule.json")
    for module, name in ((with_pulp, "Solver"), (with_pyomo, "Solver"), (with_cvxpy, "Solver"), (with_linopy, "solve")):
        monkeypatch.setattr(module, name, partial(getattr(module, name), record=True))
    found = solved(library, library.build(), tmp_path, parameters={"limits/gap": 10.0})
    assert [record.status for record in recorded.read(tmp_path)] == [found.scip.getStatus()] == ["gaplimit"]


def test_notices_from_inside_the_solve_reach_standard_error(library, tmp_path, capfd, monkeypatch):
    monkeypatch.setattr(log, "propagate", False)
    Rule(safeguard=Safeguard(variables=(900, 1000))).noting(advice="use it").save(tmp_path / "rule.json")
    library.solve(library.build(), tmp_path)
    assert "far smaller" in capfd.readouterr().err


@pytest.mark.parametrize(("adapter", "solve"), KEPT_SOLVERS.values(), ids=KEPT_SOLVERS)
def test_a_kept_solver_follows_its_run_and_outlives_it(rule, adapter, solve, caplog):
    def decisions():
        solve(solver)
        return solver.handle.calls

    solver = adapter.Solver(rule)
    assert decisions()
    load_rule(rule).noting(advice="keep the default").save(rule / "rule.json")
    assert not decisions() and "is not applied" in caplog.text
    (rule / "rule.json").unlink()
    assert decisions() and "goes on with the rule that it was made with" in caplog.text

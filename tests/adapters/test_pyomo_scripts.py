"""What Pyomo scripts usually do with a solver. Each habit is held against Pyomo's own `scip_direct`."""

import pickle

import pyomo.environ as pyo
import pytest
from pyomo.contrib.solver.common.results import TerminationCondition
from pyomo.contrib.solver.common.util import NoFeasibleSolutionError, NoOptimalSolutionError

from dso_branch.adapters import pyomo as with_pyomo
from tests.adapters.test_solving import BEST, PROFITS, Pyomo

OPTIMUM = pytest.approx(BEST @ PROFITS)
AT_ROOT = {"limits/nodes": 1, "separating/maxroundsroot": 0, "presolving/maxrounds": 0}
MAKERS = {
    "Pyomo's own": lambda **options: pyo.SolverFactory("scip_direct", **options),
    "from the factory": lambda **options: pyo.SolverFactory("dso_branch", rule="slack", **options),
    "from the adapter": lambda **options: with_pyomo.Solver("slack", **options),
}


@pytest.fixture(params=MAKERS)
def make(request):
    return MAKERS[request.param]


def test_the_usual_keywords_and_results(make):
    with make() as solver:
        results = solver.solve(model := Pyomo().build(), tee=False, timelimit=60, symbolic_solver_labels=True)
    assert solver.available() and pyo.check_optimal_termination(results) and pyo.value(model.gain) == OPTIMUM
    for each in (results, pickle.loads(pickle.dumps(results))):
        assert (each.solver.status, each.solver.termination_condition) == ("ok", pyo.TerminationCondition.optimal)
        assert each.problem.lower_bound == OPTIMUM and "Termination condition: optimal" in str(each)


def test_options_come_from_the_factory_the_attribute_and_the_call(make):
    solver = make(options={"limits/gap": 0.5, "limits/absgap": 1.0})
    solver.solve(Pyomo().build())
    assert solver._solver_model.getParam("limits/gap") == 0.5
    solver.options["limits/gap"] = 0.25
    solver.solve(Pyomo().build())
    assert [solver._solver_model.getParam(name) for name in ("limits/gap", "limits/absgap")] == [0.25, 1.0]
    solver.solve(Pyomo().build(), options={"limits/gap": 0.125})
    assert solver._solver_model.getParam("limits/gap") == 0.125


def test_solutions_are_loaded_afterwards(make):
    results = make().solve(model := Pyomo().build(), load_solutions=False)
    assert model.x[0].value is None
    model.solutions.load_from(results)
    assert pyo.value(model.gain) == OPTIMUM


def test_a_limit_is_no_error_but_a_solution_that_cannot_be_loaded_is(make):
    results = make().solve(Pyomo().build(), options=AT_ROOT)
    assert results.solver.termination_condition == pyo.TerminationCondition.maxIterations
    results = make().solve(Pyomo().build(-1), load_solutions=False)
    assert results.solver.termination_condition == pyo.TerminationCondition.infeasible
    with pytest.raises(NoFeasibleSolutionError):
        make().solve(Pyomo().build(-1))


def test_the_keywords_of_one_call_do_not_last_and_a_log_is_written(tmp_path):
    solver = pyo.SolverFactory("dso_branch", executable="scip", solver_io="nl")
    solver.solve(Pyomo().build(), options=AT_ROOT, timelimit=9, keepfiles=True, logfile=tmp_path / "log")
    assert "node limit reached" in (tmp_path / "log").read_text()
    assert pyo.check_optimal_termination(solver.solve(Pyomo().build()))
    assert solver._solver_model.getParam("limits/time") == 1e20


@pytest.mark.parametrize("warmstart", [True, False])
def test_a_warm_start_may_leave_variables_open(warmstart):
    model, solver = Pyomo().build(), with_pyomo.Solver("slack")
    for j in range(1, len(BEST)):
        model.x[j].value = int(BEST[j])
    solver.solve(model, warmstart=warmstart, options={"limits/solutions": 1, "heuristics/trivial/freq": -1})
    assert solver.warm_start_capable() and (pyo.value(model.gain) == OPTIMUM) == warmstart


def test_the_keywords_and_results_of_contrib_solver_work_too():
    results = with_pyomo.Solver("slack").solve(Pyomo().build(), time_limit=60)
    assert results.termination_condition == TerminationCondition.convergenceCriteriaSatisfied
    assert results.incumbent_objective == OPTIMUM and results.timing_info.wall_time > 0
    with pytest.raises(NoOptimalSolutionError):
        with_pyomo.Solver("slack").solve(Pyomo().build(), solver_options=AT_ROOT)
    with pytest.raises(NoOptimalSolutionError):
        with_pyomo.Solver("slack", solver_options=AT_ROOT).solve(Pyomo().build())

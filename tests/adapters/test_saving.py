"""Models that the adapters save, and what training makes of their starts and options."""

import json
from functools import partial

import pytest

import dso_branch
from dso_branch.adapters import cvxpy as with_cvxpy
from dso_branch.adapters import linopy as with_linopy
from dso_branch.adapters import pulp as with_pulp
from dso_branch.adapters import pyomo as with_pyomo
from dso_branch.instances.listing import Folder
from dso_branch.instances.reading.files import read_model
from tests.adapters.test_solving import BEST, PROFITS, Cvxpy, Linopy, Pulp, Pyomo, library, rule, solved  # noqa: F401

pytestmark = pytest.mark.filterwarnings("ignore:.*PuLP 4:DeprecationWarning")

FIRST_SOLUTION = {"limits/solutions": 1, "heuristics/trivial/freq": -1}
ONLY_DEFAULT = {"jobs": 1, "evaluate.baselines": [], "evaluate.split": "all"}


@pytest.fixture
def saving(tmp_path, monkeypatch):
    for module, name in ((with_pulp, "Solver"), (with_pyomo, "Solver"), (with_cvxpy, "Solver"), (with_linopy, "solve")):
        monkeypatch.setattr(module, name, partial(getattr(module, name), save=tmp_path / "saved"))
    return tmp_path / "saved"


def text(model, path):
    model.writeProblem(str(path), genericnames=True, verbose=False)
    return path.read_text().partition("OBJECTIVE")[2].replace("[-0,", "[0,")


def test_models_are_saved_in_order_as_scip_gets_them_with_the_users_options_and_not_the_rules(library, rule, saving):  # noqa: F811
    handed = [solved(library, library.build(room), rule, 50, {"limits/gap": 0.01}).scip for room in (350, 200, 300)]
    for model, path in zip(handed, sorted(saving.iterdir()), strict=True):
        assert text(read_model(path), rule / "a.cip") == text(model, rule / "b.cip") != ""
    assert Folder(saving).saved_options() == {"limits/gap": 0.01, "limits/time": 50}


def test_they_are_saved_before_there_is_a_rule_and_only_if_that_is_asked_for(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for options in ({}, {"save": "saved"}):
        assert not [*tmp_path.iterdir()]
        Pulp().build().solve(with_pulp.Solver(msg=False, **options))
        with_pyomo.Solver(**options).solve(Pyomo().build())
        Cvxpy().build().solve(solver=with_cvxpy.Solver(**options))
        with_linopy.solve(Linopy().build(), **options)
    assert len([*(tmp_path / "saved").iterdir()]) == 4
    with pytest.raises(dso_branch.UserError, match="recorded in a run"):
        with_pulp.Solver(record=True)


def test_a_failure_to_save_never_fails_the_solve(library, rule, saving, caplog):  # noqa: F811
    saving.write_text("a file is in the way")
    assert list(solved(library, library.build(), rule).values) == pytest.approx(list(BEST), abs=1e-6)
    assert "is not saved" in caplog.text


def started_pulp(_=0):
    problem = Pulp().build()
    for variable, value in zip(problem.variables()[1:], BEST[1:], strict=True):
        variable.setInitialValue(value)
    return problem


def started_pyomo(_=0):
    model = Pyomo().build()
    for j in range(1, len(BEST)):
        model.x[j].value = int(BEST[j])
    return model


def defaults_objective(models, tmp_path, **options):
    result = dso_branch.evaluate(
        "slack", models, out=tmp_path / "out", samples=tmp_path, settings=ONLY_DEFAULT, **options
    )
    return next(solve["objective"] for solve in result["solves"] if solve["policy"] == "relpscost")


@pytest.mark.parametrize("warm", [True, False])
@pytest.mark.parametrize("name", ["pulp", "pyomo"])
def test_the_default_is_measured_with_the_saved_start_and_options(name, warm, saving, tmp_path):
    if name == "pulp":
        options = [word for pair in FIRST_SOLUTION.items() for word in pair]
        started_pulp().solve(with_pulp.Solver(msg=False, warmStart=warm, options=options))
    else:
        with_pyomo.Solver().solve(started_pyomo(), warmstart=warm, options=FIRST_SOLUTION)
    assert (defaults_objective(saving, tmp_path) == pytest.approx(BEST @ PROFITS)) == warm


@pytest.mark.parametrize("build", [started_pulp, started_pyomo])
def test_a_built_models_initial_values_are_its_start(build, tmp_path, caplog):
    assert defaults_objective(build, tmp_path, count=1, scip=FIRST_SOLUTION) == pytest.approx(BEST @ PROFITS)
    assert "count as a warm start" in caplog.text


def test_the_users_flags_win_over_saved_options_and_no_saved_option_names_a_file(saving, tmp_path, cli):
    options = ["limits/gap", 0.5, "limits/absgap", 2.0]
    Pulp().build().solve(with_pulp.Solver(msg=False, options=options))
    (path,) = saving.iterdir()
    path.write_text(path.read_text().replace('{"limits/', '{"VISUAL/vbcfilename": "written", "limits/'))
    flags = ["--scip", "limits/gap=0.25", "--set", "evaluate.split=all", "--jobs", 1, "--json"]
    code, out, _ = cli("evaluate", "slack", "--instance", saving, *flags)
    assert code == 0 and json.loads(out)["scip"] == {"limits/gap": 0.25, "limits/absgap": 2.0}
    assert not (tmp_path / "written").exists()

    path.write_text(path.read_text()[:-5])
    code, _, errors = cli("profile", "--instance", saving)
    assert code and "options, is damaged" in errors

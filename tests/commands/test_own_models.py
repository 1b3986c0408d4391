import itertools
import json
import shlex

import numpy as np
import pyscipopt
import pytest

import dso_branch
from dso_branch.settings.loading import assignment_layer, load_settings
from tests.support import models
from tests.support.small_runs import FEW_CUTS, SEARCH

SETTINGS = {name: value for name, value in SEARCH.items() if not name.startswith(("scip.", "collect."))}
SETTINGS |= {
    "collect.train_samples": 20,
    "collect.valid_samples": 8,
    "collect.test_samples": 8,
    "search.iterations": 3,
}


def knapsack(number):
    rng, model = np.random.default_rng(number), pyscipopt.Model()
    x = [model.addVar(f"take item [{j}]", "B") for j in range(18)]
    for weights in rng.integers(1, 100, (3, 18)):
        model.addCons(
            pyscipopt.quicksum(int(w) * v for w, v in zip(weights, x, strict=True)) <= int(weights.sum()) // 2
        )
    model.setObjective(pyscipopt.quicksum(int(rng.integers(50, 100)) * v for v in x) + 7, "maximize")
    model.setParam("separating/maxroundsroot", 0)
    return model


def test_a_function_and_its_parameters_go_through_every_stage(tmp_path, caplog):
    common = {"count": 5, "samples": tmp_path / "samples"}
    settings = SETTINGS | {"tune.enabled": True, "tune.seconds": 3}
    summary = dso_branch.train(
        knapsack, out=tmp_path / "run", scip={"separating/maxrounds": 0}, settings=settings, **common
    )
    expected = {"separating/maxroundsroot": 0, "separating/maxrounds": 0}
    manifests = [json.loads(path.read_text()) for path in tmp_path.rglob("manifest.json")]
    assert [manifest["description"]["scip"] for manifest in manifests] == [expected] * 3
    assert summary["check"]["scip"] == expected and summary["check"]["instances"] == 1

    everything = {"evaluate": {"split": "all", "baselines": []}, "jobs": 1}
    result = dso_branch.evaluate(summary["run"], knapsack, settings=everything, **common)
    assert result["scip"] == expected and "trained or tuned on 4 of these models" in caplog.text
    model = knapsack(4)
    model.hideOutput()
    model.optimize()
    assert result["solves"][-1]["objective"] == pytest.approx(model.getObjVal())


@pytest.mark.slow
def test_a_single_file_and_what_its_result_can_show(tmp_path, caplog):
    caplog.set_level("INFO", "dso_branch")
    models.small("cauctions", items=50, bids=200).writeProblem(str(tmp_path / "mon modèle.mps"), verbose=False)
    settings = (
        SETTINGS | {"trial_solves": 5, "collect.node_probability": 1} | {f"scip.{k}": v for k, v in FEW_CUTS.items()}
    )
    summary = dso_branch.train(
        [tmp_path / "mon modèle.mps"], out=tmp_path / "run", samples=tmp_path / "s", settings=settings
    )
    assert "nothing about any other" in caplog.text and "says little about other models" in summary["verdict"]
    assert len({solve["seed"] for solve in summary["check"]["solves"]}) == 5
    assert caplog.text.index("has 1 test model") < caplog.text.index("needs 12 different") < caplog.text.index("Step 1")


def test_on_models_solved_at_the_root_tuning_ends_and_recommends_the_default(cli, caplog):
    path = models.shared("model-files") / "bom.lp"
    summary = json.loads(cli("tune", "slack", "--instance", path, "--json", "--jobs", 1)[1])
    assert "never called" in summary["verdict"] and not summary["recommended"]
    assert {solve["objective"] for solve in summary["check"]["solves"]} == {21}
    assert "not proved yet" in cli("solve", path, "--rule", summary["run"])[2]


def solved_by_us(build, folder):
    settings = {"jobs": 1, "evaluate.baselines": []}
    result = dso_branch.evaluate("slack", build, count=1, out=folder / "out", samples=folder, settings=settings)
    return {name: result["solves"][0][name] for name in ("status", "objective", "nodes", "lp_iterations")}


def test_a_start_a_limit_and_priorities_stay_with_a_built_model(tmp_path):
    best = models.bare(knapsack(0))
    best.optimize()
    values = {each.name: best.getVal(each) for each in best.getVars()}

    def with_start(_):
        model = models.bare(knapsack(0))
        model.addVar("first among the variables, and last by type", obj=-1)
        start = model.createSol()
        for each in model.getVars():
            model.setSolVal(start, each, values.get(each.name, 0))
        model.addSol(start)
        model.setParam("limits/nodes", 1)
        return model

    def with_limit(_):
        (model := knapsack(0)).setObjlimit(best.getObjVal() + 1)
        return model

    def with_priorities(_):
        model = models.bare(knapsack(0))
        for rank, each in enumerate(model.getVars()):
            model.chgVarBranchPriority(each, rank)
        return model

    found = solved_by_us(with_start, tmp_path / "start")
    assert (found["status"], found["objective"]) == ("nodelimit", pytest.approx(best.getObjVal()))
    assert solved_by_us(with_limit, tmp_path / "limit")["status"] == "infeasible"
    (plain := with_priorities(0)).optimize()
    assert solved_by_us(with_priorities, tmp_path / "priorities")["nodes"] == plain.getNNodes() != best.getNNodes()


def test_a_plugin_that_is_part_of_the_model_is_refused_by_name_and_others_are_named(tmp_path, caplog):
    def build(include):
        include(model := knapsack(0))
        return lambda _: model

    with pytest.raises(dso_branch.UserError, match="constraint handler, 'tours'"):
        dso_branch.collect(build(lambda m: m.includeConshdlr(pyscipopt.Conshdlr(), "tours", "")), samples=tmp_path)
    with pytest.raises(dso_branch.UserError, match="pricer, 'routes'"):
        dso_branch.collect(build(lambda m: m.includePricer(pyscipopt.Pricer(), "routes", "")), samples=tmp_path)
    solved_by_us(build(lambda m: m.includeHeur(pyscipopt.Heur(), "greedy", "", "g")), tmp_path)
    assert "not carried over: heuristics/greedy" in caplog.text


def test_mistakes(tmp_path):
    for given, message in [
        (lambda number: None, "gave a NoneType"),
        ([], "no models"),
        (7, "no models"),
        (["x.lp"], "x.lp"),
    ]:
        with pytest.raises(dso_branch.UserError, match=message):
            dso_branch.collect(given, samples=tmp_path)


def test_a_run_checks_on_all_test_files_and_later_jobs_never_test_on_those_it_saw(tmp_path, cli):
    def write(numbers):
        for number in numbers:
            knapsack(number).writeProblem(str(tmp_path / "m" / f"{number}.cip"), verbose=False)

    def checked(result):
        return {solve["instance"] for solve in result["solves"]}

    (tmp_path / "m").mkdir()
    write(range(45))
    common = {"scip": {"separating/maxroundsroot": 0}, "samples": tmp_path / "samples"}
    settings = {name: value for name, value in SETTINGS.items() if name != "trial_solves"}
    run = dso_branch.train("m", out="run", settings=settings, **common)
    assert run["check"]["cases"] == 10 and [each["name"] for each in run["check"]["policies"]][1] == "pscost"
    assert run["rule"]["safeguard"]["variables"] == [18, 18] and run["rule"]["safeguard"]["max_work"]
    seen = {f"{number}.cip" for number in range(45)} - checked(run["check"])
    write(range(45, 60))
    again = dso_branch.tune("run", "m", as_is=True, out="again", settings={"jobs": 1}, **common)
    later = dso_branch.evaluate("run/rule.json", "m", settings={"jobs": 1, "evaluate.baselines": []}, **common)
    assert again["formula"] == run["formula"] and checked(run["check"]) < checked(again["check"])
    assert not seen & (checked(again["check"]) | checked(later)) and len(checked(later)) == 12


def test_the_command_that_profile_suggests_has_the_callers_parameters(tmp_path):
    found = dso_branch.profile(
        knapsack, count=3, samples=tmp_path, budget=5, scip={"limits/gap": 0.03}, settings={"jobs": 1}
    )
    words = shlex.split(found["command"])
    layer = assignment_layer(word for flag, word in itertools.pairwise(words) if flag == "--set")
    assert load_settings(None, layer).scip == {"separating/maxroundsroot": 0, "limits/gap": 0.03}

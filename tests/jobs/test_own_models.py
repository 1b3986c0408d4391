import json

import numpy as np
import pyscipopt
import pytest

import dso_branch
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
    models.small("cauctions", items=50, bids=200).writeProblem(str(tmp_path / "mon modèle.mps"), verbose=False)
    settings = (
        SETTINGS | {"trial_solves": 5, "collect.node_probability": 1} | {f"scip.{k}": v for k, v in FEW_CUTS.items()}
    )
    summary = dso_branch.train(
        [tmp_path / "mon modèle.mps"], out=tmp_path / "run", samples=tmp_path / "s", settings=settings
    )
    assert "nothing about any other" in caplog.text and "says little about other models" in summary["verdict"]
    assert len({solve["seed"] for solve in summary["check"]["solves"]}) == 5


def test_on_models_solved_at_the_root_tuning_ends_and_recommends_the_default(cli, caplog):
    path = models.shared("model-files") / "bom.lp"
    summary = json.loads(cli("tune", "slack", "--instance", path, "--json", "--jobs", 1)[1])
    assert "never called" in summary["verdict"] and not summary["recommended"]
    assert {solve["objective"] for solve in summary["check"]["solves"]} == {21}
    assert "not known to help" in cli("solve", path, "--rule", summary["run"])[2]


def test_mistakes(tmp_path):
    for given, message in [
        (lambda number: None, "gave a NoneType"),
        ([], "no models"),
        (7, "no models"),
        (["x.lp"], "x.lp"),
    ]:
        with pytest.raises(dso_branch.UserError, match=message):
            dso_branch.collect(given, samples=tmp_path)

import json

import pytest

import dso_branch
from dso_branch.solver.rule import Rule
from dso_branch.solver.rule_files import load_rule
from tests.support.rules import rule_of
from tests.support.small_runs import SEARCH, flags_of

SMALL = {name: value for name, value in SEARCH.items() if not name.startswith("scip.")}
SMALL |= {"collect.train_samples": 30, "search.iterations": 2, "tune.enabled": True, "trial_solves": 3}
LEAN = {"heuristics": "off", "separating": "off"}


def test_from_nothing_to_a_rule_with_parameters(cli, tmp_path):
    flags = ["--instance", "cauctions", "--tune-scip", "--out", "run", "--scip", "presolving/maxrestarts=3"]
    summary = json.loads(cli("train", *flags, *flags_of(SMALL | {"tune.seconds": 40}), "--json")[1])
    rule = load_rule(tmp_path / "run")
    assert summary["parameter_race"]["won"] and rule.parameters and "presolving/maxrestarts" not in rule.parameters
    assert summary["check"]["scip"] == {"presolving/maxrestarts": 3} and not summary["check"]["contradictions"]
    for manifest in tmp_path.rglob("manifest.json"):
        used = json.loads(manifest.read_text())["description"]["scip"]
        assert used["presolving/maxrestarts"] == 3 and len(used) > 1

    assert json.loads(cli("train", "--resume", "run", "--jobs", 2, "--json")[1])["rule"] == summary["rule"]
    assert cli("report", "run")[0] == 0 and next(iter(rule.parameters)) in (tmp_path / "run/report.html").read_text()
    result = json.loads(cli("evaluate", "run", "--instance", "cauctions", "--count", 1, "--json")[1])
    assert result["scip"] == {"presolving/maxrestarts": 3}


def test_credit_is_divided_between_the_parameters_and_the_formula(cli, tmp_path):
    rule_of("slack * acons_nb1", parameters=LEAN).save(tmp_path / "both.json")
    Rule(parameters=LEAN).save(tmp_path / "lean.json")
    flags = ["--instance", "cauctions", "--count", 3, "--json", *flags_of(SMALL)]
    result = json.loads(cli("evaluate", "both.json", "lean.json", *flags)[1])
    default, alone, pscost, both, lean = result["policies"]
    assert (default["name"], alone["name"], result["scip"]) == ("relpscost", "both.json, parameters only", {})
    assert alone["nodes"] == lean["nodes"] != default["nodes"] and both["rule_calls"] > alone["rule_calls"] == 0
    parts = both["parts"]
    assert parts["parameters"]["speedup"] == pytest.approx(default["seconds"] / alone["seconds"])
    assert parts["formula"]["speedup"] == pytest.approx(min(alone["seconds"], pscost["seconds"]) / both["seconds"])
    assert pscost["nodes"] > alone["nodes"] and not pscost["rule_calls"]
    assert "Its parameters alone give" in both["verdict"] and "has no formula" in lean["verdict"]


def test_a_tuning_that_could_compare_nothing_says_so_and_does_not_call_the_rule_tuned(tmp_path):
    settings = {"tune.seconds": 1, "jobs": 1, "trial_solves": 1, "scip.limits/time": 0.01}
    summary = dso_branch.tune("slack", "cauctions", out=tmp_path, settings=settings)
    assert "the rule is not tuned" in summary["verdict"] and load_rule(tmp_path).origin.tuned_on is None

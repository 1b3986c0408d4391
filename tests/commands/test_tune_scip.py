import json
import shlex

import pytest

import dso_branch
from dso_branch.evaluation.roles import with_parts
from dso_branch.solver import stock
from dso_branch.solver.rule import Rule
from dso_branch.solver.rule_files import load_rule
from dso_branch.steps.tuning import stock_rivals
from dso_branch.tuning.race import Findings
from tests.support.clock import counting_solves, time_for
from tests.support.rules import rule_of
from tests.support.small_runs import SEARCH, flags_of

SMALL = {name: value for name, value in SEARCH.items() if not name.startswith("scip.")}
SMALL |= {"collect.train_samples": 30, "search.iterations": 2, "tune.enabled": True, "trial_solves": 3}
LEAN = {"heuristics": "off", "separating": "off"}


@counting_solves()
def test_from_nothing_to_a_rule_with_parameters(cli, tmp_path):
    flags = ["--instance", "cauctions", "--tune-scip", "--out", "run", "--scip", "presolving/maxrestarts=3"]
    summary = json.loads(
        cli("train", *flags, *flags_of(SMALL | {"tune.seconds": time_for(120), "practice.enabled": False}), "--json")[1]
    )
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


@counting_solves()
def test_where_scips_own_branching_wins_it_is_the_rule_and_the_verdict_says_so(cli):
    """The formula picks the variable that is nearest to a whole number and in the fewest rows."""
    flags = [
        "--instance",
        "cauctions",
        "--seconds",
        time_for(80),
        "--out",
        "run",
        "--json",
        *flags_of(SEARCH | {"jobs": 2}),
    ]
    summary = json.loads(
        cli("tune", "1 - slack * nnzrs", *flags, "--set", "rule.max_depth=-1", "--set", "tune.stock_branching=true")[1]
    )
    rule = load_rule("run")
    assert rule.formula is None and all(name.startswith("branching/") for name in rule.parameters)
    assert f"No formula beat {stock.title(stock.selected(rule.parameters))} in" in summary["verdict"]
    assert not rule.rivals_defaults and rule.origin.contenders == ["1 - slack * nnzrs"]


@counting_solves()
def test_a_users_candidates_are_raced_and_a_bad_one_is_refused_before_any_solve(cli, tmp_path):
    flags = ["tune", "slack * nnzrs", "--instance", "cauctions", "--scip-space", "space.yaml", "--out", "run"]
    (tmp_path / "space.yaml").write_text("limits/gap: [0.1]\n")
    code, _, err = cli(*flags)
    assert code == 2 and "limits/gap" in err and not (tmp_path / "run").exists()
    (tmp_path / "space.yaml").write_text("lp/refactorinterval: [77]\n")
    assert cli(*flags, *flags_of(SMALL | {"tune.seconds": time_for(25), "trial_solves": 1}))[0] == 0
    assert any('"lp/refactorinterval": 77' in path.read_text() for path in tmp_path.glob("run/history/*"))


def test_the_check_has_a_row_for_the_stock_rule_that_did_best_in_the_race():
    def race(**speedups):
        rules = {name: Rule(parameters=stock.with_rule(LEAN, name)).definition for name in speedups}
        results = [
            {"change": name, "rule": rules[name], "speedup": speedup, "cases": 5} for name, speedup in speedups.items()
        ]
        return Findings(rule=rule_of("slack", parameters=LEAN).definition, compared=True, challengers=results)

    assert stock_rivals(race(relpscost=0.9, pscost=0.2)) == ["relpscost"] and stock_rivals(race()) == ["pscost"]
    rule = rule_of("slack", parameters=LEAN).noting(stock_rivals=stock_rivals(race(pscost=0.5, inference=0.9)))
    rows = with_parts("rule", rule)
    assert [stock.selected(row.rule.parameters) for row in rows[:3]] == ["relpscost", "pscost", "inference"]
    assert [row.branching for row in rows] == ["relpscost", "pscost", "inference", None]
    assert all(LEAN.items() <= row.rule.parameters.items() for row in rows)


@pytest.mark.slow
def test_the_command_after_too_little_proof_checks_the_rule_on_enough_models(cli, tmp_path):
    Rule(parameters=LEAN).save(tmp_path / "given.json")
    flags = [
        "--instance",
        "cauctions",
        "--tune-scip",
        *flags_of(SMALL | {"trial_solves": 3}),
        "--out",
        tmp_path / "run",
    ]
    out = cli("tune", tmp_path / "given.json", "--as-is", *flags)[1]
    assert "Not proved." in out and "On 3 instances" in out
    command = shlex.split(out.partition("Next: dso-branch ")[2])
    again = json.loads(cli(*command, "--json")[1])
    assert again["check"]["instances"] >= 8 and load_rule(tmp_path / "run").origin.verdict == again["verdict"]

"""What a nightly script can rely on."""

import json
import sys
from pathlib import Path

import pytest

import dso_branch
from dso_branch.commands import solving
from dso_branch.instances.sources import GeneratedInstance
from dso_branch.runtime import progress
from dso_branch.solver.plugins import bounds
from dso_branch.solver.rule import Rule, Safeguard
from tests.support import models
from tests.support.crashes import failing_at_third_node
from tests.support.rules import rule_of

LEAN = ["--scip", "separating/maxroundsroot=0", "--scip", "presolving/maxrounds=0", "--json"]


@pytest.fixture(autouse=True)
def model(cli):
    Path("m.lp").write_text(GeneratedInstance("cauctions", models.SMALL["cauctions"], 0, "unseen", 0).text())


@pytest.mark.parametrize(
    ("origin", "applied", "words"),
    [
        ({"advice": "use it"}, True, ""),
        ({"advice": "not proved", "verdict": "Too few."}, True, "gain is not proved yet"),
        ({}, True, "carries no verdict"),
        ({"advice": "keep the default", "verdict": "Slow."}, False, "not applied, and SCIP's default solves. Slow."),
    ],
    ids=range(4),
)
def test_the_verdict_decides_whether_a_rule_is_applied(cli, origin, applied, words):
    rule_of("frac_product", parameters={"conflict/enable": False}).noting(**origin).save(Path("rule.json"))
    for force in (False, True):
        code, out, err = cli("solve", "m.lp", "--rule", "rule.json", *LEAN, *["--force"] * force)
        result = json.loads(out)
        handle = dso_branch.attach(model := models.small("cauctions"), "rule.json", force=force)
        model.optimize()
        effects = [result["applied"], result["rule_calls"], result["parameters"], handle.calls]
        assert [*map(bool, effects), not model.getParam("conflict/enable")] == [applied or force] * 5 and code == 0
        assert force or (words in err and (words or "rule" not in err))


def test_it_says_that_the_safeguard_acted(cli):
    Rule(dso_branch.parse("slack"), safeguard=Safeguard(max_work=1.0)).save(Path("rule.json"))
    command = ["solve", "m.lp", "--rule", "rule.json", *LEAN]
    assert [json.loads(cli(*command, *more)[1])["fell_back"] for more in ([], ["--no-safeguard"])] == ["work", None]
    assert "far more work" in cli(*command[:-1])[1]


@pytest.mark.parametrize(
    ("arguments", "code"), [(["m.lp", "--scip", "limits/time=0"], 3), (["infeasible.lp"], 0), (["missing.lp"], 2)]
)
def test_yesterdays_solution_is_moved_aside_and_a_limit_without_one_exits_with_3(cli, arguments, code):
    Path("infeasible.lp").write_text("Minimize\n x\nSubject To\n x >= 2\n x <= 1\nEnd\n")
    assert cli("solve", "m.lp", "--solution", "plan.sol", *LEAN, "--scip", "limits/nodes=1")[0] == 0
    yesterdays = Path("plan.sol").read_text()
    assert cli("solve", *arguments, "--solution", "plan.sol")[0] == code
    assert not Path("plan.sol").exists() and Path("plan.sol.previous").read_text() == yesterdays
    assert cli("solve", "m.lp", "--solution", "plan.sol", *LEAN)[0] == 0
    assert [path.name for path in Path().glob("plan*")] == ["plan.sol"]


def test_a_long_solve_shows_its_progress(cli, monkeypatch):
    assert "Solving for" not in cli("solve", "m.lp", *LEAN, "--scip", "limits/nodes=1")[2]
    monkeypatch.setattr(bounds, "QUIET", 0)
    for name in ("FIRST_LINE", "BETWEEN_LINES"):
        monkeypatch.setattr(progress, name, 0.005)
    last = cli("solve", "m.lp", *LEAN)[2].splitlines()[-1]
    assert all(words in last for words in ("Solving for", "best solution", "bound", "gap"))


def test_the_settings_file_is_what_did_best_without_the_formula(cli):
    def exported(rule):
        rule.save(Path("rule.json"))
        return [line for line in cli("export", "rule.json", "--format", "set")[1].splitlines() if line[0] != "#"]

    rule = rule_of("slack", parameters={"conflict/enable": False})
    assert exported(rule) == ["conflict/enable = FALSE"]
    assert exported(rule.noting(stock_parameters={"presolving/maxrestarts": 0})) == ["presolving/maxrestarts = 0"]
    assert not exported(rule.without_formula.noting(advice="keep the default"))
    assert not exported(rule.noting(advice="keep the default"))


@pytest.mark.parametrize("weakened", [{"heuristics": "off"}, {"heuristics": "fast"}, {"heuristics/rens/freq": -1}])
def test_a_settings_file_weakens_heuristics_only_by_force(cli, weakened):
    Rule(parameters={"conflict/enable": False} | weakened).save(Path("rule.json"))
    _, safe, notice = cli("export", "rule.json", "--format", "set")
    assert [line for line in safe.splitlines() if line[0] != "#"] == ["conflict/enable = FALSE"]
    assert "leaves out the rule's heuristics" in notice and "weakened heuristics" in safe
    assert "heuristics/rens/freq = -1" in cli("export", "rule.json", "--format", "set", "--force")[1]


def test_a_rule_that_lost_becomes_a_c_plugin_only_by_force(cli):
    rule_of("slack").noting(advice="keep the default").save(Path("rule.json"))
    code, _, err = cli("export", "rule.json", "--format", "c", "--out", "rule.c")
    assert code == 2 and "--force" in err and not Path("rule.c").exists()
    assert "SCIPincludeBranchruleDso" in dso_branch.export("rule.json", "c", force=True)


@pytest.mark.parametrize("command", ["tune", "evaluate"])
def test_the_install_for_solving_refuses_other_work_before_it_begins(cli, monkeypatch, command):
    monkeypatch.setitem(sys.modules, "scipy", None)
    code, _, err = cli(command, "general", "--instance", "m.lp", "--out", "out")
    assert code == 2 and "needs scipy" in err and not Path("out").exists()


def test_an_error_of_scips_loses_no_solution(cli, monkeypatch):
    models.small("cauctions").redirectOutput()  # as CVXPY does; it changes where all models' errors go
    monkeypatch.setattr(solving, "read_model", lambda path, read=solving.read_model: failing_at_third_node(read(path)))
    code, out, err = cli(
        "solve", "m.lp", "--solution", "plan.sol", *LEAN, "--scip", "branching/relpscost/maxreliable=0"
    )
    assert code == 1 and json.loads(out)["status"] == "crashed" and "The solve failed" in err
    model = models.small("cauctions")
    model.readProblem("m.lp")
    assert model.checkSol(solution := model.readSolFile("plan.sol"))
    assert model.getSolObjVal(solution) == pytest.approx(json.loads(out)["objective"])

import json

import pytest

from dso_branch.errors import NewerFormat
from dso_branch.evaluation.outcome import Outcome
from dso_branch.evaluation.solving import Solve
from dso_branch.solver.rule import Rule
from dso_branch.tuning.history import History
from tests.support.rules import rule_of

SOLVE = Solve(Outcome("optimal", 1.5, objective=3.0), Outcome("unknown", 0.5), {"total": 1.6}, 9.0, (20, 7))


def test_a_solve_is_stored_whole_and_serves_only_its_own_case_and_rule(tmp_path):
    History(tmp_path, str).add(3, "m.lp", "here", [rule_of("slack"), Rule()], [SOLVE])
    again = History(tmp_path, str)
    assert again.of(rule_of("slack")) == {3: {"here": SOLVE}} and not again.of(Rule()) and not again.of(rule_of("age"))
    (stale := History(tmp_path, lambda case: "another model")).add(3, "n.lp", "here", [Rule()], [SOLVE])
    assert not stale.of(rule_of("slack")) and History(tmp_path, str).batches == again.batches


def test_a_solve_without_branching_stands_for_any_formula_under_the_same_parameters():
    (history := History(None, str)).add(0, "m.lp", "here", [Rule()], [Solve(Outcome("optimal", 1.0))])
    assert history.of(rule_of("slack")) and not history.of(rule_of("slack", parameters={"heuristics": "off"}))


def test_a_damaged_file_is_passed_over_and_a_newer_one_refused(tmp_path, caplog):
    History(tmp_path, str).add(0, "m.lp", "here", [Rule()], [SOLVE])
    whole = json.loads((path := tmp_path / "000001.json").read_text())
    path.write_text(json.dumps(whole | {"solves": 7}))
    assert not History(tmp_path, str).batches and "000001.json cannot be read" in caplog.text
    path.write_text(json.dumps(whole | {"version": 99}))
    with pytest.raises(NewerFormat):
        History(tmp_path, str)

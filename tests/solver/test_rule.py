import json

import pytest

from dso_branch import UserError, attach
from dso_branch.solver.rule_files import load_rule
from tests.support import models
from tests.support.rules import rule_of

GOOD = {"format": "dso-branch rule", "version": 1, "formula": "slack * 2", "candidates": "pseudo", "max_depth": 7}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_a_folder_and_text_all_give_rules(tmp_path, encoding):
    (tmp_path / "rule.json").write_text(json.dumps(GOOD), encoding)
    expected = rule_of("slack * 2", "pseudo", max_depth=7)
    assert load_rule(tmp_path) == load_rule(str(tmp_path)) == load_rule(str(tmp_path / "rule.json")) == expected
    assert load_rule("slack/age") == rule_of("slack / age", "fractional", max_depth=15)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (GOOD | {"version": 99}, "Upgrade dso-branch"),
        (GOOD | {"version": None}, "no valid format version"),
        (GOOD | {"formula": "slak"}, "rule.json: Unknown feature 'slak'"),
        (GOOD | {"formula": 3}, "not text"),
        (GOOD | {"candidates": "all"}, "Use 'fractional' or 'pseudo'"),
        (GOOD | {"max_depth": 1.5}, "max_depth cannot be 1.5"),
        ({"format": "dso-branch rule", "version": 1}, "no 'formula' entry"),
        (GOOD | {"max_depth": "9" * 5000}, r"cannot be '9{76}\.\.\.\. "),
        (GOOD | {"origin": {"note": "x" * 2**20}}, "more than 1,048,576 bytes"),
        (GOOD | {"parameters": {"limits/gap": 0.5}}, "cannot set limits/gap"),
        (GOOD | {"parameters": {"numerics/feastol": 1e-3}}, "cannot set numerics/feastol"),
        (GOOD | {"parameters": {"visual/vbcfilename": "x"}}, "cannot set visual/vbcfilename"),
        (GOOD | {"parameters": {"heuristics": "quick"}}, "Use off, fast"),
        (GOOD | {"parameters": {"separating/maxrounds": -2}}, "cannot be -2"),
        (GOOD | {"parameters": {"separating/maxround": 0}}, "Did you mean 'separating/maxrounds'"),
        ([], "not a dso-branch rule file"),
    ],
)
def test_a_bad_file_is_explained(tmp_path, content, message):
    (tmp_path / "rule.json").write_text(json.dumps(content))
    with pytest.raises(UserError, match=message):
        load_rule(tmp_path)


@pytest.mark.parametrize("entry", ['"max_nodes": ' + "9" * 5000, '"formula": "age"'], ids=["long", "repeated"])
def test_json_that_is_only_nearly_valid(tmp_path, entry):
    (tmp_path / "rule.json").write_text(f"{json.dumps(GOOD)[:-1]}, {entry}}}")
    with pytest.raises(UserError, match=r"not valid JSON .*(digits|'formula' stands twice)"):
        load_rule(tmp_path)


def test_a_missing_path_is_not_taken_for_a_formula(tmp_path):
    for path in (str(tmp_path / "run"), "rule.json", tmp_path):
        with pytest.raises(UserError, match="There is no rule at"):
            load_rule(path)


@pytest.mark.parametrize("name", ["setcover", "cauctions", "facilities", "indset", "general"])
def test_a_shipped_rule_names_its_making_and_keeps_the_optimum(name):
    origin = load_rule(name.upper()).origin
    assert (
        origin.commands[0].startswith("dso-branch train ")
        and origin.seed is not None
        and len(load_rule(name).formula) <= 12
    )
    assert all(f"--instance {family}" in origin.commands[0] for family in origin.instances)
    ruled, plain = models.mixed(0), models.mixed(0)
    handle = attach(ruled, name)
    assert plain.getParams().items() <= ruled.getParams().items()
    for model in (ruled, plain):
        model.optimize()
    assert ruled.getObjVal() == pytest.approx(plain.getObjVal()) and handle.calls


def test_a_misspelt_shipped_rule():
    with pytest.raises(UserError, match="Did you mean 'general'"):
        load_rule("generl")

"""What the Python API does for someone who works interactively."""

import copy
import json
import pickle
import shutil
from pathlib import Path

import pytest
import torch
import yaml

import dso_branch
from dso_branch import UserError
from dso_branch.solver import parameters
from tests.support import models
from tests.support.small_runs import SEARCH

FEW = {f"collect.{split}_samples": 2 for split in ("train", "valid", "test")} | {"jobs": 1}


def build(number):
    (model := models.small("cauctions", number)).setProbName("auction")
    return model


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_a_result_is_a_dict_that_shows_as_a_summary_and_says_what_was_held_out(caplog):
    result = dso_branch.evaluate("slack", build, count=5, settings=FEW)
    assert result["cases"] == 1 and "Solving 1 of the 5 models" in caplog.text and "evaluate.split=all" in caplog.text
    assert len(repr(result).splitlines()) < 20 and "speed-up" in repr(result)
    plain = dict(result)
    assert (
        str(result) == str(plain) and json.loads(json.dumps(result)) == yaml.safe_load(yaml.safe_dump(result)) == plain
    )
    assert type(pickle.loads(pickle.dumps(result))) is type(copy.deepcopy(result)) is dict
    assert "slack" in dso_branch.report(result, "page.html").read_text("utf-8")
    with pytest.raises(UserError, match="no run"):
        dso_branch.report({})

    caplog.clear()
    everything = dso_branch.evaluate("slack", build, count=5, settings=FEW | {"evaluate.split": "all"})
    assert everything["cases"] == 5 and "Solving" not in caplog.text


def test_export_gives_the_commands_text(cli):
    for form in ("c", "set", "python", "latex", "sympy"):
        text = dso_branch.export("cauctions-fast", form, f"rule.{form}")
        assert (
            text
            == Path(f"rule.{form}").read_text("utf-8")
            == json.loads(cli("export", "cauctions-fast", "--format", form, "--json")[1])["text"]
        )


def test_samples_are_found_by_their_builder_or_their_files(caplog):
    with pytest.raises(UserError, match="no samples of this function's models"):
        dso_branch.load_samples(build, "train")
    splits = dso_branch.collect(build, count=4, settings=FEW)["splits"]
    assert len(dso_branch.load_samples(build, "valid")) == splits["valid"]["samples"] > 0
    assert "although" not in caplog.text
    with pytest.raises(UserError, match="no samples of this function's models"):
        dso_branch.load_samples(lambda number: build(min(number, 2)), "train")
    files = sorted(Path("samples/models").glob("built-*/*.cip"))
    splits = dso_branch.collect(files, scip=parameters.changed_in(build(0)), settings=FEW)["splits"]
    assert len(dso_branch.load_samples(files, "test")) == splits["test"]["samples"] > 0
    assert "although their SCIP parameters differ in branching/pscost/priority, " in caplog.text


def test_a_runs_samples_are_those_that_it_searched_on():
    settings = SEARCH | FEW | {"collect.train_samples": 30, "collect.valid_samples": 7, "search.iterations": 2}
    run = dso_branch.train("cauctions", out="run", samples="kept", settings=settings)
    dso_branch.collect("cauctions", samples="kept", settings=settings | {"collect.seed": 5})
    valid, test = (dso_branch.load_samples("run", split) for split in ("valid", "test"))
    assert len(valid) == 7 and dso_branch.accuracy([run["formula"]], valid) == [run["search"]["valid_top1"]]
    assert dso_branch.accuracy([run["formula"]], test[:2]) == [run["test"]["cauctions"]["top1"]]
    shutil.move("kept", "moved")
    torch.testing.assert_close(dso_branch.load_samples("run", "valid", "moved")[0].x, valid[0].x)
    with pytest.raises(UserError, match=r"collect\.graphs"):
        dso_branch.load_samples("run", "valid", "moved", graph=True)
    with pytest.raises(UserError, match="made by `tune`"):
        dso_branch.load_samples(Path(__file__).parents[1] / "stored" / "version-1" / "tuned", "train")

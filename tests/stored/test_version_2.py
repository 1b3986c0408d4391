import json
import shutil
from pathlib import Path

import pytest
import torch

import dso_branch
from dso_branch.evaluation.comparison import Comparison
from dso_branch.search.checkpoints import latest_checkpoint
from dso_branch.solver.rule_files import load_rule
from dso_branch.tuning.journal import read_heats
from tests.support import models


@pytest.fixture(autouse=True)
def stored(tmp_path, monkeypatch):
    shutil.copytree(Path(__file__).parent / "version-2", tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)


def test_the_rule_sets_its_parameters_and_branches():
    assert load_rule("run").parameters == {"separating": "off", "heuristics": "fast", "presolving/maxrestarts": 0}
    handle = dso_branch.attach(model := models.mixed(0, cuts=True), "run")
    model.optimize()
    assert handle.calls and model.getParam("separating/gomory/freq") == -1


def test_every_heat_and_solve_opens_and_so_does_the_report(cli, caplog):
    for folder in Path("run/tuning").iterdir():
        assert len(read_heats(folder)) == len(list(folder.glob("heats/*"))) > 0
        Comparison(folder, {})
    assert "cannot be read" not in caplog.text and cli("report", "run")[0] == 0
    assert all(text in Path("run/report.html").read_text("utf-8") for text in ("18.15 times", "Where the time goes"))


def test_a_resume_keeps_the_rule_and_collects_nothing(cli):
    rule, files = Path("run/rule.json").read_text(), sorted(Path("samples").rglob("*.npz"))
    summary = json.loads(cli("train", "--resume", "run", "--jobs", 2, "--json")[1])
    assert summary["recommended"] and Path("run/rule.json").read_text() == rule
    assert sorted(Path("samples").rglob("*.npz")) == files


def test_samples_with_graphs_and_a_users_feature_open_without_that_feature():
    data = dso_branch.load_samples("cauctions", "train", "graph-samples", graph=True)
    assert [len(graph.y) for graph in data][::2] == [29, 28] and data.feature_names[-1] == "dearest"
    for graph in data:
        (row, variable), values = graph.edge_index, graph.variable_features[:, 8]
        activity = torch.zeros(48).index_add_(0, row, graph.edge_attr[:, 0] * values[variable])
        assert ((graph.row_features[:, 0] - activity).abs() < 1e-5).tolist() == graph.row_features[:, 2].bool().tolist()


def test_a_practice_by_whole_solves_opens_and_is_kept_apart_from_short_proofs(cli):
    (old,) = Path("practised/practice").iterdir()
    assert cli("report", "practised")[0] == 0 and "Practice in SCIP" in Path("practised/report.html").read_text("utf-8")
    more = ("--samples", "thinned-samples", "--set", "practice.heats=4", "--json")
    assert json.loads(cli("train", "--resume", "practised", *more)[1])["status"] == "done"
    (new,) = set(Path("practised/practice").iterdir()) - {old}
    assert (len(read_heats(old)), len(read_heats(new))) == (3, 4) and latest_checkpoint(old)["iteration"] == 8

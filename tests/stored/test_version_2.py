import json
import shutil
from pathlib import Path

import pytest
import torch

import dso_branch
from dso_branch.evaluation.comparison import Comparison
from dso_branch.runs.run import Run
from dso_branch.solver.rule_files import load_rule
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


def test_every_solve_of_the_check_opens_and_so_does_the_report(cli, caplog):
    for folder in Path("run/tuning").iterdir():
        Comparison(folder, [], [])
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


def test_a_finished_practice_is_reported(cli):
    assert cli("report", "practised")[0] == 0 and "Practice in SCIP" in Path("practised/report.html").read_text("utf-8")


@pytest.mark.parametrize("folder", ["run", "practised", "sweep", "sweep/trials/000", "stopped/check"])
def test_every_entry_of_a_summary_is_still_there(folder):
    stored, now = json.loads(Path(folder, "summary.json").read_text()), Run.open(Path(folder)).result()
    reshaped = {"format", "version", "run", "plan", "collected_under", "stage"}
    if not stored.get("check"):
        reshaped.add("verdict")  # it says in other words that there was no check

    def holds(new, old):
        if isinstance(old, dict):
            return all(holds(new[key], old[key]) for key in old.keys() - {"lookahead", "lookahead_depth"})
        return all(map(holds, new, old)) and len(new) == len(old) if isinstance(old, list) else new == old

    assert [
        key for key in stored.keys() - reshaped if stored[key] is not None and not holds(now[key], stored[key])
    ] == []


def resumed(cli, step):
    folder = Path("stopped", step)
    files = {path: path.read_bytes() for path in folder.glob("*/*/**/*.json")}
    assert cli("report", folder)[0] == 0 and "paused" in cli("status", folder)[1]
    code, out, err = cli("train", "--resume", folder, "--samples", "more-samples", "--json")
    assert code == 0, err
    summary = json.loads(out)
    assert summary["check"]["cases"] and cli("report", folder)[0] == 0
    assert all(path.read_bytes() == old for path, old in files.items())
    return summary


@pytest.mark.parametrize(
    "step",
    [*(pytest.param(step, marks=pytest.mark.slow) for step in ("first-solves", "parameters", "collection")), "search"],
)
def test_a_run_that_was_stopped_goes_on(cli, step):
    before, summary = json.loads(Path("stopped", step, "summary.json").read_text()), resumed(cli, step)
    assert summary["search"]["iterations"] == 2 and summary["plan"]["began"] == 0
    assert summary["collected_under"] == before.get("collected_under", {}).get("parameters", summary["collected_under"])


def test_the_solves_of_an_unfinished_race_join_the_history(cli):
    resumed(cli, "tuning")
    batches = [json.loads(path.read_text()) for path in Path("stopped/tuning/history").iterdir()]
    old = [json.loads(path.read_text()) for path in Path("stopped/tuning/tuning/5dc64d02/heats").iterdir()]
    taken = [
        solve["outcome"]["seconds"] for each in batches if each["machine"] == "unknown" for solve in each["solves"]
    ]
    assert {each["outcome"]["seconds"] for batch in old for each in batch["laps"]} <= {*taken}


def test_a_rule_that_was_being_checked_is_not_chosen_again(cli):
    chosen = json.loads(Path("stopped/check/tuning/5dc64d02/choice.json").read_text())["rule"]
    del chosen["lookahead"], chosen["lookahead_depth"]
    assert resumed(cli, "check")["rule"].items() >= chosen.items()


def test_a_practice_goes_on_from_its_solves(cli, monkeypatch):
    monkeypatch.setattr("dso_branch.steps.practice.CASES", 3)
    flags = ["--samples", "more-samples", "--no-tune", "--json"]
    code, out, err = cli("train", "--resume", "stopped/practice", *flags)
    assert code == 0 and "practice.heats = 4, practice.field = 3, tune.formulas = 2" in err
    batches = [json.loads(path.read_text()) for path in sorted(Path().glob("stopped/practice/practice/*/history/*"))]
    assert [(each["case"], each["machine"] == "unknown") for each in batches] == [(0, True), (1, True), (2, False)]
    assert json.loads(out)["practice"]["formulas"]


def test_the_sweep_goes_on_with_more_trials(cli):
    before = json.loads(Path("sweep/summary.json").read_text())["trials"]
    flags = ["--instance", "cauctions", "--config", "sweep/config.yaml", "--samples", "more-samples", "--out", "sweep"]
    trials = json.loads(cli("sweep", *flags, "--trials", 3, "--json")[1])["trials"]
    assert trials[:2] == before and trials[2]["status"] == "done" and cli("report", "sweep")[0] == 0


@pytest.mark.parametrize(
    ("verdict", "advice", "stock"),
    [
        ("the rule ran at 0.95 times the speed", "keep the default", None),
        ("the rule ran at 1.05 times the speed. Its parameters alone give 0.31 (0.2 to 0.4)", "not proved", {}),
    ],
)
def test_an_old_verdicts_text_gives_the_advice(verdict, advice, stock):
    old = json.loads(Path("run/rule.json").read_text())
    Path("old.json").write_text(json.dumps(old | {"origin": {"recommended": False, "verdict": verdict}}))
    origin = load_rule("old.json").origin
    assert (origin.advice, origin.stock_parameters, load_rule("run").origin.advice) == (advice, stock, "use it")

import json

import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from dso_branch import UserError
from dso_branch.commands import sweeping, training
from dso_branch.commands.status import statuses
from dso_branch.search.finalists import Finalists
from dso_branch.solver.rule_files import load_rule
from dso_branch.sweep.space import choices, read_space
from dso_branch.sweep.study import Study
from tests.support.records import records
from tests.support.small_runs import SEARCH, flags_of

SETTINGS = SEARCH | {"search.iterations": 8}


def test_a_stopped_sweep_goes_on_a_failed_trial_is_recorded_and_a_trial_equals_a_run(
    samples, cli, tmp_path, monkeypatch
):
    (tmp_path / "space.yaml").write_text("agent:\n  top_k: [8, 9999, 12]\n")
    arguments = ["sweep", "--instance", "cauctions", "--samples", samples, "--space", "space.yaml", "--out", "s"]
    arguments += flags_of(SETTINGS)
    take, rungs = sweeping._Trials._take, []

    def stop_after_two(trials, trial, before, rung):
        take(trials, trial, before, rung)
        rungs.append(rung)
        assert statuses(tmp_path / "s")[1]["status"] == "running"
        if len(rungs) == 2:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(sweeping._Trials, "_take", stop_after_two)
        assert cli(*arguments)[0] == 130
    assert [(each["status"], each["iterations"]) for each in statuses(tmp_path / "s")] == [
        ("paused", None),
        ("paused", 4),
    ]
    with (tmp_path / "s/study.log").open("a") as journal:
        journal.write('{"op_code": ')  # as a kill may leave it

    summary = json.loads(cli(*arguments, "--json")[1])
    assert [trial["status"] for trial in summary["trials"]] == ["done", "failed", "done"]
    assert (
        "Traceback" in (tmp_path / "s/trials/001/traceback.txt").read_text() and "Lower top_k" in cli("status", "s")[1]
    )
    training.train(["cauctions"], [SETTINGS, {"agent.top_k": 8}], samples, tmp_path / "alone")
    assert records(tmp_path / "s/trials/000") == records(tmp_path / "alone")
    board = EventAccumulator(str(tmp_path / "s/trials/002/hparams")).Reload()
    assert board.Scalars("best_valid_precision")[0].value == pytest.approx(summary["trials"][2]["search"]["valid_top1"])
    assert b"agent.top_k" in board.PluginTagToContent("hparams")["_hparams_/session_start_info"]
    best = max(trial["search"]["valid_reward"] for trial in summary["trials"] if trial["search"])
    assert Finalists.load(tmp_path / "s").ranked[0].valid_reward == pytest.approx(best)

    assert "other settings" in cli(*arguments, "--seed", 5)[2]
    tuned = json.loads(cli("tune", "s", "--seconds", 0.1, "--set", "trial_solves=1", "--json")[1])
    assert summary["formula"] == load_rule("s").origin.contenders[0]
    assert tuned["run"] == "s" and cli("report", "s")[0] == 0


def test_a_trial_behind_the_median_is_pruned_and_the_study_persists(tmp_path):
    (tmp_path / "space.yaml").write_text(
        "agent.learning_rate: {low: 1e-4, high: 1e-2, log: true}\nagent.epochs: {low: 1, high: 4}\n"
    )
    space = read_space(tmp_path / "space.yaml")
    for accuracy in (0.5, 0.6, 0.55, 0.4):
        study = Study(tmp_path, space, 4, 0, prune=True)
        trial = study.next_trial()
        trial.report(accuracy, 1)
        assert trial.should_prune() == (accuracy == 0.4) and type(trial.params["agent.epochs"]) is int
        study.study.tell(trial, accuracy)
    assert study.next_trial() is None and len({each.params["agent.learning_rate"] for each in study.study.trials}) == 4
    with pytest.raises(UserError, match="another search space"):
        Study(tmp_path, {"agent.epochs": choices([1, 2])}, 4, 0, prune=True)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("agent.unit: [8]", "'agent.units'"),
        ("agent.units: 8", "neither a list"),
        ("reward.graded: {low: 1, high: 0.5}", "not valid"),
        ("collect.cap: [8, 16]", "cannot be swept"),
        ("", "no search space"),
    ],
)
def test_mistakes_in_a_space(tmp_path, text, message):
    (tmp_path / "space.yaml").write_text(text)
    with pytest.raises(UserError, match=message):
        read_space(tmp_path / "space.yaml")

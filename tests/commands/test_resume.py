import json
import os
import shutil
import signal
import subprocess
import time
from unittest import mock

import pytest
import torch

from benchmarks.common import command_line
from dso_branch import UserError
from dso_branch.commands import training
from dso_branch.commands.status import statuses
from dso_branch.commands.training import Pause
from dso_branch.runtime import storage
from dso_branch.search import checkpoints
from dso_branch.search.search import Search
from tests.support.records import records
from tests.support.small_runs import SEARCH, collected, flags_of

SETTINGS = SEARCH | {"search.iterations": 12}


@pytest.fixture(scope="module", autouse=True)
def frequent_checkpoints():
    with mock.patch("dso_branch.steps.search.CHECKPOINT_EVERY", 3):
        yield


def trained(samples, run, pause=None, changes=()):
    return training.train(["cauctions"], [SETTINGS, dict(changes)], samples, run, pause)


@pytest.fixture(scope="module")
def whole(samples, tmp_path_factory):
    run = tmp_path_factory.mktemp("whole") / "run"
    trained(samples, run)
    return run


def test_a_paused_run_gives_what_one_that_never_stopped_does(samples, whole, tmp_path):
    assert trained(samples, tmp_path, Pause(4))["status"] == "paused"
    assert training.resume(tmp_path, [], Pause(3))["search"]["iterations"] == 7
    assert [(each["status"], each["stage"], each["iterations"]) for each in statuses(tmp_path)] == [
        ("paused", "search", 7)
    ]
    assert training.resume(tmp_path, [])["status"] == "done"
    assert records(tmp_path) == records(whole) and len(records(whole)["curves"]["kl"]) == 12
    ours, theirs = (checkpoints.latest_checkpoint(run) for run in (tmp_path, whole))
    torch.testing.assert_close(ours["agent"], theirs["agent"], rtol=0, atol=0)


@pytest.mark.parametrize(("number", "code"), [(signal.SIGINT, 130), (signal.SIGTERM, 143)])
def test_a_signal_pauses_after_the_iteration(samples, whole, cli, tmp_path, monkeypatch, number, code):
    step, before = Search.step, signal.signal(signal.SIGINT, signal.default_int_handler)

    def signalled(search):
        if search.iteration == 4:
            signal.raise_signal(number)
        return step(search)

    with monkeypatch.context() as patch:
        patch.setattr(Search, "step", signalled)
        assert (
            cli("train", "--instance", "cauctions", "--samples", samples, "--out", "r", *flags_of(SETTINGS))[0] == code
        )
    signal.signal(signal.SIGINT, before)
    assert checkpoints.latest_checkpoint(tmp_path / "r")["iteration"] == 5 and "paused" in cli("status", ".")[1]
    assert cli("train", "--resume", "r")[0] == 0 and records(tmp_path / "r") == records(whole)


def test_a_resume_keeps_the_rule_of_a_later_tuning(whole, cli, tmp_path):
    run = shutil.copytree(whole, tmp_path / "run")
    assert cli("tune", run, "--seconds", 1, "--jobs", 1, "--set", "rule.max_depth=7")[0] == 0
    tuned = (run / "rule.json").read_text()
    assert tuned != (whole / "rule.json").read_text()
    for flags in ([], ["--jobs", 2], ["--set", "search.patience=500"]):
        assert cli("train", "--resume", run, *flags)[0] == 0 and (run / "rule.json").read_text() == tuned


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals and limits")
def test_a_time_limit_pauses(samples, tmp_path):
    summary = trained(samples, tmp_path, Pause(seconds=0.5), {"search.iterations": 10**6, "search.patience": 10**6})
    assert summary["status"] == "paused"


def test_a_chosen_checkpoint_and_a_damaged_one(whole, tmp_path, caplog):
    run = shutil.copytree(whole, tmp_path / "run")
    with pytest.raises(UserError, match=r"no checkpoint 5. It has: .*6, 9, 12"):
        training.resume(run, [], checkpoint=5)
    assert training.resume(run, [], Pause(3), checkpoint=6)["search"]["iterations"] == 9
    assert len(records(run)["metrics"]) == 9
    victim = run / "checkpoints" / "000000009.pt"
    data = bytearray(victim.read_bytes())
    data[len(data) // 2] ^= 1
    victim.write_bytes(data)
    training.resume(run, [])
    assert f"{victim} is damaged" in caplog.text and records(run) == records(whole)


def test_a_checkpoint_runs_no_code(tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "sprung"),)

    torch.save({"version": 1, "agent": Trap()}, tmp_path / "1.pt")
    with pytest.raises(UserError, match="no whole checkpoint"):
        checkpoints.checkpoint_at(tmp_path / "1.pt")
    assert not (tmp_path / "sprung").exists()


def test_a_store_that_was_damaged_and_has_grown_gives_the_same_samples(samples, whole, tmp_path, caplog):
    root = shutil.copytree(samples, tmp_path / "samples")
    trained(root, tmp_path / "run", Pause(2))
    plan = collected(root, SEARCH | {"collect.valid_samples": 40}, splits=["valid"])["valid"]
    (victim := sorted(plan.store.folder.glob("*.npz"))[0]).write_bytes(b"")
    training.resume(tmp_path / "run", [])
    assert victim.name in caplog.text and records(tmp_path / "run") == records(whole)


def test_what_a_resume_may_change(whole, tmp_path):
    run = shutil.copytree(whole, tmp_path / "run")
    with pytest.raises(UserError, match=r"cannot change agent\.units"):
        training.resume(run, [{"agent.units": 8}])
    with storage.exclusive(run), pytest.raises(UserError, match="Another command is writing"):
        training.resume(run, [])
    training.resume(run, [])
    assert records(run) == records(whole)
    training.resume(run, [{"search.iterations": 14}])
    assert [int(row["iteration"]) for row in records(run)["metrics"]] == list(range(1, 15))


def test_a_new_run_starts_from_another_runs_agent_with_tokens_matched_by_name(samples, whole, tmp_path):
    changes = {"search.warm_start": str(whole), "search.iterations": 1, "agent.learning_rate": 1e-30}
    trained(
        samples,
        tmp_path / "a",
        changes=changes | {"language.features": ["ps_score", "slack"]},
    )
    ours, theirs = (checkpoints.latest_checkpoint(run) for run in (tmp_path / "a", whole))
    rows = [state["agent"]["head.weight"][state["tokens"].index("slack")] for state in (ours, theirs)]
    torch.testing.assert_close(*rows)
    torch.testing.assert_close(ours["agent"]["lstm.weight_hh_l0"], theirs["agent"]["lstm.weight_hh_l0"])
    assert rows[0].abs().sum() > 0 and len(ours["tokens"]) < len(theirs["tokens"])
    with pytest.raises(UserError, match=r"Add --set agent\.units=16"):
        trained(samples, tmp_path / "b", changes=changes | {"agent.units": 8})


def killed_when(ready, folder, *arguments):
    command = [*command_line({"steps.search.CHECKPOINT_EVERY": 3}), *map(str, arguments)]
    process = subprocess.Popen(command, cwd=folder, stderr=subprocess.DEVNULL, start_new_session=True)
    try:
        while process.poll() is None and not ready():
            time.sleep(0.005)
    finally:
        os.killpg(process.pid, signal.SIGKILL)
    assert process.wait() == -signal.SIGKILL


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals and limits")
def test_kills_in_collection_search_and_tuning_lose_nothing(whole, tmp_path):
    """benchmarks/kills.py does this at random moments."""
    run, kept = tmp_path / "run", {}

    def count(pattern):
        return len(list(tmp_path.glob(pattern)))

    start = ["--instance", "cauctions", "--out", "run", *flags_of(SETTINGS | {"tune.enabled": True, "tune.seconds": 8})]
    for pattern, least, arguments in [
        ("samples/*/*/*.npz", 4, start),
        ("run/checkpoints/*.pt", 1, ["--resume", "run"]),
        ("run/history/*.json", 3, ["--resume", "run"]),
    ]:
        killed_when(lambda pattern=pattern, least=least: count(pattern) >= least, tmp_path, "train", *arguments)
        assert statuses(run)[0]["status"] == "paused"
    kept = {path: path.read_bytes() for path in tmp_path.glob("run/history/*.json")}
    assert training.resume(run, [])["check"]["cases"] and records(run) == records(whole)
    assert all(path.read_bytes() == data for path, data in kept.items()) and not count("*/.*.partial")


FULL_DISK = """
import resource, sys
from dso_branch.cli import main
from dso_branch.steps import search
from dso_branch.search import checkpoints
search.CHECKPOINT_EVERY = 3
write = checkpoints.write_checkpoint
def write_then_fill(*arguments):
    write(*arguments)
    resource.setrlimit(resource.RLIMIT_FSIZE, (30_000, 30_000))  # the system now refuses larger files
checkpoints.write_checkpoint = write_then_fill
main(sys.argv[1:])
"""


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals and limits")
def test_a_disk_that_takes_no_more_ends_in_one_line_and_the_run_goes_on_later(samples, whole, python, tmp_path):
    done = python(
        "-c", FULL_DISK, "train", "--instance", "cauctions", "--samples", samples, "--out", "r", *flags_of(SETTINGS)
    )
    assert (
        done.returncode == 1 and "Out of disk space at r/checkpoints" in done.stderr and "Traceback" not in done.stderr
    )
    assert json.loads((tmp_path / "r/summary.json").read_text())["status"] == "failed"
    training.resume(tmp_path / "r", [])
    assert records(tmp_path / "r") == records(whole)

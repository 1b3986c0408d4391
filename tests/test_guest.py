"""Inside a user's program, with its threads, pools, signals, torch settings and plugins."""

import json
import os
from pathlib import Path

import pyscipopt
import pytest
import torch

import dso_branch
from tests.support import models
from tests.support.small_runs import SEARCH

POSIX_ONLY = pytest.mark.skipif(os.name != "posix", reason="needs fork and SIGCHLD")

IN_THREADS = """
import os, threading, dso_branch
from tests.support import models

attach, together, handles, stderr = dso_branch.attach, threading.Barrier(8), [], os.fstat(2)
def solve(model):
    together.wait()
    handles.append(attach(model, "cauctions-fast"))
    model.optimizeNogil()
threads = [threading.Thread(target=solve, args=(models.mixed(0),)) for _ in range(8)]
[thread.start() for thread in threads], [thread.join() for thread in threads]
assert len(handles) == 8 and len({handle.calls for handle in handles}) == 1 and handles[0].calls
assert os.path.samestat(stderr, os.fstat(2))
"""

IN_A_POOL = """
import multiprocessing, signal, dso_branch
from tests.support import models

def evaluate(out):
    settings = {"jobs": 1, "evaluate.baselines": []}
    result = dso_branch.evaluate("slack", lambda seed: models.mixed(seed), count=1, out=out, settings=settings)
    return [solve["status"] for solve in result["solves"]]

if __name__ == "__main__":
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.map(evaluate, ["a"]) == [["optimal"] * 2]
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    assert evaluate("b") == ["optimal"] * 2
"""


@pytest.mark.parametrize("program", [IN_THREADS, pytest.param(IN_A_POOL, marks=POSIX_ONLY)], ids=["threads", "pool"])
def test_in_a_program_of_its_own(program, python, tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[1]))
    (tmp_path / "program.py").write_text(program)
    done = python("program.py", timeout=300)
    assert done.returncode == 0, done.stderr


def test_training_works_under_the_hosts_torch_settings_and_leaves_them(tmp_path):
    def train(name):
        settings = SEARCH | {"search.iterations": 3, "collect.train_samples": 25}
        return dso_branch.train("cauctions", out=tmp_path / name, samples=tmp_path, settings=settings)["formula"]

    expected, threads = train("plain"), torch.get_num_threads()
    try:
        torch.set_num_threads(3)
        torch.set_default_dtype(torch.float64)
        state = torch.get_rng_state()
        with torch.inference_mode():
            assert train("guest") == expected and not torch.is_grad_enabled()
        assert (torch.get_num_threads(), torch.get_default_dtype()) == (3, torch.float64)
        assert torch.equal(state, torch.get_rng_state())
    finally:
        torch.set_default_dtype(torch.float32)
        torch.set_num_threads(threads)


@pytest.mark.parametrize(
    ("priority", "words"), [(5, None), (20_000, "displaces the branching rule 'own'"), (2_000_000, "'own' comes first")]
)
def test_the_users_own_branching_rule_is_named(priority, words, caplog):
    model = pyscipopt.Model()
    model.includeBranchrule(pyscipopt.Branchrule(), "own", "", priority, -1, 1.0)
    dso_branch.attach(model, "slack")
    assert words in caplog.text if words else not caplog.text


def test_a_concurrent_solve_is_told_that_the_rule_is_never_called_and_a_heuristics_copy_is_not(caplog):
    def ruled():
        model = models.mixed(0)
        model.setHeuristics(pyscipopt.SCIP_PARAMSETTING.AGGRESSIVE)
        model.setPresolve(pyscipopt.SCIP_PARAMSETTING.DEFAULT)
        model.setParam("parallel/maxnthreads", 2)
        return model, dso_branch.attach(model, "slack")

    model, handle = ruled()
    model.optimize()
    assert handle.calls and "never called" not in caplog.text
    model, handle = ruled()
    model.solveConcurrent()
    assert not handle.calls and "never called in a copy" in caplog.text


def test_a_system_without_fork_goes_from_files_to_a_verdict(python, tmp_path, monkeypatch):
    """As on Windows. The workers start without it too."""
    (tmp_path / "site").mkdir()
    (tmp_path / "site/sitecustomize.py").write_text("import os\nvars(os).pop('fork', None)\n")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site"))
    (tmp_path / "models").mkdir()
    for index in range(1, 6):  # SCIP solves the first without branching
        models.small("cauctions", index).writeProblem(str(tmp_path / f"models/{index}.lp"), verbose=False)
    flags = ["--instance", "models", "--seconds", 12, "--scip", "separating/maxroundsroot=0", "--out", "run", "--json"]
    flags += ["--set", "tune.stock_branching=false"]
    summary = json.loads(python("-m", "dso_branch", "tune", "slack", *flags).stdout)
    assert summary["check"]["policies"][-1]["rule_calls"] and not summary["check"]["contradictions"]
    batches = [json.loads(path.read_text()) for path in tmp_path.glob("run/history/*")]
    trees = {(batch["case"], solve["outcome"]["nodes"]) for batch in batches for solve in batch["solves"]}
    assert len(trees) > len({case for case, _ in trees})
    assert python("-c", "from dso_branch.runtime.forking import CAN_FORK; print(CAN_FORK)").stdout == "False\n"

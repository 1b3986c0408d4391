"""`train --tune-scip` on a rolling horizon: what each solve may remember, and what the run keeps."""

import shutil
from dataclasses import replace

import numpy as np
import pytest

import dso_branch
from dso_branch.reports.text import next_step
from dso_branch.solver.memory.solves import Memory
from dso_branch.solver.memory.window import Window, find_window
from dso_branch.solver.rule_files import load_rule
from tests.support.clock import counting_solves, time_for
from tests.support.series import day, window

QUICK = {"jobs": 1, "practice.enabled": False, "search.seconds": 1, "collect.budget_seconds": 2}


def write_windows(folder, numbers):
    folder.mkdir(exist_ok=True)
    for number in numbers:
        window(number).writeProblem(str(folder / f"window{number}.lp"), verbose=False)
    return folder


def trained(home, solves, scip=None, **settings):
    """As a rule the user has no heuristics, so that only the memory reaches the gap at the root."""
    off = {name: -1 for name in day(1).getParams() if name.startswith("heuristics/") and name.endswith("/freq")}
    scip = scip or off | {"heuristics/completesol/freq": 0, "limits/gap": 0.05}
    settings |= QUICK | {"tune.seconds": time_for(solves)}
    with counting_solves():
        return dso_branch.train(
            home / "models", tune_scip=True, out=home / "run", samples=home / "samples", scip=scip, settings=settings
        )


def remembered(run):
    return [int(past.model[6:-3]) for past in Memory.load(run / "memory.npz").solves]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    home = tmp_path_factory.mktemp("rolling")
    write_windows(home / "models", [number for number in range(21) if number != 15])
    return home, trained(home, 120)


def test_the_run_finds_the_window_races_the_latest_ones_and_remembers_up_to_the_last(run):
    home, result = run
    assert load_rule(home / "run").origin.verdict and Memory.load(home / "run" / "memory.npz").window.step == 4
    assert remembered(home / "run") == [number for number in range(21) if number != 15]
    assert result["remembered"] == [f"window{number}.lp" for number in range(10)]
    assert {solve["instance"] for solve in result["check"]["solves"]} == {
        f"window{n}.lp" for n in range(10, 21) if n != 15
    }

    batches = [path.read_text() for path in sorted(home.glob("run/history/*.json"))]
    shifting = [text for text in batches if '"shift"' in text]
    assert "window9.lp" in shifting[0] and not any("window0.lp" in text for text in shifting)


def test_a_later_race_on_the_same_models_sees_the_same_memory_as_the_first(run, tmp_path):
    """And so none of the test windows' solutions."""
    copy = shutil.copytree(run[0] / "run", tmp_path / "run")

    def memories():
        texts = [path.read_text() for path in copy.glob("history/*.json")]
        return {text.partition('"memory": "')[2][:16] for text in texts} - {""}

    before = memories()
    with counting_solves():
        dso_branch.tune(copy, run[0] / "models", settings={"jobs": 1, "tune.seconds": time_for(400)})
    assert memories() == before != set() and remembered(copy) == remembered(run[0] / "run")


def test_a_renewal_goes_on_to_the_newest_window(run, tmp_path):
    copy = shutil.copytree(run[0] / "run", tmp_path / "run")
    dso_branch.tune(copy, write_windows(tmp_path / "new", range(21, 33)), settings={"jobs": 1, "tune.seconds": 10})
    assert remembered(copy) == sorted(remembered(copy)) and remembered(copy)[-12:] == [*range(21, 33)]


@pytest.mark.parametrize(
    ("stated", "step"), [({"tune.shift": 0}, None), ({"tune.shift": 8, "tune.shift_index": -1}, 8)]
)
def test_the_user_may_state_the_shift_or_rule_it_out(tmp_path, stated, step):
    write_windows(tmp_path / "models", range(7))
    trained(tmp_path, 20, trial_solves=1, **stated)
    path = tmp_path / "run" / "memory.npz"
    assert (Memory.load(path).window.step if path.exists() else None) == step


def test_the_window_is_found_where_the_solutions_are_too_rough_to_show_it(tmp_path):
    write_windows(tmp_path / "models", range(7))
    trained(tmp_path, 20, scip={"limits/solutions": 1}, trial_solves=1)
    memory = Memory.load(tmp_path / "run" / "memory.npz")
    names = [f"on_{machine}_{place}" for place in range(24) for machine in range(8)]
    assert find_window(names, np.array([past.values for past in memory.solves])) is None
    assert memory.window == Window(step=4, position=-1)


@pytest.mark.parametrize("hints", [("starts", "shift"), ("subproblem",)])
def test_a_rule_with_a_memory_of_windows_asks_for_recording(run, tmp_path, caplog, hints):
    home, result = run
    copy = shutil.copytree(home / "run", tmp_path / "run")
    replace(load_rule(copy), hints=hints).noting(advice="use it").save(copy / "rule.json")
    dso_branch.attach(window(21), copy, record=True)
    assert "--record" not in caplog.text
    dso_branch.attach(window(21), copy)
    assert "--record" in caplog.text
    assert next_step(result | {"recommended": True, "rule": {"hints": hints}}).endswith("--record")
    assert "--record" not in next_step(result | {"recommended": True, "rule": {}})

import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pyscipopt
import pytest

import dso_branch
from dso_branch.evaluation.outcome import outcome_of
from dso_branch.runs import recorded
from dso_branch.solver.memory.recalling import closest
from dso_branch.solver.memory.solves import MOST_SOLVES, Memory, past_of
from dso_branch.solver.rule import Rule
from dso_branch.solver.rule_files import load_rule
from tests.support.hosts import HOSTS, cargo
from tests.support.series import LEAN, day, remembered, saved, write_days

SMALL = {"sites": 5, "customers": 8}
NIGHTS = """
import os, resource, signal, sys
import dso_branch
from tests.support.series import day

for number in map(int, sys.argv[2:]):
    dso_branch.attach(model := day(number, 5, 8, seed=number), "run", record=True)
    if sys.argv[1] == "full":
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (number, number))
    if sys.argv[1] == "killed":
        calls = []
        os.fsync = lambda file: calls.append(file) or len(calls) < number or os._exit(9)
    if sys.argv[1] == "stopped":
        model.setParam("limits/solutions", 1)
    model.optimize()
    print(model.getStatus())
"""


@pytest.fixture
def run(tmp_path):
    return saved(tmp_path / "run", Rule(parameters=LEAN, hints=("starts",), memory=remembered([1], **SMALL)))


def nights(run, *arguments):
    names = os.environ | {"PYTHONPATH": str(Path(__file__).parents[2])}
    command = [sys.executable, "-c", NIGHTS, *map(str, arguments)]
    return subprocess.Popen(
        command, cwd=run.parent, env=names, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    )


def memory_of(run):
    return recorded.current_memory(run, load_rule(run).memory)


def solved(run, model, **options):
    handle = dso_branch.attach(model, run, **options)
    model.optimize()
    return handle


def test_nothing_is_recorded_unless_it_is_asked_for(run):
    solved(run, day(2, **SMALL))
    assert sorted(path.name for path in run.iterdir()) == ["memory.npz", "rule.json"]


@pytest.mark.parametrize("solve", ["optimize", "optimizeNogil"])
def test_the_record_is_there_as_soon_as_the_solve_returns(run, solve):
    dso_branch.attach(model := day(2), run, record=True)
    (record,) = getattr(model, solve)() or recorded.read(run)
    assert (record.variables, record.constraints, record.status, record.gap) == (324, 36, "optimal", 0)
    assert record.work == model.getNLPIterations() + model.getNStrongbranchLPIterations() + model.getNTotalNodes()
    assert 0 < record.seconds <= model.getSolvingTime() and (record.matched, record.fell_back) == (45 / 300, None)


ENDINGS = {
    "the handle is asked": lambda models, handle: [handle.record(), handle.record()],
    "the model is changed": lambda models, handle: models[0].freeTransform(),
    "the model is dropped": lambda models, handle: models.clear(),
}


def solved_in_a_thread(run, model):
    """There, nothing tells of a stop at a limit."""
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(solved, run, model, record=True).result()


@pytest.mark.parametrize("solve", ["optimize", "optimizeNogil"])
@pytest.mark.parametrize("limit", [{"limits/totalnodes": 1}, {"limits/gap": 0.1}, {"limits/nodes": 0}], ids=str)
def test_a_stop_at_a_limit_is_recorded_as_optimize_returns_and_replaced_if_the_solve_goes_on(run, limit, solve):
    remembered_before = len(load_rule(run).memory.solves)
    (model := day(2)).setParams(limit)
    dso_branch.attach(model, run, record=True)
    getattr(model, solve)()
    assert [record.status for record in recorded.read(run)] == [model.getStatus()] != ["optimal"]
    model.resetParam(*limit)
    getattr(model, solve)()
    assert [record.status for record in recorded.read(run)] == ["optimal"]
    assert len(memory_of(run).solves) == remembered_before + 1


@pytest.mark.parametrize("ending", ENDINGS)
@pytest.mark.parametrize("limit", [{"limits/totalnodes": 1}, {"limits/gap": 0.1}, {"limits/solutions": 1}], ids=str)
def test_a_solve_that_stops_at_a_limit_is_recorded_as_it_stood(run, limit, ending):
    models = [day(2)]
    models[0].setParams(limit)
    handle = solved_in_a_thread(run, models[0])
    stood = outcome_of(models[0], models[0].getSolvingTime(), handle)
    past = past_of(models[0], "", "")
    ENDINGS[ending](models, handle)
    models.clear()
    (record,), remembered = recorded.read(run), memory_of(run).solves[-1]
    assert (record.status, record.work, record.gap, record.seconds) == (
        stood.status,
        stood.work,
        stood.gap,
        stood.seconds,
    )
    assert record.status != "optimal" and (remembered.values == past.values).all()
    assert np.array_equal(remembered.pseudocosts, past.pseudocosts, equal_nan=True)


@pytest.mark.parametrize("limit", [{"limits/solutions": 3}, {"limits/bestsol": 2}, {"limits/gap": 0.5}], ids=str)
def test_a_stop_within_a_node_keeps_its_gap_although_freeing_cuts_that_node_off(run, limit):
    (model := day(2)).setParams(limit)
    solved_in_a_thread(run, model)
    gap = model.getGap()
    model.freeTransform()
    assert gap > 0 and [record.gap for record in recorded.read(run)] == [None if model.isInfinity(gap) else gap]


def test_a_stop_is_recorded_when_the_program_ends_with_the_model_alive(run):
    assert nights(run, "stopped", 2).communicate() == ("sollimit\n", "")
    assert [record.status for record in recorded.read(run)] == ["sollimit"]


@pytest.mark.parametrize("name", [name for name in HOSTS if name.startswith(("has_no", "is_solved", "sets_an"))])
def test_the_record_has_the_status_that_scip_is_yet_to_set(run, name):
    status, _ = HOSTS[name][0](lambda model: dso_branch.attach(model, run, record=True))
    assert [record.status for record in recorded.read(run)] == [status]


def test_a_solve_in_whose_last_node_scip_fails_is_not_recorded_as_optimal(run):
    class Failing(pyscipopt.Branchrule):
        def branchexeclp(self, allowaddcons):
            return {"result": pyscipopt.SCIP_RESULT.FOUNDSOL}

    (model := cargo()).includeBranchrule(Failing(), "failing", "", 10**7, -1, 1.0)
    with pytest.raises(Exception, match="SCIP"):
        solved(run, model, record=True)
    model.freeTransform()
    assert not [*recorded.read(run)]


def test_a_solve_that_cannot_be_recorded_when_it_is_freed_says_so(run, caplog):
    (model := day(2)).setParam("limits/nodes", 0)
    handle = solved_in_a_thread(run, model)
    model.freeTransform()
    assert caplog.text.count("is not recorded. Call handle.record()") == 1 and not [*recorded.read(run)]
    model.optimize()
    handle.record()
    assert [record.status for record in recorded.read(run)] == ["nodelimit"]


def test_a_handle_records_only_if_that_was_asked_for(run):
    with pytest.raises(dso_branch.UserError, match="record=True"):
        solved(run, day(2, **SMALL)).record()


def test_solves_of_other_models_never_push_the_series_out_and_have_a_memory_too(run):
    def van(number):
        model = pyscipopt.Model()
        model.hideOutput()
        model.addVar(f"van{number // 2}_load", "I", lb=number, obj=1)
        return model

    solved(run, day(2, **SMALL), record=True)
    series = [past.sha256 for past in memory_of(run).solves]
    matched = [solved(run, van(number), record=True).memory.matched for number in range(40)]
    kept = memory_of(run).solves
    assert matched == [0, 1] * 20 and len(kept) == len(series) + MOST_SOLVES
    assert [past.sha256 for past in closest(kept, kept[0].names)] == series
    assert solved(run, day(3, **SMALL)).memory.matched == 45


def test_a_signal_during_the_writing_reaches_the_program_and_costs_no_record(run, monkeypatch, caplog):
    def handler(*_):
        raise TimeoutError

    (model := day(2)).setParam("limits/totalnodes", 1)
    handle, before = solved_in_a_thread(run, model), signal.signal(signal.SIGINT, handler)
    monkeypatch.setattr(os, "fsync", lambda file: signal.raise_signal(signal.SIGINT))
    try:
        with pytest.raises(TimeoutError):
            handle.record()
    finally:
        signal.signal(signal.SIGINT, before)
    assert len([*recorded.read(run)]) == 1 and len(memory_of(run).solves) == 2 and "not recorded" not in caplog.text


def test_later_solves_get_the_recorded_solution_and_evaluations_do_not(run):
    first = (run / "memory.npz").read_bytes()
    assert solved(run, day(2), record=True).memory.matched == 45
    assert solved(run, day(3)).memory.matched == 300
    assert load_rule(run).memory.data == first


def test_a_solve_without_a_solution_is_recorded_with_its_fall_back(run, cli):
    write_days(Path(), [2])
    assert cli("solve", "day2.mps", "--rule", run, "--record", "--scip", "limits/time=0")[0] == 3
    (record,) = recorded.read(run)
    assert (record.model, record.status, record.has_solution) == ("day2.mps", "timelimit", False)
    assert len(memory_of(run).solves) == 1


@pytest.mark.parametrize("rule", [[], ["--rule", "general"], ["--rule", "slack"]])
def test_recording_needs_a_run(cli, rule):
    code, _, err = cli("solve", write_days(Path(), [2]) / "day2.mps", "--record", *rule)
    assert code == 2 and "recorded in a run" in err


def test_several_solves_record_at_once_and_none_is_lost(run):
    for each in [nights(run, "", *range(first, first + 5)) for first in (10, 20, 30)]:
        assert each.communicate() == ("optimal\n" * 5, "")
    assert len([*recorded.read(run)]) == 15 and len(memory_of(run).solves) == 16


@pytest.mark.parametrize(("room", "records"), [(10, 0), (600, 1)])
def test_a_full_disk_costs_only_the_record(run, room, records):
    solved(run, day(2), record=True)
    out, err = nights(run, "full", room).communicate()
    assert out == "optimal\n" and "not recorded in full" in err
    assert len([*recorded.read(run)]) == 1 + records and len(memory_of(run).solves) == 2


@pytest.mark.parametrize("write", [1, 2])
def test_a_kill_while_writing_costs_only_that_record(run, write):
    solved(run, day(2), record=True)
    assert nights(run, "killed", write).wait() == 9
    for path in run.glob("records/.*.partial"):
        os.utime(path, (0, 0))
    solved(run, day(3, seed=1), record=True)
    assert len([*recorded.read(run)]) == 1 + write and len(memory_of(run).solves) == 3
    assert not [*run.glob("records/.*.partial")]


def test_the_store_is_bounded(run, monkeypatch):
    monkeypatch.setattr(recorded, "MOST_RECORDS", 5)
    for number in range(20):
        (model := day(number, seed=number, **SMALL)).setProbName(f"day{number}")
        solved(run, model, record=True)
    assert [record.model for record in recorded.read(run)] == [f"day{number}" for number in range(15, 20)]
    assert [past.model for past in memory_of(run).solves] == [f"day{number}" for number in range(20 - MOST_SOLVES, 20)]


def test_damaged_records_are_passed_over_and_a_later_releases_memory_is_not_replaced(run, caplog, monkeypatch):
    solved(run, day(2), record=True)
    for path in run.glob("records/[0-9m]*"):
        path.write_bytes(path.read_bytes()[:50])
    assert solved(run, day(3), record=True).memory.matched == 45
    assert len([*recorded.read(run)]) == 1 and caplog.text.count("is damaged") == 2
    with monkeypatch.context() as later:
        later.setitem(recorded.storage.NEWEST, "memory", 2)
        (newer := Memory.of([])).save(path := next(run.glob("records/memory*")))
    assert solved(run, day(4), record=True).memory.matched == 45 and path.read_bytes() == newer.data

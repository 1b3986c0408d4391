import os
import subprocess
import sys
from pathlib import Path

import pytest

import dso_branch
from dso_branch.records import store
from dso_branch.solver.memory import MOST_SOLVES, Memory
from dso_branch.solver.rule import Rule
from dso_branch.solver.rule_files import load_rule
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
    return store.current_memory(run, load_rule(run).memory)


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
    (record,) = getattr(model, solve)() or store.read(run)
    assert (record.variables, record.constraints, record.status, record.gap) == (324, 36, "optimal", 0)
    assert record.work == model.getNLPIterations() + model.getNStrongbranchLPIterations() + model.getNTotalNodes()
    assert (record.seconds, record.matched, record.fell_back) == (model.getSolvingTime(), 45 / 300, None)


def test_presolving_first_and_solving_again_give_one_record_each_and_a_debugger_is_put_back(run):
    def debugger(*event):
        return None

    dso_branch.attach(model := day(2), run, record=True)
    before = sys.gettrace()
    sys.settrace(debugger)
    model.presolve()
    model.optimize()
    model.freeTransform()
    model.optimize()
    after = sys.gettrace()
    sys.settrace(before)
    assert after is debugger and len([*store.read(run)]) == 2 and len(memory_of(run).solves) == 2


def test_later_solves_get_the_recorded_solution_and_evaluations_do_not(run):
    first = (run / "memory.npz").read_bytes()
    assert solved(run, day(2), record=True).memory.matched == 45
    assert solved(run, day(3)).memory.matched == 300
    assert load_rule(run).memory.data == first


def test_a_solve_without_a_solution_is_recorded_with_its_fall_back(run, cli):
    write_days(Path(), [2])
    assert cli("solve", "day2.mps", "--rule", run, "--record", "--scip", "limits/time=0")[0] == 3
    (record,) = store.read(run)
    assert (record.model, record.status, record.has_solution) == ("day2.mps", "timelimit", False)
    assert len(memory_of(run).solves) == 1


@pytest.mark.parametrize("rule", [[], ["--rule", "general"], ["--rule", "slack"]])
def test_recording_needs_a_run(cli, rule):
    code, _, err = cli("solve", write_days(Path(), [2]) / "day2.mps", "--record", *rule)
    assert code == 2 and "recorded in a run" in err


def test_several_solves_record_at_once_and_none_is_lost(run):
    for each in [nights(run, "", *range(first, first + 5)) for first in (10, 20, 30)]:
        assert each.communicate() == ("optimal\n" * 5, "")
    assert len([*store.read(run)]) == 15 and len(memory_of(run).solves) == 16


@pytest.mark.parametrize(("room", "records"), [(10, 0), (600, 1)])
def test_a_full_disk_costs_only_the_record(run, room, records):
    solved(run, day(2), record=True)
    out, err = nights(run, "full", room).communicate()
    assert out == "optimal\n" and "not recorded in full" in err
    assert len([*store.read(run)]) == 1 + records and len(memory_of(run).solves) == 2


@pytest.mark.parametrize("write", [1, 2])
def test_a_kill_while_writing_costs_only_that_record(run, write):
    solved(run, day(2), record=True)
    assert nights(run, "killed", write).wait() == 9
    for path in run.glob("records/.*.partial"):
        os.utime(path, (0, 0))
    solved(run, day(3, seed=1), record=True)
    assert len([*store.read(run)]) == 1 + write and len(memory_of(run).solves) == 3
    assert not [*run.glob("records/.*.partial")]


def test_the_store_is_bounded(run, monkeypatch):
    monkeypatch.setattr(store, "MOST_RECORDS", 5)
    for number in range(20):
        (model := day(number, seed=number, **SMALL)).setProbName(f"day{number}")
        solved(run, model, record=True)
    assert [record.model for record in store.read(run)] == [f"day{number}" for number in range(15, 20)]
    assert [past.model for past in memory_of(run).solves] == [f"day{number}" for number in range(20 - MOST_SOLVES, 20)]


def test_damaged_records_are_passed_over_and_a_later_releases_memory_is_not_replaced(run, caplog, monkeypatch):
    solved(run, day(2), record=True)
    for path in run.glob("records/[0-9m]*"):
        path.write_bytes(path.read_bytes()[:50])
    assert solved(run, day(3), record=True).memory.matched == 45
    assert len([*store.read(run)]) == 1 and caplog.text.count("is damaged") == 2
    with monkeypatch.context() as later:
        later.setitem(store.storage.NEWEST, "memory", 2)
        (newer := Memory.of([])).save(path := next(run.glob("records/memory*")))
    assert solved(run, day(4), record=True).memory.matched == 45 and path.read_bytes() == newer.data

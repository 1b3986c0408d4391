"""Whenever a promotion stops, the run holds the whole old policy or the whole new one."""

import errno
import itertools
import json
import os
import shutil
import signal
import sys
from dataclasses import replace
from pathlib import Path

import pytest

import dso_branch
from dso_branch.commands.restoring import restore
from dso_branch.evaluation.comparison import Row
from dso_branch.evaluation.outcome import Outcome
from dso_branch.evaluation.results import write_results
from dso_branch.evaluation.roles import DEFAULT, with_parts
from dso_branch.runs.policy import Policy
from dso_branch.runs.run import Run
from dso_branch.solver.memory.solves import Memory
from dso_branch.solver.rule import Rule, Safeguard
from dso_branch.solver.rule_files import load_rule
from tests.support.series import remembered

RELEASED = Path(__file__).parents[1] / "stored" / "version-3" / "run"


def policy_of(number, folder):
    """Each part differs from number to number."""
    memory = remembered([number], sites=4, customers=8)
    rule = Rule(parameters={"separating/maxrounds": number}, safeguard=Safeguard(max_work=1000.0 * number))
    rule = replace(rule, hints=("starts",), memory=memory).noting(verdict=f"Verdict {number}.", advice="use it")
    entrants = [DEFAULT, with_parts("rule", rule)[-1]]
    outcomes = {"relpscost": Outcome("optimal", 10.0 * number), "rule": Outcome("optimal", 1.0)}
    check = write_results(folder, [Row("m", "h", 0, outcomes)], entrants, {"name": "final check"})
    return Policy(rule, check | {"row": "rule", "sizes": {}})


def seen(run):
    """By a solve and by `status`."""
    rule, status = load_rule(run), dso_branch.status(run)["runs"][0]
    return rule.definition, rule.memory.data, rule.origin.verdict, status["speedup"]


@pytest.fixture(params=["promoted twice", "of an earlier release"])
def run(request, tmp_path):
    if request.param == "of an earlier release":
        return shutil.copytree(RELEASED, tmp_path / "run")
    made = Run.new(tmp_path / "run", "tuning", ["setcover"])
    for number in (1, 2):
        made.promote(policy_of(number, tmp_path))
    made.save()
    return made.folder


def stopped_at(count, how, work):
    """Does the work in a child that is stopped at its `count`th change of a file. Returns whether it got through."""
    if (child := os.fork()) == 0:
        changes = itertools.count(1)

        def hook(event, arguments):
            writes = event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)
            if (writes or event in ("os.rename", "os.remove", "os.mkdir")) and next(changes) == count:
                if how == "kill":
                    os.kill(os.getpid(), signal.SIGKILL)
                raise OSError(errno.ENOSPC, "No space left on device")

        code = 1
        try:
            sys.addaudithook(hook)
            work()
            code = 0 if next(changes) <= count else 1
        finally:
            os._exit(code)
    return os.waitpid(child, 0)[1] == 0


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.parametrize("how", ["kill", "full disk"])
@pytest.mark.parametrize("action", ["promote", "restore"])
def test_a_stop_at_any_write_leaves_one_whole_policy_and_the_way_back(run, tmp_path, how, action):
    new = policy_of(3, tmp_path)
    if action == "restore":
        Run.open(run).promote(policy_of(4, tmp_path))

    def work(folder):
        if action == "restore":
            restore(folder)
        else:
            (opened := Run.open(folder)).promote(new)
            opened.save()

    before = seen(run)
    work(finished := shutil.copytree(run, tmp_path / "finished"))
    after, found = seen(finished), []
    assert all(old != new for old, new in zip(before, after, strict=True))
    for count in itertools.count(1):
        copy = shutil.copytree(run, tmp_path / str(count), ignore=shutil.ignore_patterns("history", "solves"))
        got_through = stopped_at(count, how, lambda copy=copy: work(copy))
        found.append(seen(copy))
        assert found[-1] in (before, after)
        if found[-1] == after:
            restore(copy)
            assert seen(copy) == before
        if got_through:
            break
    assert found.count(before) > 5 and found.count(after) > 2


def test_the_two_files_can_be_copied_elsewhere_and_an_earlier_rule_is_a_rule(run, tmp_path):
    before = load_rule(run)
    Run.open(run).promote(new := policy_of(3, tmp_path))
    (elsewhere := tmp_path / "elsewhere").mkdir()
    for name in ("rule.json", "memory.npz"):
        shutil.copy(run / name, elsewhere)
    assert load_rule(elsewhere) == load_rule(run) == new.rule != before
    assert before in map(load_rule, run.glob("earlier-rules/*.json"))


def test_equality_is_that_of_the_key_and_leaves_out_the_check(tmp_path):
    one, other = policy_of(1, tmp_path), policy_of(2, tmp_path)
    assert one == Policy(replace(one.rule, memory=Memory(one.rule.memory.data)).noting(verdict="Other."), other.check)
    assert one != Policy(replace(one.rule, memory=other.rule.memory), one.check)


def test_an_edited_rule_has_no_check_and_is_not_lost(run, tmp_path):
    content = json.loads((run / "rule.json").read_text())
    (run / "rule.json").write_text(json.dumps(content | {"parameters": {"heuristics": "off"}}))
    assert dso_branch.status(run)["runs"][0]["speedup"] is None
    Run.open(run).promote(policy_of(3, tmp_path))
    assert restore(run)["rule"]["parameters"] == {"heuristics": "off"}


def test_status_says_first_whether_the_rule_is_applied(run, tmp_path, cli):
    assert cli("status", run)[1].startswith(f"The rule of {run} is applied.")
    lost = policy_of(3, tmp_path)
    Run.open(run).promote(replace(lost, rule=lost.rule.noting(advice="keep the default", verdict="It lost.")))
    first_line = cli("status", run)[1].partition("\n")[0]
    assert "is not applied" in first_line and "It lost." in first_line
    assert not dso_branch.status(run)["runs"][0]["applied"]
    (run / "rule.json").write_text("{")
    assert "cannot be read" in dso_branch.status(run)["runs"][0]["why_not_applied"]


def test_a_rules_file_stays_readable_however_many_models_it_has_seen(tmp_path):
    hashes = [f"{number:012x}" for number in range(100_000)]
    signatures = dict.fromkeys(hashes, "-123456.123456789 -123456.123456789")
    Rule().noting(seen_files=hashes, seen_models=signatures, commands=["x" * 500] * 5000).save(tmp_path / "rule.json")
    origin = load_rule(tmp_path).origin
    assert origin.seen_files[-1] == [*origin.seen_models][-1] == hashes[-1]

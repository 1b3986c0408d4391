"""The guide "Every night", and what `tune` does with a rule that is in use."""

import json
import re
import shlex
import shutil
from pathlib import Path

import pytest

import dso_branch
from dso_branch.evaluation.comparison import Row
from dso_branch.evaluation.objective import TIME
from dso_branch.evaluation.outcome import Outcome
from dso_branch.evaluation.results import write_results
from dso_branch.runtime import storage
from dso_branch.solver.rule import Rule
from dso_branch.solver.rule_files import load_rule
from dso_branch.steps import promotion as renewing
from dso_branch.steps.promotion import NEW, OLD
from tests.support.series import LEAN, day, remembered, saved, write_days

SMALL, LARGER = {"sites": 4, "customers": 8}, {"sites": 8, "customers": 16}
WASTEFUL = LEAN | {"heuristics": "off", "separating": "aggressive"}
GUIDE = Path(__file__).parents[2] / "docs" / "every-night.md"


def run_of(home, parameters):
    """A run whose rule is in use, with a memory of days 1 to 4."""
    rule = Rule(parameters=parameters, hints=("starts",), memory=remembered(range(1, 5), **SMALL))
    given = saved(home / "given", rule.noting(verdict="It was checked.", tuned_scip=True))
    settings = {"jobs": 1, "trial_solves": 0, "tune.seconds": 1}
    models, out = write_days(home / "days", range(1, 7), **SMALL), home / "logs" / "mine"
    dso_branch.tune(given, models, as_is=True, tune_scip=True, out=out, settings=settings)
    return out


def files(run):
    return [(run / name).read_bytes() for name in ("rule.json", "memory.npz")]


@pytest.mark.slow
def test_the_guide_from_recording_through_drift_and_renewal_to_the_way_back(cli, tmp_path, monkeypatch):
    blocks = "".join(re.findall(r"```sh\n(.*?)```", GUIDE.read_text("utf-8"), re.S)).replace("\\\n", "")
    lines = (
        shlex.split(line, comments=True) for line in re.sub(r"docker run .* nightly", "dso-branch", blocks).split("\n")
    )
    commands = {words[1]: words[1:] for words in lines if words[:1] == ["dso-branch"]}

    def given(name, *more):
        code, out, err = cli(*commands.pop(name) if name != "solve" else commands[name], *more)
        assert code == 0, err
        return out

    run = run_of(tmp_path, WASTEFUL)
    before, seen = files(run), []
    assert "The native code is in" in given("compile")
    for number in range(7, 13):
        day(number, **LARGER).writeProblem("tonight.mps", verbose=False)
        given("solve")
    assert json.loads(given("status"))["drifted"] and "Renew it with" in cli("status", run)[1]
    given("report")
    assert re.search(r"Recorded solves.*another size.*<svg", (run / "report.html").read_text("utf-8"), re.S)

    def watching(path):
        """What a solve that starts before any write would get."""
        seen.append(load_rule(run))
        return atomic_file(path)

    flags = ["--budget", "60s", "--set", "tune.space={separating: ['off']}"]
    write_days(tmp_path / "recent", range(7, 47), **LARGER)
    with monkeypatch.context() as patched:
        atomic_file = storage.atomic_file
        patched.setattr(storage, "atomic_file", watching)
        result = json.loads(given("tune", "--json", "--jobs", 1, *flags))
    assert [each["name"] for each in result["check"]["policies"]] == ["relpscost", OLD, NEW]
    assert result["renewal"] == "replaced" and result["rule"] == (new := load_rule(run)).definition
    assert {solve["instance"] for solve in result["check"]["solves"]} == {f"day{at}.mps" for at in range(39, 47)}
    assert result["remembered"][-1] == "day38.mps" and not json.loads(cli("status", run, "--json")[1])["drifted"]
    assert seen[0].parameters == WASTEFUL and {*seen} == {seen[0], new}
    assert all(rule.memory for rule in seen if rule.uses_memory)

    after = files(run)
    assert json.loads(cli("tune", run, "--instance", "recent", "--json", *flags)[1])["check"] == result["check"]
    assert "It was checked." in given("restore") and files(run) == before
    assert cli("restore", run)[0] == 0 and load_rule(run).key == new.key and files(run)[0] == after[0]
    assert commands.keys() == {"solve"}


@pytest.mark.slow
@pytest.mark.parametrize("elsewhere", [False, True])
def test_an_old_rule_that_is_not_beaten_stays_as_it_is(tmp_path, elsewhere):
    run = run_of(tmp_path, LEAN | {"heuristics": "off"})
    before, out = files(run), tmp_path / "other" if elsewhere else run
    models = write_days(tmp_path / "days", range(7, 21), **LARGER)
    result = dso_branch.tune(run, models, out=out if elsewhere else None, settings={"tune.seconds": 3, "jobs": 1})
    assert result["renewal"] == "kept" and result["verdict"].startswith("The old rule stays. The new rule measured")
    assert files(run) == files(out) == before and result["rule"] == load_rule(run).definition
    assert {solve["instance"] for solve in result["check"]["solves"]} == {f"day{at}.mps" for at in range(17, 21)}
    assert "Solves: final check" in dso_branch.report(result).read_text("utf-8") and not [*out.glob("next-*")]


@pytest.mark.parametrize(
    ("old", "new", "count", "replaces"),
    [
        (5, 2, 8, True),
        (5, 4, 8, False),  # eight models cannot prove so little
        (5, 4, 40, True),
        (5, 1, 7, False),
        (4, 5, 40, False),
        (40, 12, 8, False),  # better than the old rule, but worse than the default
        (11, 8.6, 40, True),
        (10.1, 8.8, 39, True),
    ],
)
def test_the_new_rule_takes_over_only_if_it_is_proved_better(tmp_path, old, new, count, replaces):
    rules = {"relpscost": Rule(), OLD: Rule(parameters=WASTEFUL), NEW: Rule(parameters=LEAN)}
    outcomes = {
        name: Outcome("optimal", seconds, 1.0, 1.0) for name, seconds in zip(rules, (10, old, new), strict=True)
    }
    result = write_results(tmp_path, [Row(str(at), str(at), 0, outcomes) for at in range(count)], rules, {})
    found, text = renewing.decision(result, TIME)
    assert found == replaces and ("not applied" in text) == (old == 40)


def test_restore_says_when_there_is_nothing_to_bring_back(cli, tmp_path):
    shutil.copytree(Path(__file__).parents[1] / "stored" / "version-2" / "run", "run")
    assert "no earlier rule" in cli("restore", "run")[2] and "not a run folder" in cli("restore", "nowhere")[2]
    assert not Path("nowhere").exists()

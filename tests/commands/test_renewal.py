"""The guide "Every night", and what `tune` does with a rule that is in use."""

import json
import re
import shlex
import shutil
from pathlib import Path

import pytest

import dso_branch
from dso_branch.evaluation import renewal
from dso_branch.evaluation.comparison import Row
from dso_branch.evaluation.outcome import Outcome
from dso_branch.evaluation.results import write_results
from dso_branch.evaluation.roles import DEFAULT, Entrant, Role
from dso_branch.runs.policy import Policy
from dso_branch.runs.run import Run
from dso_branch.runtime import storage
from dso_branch.solver.rule import Rule
from dso_branch.solver.rule_files import load_rule
from tests.support.clock import counting_solves, time_for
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
    """What a solve gets from the run, and from a copy of its two files."""
    return load_rule(run).key, load_rule(run).origin.advice, (run / "memory.npz").read_bytes()


@pytest.mark.slow
@counting_solves()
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

    flags = ["--budget", time_for(250), "--set", "tune.space={separating: ['off']}"]
    write_days(tmp_path / "recent", range(7, 47), **LARGER)
    with monkeypatch.context() as patched:
        atomic_file = storage.atomic_file
        patched.setattr(storage, "atomic_file", watching)
        result = json.loads(given("tune", "--json", "--jobs", 1, *flags))
    assert [row["role"] for row in result["check"]["policies"]] == ["default", "in use", "candidate"]
    assert result["renewal"] == "replaced" and result["rule"] == (new := load_rule(run)).definition
    assert {solve["instance"] for solve in result["check"]["solves"]} == {f"day{at}.mps" for at in range(37, 47)}
    assert result["remembered"][-1] == "day36.mps" and not json.loads(cli("status", run, "--json")[1])["drifted"]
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
    checked = {solve["instance"] for solve in result["check"]["solves"]}
    assert len(checked) >= 8 and checked <= {f"day{at}.mps" for at in range(11, 21)}
    assert "Solves: final check" in dso_branch.report(result).read_text("utf-8")


def decided(tmp_path, cases, advice="use it"):
    """Each case has the outcomes, or the seconds, of the default, the old rule and the new one."""
    entrants = [DEFAULT, Entrant("a", Role.IN_USE, Rule(parameters=WASTEFUL))]
    entrants.append(Entrant("b", Role.CANDIDATE, Rule(parameters=LEAN)))
    rows = []
    for at, case in enumerate(cases):
        outcomes = [each if isinstance(each, Outcome) else Outcome("optimal", each, 1.0, 1.0) for each in case]
        rows.append(Row(str(at), str(at), 0, dict(zip((each.name for each in entrants), outcomes, strict=True))))
    return renewal.decide(write_results(tmp_path, rows, entrants, {}), advice)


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
    decision = decided(tmp_path, [(10, old, new)] * count)
    assert (decision.role == Role.CANDIDATE) == replaces and (decision.advice == "keep the default") == (old == 40)


STOPPED = Outcome("timelimit", 30, 1.0, 0.5)


@pytest.mark.parametrize(
    ("cases", "advice"),
    [
        ([(10, STOPPED, STOPPED)] * 4, "use it"),
        ([(10, 5, 5)] * 3 + [(1, STOPPED, STOPPED)], "use it"),  # one foreign model
        ([(10, 12, 12)] * 8, "use it"),
        ([(10, 12, 12)] * 40, "keep the default"),
        ([(10, STOPPED, STOPPED)] * 8, "keep the default"),
        ([(10, Outcome("crashed"), 12)] * 8, "keep the default"),
        ([(10, Outcome("optimal", 5, 2.0, 2.0), 12)], "keep the default"),  # a wrong optimum
        ([(10, 5, Outcome("optimal", 5, 2.0, 2.0))], "use it"),  # the new rule's is not held against the old
        ([], "use it"),
    ],
    ids=range(9),
)
def test_switching_a_rule_off_takes_the_proof_that_recommending_one_does(tmp_path, cases, advice):
    decision = decided(tmp_path, cases)
    assert (decision.role, decision.advice) == (Role.IN_USE, advice)
    assert ("no longer applied" in decision.verdict) == (advice != "use it")
    assert advice != "use it" or "keep the default" not in decision.verdict


@pytest.mark.parametrize(
    ("case", "role", "advice"),
    [
        ((10, 2, 2), Role.IN_USE, "use it"),
        ((10, 9, 9), Role.IN_USE, "keep the default"),
        ((10, 6, 4), Role.CANDIDATE, "use it"),
    ],
)
def test_a_rule_that_was_set_aside_comes_back_or_gives_way_only_by_proof(tmp_path, case, role, advice):
    decision = decided(tmp_path, [case] * 8, "keep the default")
    assert (decision.role, decision.advice) == (role, advice)


def test_restore_says_when_there_is_nothing_to_bring_back(cli, tmp_path):
    shutil.copytree(Path(__file__).parents[1] / "stored" / "version-2" / "run", "run")
    assert "no earlier rule" in cli("restore", "run")[2] and "not a run folder" in cli("restore", "nowhere")[2]
    assert not Path("nowhere").exists()


@counting_solves()
def test_a_run_knows_its_current_models_and_settings_and_needs_no_old_ones(tmp_path, cli):
    def tuned(*flags):
        code, out, err = cli("tune", run, "--jobs", 1, "--json", "--set", "trial_solves=1", *flags)
        assert code == 0, err
        return json.loads(out)

    run = run_of(tmp_path, LEAN)
    opened = Run.open(run)
    opened.promote(Policy(opened.policy().rule.noting(advice="keep the default")))
    shutil.rmtree(tmp_path / "days")
    recent = write_days(tmp_path / "recent", range(7, 12), **SMALL)
    first = tuned("--instance", recent, "--scip", "limits/gap=0.02", "--seconds", time_for(6))
    again = tuned("--seconds", time_for(8))
    for result in (first, again):
        assert result["renewal"] == "kept" and result["check"]["scip"] == {"limits/gap": 0.02}
        assert {solve["instance"] for solve in result["check"]["solves"]} == {"day11.mps"}
    raced_with = {
        rule.get("memory") for path in run.glob("history/*") for rule in json.loads(path.read_text())["rules"]
    }
    assert len(raced_with - {None, load_rule(run).memory.digest}) == 1  # the renewal's memory, both times
    evaluated = dso_branch.evaluate(run, recent, settings={"jobs": 1})
    assert evaluated["scip"] == {"limits/gap": 0.02}
    assert "Use this rule" not in dso_branch.report(run).read_text("utf-8")


def test_a_kept_rule_is_promoted_with_the_memory_that_it_was_checked_with(tmp_path, cli):
    run = run_of(tmp_path, LEAN)
    dso_branch.attach(model := day(7, **SMALL), run, record=True)
    model.optimize()
    recent = write_days(tmp_path / "recent", range(8, 13), prefix="renamed", **SMALL)
    result = dso_branch.tune(run, recent, settings={"jobs": 1, "tune.seconds": 1, "trial_solves": 1})
    assert result["renewal"] == "kept"
    handle = dso_branch.attach(model := day(13, prefix="renamed", **SMALL), run)
    model.optimize()
    assert handle.memory.matched == handle.memory.variables

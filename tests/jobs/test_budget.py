"""Profiles, budgets and objectives, on real solves. Whether a budget is kept is for the benchmarks."""

import json
import logging
import re
import time
from pathlib import Path

import pytest

import dso_branch
from dso_branch.errors import Failure
from dso_branch.evaluation.solving import load_native_code
from dso_branch.instances import sources
from dso_branch.jobs.budget import Budget
from dso_branch.jobs.runs import Run
from dso_branch.runtime import progress
from dso_branch.settings.loading import load_settings
from dso_branch.solver.rule_files import load_rule
from tests.support import models
from tests.support.small_runs import SEARCH, TINY, TINY_FLAGS, flags_of

SMALL = SEARCH | {"collect.train_samples": 30, "search.iterations": 2, "tune.enabled": True, "jobs": 2}
PARTS = {"branching", "lp", "separation", "heuristics", "presolving", "other"}


@pytest.fixture(autouse=True, scope="module")
def compiled():
    """Compiling would use up these short budgets."""
    load_native_code()


@pytest.mark.parametrize(("given", "seconds"), [("90s", 90), ("40m", 2400), ("1.5H", 5400), ("75", 75), (75, 75)])
def test_ways_to_write_a_budget(given, seconds):
    assert load_settings(None, {"budget": given}).budget == seconds
    assert load_settings(None, {"budget": progress.duration(seconds)}).budget == seconds


def test_a_profile_blames_the_part_that_runs_and_not_one_that_is_off(cli):
    flags = ["--instance", "cauctions", "--budget", "5m", "--jobs", 1, *TINY_FLAGS[:4]]
    usual = json.loads(cli("profile", *flags, "--json")[1])
    assert usual["shares"].keys() == PARTS and sum(usual["shares"].values()) == pytest.approx(1)
    assert usual["tune_scip"] and usual["dearest_separators"] and not usual["only_bounds"]
    with open("lean.set", "w") as file:
        file.write("emphasis: heuristics off\nemphasis: separating off\nemphasis: presolving off\n")
    lean = json.loads(cli("profile", *flags, "--scip", "lean.set", "--json")[1])
    assert (
        not lean["tune_scip"] and not lean["dearest_heuristics"] and "--scip default --scip lean.set" in lean["command"]
    )
    assert lean["branching_ceiling"] > usual["branching_ceiling"] >= 1


def test_a_profile_of_solves_that_do_not_finish_says_what_is_only_a_bound(cli):
    code, out, _ = cli("profile", "--instance", "setcover", "--set", "collect.size=hard", "--budget", 4, "--jobs", 1)
    assert code == 0 and all(words in out for words in ("at least", "lower bounds", "--objective gap --time-limit"))


def test_a_budget_that_can_prove_nothing_is_refused_and_the_one_that_it_names_goes_on(cli, tmp_path):
    slow = SMALL | {"tune.enabled": False}
    code, _, err = cli("train", "--instance", "cauctions", "--out", "run", "--budget", 0.5, *flags_of(slow))
    assert code == 2 and not (tmp_path / "samples" / "cauctions").exists()
    command = re.search(r"too short to prove a gain.*`dso-branch (train --resume run --budget \w+)`", err)[1]
    code, _, err = cli(*command.split())
    assert code == 0 and "Plan for the" in err and (tmp_path / "run/rule.json").exists()


@pytest.mark.parametrize("objective", ["gap", "integral"])
def test_a_tuning_for_a_time_limit_is_judged_and_later_evaluated_by_its_objective(cli, tmp_path, objective):
    settings = {"collect.dimensions": {"items": 60, "bids": 300}, "jobs": 2, "tune.seconds": 10, "trial_solves": 2}
    lean = {"separating/maxroundsroot": 0, "presolving/maxrounds": 0, "limits/nodes": 2}
    aim = {"objective": objective, "time_limit": 30, "scip": lean, "settings": settings}
    summary = dso_branch.tune("slack", "cauctions", out=tmp_path / "run", **aim)
    own = summary["check"]["policies"][-1]
    assert (
        summary["check"]["objective"] == objective and own["aim"]["value"] > 0 and "a factor of" in summary["verdict"]
    )
    code, out, _ = cli("evaluate", "run", "--instance", "cauctions", "--count", 1, "--out", "later")
    assert (
        code == 0
        and "best objective" in out
        and json.loads((tmp_path / "later/results.json").read_text())["time_limit"] == 30
    )
    assert cli("report", "later")[0] == 0 and "`" not in (tmp_path / "later/report.html").read_text()


def test_a_whole_job_under_a_budget_and_its_report(cli, tmp_path):
    flags = ["--instance", "cauctions", "--tune-scip", "--budget", "45s", "--out", "run", *flags_of(SMALL)]
    assert cli("train", *flags, "--pause-after", 1)[0] == cli("report", "run")[0] == 0
    assert "This run is paused, in its search" in (tmp_path / "run/report.html").read_text()
    code, out, _ = cli("train", "--resume", "run")
    summary = json.loads((tmp_path / "run/summary.json").read_text())
    assert (
        code == 0
        and summary["check"]["cases"] >= 5
        and {"parameters", "collection", "tuning"} <= summary["plan"].keys()
    )
    assert summary["check"]["time_limit"] == summary["plan"]["check_limit"]
    assert summary["plan"]["tuning"] + summary["parameter_race"]["seconds"] < 45 and out.splitlines()[-1].startswith(
        "Next: "
    )
    assert cli("report", "run")[0] == 0
    page, advice = (tmp_path / "run/report.html").read_text(), out.splitlines()[-2].partition(".")[0]
    assert advice in page.replace("&#39;", "'") and "Where the time goes" in page and "30 training and 12" in page


def test_there_is_no_search_on_a_handful_of_samples(tmp_path, caplog):
    settings = {name: value for name, value in SMALL.items() if name not in TINY} | {"tune.enabled": False}
    settings |= {"collect.per_instance": 1, "collect.train_samples": 1000}

    def build(number):
        (model := models.mixed(number)).setParam("limits/nodes", 1)
        return model

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sources, "_SOLVES_OF_FEW_FILES", 3)
        patch.setattr(sources, "_SEEDS_PER_FILE", 3)
        summary = dso_branch.train(build, count=3, out=tmp_path / "run", samples=tmp_path, settings=settings)
    assert "too few to search on" in caplog.text
    released = json.loads((Path(__file__).parents[1] / "stored/version-1/run/summary.json").read_text())["search"]
    assert summary["search"].keys() >= released.keys() and summary["search"]["iterations"] == 0
    assert load_rule(tmp_path / "run").formula == load_rule("general").formula


@pytest.mark.parametrize("ending", [KeyboardInterrupt, Failure])
def test_the_time_of_a_stopped_command_counts_against_the_budget(tmp_path, ending):
    run, settings = Run.new(tmp_path, "training", ["setcover"]), load_settings(None, {"budget": 100})
    Budget(run, settings, time.monotonic(), ["search"])
    with pytest.raises(ending), run.working():
        time.sleep(0.2)
        run.begin("search")
        assert Run.open(tmp_path).get("seconds") >= 0.2  # what a kill would leave
        time.sleep(0.2)
        raise ending
    assert Budget(Run.open(tmp_path), settings, time.monotonic(), ["search"]).left <= 99.6


@pytest.mark.parametrize(
    ("spent", "solve", "rows", "workers", "limit"),
    [
        (5000, 10, 2, 2, 200),  # eight solves in a row share 1,000 s and the 600 s that the job may run over
        (5000, 10, 3, 2, 133),  # twelve do
        (5000, 10, 2, 16, 600),  # a case that begins at the deadline has those 600 s
        (0, 10, 3, 2, 300),  # for two solves in a row
        (5000, 400, 2, 2, 820),  # usual solves must finish
    ],
)
def test_the_final_checks_limit_fits_the_budget_and_outlasts_a_resume(tmp_path, spent, solve, rows, workers, limit):
    run, settings = Run.new(tmp_path, "training", ["setcover"]), load_settings(None, {"budget": 6000})
    run.note(status="running", first_solves={"seconds": solve})
    given = Budget(run, settings, time.monotonic() - spent, ["tuning"]).check_limit(rows, workers)
    assert given == pytest.approx(limit, abs=5)
    assert Budget(Run.open(tmp_path), settings, time.monotonic() - 9000, ["tuning"]).check_limit(rows, 1) == given


@pytest.mark.parametrize(("total", "collection", "practice"), [(1240, 16 / 70, 34 / 52), (540, 30 / 70, 0)])
def test_a_practice_that_has_no_room_takes_nothing_from_the_collection(tmp_path, total, collection, practice):
    """The check keeps 240 s. Eight models need 160 s, which 34 parts of 70 give at the larger budget only."""
    run, settings = Run.new(tmp_path, "training", ["setcover"]), load_settings(None, {"budget": total})
    run.note(status="running", first_solves={"seconds": 10, "workers": 1})
    budget = Budget(run, settings, time.monotonic(), ["collection", "search", "practice", "tuning"])
    shares = [budget.seconds(stage, 0) / (total - 240) for stage in ("collection", "practice")]
    assert shares == pytest.approx([collection, practice], abs=0.02)


def test_a_file_is_read_when_it_is_needed_and_still_before_any_worker_gets_it(tmp_path):
    files = {}
    for number in range(12):
        files[str(number)] = tmp_path / f"{number}.lp"
        files[str(number)].write_text(f"Maximize\n x\nSubject To\n x <= {'3,5' if number == 11 else 3}\nEnd\n")
    sources.check_files(split := sources.FileSplit(files))
    with pytest.raises(dso_branch.UserError, match=r"Line 4 of .*11\.lp"):
        split[11]


def test_a_silent_job_shows_signs_of_life_to_a_program_without_logging(monkeypatch, capfd):
    monkeypatch.setattr(progress, "BETWEEN_LINES", 0.1)
    monkeypatch.setattr(progress.log, "handlers", [])
    monkeypatch.setattr(progress.log, "propagate", False)
    progress.log.setLevel(logging.NOTSET)
    seen = ""
    with progress.progress_bar("Counting", 9) as update:
        update(4, "sheep")
        for _ in range(600):
            if (seen := seen + capfd.readouterr().err).count("Counting: 4/9 sheep") < 2:
                time.sleep(0.05)
    assert seen.count("Counting: 4/9 sheep") >= 2 and not progress.log.handlers


@pytest.mark.parametrize("command", ["evaluate", "tune"])
def test_differing_optima_fail_an_evaluation_and_give_a_run_its_verdict(cli, command):
    few = flags_of({"evaluate.count": 1, "tune.seconds": 0.1, "tune.time_limit": 60, "trial_solves": 1, "jobs": 1})
    arguments = [command, "slack", "--instance", "cauctions", "--out", "out", *TINY_FLAGS, *few]
    assert cli(*arguments)[0] == 0
    solve = json.loads((path := next(Path("out").rglob("solves/*.json"))).read_text())
    solve["outcome"]["objective"] *= 1.01
    path.write_text(json.dumps(solve))
    code, out, err = cli(*arguments)
    if command == "evaluate":
        assert code == 1 and "The optima differ in 1 of 1 case" in err and "results.csv" in err
    else:
        assert code == 0 and "Keep SCIP's default. " in out and "The optima differ" in out and "evaluate" not in out

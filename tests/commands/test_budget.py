"""Profiles, budgets and objectives, on real solves. Whether a budget is kept is for the benchmarks."""

import json
import logging
import re
import shutil
import time
from pathlib import Path

import numpy as np
import pytest

import dso_branch
from dso_branch.errors import Failure
from dso_branch.evaluation.solving import load_native_code
from dso_branch.instances import sources
from dso_branch.instances.reading.files import content_hash
from dso_branch.runs.run import Run
from dso_branch.runtime import deadline, progress
from dso_branch.settings.loading import load_settings
from dso_branch.solver import stock
from dso_branch.solver.rule import Rule
from dso_branch.solver.rule_files import load_rule
from dso_branch.steps import contenders
from dso_branch.steps.collection import Collected
from dso_branch.steps.parameters import FirstRace
from dso_branch.tuning.race import Findings
from tests.support import models
from tests.support.clock import counting_solves, time_for
from tests.support.small_runs import SEARCH, TINY, TINY_FLAGS, collected, flags_of

SMALL = SEARCH | {"collect.train_samples": 30, "search.iterations": 2, "tune.enabled": True, "jobs": 2}
FEW = ["--scip", "papers", "--scip", "separating/maxroundsroot=0"]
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
    assert code == 0 and all(words in out for words in ("at least", "perhaps more", "--objective gap --time-limit"))


def tuned(cli, *flags):
    code, out, err = cli("tune", "frac_product", "--instance", "models", "--out", "run", "--jobs", 1, "--json", *flags)
    return json.loads(out) if code == 0 else err


def write_knapsacks(folder, numbers, items=18, rows=3):
    Path(folder).mkdir(parents=True, exist_ok=True)
    for number in numbers:
        weights = np.random.default_rng(number).integers(1, 1000, (rows, items))
        terms = [" + ".join(f"{w} x{j}" for j, w in enumerate(row)) for row in (weights.sum(0) // rows + 300, *weights)]
        limits = "".join(f" {text} <= {row.sum() // 2}\n" for text, row in zip(terms[1:], weights, strict=True))
        names = " ".join(f"x{j}" for j in range(items))
        Path(folder, f"{number}.lp").write_text(f"Maximize\n {terms[0]}\nSubject To\n{limits}Binary\n {names}\nEnd\n")


def test_a_budget_is_refused_only_if_no_model_ends_and_other_parameters_are_timed_anew(cli):
    write_knapsacks("models", range(10), 250, 30)
    refusal = tuned(cli, "--budget", 1)
    assert re.search(r"too short to prove a gain: SCIP finished none of \d models.*--out run --budget \d+[sm]", refusal)
    assert tuned(cli, "--budget", 1, "--scip", "limits/gap=0.5")["first_solves"]["finished"]


def test_a_hard_test_model_is_stopped_by_the_budget_and_not_by_the_users_limit(cli):
    write_knapsacks("models/train", range(5))
    write_knapsacks("models/test", [5, 6])
    write_knapsacks("models/test", [7], 250, 30)
    check = tuned(cli, "--budget", 4, "--time-limit", 600, "--set", "trial_solves=3", *FEW)["check"]
    assert {solve["instance"] for solve in check["solves"] if solve["status"] == "timelimit"} == {"7.lp"}
    assert check["time_limit"] < (4 + 30) / 3


@counting_solves()
def test_the_same_tuning_solves_nothing_a_longer_one_nothing_twice_and_other_models_are_raced_anew(cli):
    def solved():
        batches = [json.loads(path.read_text()) for path in Path("run/history").iterdir()]
        pairs = ((batch, *pair) for batch in batches for pair in zip(batch["rules"], batch["solves"], strict=False))
        return [(each["key"], str(rule)) for each, rule, solve in pairs if solve["outcome"]["status"] == "optimal"]

    for split, numbers in (("train", [0]), ("valid", range(1, 5)), ("test", [5])):
        write_knapsacks(f"models/{split}", numbers)
    flags = ["--set", "trial_solves=1", *FEW]
    first, before = tuned(cli, "--seconds", time_for(20), *flags), solved()
    assert tuned(cli, "--seconds", time_for(20), *flags)["check"] == first["check"] and solved() == before
    tuned(cli, "--seconds", time_for(25), *flags)
    assert len(solved()) == len({*solved()}) >= len(before)
    shutil.rmtree("models/valid")
    write_knapsacks("models/valid", range(6, 10))
    keys = {key for key, _ in solved()}
    assert (
        tuned(cli, "--seconds", time_for(25), *flags)["tuning"] != first["tuning"]
        and {key for key, _ in solved()} > keys
    )


def test_reading_that_would_use_up_the_budget_is_refused_before_anything_is_written(cli, monkeypatch):
    write_knapsacks("models", range(50, 55))
    monkeypatch.setattr(deadline, "_LEAST", 0)
    assert "Reading the models has taken half of the budget" in tuned(cli, "--budget", 1e-4)
    with pytest.raises(dso_branch.UserError, match="Building the models has taken half"):
        dso_branch.train(models.mixed, budget=1e-4)
    assert not Path("run").exists()


def test_a_job_waits_for_anothers_samples_only_as_long_as_its_budget_allows_and_then_goes_on(cli):
    flags = ["--instance", "cauctions", *flags_of(SMALL | {"tune.enabled": False})]
    store = collected(Path("samples"), SMALL, splits=["train"])["train"].store
    with store.writing():
        code, _, err = cli("train", "--out", "run", "--budget", 3, *flags)
    assert code == 2 and "no more time to wait" in err and cli("train", "--resume", "run", "--budget", 30)[0] == 0


@pytest.mark.parametrize("objective", ["gap", "integral"])
def test_a_tuning_for_a_time_limit_is_judged_and_later_evaluated_by_its_objective(cli, tmp_path, objective):
    settings = {"collect.dimensions": {"items": 60, "bids": 300}, "jobs": 2, "tune.seconds": 10, "trial_solves": 2}
    settings["tune.stock_branching"] = False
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


@counting_solves()
def test_a_whole_job_under_a_budget_and_its_report(cli, tmp_path):
    flags = ["--instance", "cauctions", "--tune-scip", "--budget", time_for(200), "--out", "run"]
    flags += flags_of(SMALL | {"tune.stock_branching": True, "practice.enabled": False})
    assert cli("train", *flags, "--pause-after", 1)[0] == cli("report", "run")[0] == 0
    assert "This run is paused, at the step search" in (tmp_path / "run/report.html").read_text()
    code, out, err = cli("train", "--resume", "run")
    summary = json.loads((tmp_path / "run/summary.json").read_text())
    assert code == 0 and summary["check"]["cases"] >= 5 and out.splitlines()[-1].startswith("Next: ")
    assert [*summary["plan"]["given"]] == [*summary["plan"]["planned"]]
    assert sum(summary["plan"]["planned"].values()) < time_for(200)
    assert "Step 5 of 7, racing the best rules, for up to" in err and "Plan:" not in err
    assert cli("report", "run")[0] == 0
    page, advice = (tmp_path / "run/report.html").read_text(), out.splitlines()[-2].partition(".")[0]
    assert advice in page.replace("&#39;", "'") and "Where the time goes" in page and "30 training and 12" in page
    first_screen = page[: page.index("Where it branches")]
    assert all(words in first_screen for words in ("Speed-up", "Worst case", "What changes in SCIP", "Branching."))
    assert summary["check"]["policies"][-1]["worst"]["instance"] in first_screen
    assert "From short to long" in page or not summary["formula"]  # on such small trees, SCIP's own branching may win
    assert all(sum(shares.values()) == pytest.approx(1) for shares in summary["branched_on"].values())
    assert "The race tried these changes" in err and "What was tried" in page and summary["time_spent"]
    assert all(f"{pair['instance'][-30:]}: SCIP" in page for pair in summary["time_spent"])


def test_a_budget_that_could_prove_no_formula_goes_to_the_race(cli):
    write_knapsacks("models", range(10), 250, 30)
    flags = ["--tune-scip", "--objective", "gap", "--time-limit", 1, "--budget", 25, "--jobs", 1, "--json"]
    code, out, err = cli("train", "--instance", "models", "--out", "run", "--set", "trial_solves=2", *flags)
    summary = json.loads(out)
    assert code == 0 and "too few solves left to prove a formula" in err and not [*Path().glob("samples/*/*")]
    assert summary["formula"] is None and summary["plan"]["given"]["tuning"][1] > summary["plan"]["planned"]["tuning"]


def test_a_borrowed_formula_has_to_beat_the_parameters_that_won(tmp_path):
    run = Run.new(tmp_path, "training", ["cauctions"])
    won = Rule(parameters={"separating": "off", **stock.RULES[stock.PSCOST]})
    run.note(FirstRace(parameter_race=Findings(rule=won.definition, compared=True)))
    run.note(Collected(few_samples=1))
    first, *others = contenders.of_training(run, load_settings(None, {"tune.scip": True}), [])
    assert first == won and others[0].formula == load_rule("general").formula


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
    assert 0 < summary["few_samples"] < 25 and summary["search"] is None
    assert load_rule(tmp_path / "run").formula == load_rule("general").formula


@pytest.mark.parametrize("ending", [KeyboardInterrupt, Failure])
def test_the_time_of_a_stopped_command_counts_against_the_budget(tmp_path, ending):
    run = Run.new(tmp_path, "training", ["setcover"])
    with pytest.raises(ending), run.working(time.monotonic() - 10):
        assert Run.open(tmp_path).seconds >= 10  # what a kill would leave
        time.sleep(0.2)
        raise ending
    with (again := Run.open(tmp_path)).working(time.monotonic() - 5):
        assert again.seconds - again.summary.plan.began >= 15.2


def test_a_file_is_read_when_it_is_needed_and_still_before_any_worker_gets_it(tmp_path):
    files = {}
    for number in range(12):
        path = tmp_path / f"{number}.lp"
        path.write_text(f"Maximize\n {number + 1} x\nSubject To\n x <= {'3,5' if number == 11 else 3}\nEnd\n")
        files[content_hash(path)] = path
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
            if (seen := seen + capfd.readouterr().err).count("Counting: 4 of 9 (sheep)") < 2:
                time.sleep(0.05)
    assert seen.count("Counting: 4 of 9 (sheep)") >= 2 and not progress.log.handlers


@pytest.mark.parametrize("command", ["evaluate", "tune"])
def test_differing_optima_fail_an_evaluation_and_give_a_run_its_verdict(cli, command):
    few = flags_of({"evaluate.count": 1, "tune.seconds": 0.1, "tune.time_limit": 60, "trial_solves": 1, "jobs": 1})
    arguments = [command, "slack", "--instance", "cauctions", "--out", "out", *TINY_FLAGS, *few]
    assert cli(*arguments)[0] == 0
    solve = json.loads((path := next(Path("out").rglob("solves/*.json"))).read_text())
    solve["outcome"]["objective"] *= 1.01
    path.write_text(json.dumps(solve))
    code, out, err = cli(*arguments, *["--set", "tune.seconds=0.2"] * (command == "tune"))
    if command == "evaluate":
        assert code == 1 and "The optima differ in 1 of 1 case" in err and "results.csv" in err
    else:
        assert code == 0 and "Keep SCIP's default. " in out and "The optima differ" in out and "evaluate" not in out


def test_a_resumed_runs_rule_names_no_absolute_path(cli, tmp_path):
    write_knapsacks("models", range(10), 25, 3)
    settings = {name: value for name, value in SMALL.items() if not name.startswith("collect.dimensions")}
    settings |= {"practice.enabled": False, "tune.seconds": 2, "trial_solves": 2, "jobs": 1}
    assert cli("train", "--instance", "models", "--out", "run", *flags_of(settings))[0] == 0
    summary = json.loads((file := tmp_path / "run/summary.json").read_text())
    summary["finished"].remove("promotion")
    summary["tuning"]["compared"] = True  # however few solves this machine had time for
    file.write_text(json.dumps(summary))
    assert cli("train", "--resume", "run")[0] == 0
    rule = (tmp_path / "run/rule.json").read_text()
    assert json.loads(rule)["origin"]["tuned_on"] == ["models"] and str(tmp_path) not in rule

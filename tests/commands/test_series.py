"""`train --tune-scip` on a series: what it remembers, what it checks on, and what it writes."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

import dso_branch
from dso_branch.data.source import Source
from dso_branch.instances.reading.files import content_hash, read_model
from dso_branch.instances.series import natural
from dso_branch.solver import presets
from dso_branch.solver.features.catalogue import PAST
from dso_branch.solver.memory.solves import Memory, past_of
from dso_branch.solver.rule import Rule, parse
from dso_branch.solver.rule_files import load_rule
from tests.support.clock import counting_solves, time_for
from tests.support.series import LEAN, day, saved, write_days

SMALL = {"sites": 8, "customers": 16}
QUICK = {"jobs": 1, "practice.enabled": False, "search.seconds": 1, "collect.budget_seconds": 5, "tune.seconds": 20}


def names(files):
    return [path.name for path in files.values()]


def days(*numbers):
    return [f"day{number}.mps" for number in numbers]


def test_the_last_files_in_natural_order_are_the_test_files_and_earlier_ones_are_remembered(tmp_path):
    source = Source.load(str(write_days(tmp_path, range(1, 12), **SMALL)), {"tune.scip": True})
    assert {*names(source.split("test").files)} == {*days(10, 11)}
    assert names(source.to_remember(3)) == days(7, 8, 9)
    for layer in ({}, {"tune.scip": True, "tune.memory": False}):
        other = Source.load(str(tmp_path), layer)
        assert not other.is_series and [*other.split("test").files] == sorted(map(content_hash, tmp_path.iterdir()))[:2]


def test_with_a_test_folder_only_files_before_it_are_remembered_unless_it_is_numbered_on_its_own(tmp_path):
    write_days(tmp_path, [2, 3, 4, 6, 8], **SMALL)
    write_days(tmp_path / "test", [5, 7], **SMALL)
    assert names(Source.load(str(tmp_path), {"tune.scip": True}).to_remember(9)) == days(2, 3, 4)
    write_days(tmp_path / "test", [1], **SMALL)
    assert names(Source.load(str(tmp_path), {"tune.scip": True}).to_remember(9)) == days(2, 3, 4, 6, 8)


def test_models_with_names_of_their_own_are_no_series(tmp_path):
    for number in range(4):
        write_days(tmp_path, [number], sites=8, customers=0, prefix=f"site{number}")
    assert not Source.load(str(tmp_path), {"tune.scip": True}).is_series


def test_models_that_share_only_their_names_leave_no_memory(tmp_path, cli):
    assert (
        cli(
            "generate",
            "--instance",
            "cauctions",
            "--count",
            12,
            "--set",
            "collect.dimensions={items: 30, bids: 150}",
            "--out",
            "in",
        )[0]
        == 0
    )
    result = dso_branch.train("in", tune_scip=True, out="run", settings=QUICK | {"tune.seconds": 8})
    assert "memory" in result["finished"] and not result["remembered"] and "hints" not in result["rule"]
    assert not (tmp_path / "run" / "memory.npz").exists()


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """Its solves stop at a gap that the memory reaches at the root. The user has no heuristics, and keeps the cuts."""
    home = tmp_path_factory.mktemp("series")
    write_days(home / "days", range(1, 41))
    scip = {name: -1 for name in day(1).getParams() if name.startswith("heuristics/") and name.endswith("/freq")}
    scip = scip | {"heuristics/completesol/freq": 0, "limits/gap": 0.06}
    scip |= presets.expanded({"separating": "aggressive"}) | {
        "separating/maxrounds": -1,
        "separating/maxroundsroot": -1,
    }
    settings = QUICK | {"tune.seconds": time_for(200)}
    # How often so short a first race solves its winner is a matter of chance.
    with counting_solves(), pytest.MonkeyPatch.context() as patch:
        patch.setattr("dso_branch.steps.parameters.FEWEST", 1)
        result = dso_branch.train(
            home / "days", tune_scip=True, out=home / "run", samples=home / "samples", scip=scip, settings=settings
        )
    return home, result


def test_the_memory_wins_and_the_check_remembers_only_earlier_files(run):
    home, result = run
    memory, checked = load_rule(home / "run").memory, {solve["instance"] for solve in result["check"]["solves"]}
    assert result["rule"]["hints"] and checked == {*days(*range(31, 41))}
    assert [past.model for past in memory.solves] == result["remembered"] == days(*range(31 - len(memory.solves), 31))
    assert "memory" in result["verdict"]


def test_where_most_solves_end_at_the_root_the_time_goes_to_the_race(run):
    home, result = run
    assert result["ends_at_root"] and not result["chosen_samples"] and not [*(home / "samples").glob("*/*")]
    assert result["tuning"]["compared"]


def test_no_rule_file_or_report_holds_the_memory(run, tmp_path):
    copy = shutil.copytree(run[0] / "run", tmp_path / "run")
    page = dso_branch.report(copy).read_text("utf-8")
    Memory.of([]).save(copy / "memory.npz")
    assert dso_branch.report(copy).read_text("utf-8") == page and "<strong>Memory.</strong>" in page
    assert json.loads((copy / "rule.json").read_text()).keys() <= {
        "format",
        "version",
        "policy",
        "origin",
        *run[1]["rule"],
    }


def test_tune_takes_the_memory_into_its_new_folder(run, tmp_path):
    home = run[0]
    result = dso_branch.tune(home / "run", home / "days", out=tmp_path / "new", settings={"jobs": 1, "tune.seconds": 6})
    assert (tmp_path / "new" / "memory.npz").read_bytes() == (home / "run" / "memory.npz").read_bytes()
    assert {solve["instance"] for solve in result["check"]["solves"]} <= {*days(*range(31, 41))}


def test_an_evaluation_gives_the_three_parts_apart(run, tmp_path):
    own = replace(load_rule(run[0] / "run"), formula=parse("past_score + past_distance"), parameters=LEAN)
    folder = saved(tmp_path / "rule", replace(own, hints=("starts",)))
    models = write_days(tmp_path / "days", range(50, 53))
    result = dso_branch.evaluate(folder, models, out=tmp_path / "out", settings={"jobs": 1, "evaluate.split": "all"})
    rows = {each["name"].removeprefix(str(folder)): each for each in result["policies"]}
    assert [*rows][:3] == ["relpscost", ", parameters only", ", parameters and memory"]
    parts, seconds = rows[""]["parts"], [each["seconds"] for each in rows.values()]
    assert parts["parameters"]["speedup"] == pytest.approx(seconds[0] / seconds[1])
    assert parts["memory"]["speedup"] == pytest.approx(seconds[1] / seconds[2])
    assert parts["formula"]["speedup"] == pytest.approx(min(seconds[2:-1]) / seconds[-1])
    assert all(
        f"Its {part} " in rows[""]["verdict"] for part in ("parameters alone give", "memory gives", "formula gives")
    )
    assert "The memory&#39;s part" in dso_branch.report(result).read_text("utf-8")


def test_a_search_on_a_series_sees_the_past_features(tmp_path, cli):
    folder = write_days(tmp_path / "days", range(1, 21))
    settings = QUICK | {"tune.enabled": False, "trial_solves": 0, "tune.seconds": 10, "language.features": list(PAST)}
    settings |= {"collect.budget_seconds": 120, "collect.train_samples": 40, "collect.valid_samples": 10}
    settings |= {"collect.test_samples": 10}
    result = dso_branch.train(
        folder,
        tune_scip=True,
        out=tmp_path / "run",
        samples=tmp_path / "samples",
        scip={"separating/maxroundsroot": 0},
        settings=settings,
    )
    assert {*parse(result["formula"]).features} <= {*PAST}
    handle = dso_branch.attach(model := day(30), result["run"])
    model.optimize()
    assert handle.memory.matched == 300
    assert cli("test", result["run"], "--instance", folder, "--samples", tmp_path / "samples")[0] == 0
    assert "reads a memory" in cli("test", "past_mean", "--instance", folder, "--set", "collect.test_samples=2")[2]


@pytest.fixture
def as_is(tmp_path, monkeypatch):
    """A run that has seen days 1 to 8, and remembers their solutions."""
    monkeypatch.chdir(tmp_path)
    solves = []
    for path in sorted(write_days(tmp_path / "days", range(1, 11), **SMALL).iterdir(), key=natural)[:8]:
        (model := read_model(path)).optimize()
        solves.append(past_of(model, path.name, content_hash(path)))
    given = saved(tmp_path / "given", Rule(hints=("starts",), memory=Memory.of(solves)))
    brief = {"jobs": 1, "trial_solves": 0, "tune.seconds": 1}
    dso_branch.tune(given, tmp_path / "days", as_is=True, tune_scip=True, out="run", settings=brief)
    return tmp_path / "run"


@pytest.mark.parametrize("entry", ["", "rule.json"])
def test_a_model_in_another_file_is_neither_a_test_model_nor_in_its_own_memory(as_is, entry, caplog):
    def first_solutions(models, **settings):
        settings |= {"jobs": 1, "evaluate.baselines": []}
        result = dso_branch.evaluate(as_is / entry, models, scip={"limits/bestsol": 1}, settings=settings)
        own = (each for each in result["solves"] if each["policy"] == result["policies"][-1]["name"])
        return {Path(each["instance"]).stem: round(each["objective"]) for each in own}

    every_file, again = {"evaluate.split": "all"}, Path("again")
    expected = first_solutions("days", **every_file)
    again.mkdir()
    for path in Path("days").iterdir():
        (again / path.name).write_text("* saved again\n" + path.read_text())
    shutil.rmtree("days")
    assert first_solutions("again").keys() == {"day9", "day10"}
    caplog.clear()
    assert first_solutions("again", **every_file) == expected and "tuned on 8 of these models" in caplog.text


def test_a_rules_file_names_no_folder_of_this_machine(as_is, cli, tmp_path):
    flags = ["--instance", tmp_path / "days", f"--out={tmp_path}/second", "--seconds", 1, "--jobs", 1]
    assert cli("tune", as_is, "--as-is", *flags, "--set", "trial_solves=0")[0] == 0
    load_rule("second").noting(instances=[str(tmp_path / "days")], tuned_on=[str(tmp_path / "days")]).save(
        Path("r.json")
    )
    assert not any(tmp_path.name in Path(file).read_text() for file in ("second/rule.json", "r.json"))
    origin = load_rule("r.json").origin
    assert (
        origin.instances == origin.tuned_on == ["days"]
        and " run --as-is --instance days --out=second " in origin.commands[-1]
    )

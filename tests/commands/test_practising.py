"""Practice as a part of `train`, on real solves."""

import json
import re
import shutil
from dataclasses import replace
from unittest import mock

import numpy as np
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from dso_branch.commands import training
from dso_branch.data.pooling import spread_of
from dso_branch.data.source import Source
from dso_branch.data.store import Store
from dso_branch.evaluation.cases import case_stream
from dso_branch.formula.simplification import essential
from dso_branch.runs.run import Run
from dso_branch.search import checkpoints
from dso_branch.search.finalists import Finalists
from dso_branch.solver.rule import Rule, parse
from dso_branch.solver.rule_files import load_rule
from dso_branch.steps import practice, teacher
from tests.support.clock import counting_solves, time_for
from tests.support.rules import outcome
from tests.support.small_runs import SEARCH

SETTINGS = SEARCH | {"search.iterations": 4, "practice.enabled": True}


@pytest.fixture(scope="module", autouse=True)
def small_practice():
    with (
        mock.patch.multiple(practice, CASES=6, NODES=(20, 20), WHOLE_SOLVES=10**9, CHECKPOINT_SECONDS=0),
        mock.patch("dso_branch.search.practice.FORMULAS", 3),
    ):
        yield


def batches_of(folder):
    return [json.loads(path.read_text()) for path in sorted(folder.glob("history/*"))]


@pytest.fixture(scope="module")
def finished(samples, tmp_path_factory):
    run = tmp_path_factory.mktemp("practice") / "run"
    training.train(["cauctions"], [SETTINGS], samples, run)
    return run


@pytest.fixture
def run(finished, tmp_path):
    return shutil.copytree(finished, tmp_path / "run")


def folder_of(run):
    (folder,) = (run / "practice").iterdir()
    return folder


def first_readable(practised, run):
    formulas = [essential(parse(each["formula"])) for each in practised]
    formulas += [entry.formula for entry in reversed(Finalists.load(run).ladder)]
    return next(each for each in formulas if len(each) <= 12)


def test_it_solves_training_instances_and_its_best_formula_becomes_the_rule(run):
    batches, summary = batches_of(folder_of(run)), Run.open(run).summary
    split, practised = Source.load("cauctions", SETTINGS).split("train"), summary.practice["formulas"]
    assert [batch["instance"] for batch in batches] == [split[index].name for index in range(6)]
    assert batches[0]["rules"][0]["formula"] == summary.search["formula"]
    solved = {rule["formula"] for batch in batches for rule in batch["rules"]}
    assert len(solved) > 3 and solved >= {each["formula"] for each in practised}
    rule = load_rule(run)
    assert rule.formula == first_readable(practised, run) and summary.search["formula"] in rule.origin.contenders


@pytest.mark.parametrize(("pays", "cases"), [(99, range(2, 9)), (0, [12])])
def test_one_that_gains_nothing_passes_its_time_on(run, monkeypatch, pays, cases):
    for name, value in (("CASES", 12), ("PAYS", pays), ("FEWEST_CASES", 2)):
        monkeypatch.setattr(practice, name, value)
    training.resume(run, [{"practice.seconds": 500}])
    assert len(batches_of(folder_of(run))) in cases


def test_a_resume_keeps_the_solves_and_the_agent_and_draws_each_point_once(run, cli, monkeypatch):
    folder = folder_of(run)
    before, iterations = batches_of(folder), checkpoints.latest_checkpoint(folder)["iteration"]
    monkeypatch.setattr(practice, "CASES", 10)
    monkeypatch.setattr(practice, "PAYS", 0)
    found = json.loads(cli("train", "--resume", run, "--set", "practice.seconds=500", "--json")[1])["practice"]
    batches = batches_of(folder)
    assert batches[:6] == before and [batch["case"] for batch in batches[6:]] == [6, 7, 8, 9]
    # Two cases have proposals, from one draw or two, and the last two are finals.
    assert iterations + 4 <= checkpoints.latest_checkpoint(folder)["iteration"] <= iterations + 8
    points = EventAccumulator(str(folder)).Reload().Scalars("practice/estimated_speedup")
    assert [point.step for point in points] == [each["solves"] for each in found["curve"]] and len(points) > 1
    assert cli("report", run)[0] == 0 and "estimated speed-up over imitation" in (run / "report.html").read_text(
        "utf-8"
    )


@counting_solves()
def test_a_later_tuning_races_its_formulas_and_only_those_that_the_run_found(run, cli):
    summary = json.loads(cli("tune", run, "--seconds", time_for(20), "--jobs", 1, "--json")[1])
    raced = [rule["formula"] for batch in batches_of(run) for rule in batch["rules"] if rule["formula"]]
    assert raced[0] == str(first_readable(summary["practice"]["formulas"], run)) and len({*raced}) > 1
    found = [{*parse(each).features, "ps_score"} for each in load_rule(run).origin.contenders]
    assert all(any({*parse(each).features} <= features for features in found) for each in raced)


def test_without_it_the_rule_is_the_imitators_again(run):
    summary = training.resume(run, [{"practice.enabled": False}])
    assert summary["formula"] == summary["search"]["formula"] and not summary["practice"]


@pytest.mark.parametrize(
    ("changes", "practises", "depth"),
    [({}, True, -1), ({"rule.max_depth": 4}, True, 4), ({"practice.enabled": False}, False, 15)],
)
def test_a_run_that_tunes_practises_too_and_its_config_says_so(samples, tmp_path, changes, practises, depth):
    layers = [SEARCH, {"tune.enabled": True}, changes]
    training.train(["cauctions"], layers, samples, tmp_path / "run", training.Pause(iterations=1))
    config = Run.open(tmp_path / "run").config
    assert (config["practice.enabled"], config["rule.max_depth"]) == (practises, depth)


def test_descriptors_are_taken_from_all_over_the_samples_and_with_unscored_candidates(finished):
    chosen = Run.open(finished).summary.chosen_samples
    (part,) = chosen["train"]
    whole = Store.open(finished / part["store"]).load(part["selection"])
    nodes = spread_of(chosen, len(whole.scores) // 4 + 1, 1000)
    expected = whole.take(range(0, 200, 4))
    assert np.array_equal(nodes.values, expected.values) and np.isnan(nodes.scores).any()


@pytest.mark.slow
def test_short_solves_are_whole_ones_and_a_poor_teacher_gives_way_to_pscost(tmp_path, monkeypatch, cli):
    """The teacher here branches on the variable that is nearest to a whole number."""
    monkeypatch.setattr(teacher, "TEACHER", {"branching/leastinf/priority": 10**6})
    monkeypatch.setattr(practice, "WHOLE_SOLVES", 1)
    monkeypatch.setattr("dso_branch.search.practice.FORMULAS", 6)
    seconds = property(lambda run: 4.0 * len([*run.folder.glob("**/history/*.json")]))
    monkeypatch.setattr(Run, "seconds", seconds)
    settings = SETTINGS | {"collect.dimensions": {"items": 60, "bids": 250}, "collect.train_samples": 60}
    settings = {name: value for name, value in settings.items() if not name.startswith("collect.dimensions.")}
    settings |= {"tune.scip": True, "tune.seconds": 200, "practice.seconds": 90}
    summary = training.train(["cauctions"], [settings], tmp_path / "samples", tmp_path / "run")
    assert summary["teacher"] == "pscost" and summary["search"]["valid_top1"] == 1
    assert summary["practice"]["whole_solves"]
    batches = batches_of(folder_of(tmp_path / "run"))
    first, rule = batches[0]["solves"][0]["outcome"], Rule.from_definition(batches[0]["rules"][0])
    case = case_stream([Source.load("cauctions", settings)], "train")(0)
    assert (first["status"], first["nodes"]) == ("optimal", outcome(replace(case, time_limit=60), rule).nodes)
    assert cli("report", tmp_path / "run")[0] == 0
    assert re.search("teacher was pscost.*time of whole solves", (tmp_path / "run/report.html").read_text("utf-8"))

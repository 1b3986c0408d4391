"""Practice as a part of `train`, on real solves."""

import json
import shutil

import numpy as np
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from dso_branch.data.pooling import spread_of
from dso_branch.data.source import Source
from dso_branch.data.store import Store
from dso_branch.jobs import training
from dso_branch.jobs.runs import Run
from dso_branch.search import checkpoints
from dso_branch.solver.rule_files import load_rule
from dso_branch.tuning.journal import read_heats
from tests.support.small_runs import SEARCH

SETTINGS = SEARCH | {"search.iterations": 4, "practice.enabled": True, "practice.heats": 6, "practice.field": 3}
SETTINGS |= {"practice.nodes": 20}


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


def test_it_solves_training_instances_and_its_best_formula_becomes_the_rule(run):
    heats, summary = read_heats(folder_of(run)), Run.open(run)
    split = Source.load("cauctions", SETTINGS).split("train")
    assert [heat.instance for heat in heats] == [split[index].name for index in range(6)]
    assert str(heats[0].entrants[0].formula) == summary.get("search")["formula"]
    solved = {str(rule.formula) for heat in heats for rule in heat.entrants}
    assert len(solved) > 3 and summary.practised and solved >= set(summary.practised)
    rule = load_rule(run)
    assert str(rule.formula) == summary.practised[0] and summary.get("search")["formula"] in rule.origin.contenders[:2]


def test_a_resume_keeps_the_heats_and_the_agent_and_draws_each_point_once(run, cli):
    folder = folder_of(run)
    before, iterations = read_heats(folder), checkpoints.latest_checkpoint(folder)["iteration"]
    found = json.loads(cli("train", "--resume", run, "--set", "practice.heats=10", "--json")[1])["practice"]
    heats = read_heats(folder)
    assert heats[:6] == before and [heat.case for heat in heats[6:]] == [6, 7, 8, 9]
    # Two heats have proposals, from one draw or two, and the last two are finals.
    assert iterations + 4 <= checkpoints.latest_checkpoint(folder)["iteration"] <= iterations + 8
    points = EventAccumulator(str(folder)).Reload().Scalars("practice/estimated_speedup")
    assert [point.step for point in points] == [each["solves"] for each in found["curve"]] and len(points) > 1
    assert cli("report", run)[0] == 0 and "estimated speed-up over imitation" in (run / "report.html").read_text(
        "utf-8"
    )


def test_a_later_tuning_races_its_formulas_and_only_those_that_the_run_found(run, cli):
    summary = json.loads(cli("tune", run, "--seconds", 1, "--jobs", 1, "--json")[1])
    raced = [row["rule"]["formula"] for row in summary["tuning"]["formulas"] if row["rule"]]
    assert raced[0] == Run.open(run).practised[0] and set(raced) <= set(load_rule(run).origin.contenders)


def test_without_it_the_rule_is_the_imitators_again(run):
    summary = training.resume(run, [{"practice.enabled": False}])
    assert summary["formula"] == summary["search"]["formula"] and "practice" not in summary


@pytest.mark.parametrize(
    ("changes", "practises", "depth"),
    [({}, True, -1), ({"rule.max_depth": 4}, True, 4), ({"practice.enabled": False}, False, 15)],
)
def test_a_run_that_tunes_practises_too_and_its_config_says_so(samples, tmp_path, changes, practises, depth):
    layers = [SEARCH, {"tune.enabled": True}, changes]
    training.train(["cauctions"], layers, samples, tmp_path / "run", training.Pause(iterations=1))
    config = Run.open(tmp_path / "run").config
    assert (config["practice.enabled"], config["rule.max_depth"]) == (practises, depth)


def test_habits_are_taken_from_all_over_the_samples_and_with_unscored_candidates(finished):
    chosen = Run.open(finished).chosen_samples
    (part,) = chosen["train"]
    whole = Store.open(finished / part["store"]).load(part["selection"])
    nodes = spread_of(chosen, len(whole.scores) // 4 + 1, 1000)
    expected = whole.take(range(0, 200, 4))
    assert np.array_equal(nodes.values, expected.values) and np.isnan(nodes.scores).any()

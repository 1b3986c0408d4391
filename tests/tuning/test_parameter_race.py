"""The race of SCIP's parameters on a made-up solver, whose best parameters are known."""

from collections import Counter

import numpy as np
import pytest

from dso_branch.evaluation.objective import OBJECTIVES
from dso_branch.evaluation.outcome import Outcome
from dso_branch.evaluation.solving import Solve
from dso_branch.solver import presets
from dso_branch.solver.rule import Rule
from dso_branch.tuning.changes import changes
from dso_branch.tuning.journal import Heat
from dso_branch.tuning.parameter_race import ParameterRace

PLUGINS = {"heuristics/rens": 50.0, "heuristics/rounding": 1.0, "separating/gomory": 20.0, "separating/clique": 1.0}


def profile_under(carried):
    """RENS and Gomory cuts are a waste. Without rounding or clique cuts, the LPs take four times as long."""
    values = presets.expanded(carried)
    times = {name: seconds for name, seconds in PLUGINS.items() if values.get(f"{name}/freq") != -1}
    lp = 10.0 * 4 ** len({"heuristics/rounding", "separating/clique"} - times.keys())
    parts = {
        part: sum(s for name, s in times.items() if name.startswith(part)) for part in ("heuristics", "separating")
    }
    return times | parts | {"lp": lp, "total": lp + sum(times.values())}


def raced(seed, keep=(), optimum=lambda rule: 5.0, budget=2500):
    race, rng, solves = ParameterRace(Rule(), keep, 0, 1000), np.random.default_rng(seed), Counter()
    hardness = np.exp(rng.normal(0, 0.4, 99))
    while entry := race.propose(budget):
        (rule,) = entry.entrants
        profile = profile_under(rule.parameters)
        seconds = profile["total"] * hardness[entry.case] * np.exp(rng.normal(0, 0.08))
        outcome = Outcome("optimal", seconds, objective=optimum(rule), bound=optimum(rule), nodes=solves.total())
        if seconds > entry.time_limit:
            outcome = Outcome("timelimit", entry.time_limit, objective=9.0, bound=1.0, gap=8.0)
        race.record(Heat("parameters", entry.case, "m", [rule], [], [Solve(outcome, None, 0, profile)], 0))
        budget -= outcome.seconds
        solves[rule] += 1
    return race, solves


def test_the_wins_are_combined_and_the_default_is_solved_seldom():
    for seed in range(5):
        race, solves = raced(seed)
        assert profile_under(race.leader.parameters)["total"] == 12 and solves[Rule()] <= 3


def test_what_the_user_has_set_is_not_raced():
    race, solves = raced(0, keep=["separating/gomory/freq"])
    assert not any("separating/gomory/freq" in rule.parameters for rule in solves) and race.won


def test_a_change_that_alters_the_optimum_is_not_made(caplog):
    race, _ = raced(0, optimum=lambda rule: 5.0 if "separating/gomory" in profile_under(rule.parameters) else 6.0)
    assert profile_under(race.leader.parameters)["total"] == 32 and "That change is not made" in caplog.text


@pytest.mark.parametrize("carried", [{}, {"heuristics": "fast", "separating": "off", "conflict/enable": False}])
def test_every_lever_is_offered_and_none_changes_what_solved_means(carried):
    parts = ("heuristics", "separating", "presolving", "conflict", "branching/relpscost", "restarts", "lp", *PLUGINS)
    offered = changes(carried, dict.fromkeys(parts, 1.0) | {"total": 5.0}, ())
    touched = {
        name.split("/")[0] for change in offered for name in presets.expanded(presets.checked(change.parameters))
    }
    assert {"heuristics", "separating", "presolving", "conflict", "branching"} <= touched
    assert not touched & {"limits", "numerics", "exact", "lp"}


@pytest.mark.parametrize("objective", ["gap", "time"])
def test_at_the_users_limit_more_work_is_tried_too(objective):
    race, tried = ParameterRace(Rule(), (), 0, 20, OBJECTIVES[objective]), []
    while entry := race.propose(1000):
        (rule,) = entry.entrants
        best = 1.02 if rule.parameters.get("heuristics") == "aggressive" else 1.1
        outcome = Outcome("timelimit", 20.0, objective=best, bound=1.0, gap=best - 1)
        race.record(Heat("parameters", entry.case, "m", [rule], [], [Solve(outcome, None, 0, profile_under({}))], 0))
        tried += rule.parameters.values()
    assert ("aggressive" in tried) == (race.leader.parameters == {"heuristics": "aggressive"}) == (objective == "gap")

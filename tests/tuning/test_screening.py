"""The screening and its regression on simulated solves, where the right answer is known."""

import math
from dataclasses import replace

import numpy as np
import pytest

from dso_branch.evaluation.objective import OBJECTIVES
from dso_branch.evaluation.outcome import Outcome
from dso_branch.evaluation.solving import Solve
from dso_branch.solver import presets
from dso_branch.solver.rule import Rule
from dso_branch.solver.scip import CRASHED
from dso_branch.tuning import changes
from dso_branch.tuning.differences import differences
from dso_branch.tuning.regression import Observation, Regression
from dso_branch.tuning.screening import Screened, Screening
from dso_branch.tuning.switches import SWITCHES, Setting, levels_in, parameters_of, setting_of, with_levels
from tests.support.series import rolled
from tests.support.simulation import World

NO_CUTS, NO_HEURISTICS = with_levels({"cuts": "off"}), with_levels({"heuristics": "off"})
FACTORS = {("cuts", "off"): 0.4, ("branching", "pscost"): 0.5, ("heuristics", "off"): 8, ("presolving", "off"): 3}


def slowness(rule):
    return 100 * math.prod(FACTORS.get(level, 1) for level in levels_in(rule.parameters))


def screened(world, solves, workers=1, default=None, **options):
    """Also returns what was asked for."""
    screening, asked = Screening(world.history, default or Rule(), 1000, **options), []
    while len(asked) < solves and (requests := list(filter(None, (screening.ask() for _ in range(workers))))):
        for request in requests:
            solve = world.solve(request.rules[0], request.case, "here", request.cap)
            world.history.add(request.case, "model", "here", request.rules, [solve])
            screening.tell(request)
        asked += requests
    return screening.winner(), asked


def test_every_level_is_a_rules_to_set_and_is_recognised():
    for switch, levels in SWITCHES.items():
        for level, carried in levels.items():
            assert presets.checked(carried) == carried == parameters_of(Setting({(switch, level)}))
            assert setting_of(carried) == {(switch, level)} and setting_of({**carried, "lp/scaling": 2}) is None
    assert with_levels({"cuts": "off", "cuts in the tree": "off", "pricing": None}) == NO_CUTS


def test_the_regression_tells_a_hard_case_from_a_slow_setting():
    """Without cuts a solve takes half the time, but most of those solves are of a case that is ten times as hard."""
    both = with_levels({"cuts": "off", "symmetry": "off"})
    solves = [
        (Setting(), 0, 10),
        (Setting(), 1, 10),
        (NO_CUTS, 1, 5),
        (Setting(), 2, 100),
        (NO_CUTS, 2, 50),
        (both, 2, 50),
    ]
    regression = Regression([Observation(setting, case, math.log(time), False) for setting, case, time in solves])
    (default, no_cuts), _ = regression.predict([Setting(), NO_CUTS], 0)
    assert 1.4 < math.exp(default - no_cuts) < 2


def test_a_capped_solve_is_a_bound():
    def slowdown(cap):
        solves = [Observation(Setting(), case, 0.0, False) for case in range(4)]
        solves += [Observation(NO_CUTS, case, math.log(cap), True) for case in range(4)]
        (default, no_cuts), _ = Regression(solves).predict([Setting(), NO_CUTS], 0)
        return math.exp(no_cuts - default)

    assert slowdown(2) > 2 and slowdown(0.3) > 0.7


@pytest.mark.parametrize("workers", [1, 3])
def test_thirty_solves_find_a_gain_that_takes_two_switches_and_bad_ones_cost_little(workers):
    gains = []
    for seed in range(5):
        world = World(slowness, seed, hardness=0.3)
        best, _ = screened(world, 30, workers)
        gains.append(100 / slowness(best.rule))
        assert max(world.solved.values()) == 1
        times = [solve.outcome.seconds for batch in world.history.batches for solve in batch.solves]
        assert np.mean(times) < 150  # a random setting takes 370 s
    assert min(gains) >= 2 and np.median(gains) == 5


def test_a_resumed_screening_goes_on_as_if_it_had_not_stopped():
    whole, halved = World(slowness), World(slowness)
    best, asked = screened(whole, 12)
    first, (resumed_best, second) = screened(halved, 5)[1], screened(halved, 7)
    assert first + second == asked and resumed_best == best


class WithHardCases(World):
    """Nothing finishes its first two cases."""

    def solve(self, rule, case, machine, cap):
        return Solve(Outcome("timelimit", cap), cap=cap) if case < 2 else super().solve(rule, case, machine, cap)


def test_the_cases_that_the_default_has_finished_come_first():
    world = WithHardCases(slowness, hardness=0.3)
    for case in range(4):
        world.history.add(case, "model", "here", [Rule()], [world.solve(Rule(), case, "here", 400)])
    best, asked = screened(world, 12)
    assert [request.case for request in asked] == [2] * 6 + [3] * 6 and slowness(best.rule) < 100


def test_a_case_is_left_once_two_solves_have_failed_at_the_whole_cap():
    best, asked = screened(WithHardCases(slowness, hardness=0.3), 16)
    assert [request.case for request in asked[:5]] == [0, 0, 1, 1, 2] and slowness(best.rule) < 100


def test_the_users_parameters_are_not_screened():
    users = {"lp/pricing": "s", **presets.expanded({"separating": "off"})}
    _, asked = screened(World(slowness), 25, users=users)
    tried = {switch for request in asked for switch, _ in levels_in(request.rules[0].parameters)}
    assert "branching" in tried and not tried & {"pricing", "cuts", "cuts at the root"}


def test_a_setting_that_crashes_or_proves_a_false_optimum_is_neither_chosen_nor_tried_again():
    world = World(lambda rule: 100, noise=0.01, hardness=0.01)
    for setting, outcome in (
        (Setting(), Outcome("optimal", 100, objective=5, bound=5)),
        (NO_CUTS, Outcome("optimal", 1, objective=6, bound=6)),
        (NO_HEURISTICS, Outcome(CRASHED)),
    ):
        world.history.add(0, "model", "here", [Rule(parameters=parameters_of(setting))], [Solve(outcome, cap=1000)])
    best, asked = screened(world, 15)
    assert best is None or best.speedup < 1.1
    assert not {setting_of(request.rules[0].parameters) for request in asked} & {NO_CUTS, NO_HEURISTICS}


def test_an_integral_is_screened_at_the_full_limit_and_by_the_integral():
    class AtLimit(World):
        def solve(self, rule, case, machine, cap):
            return Solve(Outcome("timelimit", cap, 6, 5, primal_dual_integral=slowness(rule)), cap=cap)

    world = AtLimit(None)
    world.history.add(0, "model", "here", [Rule()], [Solve(Outcome("timelimit", 1, primal_dual_integral=1), cap=1)])
    best, asked = screened(world, 30, objective=OBJECTIVES["integral"])
    assert slowness(best.rule) <= 40 and {request.cap for request in asked} == {1000} and asked[0].rules == [Rule()]


@pytest.mark.parametrize(("setting", "stays"), [(NO_CUTS, True), (NO_HEURISTICS, False)])
def test_the_race_holds_the_screened_setting_against_the_default(setting, stays):
    rule = replace(Rule(), parameters=parameters_of(setting))
    race = World(slowness).race(Rule(), [], 20_000, screened=Screened(rule, 2.0, 1, 10))
    assert race.incumbent == (rule if stays else Rule())
    assert [row.change for row in race.findings().tried() if row.result == "kept"] == ["cuts: off"] * stays


def test_a_change_is_told_in_plain_words():
    old = Rule(parameters={"heuristics": "fast", "separating/gomory/freq": -1, "lp/pricing": "q"})
    new = Rule(parameters={"separating": "off", "heuristics/rens/freq": -1, "lp/pricing": "s"})
    assert differences(old, new).split(", ") == [
        *("heuristics: default", "cuts: off", "separator gomory: default"),
        *("heuristic rens: off", "lp/pricing = s"),
    ]


def test_the_hints_are_screened_with_the_parameters_and_the_shift_comes_with_any():
    def with_hints(rule):
        gain = 0.25 if {"subproblem", "shift"} <= {*rule.hints} else 1
        return slowness(rule) * gain * (2 if "starts" in rule.hints else 1)

    default = Rule(memory=rolled(range(2)))
    best, asked = screened(World(with_hints, hardness=0.3), 30, default=default)
    assert {"subproblem", "shift"} <= {*asked[1].rules[0].hints}
    assert {"subproblem", "shift"} <= {*best.rule.hints} and "starts" not in best.rule.hints
    assert all(len(hints) > 1 and "shift" in hints for request in asked if (hints := request.rules[0].hints))


@pytest.mark.parametrize(("with_shift", "stays"), [(1.01, True), (1.5, False)])
def test_a_race_takes_the_shift_away_only_if_it_is_proved_to_lose(with_shift, stays):
    start = Rule(hints=("subproblem", "shift"), memory=rolled(range(2)))
    world = World(
        lambda rule: 9 if "subproblem" not in rule.hints else with_shift ** ("shift" in rule.hints), noise=1e-3
    )
    assert ("shift" in world.race(start, [changes.hints], 300).incumbent.hints) == stays

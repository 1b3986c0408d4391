"""Races and the optimiser on made-up times, where the right answer is known."""

import numpy as np
import pytest

from dso_branch import parse
from dso_branch.evaluation.outcome import Outcome
from dso_branch.evaluation.solving import Solve
from dso_branch.solver.rule import Rule
from dso_branch.tuning.journal import Heat, read_heats, write_heat
from dso_branch.tuning.measure import Measure, choose_measure
from dso_branch.tuning.race import Race
from dso_branch.tuning.refinement import Refinement
from dso_branch.tuning.variants import Space, deployments
from tests.support.rules import rule_of

RULES = [Rule(parse(f"slack + {i} * age")) for i in range(8)]


def heat(entrants, seconds, points=(), iterations=None):
    solves = [
        Solve(Outcome("optimal", s, lp_iterations=i, nodes=1), Outcome("unknown"))
        for s, i in zip(seconds, iterations or [0] * len(seconds), strict=True)
    ]
    return Heat("formulas", 0, "m.lp", list(entrants), list(points), solves, 1.0)


def run(stage, slowness, seed, heats=40, noise=0.15):
    """Instances differ far more than entrants do. Returns the number of solves."""
    rng, solves = np.random.default_rng(seed), 0
    for number in range(heats):
        if (proposal := stage.propose()) is None:
            break
        entrants, points = proposal
        seconds = np.exp(rng.normal(5, 1.5) + rng.normal(0, noise, len(entrants))) * [slowness(e) for e in entrants]
        stage.record(heat(entrants, seconds.tolist(), points), Measure(), number / heats)
        solves += len(entrants)
    return solves


def test_a_race_finds_the_fastest_and_drops_losers_early():
    speeds, found, solves = dict(zip([*RULES, Rule()], [1.2, 1.5, 2, 1.3, 1.2, 1, 1.25, 3, 1.8], strict=True)), 0, 0
    for seed in range(20):
        race = Race(list(speeds), reference=Rule())
        solves += run(race, speeds.get, seed)
        found += race.winner == RULES[5]
    assert found >= 18 and solves < 20 * 40 * len(speeds) / 4


@pytest.mark.parametrize("status", ["timelimit", "nodelimit", "memlimit"])
def test_a_solve_that_a_limit_stopped_early_does_not_win(status):
    stopped = heat(RULES[:3], [4, 6, 0])
    stopped.solves[2] = Solve(Outcome(status, 3))
    assert Measure().costs(stopped) == pytest.approx(np.log([5, 7, 13]))


def test_the_rules_still_race_while_the_default_leads():
    speeds = {RULES[0]: 3, Rule(): 1, RULES[1]: 2}
    run(race := Race(list(speeds), reference=Rule()), speeds.get, 0)
    assert race.alive == [Rule(), RULES[1]] and race.winner == RULES[1]
    assert race.standings()[1]["relative_speed"] == pytest.approx(2, rel=0.3)


def test_noise_seldom_unseats_an_incumbent_and_two_heats_never_do():
    def winner(seed, heats, slowness):
        run(race := Race(RULES[:2], margin=1), slowness, seed, heats)
        return race.winner

    assert sum(winner(seed, 8, lambda _: 1) != RULES[0] for seed in range(50)) <= 16
    assert winner(0, 2, {RULES[0]: 9, RULES[1]: 1}.get) == RULES[0]


def test_among_many_equals_lack_of_room_does_not_unseat_the_incumbent():
    def winner(seed):
        run(race := Race(RULES, margin=2), lambda _: 1, seed, 12)
        return race.winner

    assert sum(winner(seed) != RULES[0] for seed in range(60)) <= 25


def test_a_generation_is_told_once_and_a_heat_that_ends_after_it_is_left_out():
    refinement = Refinement(Rule(parse("slack + 0.5 * age")), 0, workers=3)
    proposals = [refinement.propose() for _ in range(5)]
    for entrants, points in proposals:
        refinement.record(heat(entrants, list(range(1, 9)), points), Measure(), 0)
    assert refinement.generations == 1 and refinement.propose()[1] != proposals[0][1]


def test_the_optimiser_finds_a_constant_through_the_noise():
    def slowness(rule):
        return 1 + np.log(next(t for t in rule.formula.tokens if isinstance(t, float)) / 3) ** 2 / 2

    run(refinement := Refinement(rule_of("slack + 0.5 * age", max_depth=-1), 0), slowness, 0)
    assert slowness(refinement.winner) < 1.1 < 2.5 < slowness(Rule(parse("0.5")))


def test_the_origin_of_the_space_is_the_rule_and_every_point_is_a_valid_rule():
    rule = rule_of("1e30 * slack - 0.123 * age", max_nodes=2**31 - 1, lookahead=4, lookahead_depth=0)
    space = Space(rule)
    assert space.at(np.zeros(space.size)) == rule == deployments(rule)[0]
    for point in np.random.default_rng(0).normal(0, 5, (50, space.size)):
        assert Rule.from_definition(space.at(point).definition) == space.at(point)


@pytest.mark.parametrize("predictive", [True, False])
def test_work_is_the_measure_only_where_it_predicts_time(predictive):
    rng, heats = np.random.default_rng(0), []
    for _ in range(10):
        iterations = rng.integers(1000, 4000, 5)
        seconds = rng.uniform(0.01, 0.1) * (iterations if predictive else rng.integers(1000, 4000, 5))
        heats.append(heat(RULES[:5], (seconds * rng.normal(1, 0.03, 5)).tolist(), iterations=iterations.tolist()))
    measure = choose_measure(heats, "auto")
    assert (measure.weights is not None) == predictive and choose_measure(heats, "seconds").weights is None
    if predictive:
        assert np.argmin(measure.costs(heat(RULES[:2], [100, 101], iterations=[2010, 2000]))) == 1


def test_a_heat_is_stored_whole(tmp_path):
    write_heat(tmp_path, 0, stored := heat([RULES[0], Rule()], [1.5, 2.5], [[0.5], [0.25]]))
    assert read_heats(tmp_path) == [stored]

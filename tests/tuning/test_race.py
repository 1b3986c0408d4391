"""The race on simulated solves, where the right answer is known."""

from dataclasses import replace
from functools import partial

import pytest

from dso_branch.evaluation.objective import OBJECTIVES
from dso_branch.evaluation.outcome import Outcome
from dso_branch.evaluation.solving import Solve, Terms
from dso_branch.solver import presets
from dso_branch.solver.rule import Rule
from dso_branch.tuning import changes
from dso_branch.tuning.changes import Change
from dso_branch.tuning.history import History
from dso_branch.tuning.race import Findings, Race
from dso_branch.tuning.runner import Request
from tests.support.rules import rule_of
from tests.support.simulation import ROOT, World

RULES = [Rule(parameters={"separating/maxrounds": rounds}) for rounds in range(8)]
PLUGINS = {"heuristics/rens": 50.0, "heuristics/rounding": 1.0, "separating/gomory": 20.0, "separating/clique": 1.0}


def offering(rules, **more):
    return [lambda *_: [Change.to(rule, str(rule.parameters), **more) for rule in rules]]


def by_speed(speedups):
    return lambda rule: 10 / speedups.get(rule, 1)


@pytest.mark.parametrize(
    ("speedup", "noise", "least", "most"),
    [(1 / 1.2, 0.2, 0, 1), (1, 0.1, 0, 16), (1, 0.2, 0, 16), (1, 0.4, 0, 16), (1.2, 0.1, 95, 100), (1.2, 0.2, 80, 100)],
)
def test_how_often_in_a_hundred_races_a_challenger_is_kept(speedup, noise, least, most):
    """Each has the time for about 70 solves. A gain's standard deviation on one case is twice the noise."""
    worlds = (World(by_speed({RULES[0]: speedup}), seed, noise) for seed in range(100))
    kept = sum(world.race(Rule(), offering(RULES[:1]), 1000).incumbent == RULES[0] for world in worlds)
    assert least <= kept <= most


def test_how_often_one_of_thirty_changes_that_do_nothing_is_kept():
    idle = [Rule(parameters={"separating/maxrounds": rounds}) for rounds in range(30)]
    winners = [World(by_speed({}), seed, 0.2).race(Rule(), offering(idle), 1000).incumbent for seed in range(30)]
    assert 9 <= sum(winner != Rule() for winner in winners) <= 15  # docs/racing.md says four in ten


def test_a_race_that_is_short_of_time_takes_a_change_sooner_but_no_formula():
    def winner(challenger, solves):
        history = History(None, str)
        for case, seconds in enumerate([7, 9.9, 8, 10.1]):  # a lead of 1.16, with t = 1.5
            for rule, own in ((Rule(), 10), (challenger, seconds)):
                history.add(case, "m", "here", [rule], [Solve(Outcome("optimal", own, nodes=own), ROOT, cap=100)])
        return Race(Rule(), offering([challenger]), history, 100, seconds=10 * solves).incumbent

    assert (winner(RULES[0], 20), winner(RULES[0], 200), winner(rule_of("slack"), 20)) == (RULES[0], Rule(), Rule())


def test_the_best_of_many_is_found_and_hopeless_ones_cost_little():
    speedups, found, wasted = dict(zip(RULES, [0.2, 0.5, 1, 0.3, 1.1, 1.5, 0.8, 0.1], strict=True)), 0, 0
    for seed in range(20):
        world = World(by_speed(speedups), seed)
        found += world.race(Rule(), offering(RULES), 1500).incumbent == RULES[5]
        wasted += sum(key in (RULES[0].key, RULES[7].key) for key, _, _ in world.solved)
    assert found >= 18 and wasted <= 20 * 2 * 2


def test_a_lucky_streak_does_not_replace_an_incumbent_that_has_run_on_more_cases():
    history = History(None, str)
    for case, seconds in enumerate([5, 5, 5, 5, 5, 40, 40, 40]):
        for rule, own in ((Rule(), [10] * 8), (RULES[0], [seconds]))[bool(case) :]:
            for at, each in enumerate(own, case):
                history.add(at, "m", "here", [rule], [Solve(Outcome("optimal", each, nodes=each), ROOT, cap=100)])
        race = Race(Rule(), offering(RULES[:1]), history, 100)
        assert race.incumbent == Rule() and (case > 4 or race.ask("here", ["here"], 1e4).case == case + 1)


def test_an_incumbent_that_won_by_luck_gives_way_again(caplog):
    caplog.set_level("INFO", "dso_branch")

    class Fickle(World):
        def solve(self, rule, case, machine, cap):
            self.slowness = by_speed({RULES[0]: 1.35 if case < 4 else 0.6})
            return super().solve(rule, case, machine, cap)

    race = Fickle(None, noise=0.01).race(Rule(), offering(RULES[:1]), 1000)
    assert race.incumbent == Rule() and not race.won and "an earlier incumbent" in caplog.text


def test_a_longer_race_goes_on_from_a_shorter_one_and_no_solve_is_done_twice():
    for seed in range(5):
        world = World(by_speed({RULES[2]: 3, RULES[5]: 5}), seed, hardness=0.3)
        first = world.race(Rule(), offering(RULES), 250, cap=100).incumbent
        assert Race(Rule(), offering(RULES), world.history, 100).incumbent == first != Rule()
        assert world.race(Rule(), offering(RULES), 2000, cap=100).incumbent == RULES[5]
        assert max(world.solved.values()) == 1


def test_what_an_earlier_race_measured_orders_the_challengers_and_promotes_none():
    history = History(None, str)
    history.add(0, "m", "here", [Rule()], [Solve(Outcome("optimal", 10), ROOT, cap=100)])
    race = Race(Rule(), offering(RULES[:3]), history, 100)
    measured = zip(RULES, (0.5, 1.0, 3.0), strict=False)
    found = [
        {"id": f"rule {rule.key}", "change": "renamed", "speedup": speedup, "cases": 8} for rule, speedup in measured
    ]
    race.learn_from(Findings(rule={}, compared=True, challengers=found))
    assert race.ask("here", ["here"], 1e4).rules == [RULES[2]] and race.incumbent == Rule()


def test_a_challenger_that_is_ahead_of_the_winner_stays_in_this_race_and_the_next():
    history, (winner, ahead, behind) = History(None, str), RULES[:3]
    for rule, times in ((Rule(), [10] * 4), (winner, [6] * 4), (ahead, [4, 4]), (behind, [8, 8])):
        for case, seconds in enumerate(times):
            history.add(case, "m", "here", [rule], [Solve(Outcome("optimal", seconds, nodes=seconds), ROOT, cap=100)])
    of_the_default = [lambda incumbent, _: offering(RULES[:3])[0]() * (incumbent == Rule())]
    first, second = Race(Rule(), of_the_default, history, 100), Race(winner, [], history, 100)
    second.learn_from(first.findings())
    for race in (first, second):
        assert race.incumbent == winner and race.ask("here", ["here"], 1e4).rules == [ahead]
        assert behind.definition not in [each.rule for each in race.findings().challengers]


def test_a_pair_is_solved_on_one_machine_and_a_machine_that_is_gone_is_made_up_for():
    for seed in range(5):
        world = World(by_speed({RULES[1]: 2}), seed, speeds={"slow": 0.2, "fast": 5, "new": 50})
        race = world.race(Rule(), offering(RULES[:2]), 3000, ["slow", "slow", "fast"])
        assert race.incumbent == RULES[1] and {machine for _, _, machine in world.solved} == {"slow", "fast"}
        assert all(each.speedup < 3 for each in race.won)  # the machines differ by 25
        world.slowness = by_speed({RULES[1]: 2, RULES[2]: 1, RULES[3]: 8})
        assert world.race(Rule(), offering(RULES[:4]), 3000, ["new"]).incumbent == RULES[3]


def test_a_gap_is_never_compared_with_one_that_was_left_at_a_shorter_limit():
    world, same = World(lambda rule: 25, noise=0, hardness=0), Rule(parameters={"conflict/enable": False})
    for case in range(4):
        world.history.add(case, "model", "here", [Rule()], [world.solve(Rule(), case, "here", 5)])
    generators = [lambda *_: [Change("same", "no better", lambda _: same, 0.5)]]
    race = world.race(Rule(), generators, 400, cap=20, objective=OBJECTIVES["gap"])
    assert race.incumbent == Rule() and world.history.of(Rule())[0]["here"].cap == 20


def test_a_challenger_gets_the_time_that_its_rival_is_known_to_need():
    world = World(by_speed({RULES[0]: 1.5}), noise=0, hardness=0)
    for case in range(4):
        world.history.add(case, "model", "here", [Rule()], [world.solve(Rule(), case, "here", 100)])
    assert world.race(Rule(), offering(RULES[:1]), 30, cap=5).incumbent == RULES[0]


def test_where_no_solve_finishes_the_smaller_gap_wins():
    world = World(by_speed({RULES[1]: 3}), hardness=0.05, noise=0.02)
    assert world.race(Rule(), offering(RULES[:2]), 100, cap=2).incumbent == RULES[1]


def test_a_formula_is_not_solved_where_scip_does_not_branch_and_shares_roots_where_it_does():
    def asked(root):
        history = History(None, str)
        history.add(0, "m", "here", [formulas[0]], [Solve(Outcome("optimal", 2.0), root, cap=60)])
        request = Race(formulas[0], [partial(changes.formulas, formulas)], history, 60).ask("here", ["here"], 1e3)
        return request.case, request.rules

    formulas = [*map(rule_of, ("slack", "age", "nnzrs"))]
    assert asked(None) == (1, formulas) and asked(Outcome("unknown", 1.0)) == (0, formulas[1:])


def test_a_formula_stays_only_while_it_leads_scips_own_branching():
    for speedup in (0.85, 1.15):
        world = World(by_speed({rule_of("slack"): speedup}), noise=0.05)
        assert bool(
            world.race(rule_of("slack"), [partial(changes.stock_branching, (), ["relpscost"])], 900).incumbent.formula
        ) == (speedup > 1)


def profile_of(rule):
    """RENS and Gomory cuts are a waste. Without rounding or clique cuts, the LPs take four times as long."""
    values = presets.expanded(rule.parameters)
    times = {name: seconds for name, seconds in PLUGINS.items() if values.get(f"{name}/freq") != -1}
    lp = 10.0 * 4 ** len({"heuristics/rounding", "separating/clique"} - times.keys())
    parts = {part: sum(times[name] for name in times if part in name) for part in ("heuristics", "separating")}
    return times | parts | {"lp": lp, "total": lp + sum(times.values())}


def raced_parameters(seed, keep=(), **more):
    world = World(lambda rule: profile_of(rule)["total"], seed, 0.04, 0.4, profile=profile_of, **more)
    return world.race(Rule(), [partial(changes.parameter_changes, keep, False)], 3000), world


def test_changes_of_parameters_are_combined_and_the_default_is_solved_seldom():
    for seed in range(5):
        race, world = raced_parameters(seed)
        assert profile_of(race.incumbent)["total"] == 12 and len(world.history.of(Rule())) <= 5


def test_what_the_user_has_set_is_not_raced():
    race, world = raced_parameters(0, keep=["separating/gomory/freq"])
    tried = [rule.get("parameters", {}) for batch in world.history.batches for rule in batch.rules]
    assert race.won and not any("separating/gomory/freq" in each for each in tried)


def test_a_change_that_alters_the_optimum_is_not_made(caplog):
    race, _ = raced_parameters(0, optimum=lambda rule: 5.0 if "separating/gomory" in profile_of(rule) else 6.0)
    assert profile_of(race.incumbent)["total"] == 32 and "That change is not made" in caplog.text


def history_of(*cases):
    """Each case gives some rules their seconds, and the optimum that they claim."""
    history = History(None, str)
    for case, solves in enumerate(cases):
        for rule, (seconds, optimum) in solves.items():
            outcome = Outcome("optimal", seconds, optimum, optimum, nodes=seconds)
            history.add(case, "m", "here", [rule], [Solve(outcome, ROOT, cap=100)])
    return history


def test_a_false_optimum_of_the_defaults_is_not_held_against_the_change_that_finds_the_true_one(caplog):
    right, wrong = {Rule(): (10, 5.0), RULES[0]: (5, 5.0)}, {Rule(): (1, 6.0), RULES[0]: (5, 5.0)}
    race = Race(Rule(), offering(RULES[:1]), history_of(wrong, *[right] * 4), 100)
    assert race.incumbent == RULES[0] and race.won[0].cases == 4 and "That model does not count" in caplog.text


@pytest.mark.parametrize("finder", [Rule(), RULES[1]])
def test_an_incumbent_that_later_proves_a_false_optimum_loses_its_place(finder):
    history = history_of(*[{Rule(): (10, 5.0), RULES[0]: (5, 5.0)}] * 4)
    race = Race(Rule(), offering(RULES[:2]), history, 100)
    assert race.incumbent == RULES[0]
    for rule, optimum in ((RULES[0], 6.0), (finder, 5.0)):
        history.add(4, "m", "here", [rule], [Solve(Outcome("optimal", 5, optimum, optimum), ROOT, cap=100)])
    race.tell(Request(4, [finder], 100, Terms()))
    assert race.incumbent == Rule() and not race.won


def test_at_the_users_limit_more_work_is_tried_too():
    def slowness(rule):
        return 25 if rule.parameters.get("heuristics") == "aggressive" else 200

    world = World(slowness, 0, 0.02, 0.05, profile=lambda rule: profile_of(Rule()))
    generators = [partial(changes.parameter_changes, (), True)]
    race = world.race(Rule(), generators, 2000, cap=20, objective=OBJECTIVES["gap"])
    assert race.incumbent.parameters["heuristics"] == "aggressive"
    assert {solve.cap for batch in world.history.batches for solve in batch.solves} == {20}


def test_every_deployment_is_a_valid_rule_that_keeps_the_parameters():
    rule = replace(rule_of("1e30 * slack - 0.123 * age"), parameters={"heuristics": "off"})
    for changed in (change.apply(rule) for change in changes.deployments(rule, {})):
        assert Rule.from_definition(changed.definition) == changed != rule and changed.parameters == rule.parameters


def test_an_easy_first_model_on_which_all_rules_do_the_same_rules_none_out():
    class EasyStart(World):
        def solve(self, rule, case, machine, cap):
            easy = Solve(Outcome("optimal", 8 + len(rule.parameters) / 100, nodes=3), ROOT, cap=cap)
            return super().solve(rule, case, machine, cap) if case else easy

    world = EasyStart(by_speed({RULES[0]: 1.5}), hardness=0.1)
    assert world.race(Rule(), offering(RULES[:1]), 2000).incumbent == RULES[0]


def test_a_large_win_gives_a_race_the_room_to_ask_for_proof_again():
    cases = [{Rule(): (300, 5.0), RULES[0]: (10, 5.0), RULES[1]: (own, 5.0)} for own in (7, 9.9, 8, 10.1)]
    in_turn = [lambda incumbent, _: offering([RULES[0] if incumbent == Rule() else RULES[1]])[0]()]
    winners = [Race(Rule(), in_turn, history_of(*cases), 1000, seconds=seconds).incumbent for seconds in (200, 2000)]
    assert winners == [RULES[1], RULES[0]]  # the second has room for 7 of the default's solves, and 200 of its own


def test_the_findings_list_what_won_and_what_lost_to_any_incumbent():
    slower, winner, idle = RULES[:3]

    def changes_of(incumbent, _):
        return offering([slower, winner] if incumbent == Rule() else [idle])[0]()

    world = World(by_speed({slower: 0.7, winner: 2, idle: 1.8}), noise=0.001)
    tried = {row.change: (row.result, row.speedup) for row in world.race(Rule(), [changes_of], 1000).findings().tried()}
    for rule, result, speedup in ((winner, "kept", 2), (slower, "behind", 0.7), (idle, "behind", 0.9)):
        assert tried[str(rule.parameters)] == (result, pytest.approx(speedup, rel=0.05))


def test_a_gain_is_credited_to_all_that_the_challenger_changes(caplog):
    caplog.set_level("INFO", "dso_branch")
    start, other = rule_of("slack"), Rule(parameters={"nodeselection/childsel": "p"})
    race = Race(start, [], history_of(*[{start: (30, 5.0), other: (10, 5.0)}] * 4), 100)
    earlier = {"change": "nodeselection/childsel = p", "speedup": 1.0, "cases": 4, "rule": other.definition}
    race.learn_from(Findings(rule={}, compared=True, challengers=[earlier]))
    assert race.won[0].change == "no formula, nodeselection/childsel = p" and race.won[0].change in caplog.text


def test_of_two_rules_that_tie_the_one_that_leaves_more_to_scip_wins():
    careful = Rule(parameters={"heuristics": "off"})
    bold = Rule(parameters={"heuristics": "off", "separating": "off"})
    history = history_of(*[{careful: (10.1, 5.0), bold: (10, 5.0)}] * 8)
    for start in (careful, bold):
        assert Race(start, offering([careful, bold]), history, 100).incumbent == careful

"""Which rules are offered, and which of them a race on simulated solves ends with."""

from dataclasses import replace
from functools import partial

import pyscipopt
import pytest

from dso_branch.solver import parameters, presets, stock
from dso_branch.solver.rule import Rule, parse
from dso_branch.tuning import changes
from tests.support.rules import rule_of
from tests.support.simulation import World

PARTS = ("heuristics", "separating", "presolving", "conflict", "branching", "branching/relpscost", "restarts", "lp")
BUSY = dict.fromkeys((*PARTS, "propagating", "symmetry", "unfinished"), 1.0) | {"total": 5, "tree": 4.9}
SHORT, MIDDLE, LONG = (rule_of(" + ".join(["slack", *["age * nnzrs"] * terms])) for terms in (0, 2, 4))


def offered(rule, profile=BUSY):
    return [each.apply(rule).parameters for each in changes.parameter_changes((), False, rule, profile)]


@pytest.mark.parametrize("carried", [{}, {"heuristics": "fast", "separating": "off", "conflict/enable": False}])
def test_every_lever_is_offered_and_none_changes_what_solved_means(carried):
    touched = {name for each in offered(Rule(parameters=carried)) for name in presets.expanded(presets.checked(each))}
    assert {"heuristics", "separating", "presolving", "conflict"} <= {name.split("/")[0] for name in touched}
    assert not any(name.startswith(("limits/", "numerics/", "exact/", "lp/check")) for name in touched)
    assert {
        *("lp/pricing", "misc/usesymmetry", "nodeselection/childsel", "nodeselection/dfs/stdpriority"),
        *("branching/collectancpscost", "branching/treemodel/enable", "branching/relpscost/dynamiclookahead"),
        *("branching/relpscost/filtercandssym", "nodeselection/restartdfs/stdpriority", "propagating/maxrounds"),
    } <= touched


def test_a_separator_that_has_taken_no_measurable_time_is_ordinary():
    assert offered(Rule(), BUSY | {"separating": 0.0, "separating/gomory": 0.0})


def test_the_profile_decides_what_is_worth_a_try():
    root_only = offered(Rule(), {"total": 5, "heuristics": 4.8, "lp": 0.1})
    assert root_only and not any(
        name.startswith(("lp/", "nodesel", "branching/c")) for own in root_only for name in own
    )


def test_a_formula_is_offered_no_parameter_that_would_displace_it():
    assert "fullstrong" in map(stock.selected, offered(Rule()))
    assert {*map(stock.selected, offered(SHORT))} == {"relpscost", "relpscost-light"}


@pytest.mark.parametrize("name", ["easycip", "feasibility", "hardlp", "optimality"])
def test_an_emphasis_sets_what_scips_own_does(name):
    model = pyscipopt.Model()
    model.hideOutput()
    model.setEmphasis(getattr(pyscipopt.SCIP_PARAMEMPHASIS, name.upper()))
    theirs = {key: value for key, value in parameters.changed_in(model).items() if key != presets.MARKER}
    assert presets.expanded(presets.emphasis(name)) == theirs and len(presets.emphasis(name)) < 12


def winners(speedups, start, noise=0.05):
    generators = [partial(changes.formulas, [*speedups])]
    worlds = (World(lambda rule: 10 / speedups[rule], seed, noise) for seed in range(20))
    return [world.race(start, generators, 1200).incumbent for world in worlds]


@pytest.mark.parametrize("start", [SHORT, LONG])
@pytest.mark.parametrize(
    ("speedups", "winner"), [((1, 1, 1), SHORT), ((1, 1.25, 1.25), MIDDLE), ((1, 1, 1.25), LONG)], ids=range(3)
)
def test_the_shortest_formula_that_is_as_fast_as_the_best_wins(start, speedups, winner):
    assert winners(dict(zip((SHORT, MIDDLE, LONG), speedups, strict=True)), start).count(winner) >= 14


def test_a_long_formula_whose_lead_is_lost_in_the_noise_gives_way():
    assert winners({MIDDLE: 1, LONG: 1.03}, LONG, noise=0.2).count(MIDDLE) >= 15


def test_a_long_formula_is_offered_readable_parts_of_itself():
    whole = rule_of("sqrt(slack * nnzrs + 0.3 * coefs + 0.02 * age * ps_up + 0.01 * ps_down)")
    formulas = [each.apply(whole).formula for each in changes.shorter_formulas(whole, {})]
    assert len(formulas[0]) == len(whole.formula) - 1 and parse("slack * nnzrs + 0.3 * coefs") in formulas[1:]
    assert all(len(each) <= 12 for each in formulas[1:])


@pytest.mark.parametrize("name", stock.RULES)
def test_any_of_scips_own_rules_can_win_under_the_same_parameters(name):
    start = replace(SHORT, parameters={"heuristics": "off"})

    def slowness(rule):
        return 10 if rule.formula else 6 if stock.selected(rule.parameters) == name else 14

    generators = [partial(changes.formulas, [start]), partial(changes.stock_branching, (), ())]
    race = World(slowness, noise=0.05, profile=lambda rule: {"total": 10}).race(start, generators, 2000)
    assert race.incumbent == Rule(parameters={"heuristics": "off", **stock.RULES[name]})


def test_a_formula_that_comes_back_leaves_the_stock_rules_parameters_behind():
    incumbent = Rule(parameters={"heuristics": "off", **stock.RULES["relpscost-light"], **stock.RULES["pscost"]})
    (back,) = changes.formulas([SHORT], incumbent, {})
    assert back.apply(incumbent) == replace(SHORT, parameters={"heuristics": "off"})


def test_a_users_candidates_are_tried_first_and_combined():
    def slowness(rule):
        return 10 / 1.5 ** ((rule.parameters.get("lp/scaling") == 2) + (rule.parameters.get("presolving") == "off"))

    space = {"lp/scaling": [0, 1, 2], "presolving": ["off"]}
    generators = [partial(changes.parameter_changes, (), False), partial(changes.users_candidates, space)]
    world = World(slowness, noise=0.03, hardness=0.2, profile=lambda rule: {"total": 10, "heuristics": 2})
    assert world.race(Rule(), generators, 300).incumbent.parameters == {"presolving": "off", "lp/scaling": 2}


def test_a_long_formula_gives_way_even_if_the_time_ends_before_a_readable_one_has_run_on_all_its_cases():
    world = World(lambda rule: 10, noise=0.05)
    for rule, cases in ((LONG, 14), (MIDDLE, 7)):
        for case in range(cases):
            world.history.add(case, "model", "here", [rule], [world.solve(rule, case, "here", 1000)])
    assert world.race(LONG, [partial(changes.formulas, [MIDDLE])], 0).incumbent == MIDDLE


def test_changes_combine_and_keep_their_ids_under_another_incumbent():
    scope = changes.Scope(parameters=True, contenders=[SHORT, MIDDLE])
    by_id = {change.id: change for change in changes.offered(scope, SHORT, BUSY)}
    chosen = ["parameters separating=off", f"formula {MIDDLE.formula}", "first_child up"]
    rule = SHORT
    for identifier in chosen:
        rule = by_id[identifier].apply(rule)
    assert rule == replace(MIDDLE, parameters={"separating": "off"}).deployed(first_child="up")
    other = replace(SHORT, parameters={"lp/pricing": "q"})
    assert {*chosen} <= {change.id for change in changes.offered(scope, other, BUSY)}


@pytest.mark.parametrize(("best", "fixed"), [(1, ()), (3, ()), (8, ()), (3, ["branching/relpscost/maxreliable"])])
def test_the_race_finds_the_shortlists_length_and_limits_its_strong_branching_unless_the_user_has(best, fixed):
    def slowness(rule):
        return 10 * 1.4 ** abs([1, 3, 8].index(rule.deployment.shortlist) - [1, 3, 8].index(best))

    scope = changes.Scope(parameters=True, fixed=fixed, stock_branching=False)

    def lengths(incumbent, profile):
        return [change for change in changes.offered(scope, incumbent, profile) if change.id.startswith("shortlist")]

    winner = World(slowness, noise=0.05).race(SHORT, [lengths], 2000).incumbent
    assert winner.deployment.shortlist == best
    assert stock.selected(winner.parameters) == ("relpscost" if fixed or best == 1 else "relpscost-light")


def test_a_rule_under_pscost_carries_no_parameter_of_relpscost():
    light = Rule(parameters={**stock.RULES[stock.LIGHT], "branching/treemodel/enable": True, "heuristics": "off"})
    pscost = changes.with_stock_branching(stock.PSCOST, light)
    assert pscost.parameters == {"heuristics": "off", **stock.RULES[stock.PSCOST]}
    profile = {"total": 10, "heuristics": 3, "separating": 3, "tree": 4}
    for change in changes.parameter_changes((), False, pscost, profile):
        changed = change.apply(pscost).parameters
        assert stock.selected(changed) != stock.PSCOST or not any("relpscost" in name for name in changed)

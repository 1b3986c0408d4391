import os
import random
import time
from dataclasses import replace

import pytest

from dso_branch.evaluation.solving import SLACK, Case, Solver, Terms, solve_all
from dso_branch.instances.sources import GeneratedInstance, SentInstance
from dso_branch.solver.rule import Rule
from tests.support.rules import outcome, rule_of
from tests.support.small_runs import FEW_CUTS

LEAN = {"heuristics": "off", "separating": "off"}
RULES = [
    rule_of("slack * root_cdeg_mean"),
    Rule(),
    rule_of("ps_score", "pseudo", shortlist=3),
    Rule(parameters=LEAN),
    rule_of("slack * root_cdeg_mean", parameters=LEAN),
]


def case(items=40, bids=150, scip=FEW_CUTS, limit=60):
    return Case(GeneratedInstance("cauctions", {"items": items, "bids": bids}, 0, "valid", 0), 5, scip, limit)


def tree(found):
    return found.objective, found.nodes, found.lp_iterations, found.strong_iterations, found.rule_calls


@pytest.mark.parametrize("fork", [hasattr(os, "fork"), False])
def test_each_rule_searches_the_tree_of_a_solve_of_its_own(fork):
    solves = solve_all(case(), RULES, fork=fork)
    assert [tree(each.outcome) for each in solves] == [tree(outcome(case(), rule)) for rule in RULES]
    assert len({tree(each.outcome) for each in solves}) == 5 and {each.root.nodes for each in solves} == {1}


def test_a_parameter_that_the_user_has_set_to_its_default_is_kept():
    kept = case(scip=FEW_CUTS | {"branching/pscost/priority": 2000})
    by_pseudocosts = Rule(parameters={"branching/pscost/priority": 50_000})
    assert tree(outcome(kept, by_pseudocosts)) == tree(outcome(case(), Rule())) != tree(outcome(case(), by_pseudocosts))


def test_without_branching_one_solve_stands_for_all_rules_with_those_parameters():
    solves = solve_all(case(3, 6, {}), RULES[:3])
    assert solves == [solves[0]] * 3 and solves[0].root is None and solves[0].outcome.finished


def test_where_roots_must_not_be_shared_each_rule_solves_its_own():
    solves = solve_all(case(), [RULES[0]] * 6, Terms(share_roots=False))
    assert len({each.root.seconds for each in solves}) == 6


def test_a_spent_allowance_gives_no_solves():
    assert solve_all(case(), RULES, Terms(allowance=0)) == []


def test_a_solve_is_capped_by_the_first_and_knows_its_cap_and_its_models_size():
    first, second = solve_all(case(), RULES[:2], Terms(cap=3))
    assert (first.cap, first.size[0]) == (60, 150) and second.cap == pytest.approx(3 * (first.outcome.seconds + SLACK))


def test_the_profile_of_a_tree_leaves_out_its_wait_for_the_others(monkeypatch):
    monkeypatch.setattr(Solver, "record", lambda solver, solve: (solver.solves.append(solve), time.sleep(1)))
    *_, last = solve_all(case(), [RULES[0]] * 3, Terms(profiled=True))
    assert last.profile["branching"] <= last.profile["total"] < 1.5 + last.outcome.seconds


def test_a_profile_names_the_plugins_that_ran_and_no_others():
    rules = Rule(), replace(RULES[3], safeguard=None)
    usual, lean = (solve_all(case(scip={}), [rule], Terms(profiled=True))[0].profile for rule in rules)
    assert usual["separating/gomory"] + usual["separating/aggregation"] <= usual["separating"] < usual["total"]
    usual, lean = ({name for name in each if "/" in name and not name.startswith("branched")} for each in (usual, lean))
    assert {"heuristics", "separating", "branching"} == {name.split("/")[0] for name in usual}
    assert lean - {"heuristics/completesol"} == {"branching/relpscost"}


def test_a_models_name_cannot_spoil_its_profile():
    text = b'NAME plans\\monday"\nROWS\n N c\n G r\nCOLUMNS\n x c 1 r 1\nRHS\n b r 2\nENDATA\n'
    assert solve_all(Case(SentInstance("m", "", text), 0, {}, 60), [Rule()], Terms(profiled=True))[0].profile


def test_scips_processor_clock_does_not_survive_a_fork_so_no_root_is_shared():
    case = Case(GeneratedInstance("cauctions", {"items": 40, "bids": 150}, 0, "test", 0), 0, FEW_CUTS, 60)
    for clock, shared in ((2, True), (1, False)):
        own = replace(case, scip=FEW_CUTS | {"timing/clocktype": clock})
        first, second = solve_all(own, [Rule(), rule_of("slack")])
        assert (first.root == second.root) == shared


def test_formulas_are_told_apart_where_a_constraint_handler_branches_at_the_root():
    rng, names = random.Random(0), [f"x{j}" for j in range(24)]
    rows = [" + ".join(f"{rng.randint(20, 99)} {name}" for name in names) for _ in range(4)]
    text = f"Maximize\n {rows[0]} + 9 s + 8 t\nSubject To\n" + "".join(f" {row} <= 600\n" for row in rows[1:])
    text += f"Bounds\n s <= 1\n t <= 1\nBinary\n {' '.join(names)}\nSOS\n one: S1:: s:1 t:2\nEnd\n"
    bare = {"presolving/maxrounds": 0, "separating/maxroundsroot": 0, "constraints/SOS1/maxtightenbds": 0}
    case, rules = Case(SentInstance("m", "", text.encode()), 0, bare, 60), [Rule(), rule_of("slack")]
    plain, ruled = solve_all(case, rules)
    assert ruled.root.nodes > 1 and ruled.outcome.rule_calls > plain.outcome.rule_calls == 0
    assert ruled.outcome.nodes == outcome(case, rules[1]).nodes

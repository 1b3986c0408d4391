import pytest

from dso_branch import parse
from dso_branch.evaluation.policies import Policy
from dso_branch.evaluation.solving import Case, solve_case
from dso_branch.instances.sources import GeneratedInstance
from dso_branch.solver.rule import Rule
from dso_branch.tuning.heats import run_heat
from tests.support.small_runs import FEW_CUTS

ENTRANTS = [
    Rule(parse("slack * root_cdeg_mean")),
    None,
    Rule(parse("ps_score"), "pseudo", lookahead=3, lookahead_depth=2),
]


def case(items=40, bids=150, scip=FEW_CUTS, limit=60):
    return Case(GeneratedInstance("cauctions", {"items": items, "bids": bids}, 0, "valid", 0), 5, scip, limit)


@pytest.mark.parametrize("fork", [True, False])
def test_each_lap_searches_the_tree_of_a_solve_of_its_own(fork, monkeypatch):
    monkeypatch.setattr("dso_branch.tuning.heats._CAP", 1e3)  # on a busy machine, the cap would stop a lap

    def tree(outcome):
        return outcome.objective, outcome.nodes, outcome.lp_iterations, outcome.strong_iterations, outcome.rule_calls

    result = run_heat(case(), ENTRANTS, 1000, fork)
    assert [tree(lap.outcome) for lap in result.laps] == [
        tree(solve_case(case(), Policy("", rule))) for rule in ENTRANTS
    ]
    assert len({tree(lap.outcome) for lap in result.laps}) == 3 and result.root.nodes == 1


def test_an_instance_that_needs_no_branching_and_a_spent_allowance_give_no_laps():
    for result in (run_heat(case(3, 6, {}), ENTRANTS, 1000), run_heat(case(), ENTRANTS, 0)):
        assert (result.root, result.laps) == (None, [])


def test_an_instance_that_two_entrants_cannot_solve_is_given_up():
    result = run_heat(case(scip=FEW_CUTS | {"limits/nodes": 2}), [ENTRANTS[0]] * 5, 1000)
    assert [lap.outcome.status for lap in result.laps] == ["nodelimit"] * 2

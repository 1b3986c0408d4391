import os
from dataclasses import replace

import numpy as np
import pyscipopt
import pytest

from dso_branch.evaluation import practice_solves
from dso_branch.evaluation.outcome import Outcome
from dso_branch.evaluation.practice_solves import solve_below_cutoff, tree_costs
from dso_branch.evaluation.solving import Case, Solve, Terms
from dso_branch.instances.sources import GeneratedInstance
from dso_branch.solver import stock
from dso_branch.solver.plugins import branching_rule
from dso_branch.solver.rule import Rule
from tests.support.models import Watcher
from tests.support.rules import outcome, rule_of
from tests.support.small_runs import FEW_CUTS

GOOD, OTHER = (rule_of(text, max_depth=-1) for text in ("frac_product * dual_share", "slack * nnzrs"))
AUCTION = Case(GeneratedInstance("cauctions", {"items": 70, "bids": 300}, 0, "valid", 0), 5, FEW_CUTS, 60)
COVER = Case(GeneratedInstance("setcover", {"rows": 400, "columns": 300}, 0, "valid", 0), 5, FEW_CUTS, 60)


@pytest.fixture(autouse=True)
def on_any_machine(monkeypatch):
    monkeypatch.setattr(practice_solves, "_GRACE", 30)


def plain_search(case, rule, bound):
    """By PySCIPOpt's own objective limit, which is rounded only where the objective is a whole number."""
    model = case.model()
    branching_rule.attach(model, rule)

    def visit(model):
        model.setHeuristics(pyscipopt.SCIP_PARAMSETTING.OFF)
        model.setParam("presolving/maxrestarts", 0)
        model.setObjlimit(bound)

    Watcher(model, visit).solve()
    return model.getNTotalNodes(), model.getNLPIterations()


@pytest.mark.parametrize("fork", [hasattr(os, "fork"), False])
def test_each_rule_proves_the_bound_that_the_first_has_reached(fork):
    first, *searches = (each.outcome for each in solve_below_cutoff(AUCTION, [GOOD, GOOD, OTHER], Terms(), 20, fork))
    whole = outcome(AUCTION, GOOD)
    assert first.status == "nodelimit" and first.bound > whole.objective and all(search.finished for search in searches)
    trees = [(search.nodes, search.lp_iterations) for search in searches]
    assert trees == [plain_search(AUCTION, rule, first.bound) for rule in (GOOD, OTHER)] and trees[0] != trees[1]


def test_a_whole_number_objective_does_not_round_the_tree_away():
    sizes = [solve_below_cutoff(COVER, [GOOD, GOOD], Terms(), nodes)[1].outcome.nodes for nodes in (10, 16, 24)]
    assert sizes == sorted(set(sizes)) and np.allclose(sizes, (10, 16, 24), rtol=0.5)


@pytest.mark.parametrize("case", [AUCTION, COVER])
def test_in_a_small_tree_the_bound_is_the_optimum(case):
    first, search = (each.outcome for each in solve_below_cutoff(case, [GOOD, GOOD], Terms(), 10**6))
    assert first.bound == pytest.approx(outcome(case, GOOD).objective)
    assert (search.nodes, search.lp_iterations) == plain_search(case, GOOD, first.bound)


@pytest.mark.parametrize("shape", [{"items": 3, "bids": 6}, {"items": 70, "bids": 300}])
def test_a_tiny_tree_or_none_compares_nothing(shape):
    case = Case(GeneratedInstance("cauctions", shape, 0, "valid", 0), 5, FEW_CUTS, 60)
    solves = solve_below_cutoff(case, [GOOD, GOOD, OTHER], Terms(), 3)
    assert tree_costs(solves) is None and all(solve == solves[0] for solve in solves)


@pytest.mark.parametrize("name", ["pscost", "relpscost-light"])
def test_a_cutoff_that_the_root_already_meets_is_proved_at_once(name):
    rule = Rule(parameters=stock.RULES[name])
    search = practice_solves._BelowCutoff(AUCTION, [rule, rule], Terms(), False, 1)
    search.solves.append(Solve(Outcome("nodelimit", bound=1e9)))
    search.solve_next()
    assert (solve := search.solves[1]).outcome.finished and solve.outcome.nodes == solve.root.nodes


def test_costs_leave_out_the_root_and_a_stopped_search_is_the_worst():
    root = Outcome("unknown", 10, nodes=1)
    ends = [("nodelimit", 19), ("infeasible", 12), ("infeasible", 11), ("timelimit", 13.2), ("crashed", 0)]
    solves = [Solve(Outcome(status, seconds, nodes=50), root) for status, seconds in ends]
    assert np.exp(tree_costs(solves)) == pytest.approx([2, 1, 4, 4])


def test_whole_solves_are_those_of_each_rule_alone_and_a_hopeless_one_counts_as_slower_than_its_cap():
    solves = practice_solves.solve_whole(AUCTION, [GOOD, GOOD.deployed(max_depth=30)], Terms())
    assert solves[0].outcome.work == outcome(AUCTION, GOOD).work and len(solves) == 2
    times = [Solve(Outcome("optimal", 0.98)), Solve(Outcome("optimal", 0.48)), Solve(Outcome("timelimit", 1.584))]
    assert np.exp(practice_solves.whole_costs(times)) == pytest.approx([1, 0.5, 2])


def test_a_case_that_the_first_rule_does_not_finish_costs_no_further_solve():
    solves = practice_solves.solve_whole(replace(AUCTION, scip=FEW_CUTS | {"limits/nodes": 2}), [GOOD, OTHER], Terms())
    assert len(solves) == 1 and practice_solves.whole_costs(solves) is None


@pytest.mark.parametrize(
    ("teacher", "wins"), [(practice_solves.TEACHER, True), ({"branching/leastinf/priority": 10**6}, False)]
)
def test_a_teacher_is_judged_by_its_tree_and_stopped_once_that_is_as_large_as_pscosts(teacher, wins):
    pscost = Rule(parameters=stock.RULES["pscost"], safeguard=None)
    solves = practice_solves.solve_for_teacher(AUCTION, [pscost, pscost, replace(pscost, parameters=teacher)], Terms())
    assert practice_solves.beats_pscost(solves) is wins and solves[2].outcome.nodes <= solves[1].outcome.nodes

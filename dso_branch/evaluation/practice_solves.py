"""How formulas are timed in practice: by whole solves where those are short, and else below a cutoff.

A long solve is too dear, and luck in finding solutions decides much of it. So a first rule searches best-first for a
few nodes. The bound that it reaches is the cutoff for the others, which search with no heuristics.
"""

import time
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyscipopt

from dso_branch.evaluation.solving import Case, Solve, Solver, Terms
from dso_branch.runtime import forking
from dso_branch.solver import scip, stock
from dso_branch.solver.rule import Rule

_CAP, _GRACE = 1.6, 0.05
"""A tree is stopped at this multiple of the first one's time, and so many seconds."""
_STOPPED = 1.25
"""It then counts as so much longer."""
_FEWEST_NODES = 5
_BEST_FIRST = {"nodeselection/bfs/stdpriority": 10**8, "nodeselection/bfs/maxplungedepth": 0}
_WHOLE_CAP = 2.0
"""A whole solve is stopped at this multiple of the first one's time. It is noisier, so that is more."""
_SHIFT = 0.02
"""Seconds."""
TEACHER = {"branching/vanillafullstrong/priority": stock.ABOVE_DEFAULT, "branching/vanillafullstrong/idempotent": True}
"""The parameters under which SCIP branches as the labels do."""
_TEACHERS_NODES = 100


def solve_whole(case: Case, rules: Sequence[Rule], terms: Terms) -> list[Solve]:
    """If the first rule does not finish or never branches, the case can tell nothing, and the others do not solve."""
    return _Whole(case, rules, replace(terms, cap=_WHOLE_CAP), forking.CAN_FORK).run()


def whole_costs(solves: Sequence[Solve]) -> np.ndarray | None:
    """The logarithms of their times, or None if they tell no rule from another."""
    if len(solves) < 2:
        return None
    seconds = np.array([solve.outcome.seconds for solve in solves])
    finished = np.array([solve.outcome.finished for solve in solves])
    return np.log(np.where(finished, seconds, _STOPPED * seconds.max()) + _SHIFT)


def solve_for_teacher(case: Case, rules: Sequence[Rule], terms: Terms) -> list[Solve]:
    """The last rule is stopped once its tree is as large as that of the one before it."""
    return _ForTeacher(case, rules, terms, False, _TEACHERS_NODES).run()


def beats_pscost(solves: Sequence[Solve]) -> bool | None:
    """From `solve_for_teacher`. None if the time ended before that was known."""
    if len(solves) < 3:
        return None
    pscost, teacher = solves[1].outcome, solves[2].outcome
    if teacher.nodes >= pscost.nodes:
        return False
    return teacher.finished or None


def solve_below_cutoff(
    case: Case, rules: Sequence[Rule], terms: Terms, nodes: int, fork: bool = forking.CAN_FORK
) -> list[Solve]:
    """The first solve finds the bound, and the others prove it. Their statuses say nothing about the model."""
    return _BelowCutoff(case, rules, terms, fork, nodes).run()


def tree_seconds(solves: Sequence[Solve]) -> np.ndarray:
    return np.array([max(solve.outcome.seconds - (solve.root.seconds if solve.root else 0), 1e-4) for solve in solves])


def tree_costs(solves: Sequence[Solve]) -> np.ndarray | None:
    """The logarithms of the trees' times, or None if they tell no rule from another."""
    if len(trees := solves[1:]) < 2 or not _worth_going_on(solves):
        return None
    seconds, finished = tree_seconds(trees), np.array([tree.outcome.finished for tree in trees])
    return np.log(np.where(finished, seconds, _STOPPED * max(seconds.max(), _CAP * seconds[0])))


def _worth_going_on(solves: Sequence[Solve]) -> bool:
    """Not if the tree is tiny, as it is where the bound has not moved."""
    if not all(solve.root and solve.outcome.nodes - solve.root.nodes >= _FEWEST_NODES for solve in solves[:2]):
        return False
    return all(solve.outcome.finished for solve in solves[1:2])


class _BelowCutoff(Solver):
    def __init__(self, case: Case, rules: Sequence[Rule], terms: Terms, fork: bool, nodes: int) -> None:
        super().__init__(case, rules, terms, fork)
        self.nodes, self.ended = nodes, list[float]()

    @property
    def goes_on(self) -> bool:
        return super().goes_on and _worth_going_on(self.solves)

    def begin_tree(self) -> None:
        model = self.model
        model.setHeuristics(pyscipopt.SCIP_PARAMSETTING.OFF)
        model.setParam("presolving/maxrestarts", 0)  # a restart would forget the cutoff
        if not self.solves:
            model.setParams(_BEST_FIRST | {"limits/nodes": self.nodes})
        elif (first := self.solves[0].outcome).finished and first.objective is not None:
            model.setObjlimit(first.objective)  # SCIP rounds this one for a whole-number objective, as in a real solve
        elif first.bound is not None:
            scip.cut_off_at(model, first.bound)

    def seconds_allowed(self) -> float:
        if len(self.solves) < 2 or not self.root:
            return self.case.limit
        # SCIP's limit is on the wall clock, which on a busy machine runs ahead of the processor's.
        first = self.ended[1] - self.ended[0] if self.fork else float(tree_seconds(self.solves)[1])
        return self.root.seconds + _CAP * first + _GRACE

    def record(self, solve: Solve) -> None:
        self.ended.append(time.monotonic())
        super().record(solve)


class _ForTeacher(_BelowCutoff):
    def begin_tree(self) -> None:
        super().begin_tree()
        if len(self.solves) == 2:
            self.model.setParam("limits/totalnodes", self.solves[1].outcome.nodes)

    def seconds_allowed(self) -> float:
        return self.case.limit


class _Whole(Solver):
    @property
    def goes_on(self) -> bool:
        return super().goes_on and all(first.outcome.finished and first.root for first in self.solves[:1])

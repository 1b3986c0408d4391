"""What the memory suggests to one solve. It only ever offers solutions, which SCIP checks, and pseudocosts.

So whatever it holds, the optimum stays the same.
"""

import ctypes
from collections.abc import Sequence

import numpy as np

from dso_branch.solver import integers, scip
from dso_branch.solver.memory import subproblems
from dso_branch.solver.memory.recalling import Recalled, closest, recall
from dso_branch.solver.memory.solves import Past
from dso_branch.solver.memory.window import Places, Window, shifts

_COMPLETED = 3
"""Starts for which the other variables have to be found."""
_COMPLETING = {"limits/totalnodes": 20}
_REPAIRING = {"limits/totalnodes": 100}
_PENALTY = 0.02
"""Of the objective, for each variable that a repair changes: it changes few, and still chooses them by their cost."""
_SEARCHING = {"limits/totalnodes": 500, "limits/stallnodes": 100}
_WIDTHS = ((1, False), (1, True), (3, True))
"""Of each sub-problem: how many more variables it frees for each disputed one, and whether the degenerate ones too."""
_USUALLY_FIXED, _LEAST_FIXED = 0.5, 0.3
"""Shares of the integer variables. With fewer fixed, a sub-problem is hardly easier than the model."""
_CONSENSUS = 0.9
_MOST_OBSERVED = 4
"""A carried pseudocost weighs as so many observations at most, so that the solve's own soon outweigh it."""
_ZERO = 1e-6


class Hinter:
    def __init__(self, parent: subproblems.Parent, solves: Sequence[Past]) -> None:
        self.parent, self.solver = parent, parent.solver
        self.variables, self._names = integers.originals(self.solver)
        self._solves = closest(solves, self._names)
        self.recalled = recall(self._solves, self._names)
        self.matched = int((~np.isnan(self.recalled.values)).any(axis=0).sum())
        self._widths, self._objective = [*_WIDTHS], abs(self._solves[-1].objective)

    def shift(self, window: Window) -> int:
        """Moves each earlier solution to where it fits the LP's. Returns the latest one's shift."""
        places = Places(integers.spelled(self.variables), window)
        found = shifts(places, window.step, self.recalled.values, integers.state(self.solver, self.variables, 0).value)
        self.recalled = recall(self._solves, self._names, [places.later(shift) for shift in found])
        return found[-1]

    def presolved(self) -> tuple[np.ndarray, Recalled]:
        """The integer variables of the problem as it is now, and their past."""
        own, past = integers.active(self.solver, self.variables), self.recalled

        def turned(pairs: np.ndarray) -> np.ndarray:
            return np.where(own.scalar > 0, pairs[:, own.places], pairs[::-1, own.places])

        values = (past.values[:, own.places] - own.constant.astype(np.float32)) / own.scalar.astype(np.float32)
        return own.variables, Recalled(values, turned(past.pseudocosts) * abs(own.scalar), turned(past.observed))

    def offer_starts(self) -> None:
        """Each as it is, or completed if the model has other variables too. Then one is repaired.

        That is the cheapest, or the latest where the other variables leave their costs open.
        """
        variables, past = self.presolved()
        now = integers.state(self.solver, variables)
        starts, whole, completed = _starts(past.values, now), list[np.ndarray](), 0
        for start in starts:
            if self.parent.seconds_left <= 0:
                return
            known = ~np.isnan(start)
            if known.sum() == scip.function("getNVars")(self.solver):
                self._try(variables, start)
                whole.append(start)
            elif completed < _COMPLETED and known.mean() >= _LEAST_FIXED:
                subproblems.solve(self.parent, variables[known], start[known], _COMPLETING)
                completed += 1
        if whole or completed:
            self._repair(variables, min(whole, key=lambda start: float(start @ now.cost), default=starts[0]), now)

    def search_consensus(self) -> None:
        """Fixes the values that most earlier solutions have. If that fails, only those that the best so far has too."""
        (variables, past), before = self.presolved(), self.solutions()
        now = integers.state(self.solver, variables, scip.function("getBestSol")(self.solver) or None)
        middle = (~np.isnan(past.values)).sum(axis=0, keepdims=True) // 2
        usual = np.take_along_axis(np.sort(past.values, axis=0), middle, axis=0)[0]
        shared = (_support(past.values, usual) >= _CONSENSUS) & (now.lower <= usual) & (usual <= now.upper)
        disputed = shared & (abs(now.value - usual) > 0.5)
        for fixed in (shared, shared & ~disputed)[: 1 + int(disputed.any())]:
            if self.solutions() == before and _LEAST_FIXED * len(fixed) <= fixed.sum() < len(fixed):
                subproblems.solve(self.parent, variables[fixed], usual[fixed], _SEARCHING)

    def search_nearby(self) -> None:
        """In a sub-problem that fixes what the past and the LP agree on. Each is wider, until one is too hard."""
        if self._widths:
            (variables, past), before = self.presolved(), self.solutions()
            status = self._search(variables, past.values, *self._widths.pop(0))
            if "nodelimit" in status and self.solutions() == before:
                self._widths.clear()
            elif status == "infeasible" and not scip.function("getNSols")(self.solver):
                self.search_nearby()

    def carry_pseudocosts(self) -> int:
        """Returns the number of variables that got one."""
        variables, past = self.presolved()
        known = past.observed > 0
        weights = np.minimum(past.observed, _MOST_OBSERVED)
        integers.observe(self.solver, variables, np.where(known, past.pseudocosts, 0.0), weights)
        return int(known.any(axis=0).sum())

    def solutions(self) -> int:
        """That were the best so far when they were offered."""
        return int(scip.function("getNBestSolsFound")(self.solver))

    def _try(self, variables: np.ndarray, values: np.ndarray) -> None:
        solution, stored = ctypes.c_void_p(), ctypes.c_uint()
        scip.call("createSol", self.solver, ctypes.byref(solution), self.parent.heuristic)
        scip.call("setSolVals", self.solver, solution, len(values), variables.ctypes.data, values.ctypes.data)
        checks = (False, False, True, True, True)
        scip.call_in_solve("trySolFree", self.solver, ctypes.addressof(solution), *checks, ctypes.addressof(stored))

    def _repair(self, variables: np.ndarray, start: np.ndarray, now: integers.State) -> None:
        """Each binary variable may leave it, at a price. The others follow from those."""
        price = _PENALTY * max(self._objective, abs(float(np.nan_to_num(start) @ now.cost)), 1)
        away = ((start == now.lower).astype(float) - (start == now.upper)) * (now.upper - now.lower == 1)
        subproblems.solve_with_costs(self.parent, variables, price * away, _REPAIRING)

    def _search(self, variables: np.ndarray, past: np.ndarray, wider: int, degenerate: bool) -> str:
        now = integers.state(self.solver, variables, 0)
        target = now.value.round()
        support = np.where(abs(now.value - target) > _ZERO, 0, _support(past, target))
        fixed = fixings(support, abs(integers.reduced_costs(self.solver, variables)), wider, degenerate)
        if len(fixed) < max(_LEAST_FIXED * len(variables), 1):
            return "skipped"
        return subproblems.solve(self.parent, variables[fixed], target[fixed], _SEARCHING)


def _starts(past: np.ndarray, now: integers.State) -> list[np.ndarray]:
    """The distinct solutions within today's bounds: the latest, and then the others from the cheapest on."""
    starts = [*{row.tobytes(): row for row in past[::-1] if not np.isnan(row).all()}.values()]
    starts[1:] = sorted(starts[1:], key=lambda row: float(np.nan_to_num(row) @ now.cost))
    return [row.astype(float).clip(now.lower, now.upper) for row in starts]


def _support(past: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The share of the earlier solutions that have each value; a half for a new variable."""
    known = (~np.isnan(past)).sum(axis=0)
    return np.where(known, (abs(past - values) < 0.5).sum(axis=0) / np.maximum(known, 1), 0.5)


def fixings(support: np.ndarray, reduced_costs: np.ndarray, wider: int, degenerate: bool) -> np.ndarray:
    """The places of the variables to fix. `support` is the share of the earlier solutions that have the LP's value.

    Those with full support are fixed, but for the ones that the LP would give up most cheaply. If that leaves too
    few, the best of the others are added.
    """
    agreed, priced = support == 1, reduced_costs > _ZERO
    cheap = np.flatnonzero(agreed & priced)
    firm = agreed & (priced | (not degenerate))
    firm[cheap[np.argsort(reduced_costs[cheap], kind="stable")[: wider * (~agreed).sum()]]] = False
    order = np.lexsort((-reduced_costs, -support, ~firm))
    return order[: max(firm.sum(), min(int(_USUALLY_FIXED * len(order)), (support >= 0.5).sum()))]

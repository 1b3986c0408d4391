"""What the memory suggests to one solve. It only ever offers solutions, which SCIP checks, and pseudocosts.

So whatever it holds, the optimum stays the same.
"""

import ctypes
from collections.abc import Sequence

import numpy as np

from dso_branch.solver import integers, scip, subproblems
from dso_branch.solver.memory import Past, Recalled, recall

_COMPLETED = 3
"""Starts for which the other variables have to be found."""
_COMPLETING = {"limits/totalnodes": 20}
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
    def __init__(self, solver: int, heuristic: int, solves: Sequence[Past]) -> None:
        self.solver, self.heuristic = solver, heuristic
        self.variables, names = integers.originals(solver)
        self.recalled = recall(solves, names)
        self.matched = int((~np.isnan(self.recalled.values)).any(axis=0).sum())
        self._widths, self._needs_repair = [*_WIDTHS], False

    def presolved(self) -> tuple[np.ndarray, Recalled]:
        """The integer variables of the problem as it is now, and their past."""
        own, past = integers.active(self.solver, self.variables), self.recalled

        def turned(pairs: np.ndarray) -> np.ndarray:
            return np.where(own.scalar > 0, pairs[:, own.places], pairs[::-1, own.places])

        values = (past.values[:, own.places] - own.constant.astype(np.float32)) / own.scalar.astype(np.float32)
        return own.variables, Recalled(values, turned(past.pseudocosts) * abs(own.scalar), turned(past.observed))

    def offer_starts(self) -> None:
        """Before presolving: the latest solution, the cheapest, and what most agree on, within today's bounds."""
        variables, past = self.presolved()
        now, before = integers.state(self.solver, variables), self.solutions()
        starts = [*{row.tobytes(): row for row in past.values[::-1] if not np.isnan(row).all()}.values()]
        starts[1:] = sorted(starts[1:], key=lambda row: float(np.nan_to_num(row) @ now.cost))
        completed = 0
        for start in (row.astype(float).clip(now.lower, now.upper) for row in starts):
            known = ~np.isnan(start)
            if known.sum() == scip.function("getNVars")(self.solver):
                self._try(variables, start)
            elif completed < _COMPLETED and known.mean() >= _LEAST_FIXED:
                subproblems.solve(self.solver, self.heuristic, variables[known], start[known], _COMPLETING)
                completed += 1
        middle = (~np.isnan(past.values)).sum(axis=0, keepdims=True) // 2
        usual = np.take_along_axis(np.sort(past.values, axis=0), middle, axis=0)[0]
        shared = (_support(past.values, usual) >= _CONSENSUS) & (now.lower <= usual) & (usual <= now.upper)
        if _LEAST_FIXED * len(shared) <= shared.sum() < len(shared):
            subproblems.solve(self.solver, self.heuristic, variables[shared], usual[shared], _SEARCHING)
        self._needs_repair = self.solutions() == before

    def repair_start(self) -> None:
        """If no start was of use: keeps as much of the latest as the LP agrees with."""
        if self._needs_repair:
            variables, past = self.presolved()
            self._needs_repair = False
            self._search(variables, past.values[-1:], 0, False)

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
        weights = np.minimum(past.observed, _MOST_OBSERVED).astype(np.int64)
        integers.observe(self.solver, variables, np.where(known, past.pseudocosts, 0.0), weights)
        return int(known.any(axis=0).sum())

    def solutions(self) -> int:
        """That were the best so far when they were offered."""
        return int(scip.function("getNBestSolsFound")(self.solver))

    def _try(self, variables: np.ndarray, values: np.ndarray) -> None:
        solution, stored = ctypes.c_void_p(), ctypes.c_uint()
        scip.call("createSol", self.solver, ctypes.byref(solution), self.heuristic)
        scip.call("setSolVals", self.solver, solution, len(values), variables.ctypes.data, values.ctypes.data)
        checks = (False, False, True, True, True)
        scip.call("trySolFree", self.solver, ctypes.byref(solution), *checks, ctypes.byref(stored))

    def _search(self, variables: np.ndarray, past: np.ndarray, wider: int, degenerate: bool) -> str:
        now = integers.state(self.solver, variables, 0)
        target = now.value.round()
        support = np.where(abs(now.value - target) > _ZERO, 0, _support(past, target))
        fixed = fixings(support, abs(integers.reduced_costs(self.solver, variables)), wider, degenerate)
        if len(fixed) < max(_LEAST_FIXED * len(variables), 1):
            return "skipped"
        return subproblems.solve(self.solver, self.heuristic, variables[fixed], target[fixed], _SEARCHING)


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

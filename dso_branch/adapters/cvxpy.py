"""`problem.solve(solver=Solver(rule))`."""

from functools import cache
from typing import Any

from dso_branch.adapters.common import pickled, require
from dso_branch.runs.using import Folder, Use
from dso_branch.solver.rule_files import Given

__all__ = ["Solver"]


def Solver(
    rule: Given | None = None,
    *,
    force: bool = False,
    safeguard: bool = True,
    record: bool = False,
    save: Folder | None = None,
) -> Any:
    """CVXPY's `SCIP` with a rule. Its options go to `problem.solve` as usual. It has the last `.handle`."""
    return _solver_class()(Use.in_adapter(rule, force, safeguard, record, save))


def _solve(problem: Any, use: Use) -> None:
    problem.solve(solver=_solver_class()(use))


@cache
def _solver_class() -> Any:
    require("cvxpy")
    from cvxpy.reductions.solvers.conic_solvers.scip_conif import SCIP

    class Ruled(SCIP):
        handle: Any = None

        def __init__(self, use: Use) -> None:
            super().__init__()
            self._use = use

        def __reduce__(self) -> tuple[Any, ...]:
            return pickled("cvxpy", self)

        def name(self) -> str:
            return "SCIP_DSO_BRANCH"  # CVXPY refuses a custom solver with the name of one of its own

        def _set_params(self, model: Any, verbose: bool, options: Any, *arguments: Any) -> None:
            named = [*options, *options.get("scip_params", ())]
            super()._set_params(model, verbose, options, *arguments)
            self.handle = self._use.current().before_solve(model, named)

        def _solve(self, *arguments: Any) -> Any:
            solution = super()._solve(*arguments)
            self._use.after_solve(self.handle)
            return solution

    return Ruled

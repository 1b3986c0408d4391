"""`problem.solve(Solver(rule))`."""

from functools import cache
from typing import Any

from dso_branch.adapters.common import is_started, pickled, require
from dso_branch.runs.using import Folder, Use
from dso_branch.solver.rule_files import Given

__all__ = ["Solver"]


def Solver(
    rule: Given | None = None,
    *arguments: Any,
    force: bool = False,
    safeguard: bool = True,
    record: bool = False,
    save: Folder | None = None,
    **options: Any,
) -> Any:
    """PuLP's `SCIP_PY` with a rule, and with its options, such as `msg` and `timeLimit`. It has the last `.handle`."""
    return _solver_class()(Use.in_adapter(rule, force, safeguard, record, save), *arguments, **options)


def _solve(problem: Any, use: Use) -> None:
    has_start = is_started(variable.varValue for variable in problem.variables() if variable.cat == "Integer")
    problem.solve(_solver_class()(use, msg=False, warmStart=has_start))


@cache
def _solver_class() -> Any:
    require("pulp")
    from pulp import SCIP_PY

    class Ruled(SCIP_PY):
        handle: Any = None

        def __init__(self, use: Use, *arguments: Any, **options: Any) -> None:
            super().__init__(*arguments, **options)
            self._use = use

        def __reduce__(self) -> tuple[Any, ...]:
            return pickled("pulp", self)

        def callSolver(self, lp: Any) -> None:
            named = [str(option).partition("=")[0] for option in self.options]
            self.handle = self._use.current().before_solve(lp.solverModel, named)
            super().callSolver(lp)
            self._use.after_solve(self.handle)

        def copy(self) -> "Ruled":
            return Ruled(self._use, self.mip, self.msg, list(self.options), self.timeLimit, **self.optionsDict)

    return Ruled

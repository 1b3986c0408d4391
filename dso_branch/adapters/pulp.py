"""`problem.solve(Solver(rule))`."""

from functools import cache
from typing import Any

from dso_branch.adapters.common import Step, attaching, pickled, require
from dso_branch.solver.rule_files import Given

__all__ = ["Solver"]


def Solver(
    rule: Given, *arguments: Any, force: bool = False, safeguard: bool = True, record: bool = False, **options: Any
) -> Any:
    """PuLP's `SCIP_PY` with a rule, and with its options, such as `msg` and `timeLimit`. It has the last `.handle`."""
    return _solver_class()(attaching(rule, force, safeguard, record), *arguments, **options)


def _solve(problem: Any, step: Step) -> None:
    problem.solve(_solver_class()(step, msg=False))


@cache
def _solver_class() -> Any:
    require("pulp")
    from pulp import SCIP_PY

    class Ruled(SCIP_PY):
        handle: Any = None

        def __init__(self, step: Step, *arguments: Any, **options: Any) -> None:
            super().__init__(*arguments, **options)
            self._step = step

        def __reduce__(self) -> tuple[Any, ...]:
            return pickled("pulp", self)

        def callSolver(self, lp: Any) -> None:
            self.handle = self._step(lp.solverModel, [str(option).partition("=")[0] for option in self.options])
            super().callSolver(lp)

        def copy(self) -> "Ruled":
            return Ruled(self._step, self.mip, self.msg, list(self.options), self.timeLimit, **self.optionsDict)

    return Ruled

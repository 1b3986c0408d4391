"""What the adapters share. Each lets its library build the SCIP model, and steps in before and after the solve."""

import importlib
import re
from collections.abc import Collection, Iterable
from importlib.metadata import PackageNotFoundError, version
from typing import Any

import pyscipopt

from dso_branch.errors import UserError
from dso_branch.runs.using import Use
from dso_branch.runtime.progress import notice_once
from dso_branch.solver.plugins import branching_rule
from dso_branch.solver.rule import Rule

VERSIONS = {"pulp": ((2, 9), (4,)), "pyomo": ((6, 11), (7,)), "cvxpy": ((1, 6), (2,)), "linopy": ((0, 9), (0, 11))}
"""From, and below. The adapters override methods that are not public, so a release beyond these may not fit."""
USAGE = {
    "pulp": "problem.solve(pulp.Solver(rule))",
    "pyomo": "pyomo.Solver(rule).solve(model)",
    "cvxpy": "problem.solve(solver=cvxpy.Solver(rule))",
    "linopy": "linopy.solve(model, rule)",
}


def require(library: str) -> None:
    first, beyond = VERSIONS[library]
    install = "Run `pip install '{}>={},<{}'`.".format(library, *(".".join(map(str, v)) for v in (first, beyond)))
    try:
        found = version(library)
    except PackageNotFoundError:
        raise UserError(f"This adapter needs {library}. {install}") from None
    if not first <= tuple(map(int, re.findall(r"\d+", found)[:2])) < beyond:
        raise UserError(f"This adapter does not support {library} {found}. {install}")


def pickled(library: str, solver: object) -> tuple[Any, ...]:
    """For `__reduce__`. An adapter's class is made when its library is first used, so pickle cannot name it."""
    return _blank_solver, (library,), vars(solver)


def _blank_solver(library: str) -> Any:
    return object.__new__(importlib.import_module(f"dso_branch.adapters.{library}")._solver_class())


def library_of(model: object) -> str | None:
    packages = (each.__module__.partition(".")[0] for each in type(model).__mro__)
    return next((package for package in packages if package in VERSIONS), None)


def is_started(values: Iterable[float | None]) -> bool:
    """Whether a built model is trained on with a warm start. These are the values of its integer variables."""
    if found := any(value is not None for value in values):
        notice_once("The built models' initial values count as a warm start. If you solve without one, leave them out.")
    return found


class _Built(BaseException):
    """Leaves a library's solve with the model that it has built."""


class _Leaving(Use):
    def before_solve(self, model: pyscipopt.Model, keep: Collection[str]) -> branching_rule.Handle:
        raise _Built(model)


def as_scip_model(model: Any) -> Any:
    """What a library's adapter would hand to SCIP. Anything else is returned as it is."""
    if library := library_of(model):
        try:
            importlib.import_module(f"dso_branch.adapters.{library}")._solve(model, _Leaving(Rule()))
        except _Built as built:
            return built.args[0]
        raise UserError(f"{library} solved the built model without SCIP. Give it variables and constraints.")
    return model

"""`solve(model, rule)`.

linopy has no place to step in between reading its model and solving it. So its own two functions are run as copies,
in which the names of the solver and of PySCIPOpt's model stand for ours. linopy itself stays as it is.
"""

from types import FunctionType, SimpleNamespace
from typing import Any

import pyscipopt

from dso_branch.adapters.common import require
from dso_branch.errors import UserError
from dso_branch.runs.using import Folder, Use
from dso_branch.solver.presets import SECTIONS
from dso_branch.solver.rule_files import Given

__all__ = ["solve"]

_SECTIONS = {"setHeuristics": ["heuristics"], "setPresolve": ["presolving"]}
"""Those that linopy's options for presets stand for."""


class Result(tuple[str, str]):
    """linopy's status and termination condition."""

    handle: Any = None


def solve(
    model: Any,
    rule: Given | None = None,
    *,
    force: bool = False,
    safeguard: bool = True,
    record: bool = False,
    save: Folder | None = None,
    **options: Any,
) -> Result:
    """`model.solve("scip", **options)` with a rule. The pair that it returns has the rule's `.handle`."""
    if options.pop("solver_name", "scip") != "scip" or options.get("remote"):
        raise UserError("A rule runs only in SCIP on this machine. Leave out solver_name and remote.")
    return _solve(model, Use.in_adapter(rule, force, safeguard, record, save), False, **options)


def _solve(model: Any, use: Use, quiet: bool = True, **options: Any) -> Result:
    require("linopy")
    import linopy
    from linopy import solvers

    handles: list[Any] = []
    keep = [name for option in options for name in _SECTIONS.get(option, [option])]
    if str(options.get("setEmphasis")).lower() == "default":
        keep += [*SECTIONS, "lp", "misc", "estimation", "constraints"]

    class Model(pyscipopt.Model):
        is_attached = False

        def __init__(self) -> None:
            super().__init__()
            self.hideOutput(quiet)

        def optimize(self) -> None:
            if not self.is_attached:  # the model outlives this solve, and may be solved again
                self.is_attached = True
                handles.append(use.before_solve(self, keep))
            super().optimize()
            if handles:
                use.after_solve(handles[0])

    class SCIP(solvers.SCIP):
        _run_file = _copy(solvers.SCIP._run_file, scip=_with(pyscipopt, Model=Model))

    ours = _with(solvers, Solver=SimpleNamespace(from_name=lambda name, model, **more: SCIP.from_model(model, **more)))
    result = Result(_copy(linopy.Model.solve, solvers=ours)(model, "scip", **options))
    model.solver.__class__ = solvers.SCIP  # so that the model can be pickled
    result.handle = handles[-1] if handles else None
    return result


def _with(module: Any, **names: Any) -> SimpleNamespace:
    return SimpleNamespace(**vars(module) | names)


def _copy(function: Any, **names: Any) -> Any:
    copy = FunctionType(function.__code__, function.__globals__ | names, None, function.__defaults__)
    copy.__kwdefaults__ = function.__kwdefaults__
    return copy

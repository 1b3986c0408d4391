"""`Solver(rule).solve(model)`."""

from functools import cache
from typing import Any

from dso_branch.adapters.common import Step, attaching, pickled, require
from dso_branch.solver import scip
from dso_branch.solver.rule_files import Given

__all__ = ["Solver"]


def Solver(rule: Given, *, force: bool = False, safeguard: bool = True, record: bool = False, **options: Any) -> Any:
    """Pyomo's `ScipDirect` with a rule, and with its options and results. It has the last `.handle`."""
    return _solver_class()(attaching(rule, force, safeguard, record), **options)


def _solve(model: Any, step: Step) -> None:
    _solver_class()(step).solve(model)


@cache
def _solver_class() -> Any:
    require("pyomo")
    from pyomo.contrib.solver.solvers.scip.scip_direct import ScipDirect
    from pyomo.core.base.label import TextLabeler

    class Ruled(ScipDirect):
        handle: Any = None

        def __init__(self, step: Step, **options: Any) -> None:
            super().__init__(**options)
            self._step = step

        def __reduce__(self) -> tuple[Any, ...]:
            return pickled("pyomo", self)

        def _create_solver_model(self, model: Any, config: Any) -> Any:
            built = super()._create_solver_model(model, config)
            # The memory goes by names. These are the ones in a file that is written with symbolic_solver_labels.
            label, solver = TextLabeler(), scip.address(built[0])
            for variable, its in self._pyomo_var_to_solver_var_map.items():
                if variable.is_integer():
                    scip.rename(solver, its, label(variable))
            self.handle = self._step(built[0], list(config.solver_options))  # which Pyomo sets afterwards
            return built

    return Ruled

"""`Solver(rule).solve(model)`."""

from contextlib import ExitStack
from functools import cache
from typing import Any

import pyscipopt

from dso_branch.adapters.common import pickled, require
from dso_branch.runs.using import Use
from dso_branch.runtime.progress import notices_held_back
from dso_branch.solver.rule_files import Given

__all__ = ["Solver"]


def Solver(rule: Given, *, force: bool = False, safeguard: bool = True, record: bool = False, **options: Any) -> Any:
    """Pyomo's `ScipDirect` with a rule, and with its options and results. It has the last `.handle`."""
    return _solver_class()(Use.load(rule, force, safeguard, record), **options)


def _solve(model: Any, use: Use) -> None:
    _solver_class()(use).solve(model)


@cache
def _solver_class() -> Any:
    require("pyomo")
    from pyomo.contrib.solver.solvers.scip.scip_direct import ScipDirect
    from pyomo.core.base.label import LPFileLabeler
    from pyomo.core.expr import identify_variables
    from pyomo.repn import generate_standard_repn

    label = LPFileLabeler()

    class Ruled(ScipDirect):
        """A verdict from Pyomo's files holds only if SCIP gets the same model here. So the linear parts are built as
        in an LP file with `symbolic_solver_labels`, and only the others are left to `ScipDirect`.
        """

        handle: Any = None

        def __init__(self, use: Use, **options: Any) -> None:
            super().__init__(**options)
            self._use = use

        def __reduce__(self) -> tuple[Any, ...]:
            return pickled("pyomo", self)

        def solve(self, model: Any, **options: Any) -> Any:
            with ExitStack() as self._during_solve:
                return super().solve(model, **options)

        def _create_solver_model(self, model: Any, config: Any) -> Any:
            built = super()._create_solver_model(model, config)
            named = list(config.solver_options)  # Pyomo sets those afterwards
            self.handle = self._use.current().before_solve(built[0], named)
            self._during_solve.enter_context(notices_held_back())  # Pyomo captures all output during the solve
            return built

        def _populate_results(self, *arguments: Any) -> Any:
            self._use.after_solve(self.handle)
            return super()._populate_results(*arguments)

        def _add_var(self, variable: Any) -> Any:
            lower, upper = self._scip_lb_ub_from_var(variable)
            added = self._solver_model.addVar(label(variable), self._scip_vtype_from_var(variable), lower, upper)
            self._pyomo_var_to_solver_var_map[variable] = added
            return added

        def _add_constraint(self, constraint: Any) -> None:
            lower, body, upper = constraint.to_bounded_expression(evaluate_bounds=True)
            if (linear := self._linear(body)) is None:
                super()._add_constraint(constraint)
                return
            terms, constant = linear
            for kind, sides in _rows(lower, upper).items():
                lhs, rhs = (None if side is None else side - constant for side in sides)
                row = self._solver_model.addCons(pyscipopt.ExprCons(terms, lhs, rhs), f"{kind}_{label(constraint)}_")
                self._pyomo_con_to_solver_con_map[constraint] = row

        def _set_objective(self, objective: Any) -> None:
            if objective is None:
                return
            if (linear := self._linear(objective.expr)) is None:
                super()._set_objective(objective)
                return
            terms, constant = linear
            self._solver_model.setObjective(terms + constant, "minimize" if objective.is_minimizing() else "maximize")
            self._objective = objective

        def _linear(self, expression: Any) -> tuple[pyscipopt.Expr, float] | None:
            """Its terms and its constant, which holds the fixed variables. None if it is not linear."""
            known = self._pyomo_var_to_solver_var_map
            for variable in identify_variables(expression, include_fixed=False):
                if variable not in known:  # even with a coefficient of 0, it gets a value
                    self._add_var(variable)
            form = generate_standard_repn(expression, quadratic=False)
            if not form.is_linear():
                return None
            pairs = zip(form.linear_coefs, form.linear_vars, strict=True)
            return pyscipopt.quicksum(float(value) * known[variable] for value, variable in pairs), float(form.constant)

    return Ruled


def _rows(lower: float | None, upper: float | None) -> dict[str, tuple[float | None, float | None]]:
    """The sides of the rows that Pyomo writes for a constraint, by the start of their names."""
    if lower is None:
        return {} if upper is None else {"c_u": (None, upper)}
    if upper is None:
        return {"c_l": (lower, None)}
    return {"c_e": (lower, upper)} if lower == upper else {"r_l": (lower, None), "r_u": (None, upper)}

"""`Solver(rule).solve(model)`. Once this is imported, `SolverFactory("dso_branch", rule=rule)` gives the same."""

from contextlib import ExitStack, suppress
from functools import cache
from pathlib import Path
from typing import Any

import pyscipopt

from dso_branch.adapters.common import is_started, pickled, require
from dso_branch.runs.using import Folder, Use
from dso_branch.runtime.progress import notices_held_back
from dso_branch.solver.rule_files import Given

__all__ = ["Solver"]

_PARAMETERS = {
    "threads": "lp/threads",
    "time_limit": "limits/time",
    "rel_gap": "limits/gap",
    "abs_gap": "limits/absgap",
}
_USUAL_KEYWORDS = {"timelimit": "time_limit", "options": "solver_options", "warmstart": "warmstart_discrete_vars"}
"""With their names in `pyomo.contrib.solver`."""
_NEWER_KEYWORDS = {*_PARAMETERS, *_USUAL_KEYWORDS.values()}
_ON_FILES = ("keepfiles", "solnfile", "solver_io", "executable")
"""They have no meaning for a solver in this process."""


def Solver(
    rule: Given | None = None,
    *,
    force: bool = False,
    safeguard: bool = True,
    record: bool = False,
    save: Folder | None = None,
    **options: Any,
) -> Any:
    """Pyomo's `scip_direct` with a rule. It has the last `.handle`.

    Its keywords and results are the usual ones, and those of `pyomo.contrib.solver` too.
    """
    options = {name: value for name, value in options.items() if name not in _ON_FILES}
    return _solver_class()(Use.in_adapter(rule, force, safeguard, record, save), **options)


with suppress(ImportError):
    from pyomo.opt import SolverFactory

    SolverFactory.register("dso_branch", "SCIP with a rule of dso-branch")(Solver)


def _solve(model: Any, use: Use) -> None:
    solver = _solver_class()(use)
    from pyomo.core import Var

    values = (each.value for each in model.component_data_objects(Var) if each.is_integer() and not each.fixed)
    solver.solve(model, warmstart=is_started(values))


@cache
def _solver_class() -> Any:
    require("pyomo")
    from pyomo.contrib.solver.common.base import LegacySolverWrapper
    from pyomo.opt import SolverResults

    direct = _direct_class()

    class Results(SolverResults):
        def __getattr__(self, name: str) -> Any:
            """What the usual results lack is taken from those of `pyomo.contrib.solver`."""
            newer = self.__dict__.get("_newer", ())
            return getattr(newer, name) if name in newer else super().__getattr__(name)

        def __reduce__(self) -> Any:
            """As the usual results, since the others hold SCIP's model."""
            state = {name: value for name, value in vars(self).items() if name != "_newer"}
            return SolverResults, (), state, None, iter(dict.items(self))

    class Usual(LegacySolverWrapper, direct):  # type: ignore[misc, valid-type]
        def __init__(self, use: Use, **options: Any) -> None:
            super().__init__(**options)
            self._use = use
            self._is_strict = bool(options.keys() & _NEWER_KEYWORDS)

        def __reduce__(self) -> tuple[Any, ...]:
            return pickled("pyomo", self)

        def warm_start_capable(self) -> bool:
            return True

        def solve(self, model: Any, logfile: str | None = None, report_timing: bool = False, **keywords: Any) -> Any:
            """As in `pyomo.contrib.solver`, a solve with its keywords raises an error if it is not optimal."""
            is_strict = self._is_strict or bool(keywords.keys() & _NEWER_KEYWORDS)
            given = {
                _USUAL_KEYWORDS.get(name, name): value for name, value in keywords.items() if name not in _ON_FILES
            }
            given["solver_options"] = {**self.options, **(given.get("solver_options") or {})}
            if not is_strict:
                given.setdefault("raise_exception_on_nonoptimal_result", False)
            newer = direct.solve(self, model, **given)
            if logfile:
                Path(logfile).write_text(newer.solver_log)
            if report_timing:
                print(newer.timing_info.timer)

            results, solution = self._map_results(model, newer)
            self._solution_handler(newer.solver_config.load_solutions, model, newer, results, solution)
            results.solver.time = newer.timing_info.wall_time
            object.__setattr__(results, "__class__", Results)
            vars(results)["_newer"] = newer
            return results

    return Usual


@cache
def _direct_class() -> Any:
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
        _use: Use

        def solve(self, model: Any, **options: Any) -> Any:
            with ExitStack() as self._during_solve:
                return super().solve(model, **options)

        def _create_solver_model(self, model: Any, config: Any) -> Any:
            built = super()._create_solver_model(model, config)
            own = {name: config[keyword] for keyword, name in _PARAMETERS.items() if config[keyword] is not None}
            built[0].setParams(own | dict(config.solver_options))  # Pyomo does so only afterwards
            if config.warmstart_discrete_vars:
                self._add_start()
            self.handle = self._use.current().before_solve(built[0], list(config.solver_options))
            self._during_solve.enter_context(notices_held_back())  # Pyomo captures all output during the solve
            return built

        def _add_start(self) -> None:
            """Unlike Pyomo's own, it may leave integer variables open."""
            start = self._solver_model.createPartialSol()
            for variable, own in self._pyomo_var_to_solver_var_map.items():
                if variable.is_integer() and variable.value is not None:
                    start[own] = variable.value
            self._solver_model.addSol(start)

        def _mipstart(self) -> None:
            """The model has its start already."""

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

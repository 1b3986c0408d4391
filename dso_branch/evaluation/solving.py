"""One real solve, and what is measured of it."""

import time
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import pyscipopt

from dso_branch.evaluation.policies import Policy
from dso_branch.formula.expression import Formula
from dso_branch.instances.sources import Instance
from dso_branch.solver import parameters, plugin, scip
from dso_branch.solver.rule import Rule
from dso_branch.solver.scip import CRASHED

FINISHED = ("optimal", "infeasible", "unbounded", "inforunbd", "gaplimit")


@dataclass(frozen=True)
class Case:
    """An instance and a seed: what every policy of a comparison solves alike."""

    instance: Instance
    seed: int
    """Of the permutation and of SCIP's random choices; 0 leaves the model as it is."""
    scip: Mapping[str, Any]
    time_limit: float

    def model(self) -> pyscipopt.Model:
        model = self.instance.load()
        if self.seed:
            parameters.vary(model, self.seed)
        parameters.apply(model, self.scip)
        model.setParams({"limits/time": min(self.time_limit, model.getParam("limits/time")), "misc/catchctrlc": False})
        return model


@dataclass(frozen=True)
class Outcome:
    status: str
    """SCIP's, or CRASHED."""
    seconds: float = 0.0
    """Processor time, with the rule's own cost but without reading the model or loading the rule's code."""
    objective: float | None = None
    """None if no solution was found."""
    bound: float | None = None
    gap: float | None = None
    """Relative, as SCIP defines it; None if it is infinite."""
    primal_dual_integral: float = 0.0
    maximising: bool = False
    nodes: int = 0
    """Over all of SCIP's runs."""
    fair_nodes: int = 0
    """With two more for each bound change or cutoff that strong branching found in place of a branching."""
    lp_iterations: int = 0
    strong_iterations: int = 0
    rule_calls: int = 0
    rule_seconds: float = 0.0

    @property
    def finished(self) -> bool:
        return self.status in FINISHED


def solve(model: pyscipopt.Model, rule: Rule | None) -> Outcome:
    handle = plugin.attach(model, rule) if rule else None
    started = time.process_time()
    model.optimizeNogil()
    return outcome_of(model, time.process_time() - started, handle)


def solve_case(case: Case, policy: Policy) -> Outcome:
    model = case.model()
    try:
        model.setParams(dict(policy.parameters))
        return solve(model, policy.rule)
    except Exception as error:
        if not scip.is_its_error(error):
            raise
        return Outcome(CRASHED)
    finally:
        model.free()


def outcome_of(model: pyscipopt.Model, seconds: float, handle: plugin.Handle | None) -> Outcome:
    def finite(value: float) -> float | None:
        return None if model.isInfinity(abs(value)) else value

    status, nodes = model.getStatus(), model.getNTotalNodes()
    has_lp = model.getStage() in (pyscipopt.SCIP_STAGE.SOLVING, pyscipopt.SCIP_STAGE.SOLVED)
    return Outcome(
        status=status,
        seconds=seconds,
        objective=finite(model.getPrimalbound()) if model.getNSols() else None,
        bound=finite(model.getDualbound()),
        gap=finite(model.getGap()),
        primal_dual_integral=model.getPrimalDualIntegral(),
        maximising=model.getObjectiveSense() == "maximize",
        nodes=nodes,
        fair_nodes=nodes + 2 * scip.reductions(model),
        lp_iterations=model.getNLPIterations() if has_lp else 0,
        strong_iterations=model.getNStrongbranchLPIterations() if has_lp else 0,
        rule_calls=handle.calls if handle else 0,
        rule_seconds=handle.seconds if handle else 0.0,
    )


def load_native_code() -> float:
    """Compile the rule's code, or load it from numba's cache, once here and not in every worker. Returns the time."""
    started = time.process_time()
    plugin.attach(pyscipopt.Model(), Rule(Formula((1.0,))))
    return time.process_time() - started

"""What is measured of one solve."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

import pyscipopt

from dso_branch.solver import scip
from dso_branch.solver.plugins import branching_rule

PROVED = ("optimal", "infeasible", "unbounded", "inforunbd")
FINISHED = (*PROVED, "gaplimit", "sollimit", "bestsollimit", "primallimit", "duallimit")
"""With the limits that are goals of the user's, and not resources."""
CAPPED = "capped"
"""The status of a solve of SCIP's default that a check stopped, because it had clearly lost to the rule."""


@dataclass(frozen=True)
class Outcome:
    status: str
    """SCIP's, CRASHED or CAPPED."""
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
    rule_ties: int = 0
    """Decisions that the formula left to SCIP, because it gave every candidate the same score."""
    fell_back: str | None = None
    """Why the safeguard acted, if it did."""

    @classmethod
    def of_stored(cls, solve: Mapping[str, Any]) -> "Outcome":
        """From one of a comparison's `solves`, which also names its case and policy."""
        return cls(**{each.name: solve[each.name] for each in fields(cls) if each.name in solve})

    @property
    def finished(self) -> bool:
        return self.status in FINISHED

    @property
    def work(self) -> int:
        """As the safeguard counts it. Unlike time, it carries over between machines."""
        return self.lp_iterations + self.strong_iterations + self.nodes


def outcome_of(model: pyscipopt.Model, seconds: float, handle: branching_rule.Handle | None) -> Outcome:
    def finite(value: float) -> float | None:
        return None if model.isInfinity(abs(value)) else value

    status, nodes = model.getStatus(), model.getNTotalNodes()
    has_lp = model.getStage() in (pyscipopt.SCIP_STAGE.SOLVING, pyscipopt.SCIP_STAGE.SOLVED)
    # Under an objective limit that no solution meets, SCIP still keeps solutions, and gives the limit as its bound.
    solved = model.getNSols() and model.getPrimalbound() != model.getObjlimit()
    return Outcome(
        status=status,
        seconds=seconds,
        objective=finite(model.getPrimalbound()) if solved else None,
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
        rule_ties=handle.ties if handle else 0,
        fell_back=handle.fell_back if handle else None,
    )

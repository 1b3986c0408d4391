"""What is compared: SCIP's own branching rules, and ours."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from dso_branch.solver.rule import Rule

_ABOVE_DEFAULT = 500_000


@dataclass(frozen=True)
class Policy:
    name: str
    rule: Rule | None = None
    parameters: Mapping[str, Any] = field(default_factory=dict)
    """Apart from the root's node limit, these touch nothing but branching."""

    @property
    def definition(self) -> dict[str, Any]:
        return {"rule": self.rule.definition if self.rule else None, "parameters": dict(self.parameters)}


DEFAULT = Policy("relpscost")
ROOT = Policy("root", None, {"branching/mostinf/priority": _ABOVE_DEFAULT, "limits/totalnodes": 1})
"""Presolving and the root node with a free decision: no branching rule can be faster."""

_LESS_STRONG_BRANCHING = {"maxreliable": 1.0, "initcand": 10, "maxlookahead": 4, "sbiterquot": 0.1, "sbiterofs": 5000}

BASELINES = {
    policy.name: policy
    for policy in (
        DEFAULT,
        Policy("pscost", None, {"branching/pscost/priority": _ABOVE_DEFAULT}),
        Policy("relpscost-light", None, {f"branching/relpscost/{k}": v for k, v in _LESS_STRONG_BRANCHING.items()}),
        Policy("fullstrong", None, {"branching/fullstrong/priority": _ABOVE_DEFAULT}),
        ROOT,
    )
}

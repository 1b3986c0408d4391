"""What our rules are compared with: SCIP's own branching rules, and a rule's parameters without its formula."""

from collections.abc import Collection, Mapping
from dataclasses import replace

from dso_branch.solver.parameters import Parameters
from dso_branch.solver.rule import Rule

DEFAULT, PSCOST, ROOT = "relpscost", "pscost", "root"

_ABOVE_DEFAULT = 500_000
_LESS_STRONG_BRANCHING = {"maxreliable": 1.0, "initcand": 10, "maxlookahead": 4, "sbiterquot": 0.1, "sbiterofs": 5000}
LIGHT = {f"branching/relpscost/{name}": value for name, value in _LESS_STRONG_BRANCHING.items()}

_OTHERS: dict[str, Parameters] = {
    PSCOST: {"branching/pscost/priority": _ABOVE_DEFAULT},
    "relpscost-light": LIGHT,
    "fullstrong": {"branching/fullstrong/priority": _ABOVE_DEFAULT},
    # Presolving and the root node with a free decision: no branching rule can be faster.
    ROOT: {"branching/mostinf/priority": _ABOVE_DEFAULT, "limits/totalnodes": 1},
}
BASELINES = {DEFAULT: Rule()} | {name: Rule(parameters=own, safeguard=None) for name, own in _OTHERS.items()}

Rules = Mapping[str, Rule]
"""By the names that results show, the default first."""


def parameters_row(name: str) -> str:
    return f"{name}, parameters only"


def pscost_row(name: str) -> str:
    return f"{name}, parameters with pscost"


def with_stock_rows(rules: Rules) -> Rules:
    """Before each rule that has both parameters and a formula, the same with SCIP's own branching rules."""
    found = {}
    for name, rule in rules.items():
        if rule.formula and rule.parameters:
            found[parameters_row(name)] = plain = rule.without_formula
            found[pscost_row(name)] = replace(plain, parameters={**plain.parameters, **_OTHERS[PSCOST]})
        found[name] = rule
    return found


def stock_rows(name: str, names: Collection[str]) -> list[str]:
    """Those of `names` that differ from a rule with a formula only in the branching. The first is with relpscost."""
    if parameters_row(name) in names:
        return [each for each in (parameters_row(name), pscost_row(name)) if each in names]
    return [each for each in BASELINES if each in names and each != ROOT]

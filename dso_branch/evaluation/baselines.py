"""What our rules are compared with: SCIP's own branching rules, and a rule's parameters without its formula."""

from collections.abc import Mapping

from dso_branch.solver.rule import Rule

DEFAULT, ROOT = "relpscost", "root"

_ABOVE_DEFAULT = 500_000
_LESS_STRONG_BRANCHING = {"maxreliable": 1.0, "initcand": 10, "maxlookahead": 4, "sbiterquot": 0.1, "sbiterofs": 5000}
LIGHT = {f"branching/relpscost/{name}": value for name, value in _LESS_STRONG_BRANCHING.items()}

BASELINES = {
    DEFAULT: Rule(),
    "pscost": Rule(parameters={"branching/pscost/priority": _ABOVE_DEFAULT}),
    "relpscost-light": Rule(parameters=LIGHT),
    "fullstrong": Rule(parameters={"branching/fullstrong/priority": _ABOVE_DEFAULT}),
    # Presolving and the root node with a free decision: no branching rule can be faster.
    ROOT: Rule(parameters={"branching/mostinf/priority": _ABOVE_DEFAULT, "limits/totalnodes": 1}),
}

Rules = Mapping[str, Rule]
"""By the names that results show, the default first."""


def parameters_row(name: str) -> str:
    return f"{name}, parameters only"


def with_parameter_rows(rules: Rules) -> Rules:
    """Before each rule that has both parameters and a formula, its parameters with SCIP's own branching."""
    found = {}
    for name, rule in rules.items():
        if rule.formula and rule.parameters:
            found[parameters_row(name)] = rule.without_formula
        found[name] = rule
    return found

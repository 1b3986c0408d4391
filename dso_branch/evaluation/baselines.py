"""What our rules are compared with: SCIP's own branching rules, and a rule's parameters without its formula."""

from collections.abc import Collection, Mapping
from dataclasses import replace

from dso_branch.solver import stock
from dso_branch.solver.rule import Rule

DEFAULT, PSCOST, ROOT = stock.DEFAULT, stock.PSCOST, "root"

BASELINES = {name: Rule(parameters=own, safeguard=None) if own else Rule() for name, own in stock.RULES.items()}
# Presolving and the root node with a free decision: no branching rule can be faster.
BASELINES[ROOT] = Rule(
    parameters={"branching/mostinf/priority": stock.ABOVE_DEFAULT, "limits/totalnodes": 1}, safeguard=None
)

Rules = Mapping[str, Rule]
"""By the names that results show, the default first."""


def parameters_row(name: str, branching: str = DEFAULT) -> str:
    """The name of the row that has a rule's parameters, and one of SCIP's rules in place of its formula."""
    return f"{name}, parameters " + ("only" if branching == DEFAULT else f"with {branching}")


def parameters_rows(name: str) -> dict[str, str]:
    """All that a rule may have, each with its branching rule."""
    return {parameters_row(name, branching): branching for branching in stock.RULES}


def with_stock_rows(rules: Rules) -> Rules:
    """Before each rule with parameters and a formula, the same with relpscost and with its other stock rivals."""
    found = {}
    for name, rule in rules.items():
        if rule.formula and rule.parameters:
            found[parameters_row(name)] = plain = rule.without_formula
            for branching in (each for each in stock.RULES if each in (rule.origin.stock_rivals or [PSCOST])):
                own = stock.with_rule(plain.parameters, branching)
                if branching != DEFAULT and own != plain.parameters:
                    found[parameters_row(name, branching)] = replace(plain, parameters=own)
        found[name] = rule
    return found


def stock_rows(name: str, names: Collection[str]) -> list[str]:
    """Those of `names` that differ from a rule with a formula only in the branching. The first is with relpscost."""
    return [each for each in parameters_rows(name) if each in names] or [each for each in stock.RULES if each in names]

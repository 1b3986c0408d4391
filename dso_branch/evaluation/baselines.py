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


def parameters_row(name: str, branching: str = DEFAULT, memory: bool = False) -> str:
    """The name of the row that has a rule's parameters, and one of SCIP's rules in place of its formula."""
    if memory:
        return f"{name}, parameters and memory" + f" with {branching}" * (branching != DEFAULT)
    return f"{name}, parameters " + ("only" if branching == DEFAULT else f"with {branching}")


def row_without_memory(name: str) -> str:
    """For a rule without a formula."""
    return f"{name}, without memory"


def parameters_rows(name: str) -> dict[str, str]:
    """All that a rule may have, each with its branching rule."""
    found = {parameters_row(name, each, memory): each for memory in (False, True) for each in stock.RULES}
    return found | {row_without_memory(name): DEFAULT}


def with_stock_rows(rules: Rules) -> Rules:
    """Before each rule, its parameters alone, then with its hints, and those with the formula's other stock rivals."""
    found = {}
    for name, rule in rules.items():
        plain, hinted = rule.without_formula, bool(rule.hints)
        if hinted and rule.parameters:
            found[parameters_row(name) if rule.formula else row_without_memory(name)] = replace(plain, hints=())
        if rule.formula and plain.acts:
            found[parameters_row(name, DEFAULT, hinted)] = plain
            for branching in (each for each in stock.RULES if each in (rule.origin.stock_rivals or [PSCOST])):
                own = stock.with_rule(plain.parameters, branching)
                if branching != DEFAULT and own != plain.parameters:
                    found[parameters_row(name, branching, hinted)] = replace(plain, parameters=own)
        found[name] = rule
    return found


def stock_rows(name: str, names: Collection[str]) -> list[str]:
    """Those of `names` that differ from a rule with a formula only in the branching. The first is with relpscost."""
    own = (parameters_row(name, each, parameters_row(name, DEFAULT, True) in names) for each in stock.RULES)
    return [each for each in own if each in names] or [each for each in stock.RULES if each in names]

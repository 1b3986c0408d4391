"""The rows of a comparison, and what each is for. Code goes by a row's role. Its name is for people."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import Any

from dso_branch.solver import stock
from dso_branch.solver.rule import Rule

Figures = dict[str, Any]
"""Of a whole comparison, or of one of its `policies`."""

RULE_NAME = "rule"
"""Of the row that a run's check is about."""
_ROOT = "root"
BASELINES = {name: Rule(parameters=own, safeguard=None) if own else Rule() for name, own in stock.RULES.items()}
BASELINES[_ROOT] = Rule(
    parameters={"branching/mostinf/priority": stock.ABOVE_DEFAULT, "limits/totalnodes": 1}, safeguard=None
)


class Role(StrEnum):
    DEFAULT = "default"
    """What all others are measured against."""
    BASELINE = "baseline"
    """Another of SCIP's branching rules."""
    CEILING = "ceiling"
    """Presolving and the root node with a free decision. No branching rule can be faster."""
    CANDIDATE = "candidate"
    IN_USE = "in use"
    """The rule that a candidate has to beat in a renewal."""
    PARAMETERS = "parameters"
    """A candidate's parameters, with one of SCIP's rules in place of its formula."""
    PARAMETERS_AND_MEMORY = "parameters and memory"
    """The same with its hints."""
    WITHOUT_MEMORY = "without memory"
    """A candidate that has no formula, without its hints."""


JUDGED = (Role.CANDIDATE, Role.IN_USE)
"""The roles that get a verdict."""


@dataclass(frozen=True)
class Entrant:
    name: str
    role: Role
    rule: Rule = field(default_factory=Rule)
    part_of: str | None = None
    """The name of the candidate whose gain this row helps to divide."""
    branching: str | None = None
    """Which of SCIP's rules branches, in a row that a formula is held against."""


def baseline(name: str) -> Entrant:
    if name == _ROOT:
        return Entrant(name, Role.CEILING, BASELINES[name])
    return Entrant(name, Role.DEFAULT if name == stock.DEFAULT else Role.BASELINE, BASELINES[name], branching=name)


DEFAULT = baseline(stock.DEFAULT)


def is_baseline(rule: Rule) -> bool:
    return not rule.uses_memory and rule in BASELINES.values()


def with_parts(name: str, rule: Rule) -> list[Entrant]:
    """A candidate, after the rows that divide its gain between its parameters, its memory and its formula."""
    rows = []
    plain = rule.without_formula
    if rule.hints and rule.parameters:
        unhinted = replace(plain, hints=())
        if rule.formula:
            rows.append(_stock_row(name, unhinted, stock.DEFAULT))
        else:
            rows.append(Entrant(f"{name}, without memory", Role.WITHOUT_MEMORY, unhinted, part_of=name))
    if rule.formula and plain.acts:
        rows.append(_stock_row(name, plain, stock.DEFAULT))
        rivals = rule.origin.stock_rivals or [stock.PSCOST]
        for branching in stock.RULES:
            parameters = stock.with_rule(plain.parameters, branching)
            if branching in rivals and branching != stock.DEFAULT and parameters != plain.parameters:
                rows.append(_stock_row(name, replace(plain, parameters=parameters), branching))
    return [*rows, Entrant(name, Role.CANDIDATE, rule)]


def _stock_row(candidate: str, rule: Rule, branching: str) -> Entrant:
    role = Role.PARAMETERS_AND_MEMORY if rule.hints else Role.PARAMETERS
    name = f"{candidate}, {role}"
    if branching != stock.DEFAULT:
        name += f" with {branching}"
    elif not rule.hints:
        name += " only"
    return Entrant(name, role, rule, part_of=candidate, branching=branching)


def names_of(entrants: Sequence[Entrant], role: Role, part_of: str | None = None) -> list[str]:
    return [entrant.name for entrant in entrants if entrant.role == role and entrant.part_of == part_of]


def row_of(comparison: Figures, role: Role) -> Figures:
    """The figures of the first row that has this role."""
    return next(row for row in comparison["policies"] if row["role"] == role)


def row_named(comparison: Figures, name: str) -> Figures:
    return next(row for row in comparison["policies"] if row["name"] == name)


def title(name: str) -> str:
    """What a message, a table or a chart calls the row of this name."""
    return stock.title(name) if name == DEFAULT.name else name

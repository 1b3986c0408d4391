"""SCIP's own branching rules, as the parameters that select them."""

import re

from dso_branch.solver.parameters import Parameters, Value

DEFAULT, PSCOST, LIGHT = "relpscost", "pscost", "relpscost-light"

ABOVE_DEFAULT = 500_000
_LESS_STRONG_BRANCHING = {"maxreliable": 1.0, "initcand": 10, "maxlookahead": 4, "sbiterquot": 0.1, "sbiterofs": 5000}
_OF_RELPSCOST = ("branching/relpscost/", "branching/treemodel/")
_OF_ANOTHER_RULE = re.compile(r"branching/(?!relpscost/|treemodel/)(\w+)/(\w+)")

RULES: dict[str, Parameters] = {
    DEFAULT: {},
    LIGHT: {f"branching/relpscost/{name}": value for name, value in _LESS_STRONG_BRANCHING.items()},
    **{name: {f"branching/{name}/priority": ABOVE_DEFAULT} for name in (PSCOST, "inference", "fullstrong")},
}


def with_rule(parameters: Parameters, name: str = DEFAULT) -> Parameters:
    """In place of the one that they select."""
    others = {key: value for key, value in parameters.items() if not _OF_ANOTHER_RULE.fullmatch(key)}
    return without_idle_limits(others | {**RULES[name]})


def without_idle_limits(parameters: Parameters) -> dict[str, Value]:
    """Those on relpscost do nothing once another of SCIP's rules comes before it."""
    is_called = selected(parameters) in (DEFAULT, LIGHT)
    return {key: value for key, value in parameters.items() if is_called or not key.startswith(_OF_RELPSCOST)}


def with_branching_of(other: Parameters, parameters: Parameters) -> dict[str, Value]:
    own = {key: value for key, value in parameters.items() if not key.startswith("branching/")}
    return own | {key: value for key, value in other.items() if key.startswith("branching/")}


def selected(parameters: Parameters) -> str:
    """The name of the rule that branches under these parameters."""
    for key in parameters:
        if (found := _OF_ANOTHER_RULE.fullmatch(key)) and found[2] == "priority":
            return found[1]
    return LIGHT if RULES[LIGHT].items() <= parameters.items() else DEFAULT


def title(name: str) -> str:
    """What a message calls one of these rules."""
    return "SCIP's default" if name == DEFAULT else f"SCIP's own {name}"

"""SCIP parameters given by the user."""

import re
from collections.abc import Mapping
from decimal import Decimal

import pyscipopt

from dso_branch.capture import scip_errors
from dso_branch.errors import UserError, unknown

Parameters = Mapping[str, bool | int | float | str]

PAPER_PARAMETERS = {"separating/maxrounds": 0, "presolving/maxrestarts": 0}
"""Cuts at the root only and no restarts, as in the literature on learning to branch."""

_SET_LINE = re.compile(r'\s*([^\s=#]+)\s*=\s*("[^"]*"|[^\s#]+)(?:\s+fix)?\s*(?:#.*)?')


def apply(model: pyscipopt.Model, parameters: Parameters) -> None:
    known = model.getParams() if parameters else {}
    for name, value in parameters.items():
        if name not in known:
            raise unknown("SCIP parameter", name, known, "SCIP's manual lists them all.")
        kind = type(known[name])
        try:
            # PySCIPOpt would turn 0.5 into 0 and "no" into an error from deep inside.
            if kind is not str and (isinstance(value, str) or kind(value) != value):
                raise ValueError
            with scip_errors():
                model.setParam(name, value)
        except (ValueError, TypeError, OverflowError):
            raise UserError(
                f"SCIP's parameter {name} cannot be {value!r}. Give a {kind.__name__} in its range; "
                f"the default is {known[name]!r}."
            ) from None


def read_value(name: str, text: str, known: Parameters) -> bool | int | float | str:
    """A value as a .set file writes it. What is malformed stays text, for `apply` to refuse."""
    if name not in known:
        raise unknown("SCIP parameter", name, known, "SCIP's manual lists them all.")
    text, kind = text.strip(), type(known[name])
    if kind is str:
        return text[1:-1] if len(text) > 1 and text[0] == text[-1] and text[0] in "\"'" else text
    if kind is bool:
        return {"true": True, "false": False}.get(text.lower(), text)
    try:
        number = float(text.replace("\N{MINUS SIGN}", "-"))
        return int(Decimal(text)) if kind is int and number.is_integer() else number
    except (ValueError, ArithmeticError):
        return text


def read_settings(text: str, where: str) -> dict[str, bool | int | float | str]:
    """The lines of a .set file. SCIP's own reader passes over a misspelt name with a warning."""
    known, found = pyscipopt.Model().getParams(), {}
    for number, line in enumerate(text.splitlines(), start=1):
        if not line.strip() or line.lstrip().startswith("#"):
            continue
        try:
            if not (match := _SET_LINE.fullmatch(line)):
                raise UserError(f"Cannot read {line.strip()[:60]!r}. Write name = value.")
            found[match[1].lower()] = read_value(match[1].lower(), match[2], known)
        except UserError as error:
            raise UserError(f"{where}, line {number}: {error}") from None
    return found


def vary(model: pyscipopt.Model, seed: int) -> None:
    """Shuffle the model's rows and variables and SCIP's random choices. `seed` is positive."""
    model.setParams(
        {
            "randomization/permutevars": True,
            "randomization/permutationseed": seed,
            "randomization/randomseedshift": seed,
        }
    )

"""SCIP parameters given by the user."""

import math
import re
import sys
import tempfile
from collections.abc import Mapping
from decimal import Decimal
from functools import cache
from pathlib import Path
from typing import Any

import pyscipopt

from dso_branch.errors import UserError, quoted, unknown
from dso_branch.runtime.capture import scip_errors
from dso_branch.solver import scip

Value = bool | int | float | str
Parameters = Mapping[str, Value]

PAPER_PARAMETERS = {"separating/maxrounds": 0, "presolving/maxrestarts": 0}
"""Cuts at the root only and no restarts, as in the literature on learning to branch."""

_LARGEST = sys.float_info.max
"""SCIP writes it rounded up, which would read as infinite."""
_SET_LINE = re.compile(r'\s*([^\s=#]+)\s*=\s*("[^"]*"|[^\s#]+)(\s+fix)?\s*(?:#.*)?')


@cache
def defaults() -> Parameters:
    return pyscipopt.Model().getParams()


def changed_in(model: pyscipopt.Model) -> dict[str, Value]:
    """Those of SCIP's own parameters that the model has at another value than the default."""
    usual = defaults()
    return {name: value for name, value in model.getParams().items() if value != usual.get(name, value)}


@cache
def is_text(name: str) -> bool:
    """As a file's name is, and unlike a choice by one letter."""
    if not isinstance(defaults()[name], str):
        return False
    with scip.freeing(model := pyscipopt.Model()):
        return bool(scip.function("paramGetType")(scip.find_parameter(scip.address(model), name)) != scip.CHAR_PARAM)


def as_number(value: Value) -> float:
    """Every kind of parameter that a rule may set fits a double."""
    return float(ord(value) if isinstance(value, str) else value)


@cache
def _names() -> dict[str, str]:
    return {name.lower(): name for name in defaults()}


def spelled(name: str) -> str:
    """A parameter's name, given in any letter case, as SCIP spells it."""
    if name.lower() not in _names():
        raise unknown("SCIP parameter", name, defaults(), "SCIP's manual lists them all.")
    return _names()[name.lower()]


def apply(model: pyscipopt.Model, parameters: Parameters) -> None:
    for name, value in parameters.items():
        name = spelled(name)
        kind = type(defaults()[name])
        try:
            # PySCIPOpt would turn 0.5 into 0 and "no" into an error from deep inside.
            if kind is not str and (isinstance(value, str) or kind(value) != value):
                raise ValueError
            if not _in_range(model, name, kind(value)):
                raise ValueError
            model.setParam(name, value)
        except (ValueError, TypeError, OverflowError):
            raise UserError(
                f"SCIP's parameter {name} cannot be {quoted(value)}. Give a {kind.__name__} in its range; "
                f"the default is {defaults()[name]!r}."
            ) from None


def _in_range(model: pyscipopt.Model, name: str, value: Any) -> bool:
    """Asks first, since SCIP prints an error for a value that it refuses."""
    solver = scip.address(model)
    parameter = scip.find_parameter(solver, name)
    kind = scip.function("paramGetType")(parameter)
    if kind == scip.CHAR_PARAM:
        return len(value) == 1 and value.isascii() and scip.function("isCharParamValid")(solver, parameter, ord(value))
    if kind == scip.INT_PARAM:
        return -(2**31) <= value < 2**31 and scip.function("isIntParamValid")(solver, parameter, value)
    if kind == scip.LONGINT_PARAM:
        return abs(value) < 2**63 and scip.function("isLongintParamValid")(solver, parameter, value)
    return kind != scip.REAL_PARAM or scip.function("isRealParamValid")(solver, parameter, value)


def read_value(name: str, text: str) -> Value:
    """A value as a .set file writes it. What is malformed stays text, for `apply` to refuse."""
    kind = type(defaults()[name])
    if kind is str:
        return text[1:-1] if len(text) > 1 and text[0] == text[-1] and text[0] in "\"'" else text
    if kind is bool:
        return {"true": True, "false": False}.get(text.lower(), text)
    try:
        number = float(text.replace("\N{MINUS SIGN}", "-"))
        return int(Decimal(text)) if kind is int and number.is_integer() else min(max(number, -_LARGEST), _LARGEST)
    except (ValueError, ArithmeticError):
        return text


def read_settings(text: str, where: str) -> dict[str, Value]:
    """The lines of a .set file. SCIP's own reader passes over a misspelt name with a warning."""
    found: dict[str, Value] = {}
    for number, line in enumerate(text.split("\n"), start=1):
        if not line.strip() or line.lstrip().startswith("#"):
            continue
        try:
            if re.match(r"\s*emphasis\s*:", line):
                found = _emphasised(found, line)
            elif match := _SET_LINE.fullmatch(line):
                found[spelled(match[1])] = read_value(spelled(match[1]), match[2])
            else:
                raise UserError(f"Cannot read {quoted(line.strip())}. Write name = value.")
        except UserError as error:
            raise UserError(f"{where}, line {number}: {error}") from None
    return found


def changes_in_file(text: str, where: str) -> dict[str, Value | None]:
    """None for a line at SCIP's default: SCIP writes every parameter, so that is no choice unless it says `fix`."""
    found = read_settings(text, where)
    fixed = {spelled(line[1]) for line in map(_SET_LINE.fullmatch, text.split("\n")) if line and line[3]}

    def chosen(name: str, value: Value) -> bool:
        usual = defaults()[name]
        if isinstance(usual, float) and isinstance(value, float):
            return name in fixed or not math.isclose(value, usual, rel_tol=1e-14)  # it writes 15 digits
        return name in fixed or value != usual

    return {name: value if chosen(name, value) else None for name, value in found.items()}


def _emphasised(earlier: Parameters, line: str) -> dict[str, Value]:
    """SCIP itself says what a line such as `emphasis: feasibility` stands for."""
    model = pyscipopt.Model()
    model.hideOutput()
    apply(model, earlier)
    with tempfile.TemporaryDirectory() as folder, scip_errors() as errors:
        (path := Path(folder, "line.set")).write_text(line + "\n", "utf-8")
        model.readParams(str(path))
    if errors:
        raise UserError(f"SCIP does not know {quoted(line.strip())}. Write it like `emphasis: heuristics fast`.")
    return {name: model.getParam(name) for name in earlier} | changed_in(model)


def vary(model: pyscipopt.Model, seed: int) -> None:
    """Shuffle the model's rows and variables and SCIP's random choices. `seed` is positive."""
    model.setParams(
        {
            "randomization/permutevars": True,
            "randomization/permutationseed": seed,
            "randomization/randomseedshift": seed,
        }
    )

"""SCIP parameters given by the user."""

from collections.abc import Mapping

import pyscipopt

from dso_branch.capture import scip_errors
from dso_branch.errors import UserError, unknown

Parameters = Mapping[str, bool | int | float | str]

PAPER_PARAMETERS = {"separating/maxrounds": 0, "presolving/maxrestarts": 0}
"""Cuts at the root only and no restarts, as in the literature on learning to branch."""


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


def vary(model: pyscipopt.Model, seed: int) -> None:
    """Shuffle the model's rows and variables and SCIP's random choices. `seed` is positive."""
    model.setParams(
        {
            "randomization/permutevars": True,
            "randomization/permutationseed": seed,
            "randomization/randomseedshift": seed,
        }
    )

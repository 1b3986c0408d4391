"""What a built model has and no file format holds. It travels as a comment at the end of the model's CIP file."""

import ctypes
import json
import re
from typing import Any

import pyscipopt

from dso_branch.errors import UserError
from dso_branch.solver import parameters, scip

_COMMENT = "# dso-branch extras, version 1: "
_NAMES = "# dso-branch names, version 1: "
_OPTIONS = "# dso-branch options, version 1: "
_UNKNOWN = 1e98
"""SCIP's value for a variable that a partial solution leaves open."""


def as_comment(model: pyscipopt.Model) -> str:
    """Variables go by the generic names under which SCIP writes them. The memory needs the integer ones' own."""
    variables = {f"x{j}": each for j, each in enumerate(model.getVars())}
    priority_of = scip.function("varGetBranchPriority")
    extras: dict[str, Any] = {}
    if priorities := {name: own for name, each in variables.items() if (own := priority_of(each.ptr()))}:
        extras["priorities"] = priorities
    # Those of a model that has been solved are its results, and no start.
    if model.getStage() == pyscipopt.SCIP_STAGE.PROBLEM and (starts := model.getSols()):
        extras["solutions"] = [{name: own[each] for name, each in variables.items() if own[each]} for own in starts]
    if model.getStage() == pyscipopt.SCIP_STAGE.PROBLEM and (partial := _partial_solution(model, variables)):
        extras["partial_solutions"] = [partial]
    if not model.isInfinity(abs(model.getObjlimit())):
        extras["objective_limit"] = model.getObjlimit()
    names = {generic: each.name for generic, each in variables.items() if each.vtype() != "CONTINUOUS"}
    return f"{_COMMENT}{json.dumps(extras)}\n" * bool(extras) + f"{_NAMES}{json.dumps(names)}\n"


def _partial_solution(model: pyscipopt.Model, variables: dict[str, pyscipopt.Variable]) -> dict[str, float]:
    """Such as a warm start of PuLP or Pyomo. It is the first one, since SCIP's library does not tell their number."""
    solver, value_of = scip.address(model), scip.function("getSolVal")
    if not (solutions := scip.function("getPartialSols")(solver)):
        return {}
    first = ctypes.c_int64.from_address(solutions).value
    values = {name: value_of(solver, first, variable.ptr()) for name, variable in variables.items()}
    return {name: value for name, value in values.items() if value != _UNKNOWN}


def options_as_comment(model: pyscipopt.Model) -> str:
    """It follows the other comments."""
    return f"{_OPTIONS}{json.dumps(_for_solving(parameters.changed_in(model)))}\n"


def options_in(text: str, name: str) -> parameters.Parameters:
    comment = re.search(f"^{_OPTIONS}(.*)", text, re.M)
    try:
        return _for_solving(json.loads(comment[1])) if comment else {}
    except (ValueError, TypeError, AttributeError, RecursionError):
        raise UserError(f"The last comment of {name}, which holds its options, is damaged. Delete that file.") from None


def _for_solving(options: parameters.Parameters) -> parameters.Parameters:
    """Without those for the display, and those that name a file, which a model must not make SCIP write."""
    return {
        name: value
        for name, value in options.items()
        if not name.startswith("display/") and not parameters.is_text(parameters.spelled(name))
    }


def without_names(text: str) -> str:
    """Neither they nor the options make it another model."""
    return text.partition(_NAMES)[0]


def restore(model: pyscipopt.Model, text: str, name: str) -> None:
    comment, names = (re.search(f"^{start}(.*)", text, re.M) for start in (_COMMENT, _NAMES))
    if not (comment or names):
        return
    variables = {variable.name: variable for variable in model.getVars()}
    try:
        extras = json.loads(comment[1]) if comment else {}
        for variable, priority in extras.get("priorities", {}).items():
            model.chgVarBranchPriority(variables[variable], priority)
        for kind, create in (("solutions", model.createSol), ("partial_solutions", model.createPartialSol)):
            for values in extras.get(kind, ()):
                solution = create()
                for variable, value in values.items():
                    model.setSolVal(solution, variables[variable], value)
                model.addSol(solution)
        if "objective_limit" in extras:
            model.setObjlimit(extras["objective_limit"])
        for variable, own in json.loads(names[1]).items() if names else ():
            scip.rename(scip.address(model), variables[variable], own)
    except (ValueError, TypeError, LookupError, AttributeError, OverflowError, RecursionError):
        raise UserError(f"The last comment of {name} is damaged. Delete that file, and run again.") from None

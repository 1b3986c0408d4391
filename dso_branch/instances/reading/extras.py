"""What a built model has and no file format holds. It travels as a comment at the end of the model's CIP file."""

import json
import re
from typing import Any

import pyscipopt

from dso_branch.errors import UserError
from dso_branch.runtime.progress import notice_once
from dso_branch.solver import scip

_COMMENT = "# dso-branch extras, version 1: "
_NAMES = "# dso-branch names, version 1: "


def as_comment(model: pyscipopt.Model) -> str:
    """Variables go by the generic names under which SCIP writes them. The memory needs the integer ones' own."""
    if model.getStage() == pyscipopt.SCIP_STAGE.PROBLEM and scip.function("getPartialSols")(scip.address(model)):
        notice_once("The built models' partial solutions are not carried over. Whole starting solutions are.")
    variables = {f"x{j}": each for j, each in enumerate(model.getVars())}
    priority_of = scip.function("varGetBranchPriority")
    extras: dict[str, Any] = {}
    if priorities := {name: own for name, each in variables.items() if (own := priority_of(each.ptr()))}:
        extras["priorities"] = priorities
    # Those of a model that has been solved are its results, and no start.
    if model.getStage() == pyscipopt.SCIP_STAGE.PROBLEM and (starts := model.getSols()):
        extras["solutions"] = [{name: own[each] for name, each in variables.items() if own[each]} for own in starts]
    if not model.isInfinity(abs(model.getObjlimit())):
        extras["objective_limit"] = model.getObjlimit()
    names = {generic: each.name for generic, each in variables.items() if each.vtype() != "CONTINUOUS"}
    return f"{_COMMENT}{json.dumps(extras)}\n" * bool(extras) + f"{_NAMES}{json.dumps(names)}\n"


def without_names(text: str) -> str:
    """They do not make it another model."""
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
        for values in extras.get("solutions", ()):
            solution = model.createSol()
            for variable, value in values.items():
                model.setSolVal(solution, variables[variable], value)
            model.addSol(solution)
        if "objective_limit" in extras:
            model.setObjlimit(extras["objective_limit"])
        for variable, own in json.loads(names[1]).items() if names else ():
            scip.rename(scip.address(model), variables[variable], own)
    except (ValueError, TypeError, LookupError, AttributeError, OverflowError, RecursionError):
        raise UserError(f"The last comment of {name} is damaged. Delete the file's folder, and run again.") from None

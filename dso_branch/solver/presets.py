"""The SCIP parameters that a rule carries. Presets keep their names, so a rule outlives SCIP's list of plugins."""

from collections.abc import Collection, Mapping
from functools import cache

import pyscipopt

from dso_branch.errors import UserError, quoted
from dso_branch.solver import parameters, scip
from dso_branch.solver.parameters import Parameters

PRESETS = {"presolving": "setPresolve", "separating": "setSeparating", "heuristics": "setHeuristics"}
"""Each with PySCIPOpt's method for it."""
LEVELS = ("off", "fast", "aggressive")
SECTIONS = (*PRESETS, "conflict", "branching", "propagating", "nodeselection", "cutselection")
"""They steer the search. The others hold limits, tolerances and file names, which are never a rule's to set."""


@cache
def _preset(name: str, level: str) -> Parameters:
    model = pyscipopt.Model()
    model.hideOutput()
    getattr(model, PRESETS[name])(getattr(pyscipopt.SCIP_PARAMSETTING, level.upper()))
    # That heuristic runs only on a user's partial start, such as PuLP's or Pyomo's warm start, which must not be lost.
    return {name: value for name, value in parameters.changed_in(model).items() if "/completesol/" not in name}


def expanded(carried: Parameters) -> dict[str, parameters.Value]:
    """As single parameters. One that is named wins over a preset."""
    found: dict[str, parameters.Value] = {}
    for name in (name for name in PRESETS if name in carried):
        found |= _preset(name, str(carried[name]))
    return found | {name: value for name, value in carried.items() if name not in PRESETS}


def checked(carried: object) -> Parameters:
    """The `parameters` entry of a rule file."""
    if not isinstance(carried, Mapping):
        raise UserError('Its parameters are no table. Write them as {"heuristics": "fast"}.')
    found = {name if name in PRESETS else parameters.spelled(name): value for name, value in carried.items()}
    for name, value in found.items():
        if name in PRESETS and value not in LEVELS:
            raise UserError(f"The preset {name} cannot be {quoted(value)}. Use {', '.join(LEVELS)}.")
        text = name not in PRESETS and isinstance(default := parameters.defaults()[name], str) and len(default) != 1
        if name.partition("/")[0] not in SECTIONS or text:
            raise UserError(
                f"A rule cannot set {name}, only numbers and switches under {', '.join(SECTIONS)}. "
                "Set it with --scip or on the model."
            )
    if singles := {name: value for name, value in found.items() if name not in PRESETS}:
        parameters.apply(model := pyscipopt.Model(), singles)
        found |= {name: model.getParam(name) for name in singles}  # in SCIP's own types
    return found


def carry(model: pyscipopt.Model, carried: Parameters, keep: Collection[str] = ()) -> None:
    """Set them, but for those in `keep` and those that the model has fixed, or changed from SCIP's default."""
    own, defaults = model.getParams() if carried else {}, parameters.defaults()
    for name, value in expanded(carried).items():
        if name not in keep and own.get(name) == defaults[name] and not scip.is_fixed(model, name):
            model.setParam(name, value)

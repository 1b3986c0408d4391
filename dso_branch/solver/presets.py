"""The SCIP parameters that a rule carries. Presets keep their names, so a rule outlives SCIP's list of plugins."""

import re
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
"""They steer the search. The others mostly hold limits, tolerances and file names, which are never a rule's to set."""
_ALSO_STEERING = re.compile(
    r"lp/(pricing|(init|resolve)algorithm|scaling|presolving|fastmip|solutionpolishing|refactorinterval|rowrepswitch"
    r"|(row|col)agelimit|cleanup\w+)|misc/usesymmetry|estimation/restarts/\w+"
    r"|constraints/\w+/(sepafreq|propfreq|max(pre)?rounds\w*|maxsepacuts\w*)"
)
MARKER = "heuristics/completesol/freq"
"""That heuristic runs only on a user's partial start, such as PuLP's or Pyomo's warm start, which must not be lost.
So a rule's presets leave it alone, and a change to it shows that the user has applied one."""
_READ_AT_START = (
    "conflict/cleanboundexceedings",
    "heuristics/scheduler/defaultroot",
    "propagating/genvbounds/timingmask",
    "separating/closecuts/separelint",
)
"""Their plugins prepare by them, and fail if they change. tests/solver/test_every_parameter.py finds such ones."""


@cache
def _preset(name: str, level: str) -> Parameters:
    model = pyscipopt.Model()
    model.hideOutput()
    getattr(model, PRESETS[name])(getattr(pyscipopt.SCIP_PARAMSETTING, level.upper()))
    return {name: value for name, value in parameters.changed_in(model).items() if "/completesol/" not in name}


def expanded(carried: Parameters) -> dict[str, parameters.Value]:
    """As single parameters. One that is named wins over a preset."""
    found: dict[str, parameters.Value] = {}
    for name in (name for name in PRESETS if name in carried):
        found |= _preset(name, str(carried[name]))
    return found | {name: value for name, value in carried.items() if name not in PRESETS}


@cache
def emphasis(name: str) -> Parameters:
    """One of SCIP's emphasis settings, as presets and the single parameters that they leave."""
    singles = {
        key: value for key, value in parameters.read_settings(f"emphasis: {name}", name).items() if key != MARKER
    }
    named = {key: level for key in PRESETS for level in LEVELS if _preset(key, level).items() <= singles.items()}
    return named | {key: value for key, value in singles.items() if key not in expanded(named)}


def may_carry(name: str) -> bool:
    """Whether a rule may set this parameter of SCIP's."""
    return not parameters.is_text(name) and bool(name.partition("/")[0] in SECTIONS or _ALSO_STEERING.fullmatch(name))


def checked(carried: object) -> Parameters:
    """The `parameters` entry of a rule file."""
    if not isinstance(carried, Mapping):
        raise UserError('Its parameters are no table. Write them as {"heuristics": "fast"}.')
    found = {name if name in PRESETS else parameters.spelled(name): value for name, value in carried.items()}
    for name, value in found.items():
        if name in PRESETS and value not in LEVELS:
            raise UserError(f"The preset {name} cannot be {quoted(value)}. Use {', '.join(LEVELS)}.")
        if name not in PRESETS and not may_carry(name):
            raise UserError(
                f"A rule cannot set {name}. It may steer the search, but not change what counts as solved, or what "
                "is read or written. Set it with --scip or on the model."
            )
    if singles := {name: value for name, value in found.items() if name not in PRESETS}:
        parameters.apply(model := pyscipopt.Model(), singles)
        found |= {name: model.getParam(name) for name in singles}  # in SCIP's own types
    return found


def weakened_heuristics(carried: Parameters) -> set[str]:
    """The single parameters by which a rule may keep SCIP from finding solutions."""
    own = {name: value for name, value in carried.items() if _weakens(name, value)}
    return {name for name in expanded(own) if name.startswith("heuristics/")}


def without_weakened_heuristics(carried: Parameters) -> Parameters:
    return {name: value for name, value in carried.items() if not _weakens(name, value)}


def _weakens(name: str, value: parameters.Value) -> bool:
    return name.partition("/")[0] == "heuristics" and value != "aggressive"


def lasts(name: str) -> bool:
    """Whether it must stay for a whole solve: SCIP refuses to switch symmetry on, and SoPlex crashes if rescaled."""
    return name in _READ_AT_START or (name.startswith(("misc/", "lp/")) and name != "lp/pricing")


def applicable(carried: Parameters, users: Parameters, keep: Collection[str] = ()) -> dict[str, parameters.Value]:
    """As single parameters, without those that the user has set, or whose section the user has set by a preset.

    `keep` names further parameters and whole sections that are the user's.
    """
    taken = set(keep)
    for name in PRESETS:
        if users and any(_mostly_set(_preset(name, level), users) for level in LEVELS):
            taken.add(name)
    free = {name: value for name, value in carried.items() if name.partition("/")[0] not in taken}
    return {name: value for name, value in expanded(free).items() if name not in users and name not in keep}


def heuristics_are_off(model: pyscipopt.Model) -> bool:
    """Whether the user has switched them off, and not merely chosen the fast ones."""
    if model.getParam(MARKER) >= 0:
        return False
    fast = _preset("heuristics", "fast")
    only_off = {name: value for name, value in _preset("heuristics", "off").items() if fast.get(name) != value}
    return _mostly_set(only_off, parameters.changed_in(model))


def _mostly_set(preset: Parameters, users: Parameters) -> bool:
    return 2 * sum(users.get(name) == value for name, value in preset.items()) > len(preset)


def carry(model: pyscipopt.Model, carried: Parameters, keep: Collection[str] = ()) -> Parameters:
    """Set those that are applicable and that the model has not fixed. Returns them."""
    found = applicable(carried, parameters.changed_in(model), keep) if carried else {}
    solver = scip.address(model)
    found = {name: value for name, value in found.items() if scip.can_set(solver, name)}
    model.setParams(found)
    return found

"""Looks for solutions in a copy of the model, with fixed variables or added costs. The model itself is not changed."""

import ctypes
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pyscipopt

from dso_branch.solver import integers, presets, scip, stock
from dso_branch.solver.parameters import Parameters

_LIGHT: Parameters = {
    **{"display/verblevel": 0, "misc/catchctrlc": False, "timing/statistictiming": False, "misc/usesymmetry": 0},
    **{"presolving": "fast", "presolving/maxrestarts": 0, "heuristics": "fast", "conflict/enable": False},
    **{"separating/maxroundsroot": 5, "separating/maxrounds": 0, **stock.RULES[stock.PSCOST]},
}
"""A copy need prove nothing."""
_FINER = 0.2
"""Of the user's gap: that at which a copy counts as solved."""


@dataclass
class Parent:
    """The user's solve."""

    solver: int
    heuristic: int
    deadline: float = 0.0
    """On SCIP's clock: the time at which the hints have had their share."""

    @property
    def seconds_left(self) -> float:
        return float(self.deadline - scip.function("getSolvingTime")(self.solver))


def solve(parent: Parent, variables: np.ndarray, values: np.ndarray, limits: Parameters) -> str:
    """With the variables fixed to the values, for a solution that is better than the best so far."""
    solver = parent.solver

    def aim(sub: pyscipopt.Model, variable_map: int) -> Parameters:
        if (cutoff := scip.function("getUpperbound")(solver)) < scip.function("infinity")(solver):
            sub.setObjlimit(cutoff)
        solving = scip.function("getStage")(solver) == scip.SOLVING
        goals = _goals(solver, sub.getParam("limits/gap"), sub.getParam("limits/absgap")) if solving else {}
        return {**goals, **limits}

    return _solve_copy(parent, variables, values, aim)


def solve_with_costs(parent: Parent, variables: np.ndarray, costs: np.ndarray, limits: Parameters) -> str:
    """With nothing fixed, and the costs added to those of the variables."""

    def aim(sub: pyscipopt.Model, variable_map: int) -> Parameters:
        integers.add_costs(scip.address(sub), variables, variable_map, costs)
        return limits

    return _solve_copy(parent, variables[:0], costs[:0], aim)


def _solve_copy(
    parent: Parent,
    variables: np.ndarray,
    values: np.ndarray,
    aim: Callable[[pyscipopt.Model, int], Parameters],
) -> str:
    """Hands its solutions to SCIP, which checks them. `aim` prepares the copy and gives its limits."""
    solver, f = parent.solver, scip.function
    allowed, variable_map = ctypes.c_uint(), ctypes.c_void_p()
    scip.call("checkCopyLimits", solver, ctypes.byref(allowed))
    if not allowed or f("isStopped")(solver) or parent.seconds_left <= 0:
        return "timelimit"
    sub, solving = pyscipopt.Model(defaultPlugins=False), f("getStage")(solver) == scip.SOLVING
    sub.hideOutput()
    sub.freeProb()
    try:
        copy, variables, values = scip.address(sub), variables.astype(np.int64), values.astype(float)
        scip.call("hashmapCreate", ctypes.byref(variable_map), f("blkmem")(copy), f("getNVars")(solver))
        fixings = (variables.ctypes.data, values.ctypes.data, len(values))
        flags = (False, solving, ctypes.byref(allowed), None)
        scip.call("copyLargeNeighborhoodSearch", solver, copy, variable_map, b"memory", *fixings, *flags)
        images = integers.images(solver, variable_map.value or 0)
        limits = aim(sub, variable_map.value or 0)
        f("hashmapFree")(ctypes.byref(variable_map))
        scip.call("copyLimits", solver, copy)
        sub.setHeuristics(pyscipopt.SCIP_PARAMSETTING.DEFAULT)  # it needs them, even if the rule does without
        scip.call("setSubscipsOff", copy, True)
        for name, value in presets.expanded({**_LIGHT, **limits}).items():
            if scip.can_set(copy, name):
                sub.setParam(name, value)
        sub.setParam("limits/time", min(sub.getParam("limits/time"), max(parent.seconds_left, 0)))
        scip.call_in_solve("solve", copy)
        accepted = ctypes.addressof(allowed)
        scip.call_in_solve("translateSubSols", solver, copy, parent.heuristic, images.ctypes.data, accepted, 0)
        return str(sub.getStatus())
    finally:
        scip.free(sub)


def _goals(solver: int, gap: float, absolute: float) -> Parameters:
    """It stops at a solution that would end the user's solve. Its objective lacks the offset, so it needs no `gap`."""
    f = scip.function
    allowed = max(gap / (1 + gap) * abs(f("getDualbound")(solver)), absolute) / f("getTransObjscale")(solver)
    goals = {"limits/primal": f("getLowerbound")(solver) + allowed, "limits/absgap": _FINER * allowed}
    return goals if 0 < allowed < 1e19 else {}

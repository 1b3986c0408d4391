"""Looks for solutions in a copy of the model in which some variables are fixed. The model itself is not changed."""

import ctypes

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


def solve(solver: int, heuristic: int, variables: np.ndarray, values: np.ndarray, limits: Parameters) -> str:
    """Hands its solutions to SCIP, which checks them. Returns the copy's status."""
    allowed, variable_map, f = ctypes.c_uint(), ctypes.c_void_p(), scip.function
    scip.call("checkCopyLimits", solver, ctypes.byref(allowed))
    if not allowed or f("isStopped")(solver):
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
        f("hashmapFree")(ctypes.byref(variable_map))
        goals = _goals(solver, sub.getParam("limits/gap"), sub.getParam("limits/absgap")) if solving else {}
        scip.call("copyLimits", solver, copy)
        scip.call("setSubscipsOff", copy, True)
        for name, value in presets.expanded({**_LIGHT, **goals, **limits}).items():
            if f("getParam")(copy, name.encode()) and not scip.is_fixed(sub, name):
                sub.setParam(name, value)
        if (cutoff := f("getUpperbound")(solver)) < f("infinity")(solver):
            sub.setObjlimit(cutoff)
        sub.optimizeNogil()
        scip.call("translateSubSols", solver, copy, heuristic, images.ctypes.data, ctypes.byref(allowed), None)
        return str(sub.getStatus())
    finally:
        scip.free(sub)


def _goals(solver: int, gap: float, absolute: float) -> Parameters:
    """It stops at a solution that would end the user's solve. Its objective lacks the offset, so it needs no `gap`."""
    f = scip.function
    allowed = max(gap / (1 + gap) * abs(f("getDualbound")(solver)), absolute) / f("getTransObjscale")(solver)
    goals = {"limits/primal": f("getLowerbound")(solver) + allowed, "limits/absgap": _FINER * allowed}
    return goals if 0 < allowed < 1e19 else {}

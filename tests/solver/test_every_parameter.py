"""The safeguard puts a rule's parameters back in the middle of a solve. This tries that with each one that SCIP has."""

import ctypes
import os
from pathlib import Path

import numpy as np
import pyscipopt
import pytest

from dso_branch.runtime import forking
from dso_branch.solver import parameters, presets, scip
from dso_branch.solver.plugins import branching_rule
from dso_branch.solver.rule import Rule, Safeguard

LIBRARY = ctypes.CDLL(str(scip.library_beside(Path(pyscipopt.scip.__file__))))
NAMES = [name for name in parameters.defaults() if presets.may_carry(name)]
PARTS = 8
SWITCHES = {"freq": 1, "priority": 900_000, "stdpriority": 900_000}
"""Most plugins are off, or behind another, and their other parameters would go untried."""


def asked(name, function, kind):
    model = pyscipopt.Model()
    function = ctypes.CFUNCTYPE(kind, ctypes.c_void_p)((f"SCIPparamGet{function}", LIBRARY))
    return function(scip.function("getParam")(scip.address(model), name.encode()))


def other_values(name):
    """Such as switch something on or off."""
    usual, model = parameters.defaults()[name], pyscipopt.Model()
    kind = scip.function("paramGetType")(scip.function("getParam")(scip.address(model), name.encode()))
    if isinstance(usual, bool):
        return [not usual]
    if isinstance(usual, str):
        allowed = asked(name, "CharAllowedValues", ctypes.c_char_p) or b""
        return [each for each in allowed.decode() if each != usual]
    word, number = {
        scip.INT_PARAM: ("Int", ctypes.c_int),
        scip.LONGINT_PARAM: ("Longint", ctypes.c_longlong),
        scip.REAL_PARAM: ("Real", ctypes.c_double),
    }[kind]
    least, most = asked(name, f"{word}Min", number), asked(name, f"{word}Max", number)
    wanted = [-1, 1, 2 * usual + 2] if usual > 0 else [1, 0, 100]
    values = (type(usual)(min(max(each, least), most)) for each in wanted)
    return [each for each in dict.fromkeys(values) if each != usual]


def knapsack():
    rng, model = np.random.default_rng(3), pyscipopt.Model()
    model.hideOutput()
    weights = rng.integers(1, 1000, (3, 20))
    x = [model.addVar(vtype="B", obj=-int(value)) for value in weights.mean(axis=0) + rng.integers(0, 300, 20)]
    spare = model.addVar(vtype="I", ub=9, obj=170), model.addVar(ub=50, obj=1.5)
    for row in weights.tolist():
        load = pyscipopt.quicksum(weight * each for weight, each in zip(row, x, strict=True))
        model.addCons(load <= sum(row) // 2 + 100 * spare[0] + spare[1])
    model.addCons(x[0] + x[1] + x[2] <= 1)
    model.addCons(x[3] + x[4] + x[5] >= 1)
    return model


def solved(name, value, safeguard, build=knapsack):
    """The optimum, or None, and whether the safeguard acted."""
    model, own_plugin = build(), name.rpartition("/")[0]
    users = {"separating/maxroundsroot": 2, "branching/relpscost/initcand": 2, "limits/totalnodes": 5000}
    users |= {f"{own_plugin}/{switch}": on for switch, on in SWITCHES.items()}
    model.setParams({key: own for key, own in users.items() if key != name and key in parameters.defaults()})
    handle = branching_rule.attach(model, Rule(parameters={name: value}, safeguard=safeguard))
    model.optimize()
    optimum = round(model.getObjVal(), 4) if model.getStatus() == "optimal" else None
    model.freeTransform()
    return optimum, handle.fell_back


def harmful(changes, build=knapsack, work=140.0):
    """Those that SCIP bears for a whole solve, but not with the safeguard. Also how often that acted."""
    (plain := build()).optimize()
    optimum, guard = round(plain.getObjVal(), 4), Safeguard(max_work=work)
    branching_rule.load_all()

    def tried(some, safeguard):
        def solve_all():
            os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # some parameters make a sub-SCIP talk
            return [solved(*change, safeguard, build) for change in some]

        return forking.apart(solve_all) or [(None, None)]

    found, acted = [], 0
    for some in (changes[at : at + 20] for at in range(0, len(changes), 20)):
        results = tried(some, guard)
        if any(value != optimum for value, _ in results):
            results = [tried([change], guard)[0] for change in some]
            failed = (change for change, (value, _) in zip(some, results, strict=True) if value != optimum)
            found += [change for change in failed if tried([change], None)[0][0] == optimum]
        acted += sum(fell_back == "work" for _, fell_back in results)
    return found, acted


@pytest.mark.slow
@pytest.mark.skipif(not forking.CAN_FORK, reason="a crash would end the tests")
@pytest.mark.parametrize("part", range(PARTS))
def test_the_solve_ends_at_the_optimum_whatever_is_put_back(part):
    changes = [(name, value) for name in NAMES[part::PARTS] for value in other_values(name)]
    found, acted = harmful(changes)
    assert not found and acted > 0.9 * len(changes) > 200

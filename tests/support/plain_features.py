"""Every feature, the slow and obvious way: dense matrices from PySCIPOpt's Python API.

The few statistics that PySCIPOpt does not offer are read through ctypes.
"""

import ctypes
import math
from types import SimpleNamespace

import numpy as np
import pyscipopt

LIBRARY = ctypes.CDLL(pyscipopt.scip.__file__)


def c_call(name, result, *arguments):
    return ctypes.CFUNCTYPE(result, *map(type, arguments))((name, LIBRARY))(*arguments)


def pointer(thing):
    if isinstance(thing, pyscipopt.Variable):
        return ctypes.c_void_p(thing.ptr())
    get = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    return ctypes.c_void_p(get(("PyCapsule_GetPointer", ctypes.pythonapi))(thing.to_ptr(False), b"scip"))


def candidates(model, kind):
    if kind == "pseudo":
        variables, _, priority = model.getPseudoBranchCands()
    else:
        variables, _, _, _, priority, _ = model.getLPBranchCands()
    return [variable for variable in variables[:priority] if variable.isInLP()]


def snapshot(model):
    columns, rows = model.getLPColsData(), model.getLPRowsData()
    matrix = np.zeros((len(rows), len(columns)))
    for i, row in enumerate(rows):
        for column, value in zip(row.getCols(), row.getVals(), strict=True):
            matrix[i, column.getLPPos()] = value
    lp = SimpleNamespace(A=matrix, columns=columns, rows=rows)
    lp.x = np.array([column.getPrimsol() for column in columns])
    lp.c = np.array([column.getObjCoeff() for column in columns])
    lp.reduced = np.array([model.getColRedCost(column) for column in columns])
    lp.unfixed = np.array([column.getUb() > column.getLb() + 1e-9 for column in columns])
    lp.status = np.array([column.getBasisStatus() for column in columns])
    lp.constant = np.array([row.getConstant() for row in rows])
    lp.lhs, lp.rhs = np.array([row.getLhs() for row in rows]), np.array([row.getRhs() for row in rows])
    lp.duals = np.abs([row.getDualsol() for row in rows])
    lp.row_status = np.array([row.getBasisStatus() for row in rows])
    activity = np.array([model.getRowLPActivity(row) for row in rows])
    lp.tight = (abs(activity - lp.lhs) <= 1e-9) | (abs(activity - lp.rhs) <= 1e-9)
    lp.pseudo = [variable.getCol().getLPPos() for variable in model.getPseudoBranchCands()[0] if variable.isInLP()]
    lp.fractional = [variable.getCol().getLPPos() for variable in model.getLPBranchCands()[0]]
    lp.basis = model.getLPBasisInd()
    positive = abs(lp.reduced)[lp.unfixed & (abs(lp.reduced) > 1e-9)]
    lp.floor = 0.1 * (positive.mean() if len(positive) else 1)
    return lp


def describe(values):
    kinds = {"max": np.max, "mean": np.mean, "min": np.min, "var": np.var}
    return {kind: function(values) if len(values) else 0 for kind, function in kinds.items()}


def share(a, b):
    return a / (a + b) if a else 0


def root_features(lp, j):
    rows = lp.A[:, j] != 0
    a = lp.A[rows, j]
    out = {"nnzrs": len(a)}
    out |= {f"root_cdeg_{kind}": value for kind, value in describe((lp.A[rows] != 0).sum(axis=1)).items()}
    for sign, values in (("n", a[a < 0]), ("p", a[a > 0])):
        out |= {f"root_{sign}coefs_{kind}": value for kind, value in describe(values).items()}
        out[f"root_{sign}coefs_count"] = len(values)
    return out


def variable_features(model, lp, variable, j):
    x, c, low, high = lp.x[j], lp.c[j], variable.getLbLocal(), variable.getUbLocal()
    f, norm = x - math.floor(x + 1e-6), np.linalg.norm(lp.c) or math.inf
    kind = "IMPLINT" if variable.isImpliedIntegral() else variable.vtype()
    out = {f"type_{i}": kind == name for i, name in enumerate(("BINARY", "INTEGER", "IMPLINT", "CONTINUOUS"))}
    out |= {f"basis_status_{i}": lp.status[j] == name for i, name in enumerate(("lower", "basic", "upper", "zero"))}
    out |= {"coef_normalized": c / norm, "coefs": c, "coefs_neg": min(c, 0), "coefs_pos": max(c, 0)}
    out |= {"has_lb": low > -1e20, "has_ub": high < 1e20}
    out |= {"sol_is_at_lb": abs(x - low) <= 1e-9, "sol_is_at_ub": abs(x - high) <= 1e-9}
    out |= {"sol_val": x, "sol_frac": f, "solfracs": f, "slack": min(f, 1 - f), "frac_product": f * (1 - f)}
    out |= {"reduced_cost": lp.reduced[j] / norm, "age": lp.columns[j].getAge() / (model.getNLPs() + 5)}
    out["inc_val"] = model.getSolVal(model.getBestSol(), variable) if model.getNSols() else x
    out["avg_inc_val"] = variable.getAvgSol()
    return out


def history_features(model, variable):
    solver, var, double = pointer(model), pointer(variable), ctypes.c_double
    down, up = (model.getVarPseudocost(variable, direction) for direction in (0, 1))
    out = {"ps_down": down, "ps_up": up, "ps_product": up * down, "ps_sum": up + down, "ps_ratio": share(up, down)}
    out["ps_score"] = model.getVarPseudocostScore(variable, variable.getLPSol())
    seen = []
    for direction, name in enumerate(("down", "up")):
        cut = c_call("SCIPvarGetCutoffSum", double, var, ctypes.c_int(direction))
        branched = variable.getNBranchings(direction)
        out |= {f"nb_{name}_infeas": cut, f"frac_{name}_infeas": cut / branched if branched else 0}
        seen.append(c_call("SCIPgetVarPseudocostCountCurrentRun", double, solver, var, ctypes.c_int(direction)))
    out["ps_reliability"] = share(min(seen), 1)
    for name, getter in (("conflict", "Conflict"), ("inference", "AvgInference"), ("cutoff", "AvgCutoff")):
        out[f"{name}_score"] = c_call(f"SCIPgetVar{getter}Score", double, solver, var)
    return out


def matrix_features(lp, j, root):
    rows = lp.A[:, j] != 0
    matrix, a = lp.A[rows], lp.A[rows, j]
    out = {f"cdeg_{kind}": value for kind, value in describe((matrix != 0).sum(axis=1)).items()}
    out |= {f"cdeg_{k}_ratio": share(out[f"cdeg_{k}"], root[f"root_cdeg_{k}"]) for k in ("max", "mean", "min")}

    upper, lower = (lp.rhs - lp.constant)[rows], (lp.lhs - lp.constant)[rows]
    sides = [(v, b) for v, b in [*zip(a, upper, strict=True), *zip(-a, -lower, strict=True)] if b < 1e20]
    for name, negative in (("prhs", False), ("nrhs", True)):
        ratios = [v / (abs(v) + abs(b)) for v, b in sides if (b < 0) == negative]
        out |= {f"{name}_ratio_max": max(ratios, default=-1), f"{name}_ratio_min": min(ratios, default=1)}

    sums = list(zip(a, matrix.clip(min=0).sum(axis=1), -matrix.clip(max=0).sum(axis=1), strict=True))
    for name, ratios in {
        "pp": [v / plus for v, plus, _ in sums if v > 0],
        "pn": [v / (v + minus) for v, _, minus in sums if v > 0],
        "np": [-v / (-v + plus) for v, plus, _ in sums if v < 0],
        "nn": [-v / minus for v, _, minus in sums if v < 0],
    }.items():
        out |= {f"ota_{name}_max": max(ratios, default=0), f"ota_{name}_min": min(ratios, default=1)}
    return out


def tight_row_features(lp, j):
    rows = (lp.A[:, j] != 0) & lp.tight
    sizes, duals = abs(lp.A[rows]), lp.duals[rows]
    norms = [sizes.sum(axis=1), sizes[:, lp.pseudo].sum(axis=1)]
    out = {}
    for k, weights in enumerate([np.ones(len(sizes)), *(1 / np.where(n > 0, n, 1) for n in norms), duals], start=1):
        values = weights * sizes[:, j]
        out |= {f"acons_{kind}{k}": value for kind, value in describe(values).items()}
        out |= {f"acons_nb{k}": weights.sum(), f"acons_sum{k}": values.sum()}
    shares = np.array([1 / n if n else 0 for n in (sizes[:, lp.fractional] != 0).sum(axis=1)])
    prices = abs(lp.A[:, j]) * lp.duals
    out["dual_spread"] = prices.sum() ** 2 / (prices @ prices) if prices.any() else 0
    out["dual_rest"] = np.sort(prices)[:-1].sum()
    return out | {"tight_share": shares.sum(), "dual_share": shares @ duals}


def neighbourhood_features(lp, j):
    rows = (lp.A[:, j] != 0) & (lp.row_status != "basic")
    stiffness = 1 / ((lp.A[rows] != 0) @ (lp.unfixed / (abs(lp.reduced) + lp.floor)))
    rivals = (lp.A[rows] != 0).any(axis=0) & (np.arange(len(lp.x)) != j)
    out = {"stiffness": stiffness.sum(), "dual_stiffness": stiffness @ lp.duals[rows]}
    return out | {"rival_value": abs(lp.x[rivals]).sum(), "rival_cost": abs(lp.c * lp.x)[rivals].sum()}


def basis_features(lp, j, f):
    """Inverts the basis in NumPy, for the system A x - s = 0 with a slack s for each row."""
    if j not in lp.basis:
        return dict.fromkeys(("basis_step", "basis_gain", "pivot_down", "pivot_up", "pivot_gain"), 0)
    system = np.hstack([lp.A, -np.eye(len(lp.A))])
    if not hasattr(lp, "inverse"):
        lp.inverse = np.linalg.inv(system[:, [k if k >= 0 else len(lp.x) - k - 1 for k in lp.basis]])
    row = lp.inverse[lp.basis.index(j)]
    step = 1 / np.linalg.norm(row)

    status, movable = np.r_[lp.status, lp.row_status], np.r_[lp.unfixed, lp.lhs != lp.rhs]
    weights, rates = 1 / (np.r_[abs(lp.reduced), lp.duals] + lp.floor), row @ system
    may_rise, may_fall = movable & np.isin(status, ["lower", "zero"]), movable & np.isin(status, ["upper", "zero"])
    pushes = [(may_rise & (sign * rates > 0)) | (may_fall & (sign * rates < 0)) for sign in (1, -1)]
    down, up = (max((weights * rates**2)[push].sum(), 1e-6 / lp.floor) ** -0.5 for push in pushes)
    out = {"basis_step": step, "basis_gain": f * (1 - f) * step**0.5}
    return out | {"pivot_down": down, "pivot_up": up, "pivot_gain": f * (1 - f) * (down * up) ** 0.5}


def features(model, lp, variable, root):
    """All features of a candidate, given its `root_features` from the first decision of the run."""
    j = variable.getCol().getLPPos()
    out = root | variable_features(model, lp, variable, j)
    out |= history_features(model, variable) | matrix_features(lp, j, root)
    return out | tight_row_features(lp, j) | neighbourhood_features(lp, j) | basis_features(lp, j, out["sol_frac"])

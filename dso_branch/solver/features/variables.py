"""Features of the variable itself and of its LP value."""

from dso_branch.solver import scip
from dso_branch.solver.features.definition import group
from dso_branch.solver.node import Node, column, fraction, put, ratio, variable


@group(
    {
        "type_0": "1 if binary",
        "type_1": "1 if general integer",
        "type_2": "1 if implied integer, which clears the other three types",
        "type_3": "1 if continuous",
    },
    cost=3,
)
def variable_type(node: Node) -> int:
    for k in range(node.count):
        var = variable(node, k)
        kind = 2 if scip.varIsImpliedIntegral(var) else scip.varGetType(var)
        put(node, k, (1.0 * (kind == 0), 1.0 * (kind == 1), 1.0 * (kind == 2), 1.0 * (kind == 3)))
    return scip.OKAY


@group(
    {
        "coef_normalized": "objective coefficient c (minimised) over the objective's 2-norm",
        "coefs": "c",
        "coefs_neg": "min(c, 0)",
        "coefs_pos": "max(c, 0)",
    },
    cost=3,
)
def objective(node: Node) -> int:
    norm = scip.getObjNorm(node.scip)
    for k in range(node.count):
        cost = scip.colGetObj(column(node, k))
        put(node, k, (ratio(cost, norm), cost, min(cost, 0.0), max(cost, 0.0)))
    return scip.OKAY


@group(
    {
        "has_lb": "1 if the local lower bound is finite",
        "has_ub": "1 if the local upper bound is finite",
        "sol_is_at_lb": "1 if the LP value is at the lower bound",
        "sol_is_at_ub": "1 if the LP value is at the upper bound",
    },
    cost=4,
)
def bounds(node: Node) -> int:
    for k in range(node.count):
        col = column(node, k)
        value, low, high = scip.colGetPrimsol(col), scip.colGetLb(col), scip.colGetUb(col)
        put(node, k, (1.0 - scip.isInfinity(node.scip, -low), 1.0 - scip.isInfinity(node.scip, high)))
        put(node, k, (float(scip.isEQ(node.scip, value, low)), float(scip.isEQ(node.scip, value, high))), 2)
    return scip.OKAY


@group(
    {
        "sol_val": "LP value x",
        "sol_frac": "fractional part f of x",
        "solfracs": "f again, under its second published name",
        "slack": "min(f, 1 - f)",
        "frac_product": "f (1 - f)",
    },
    cost=3,
)
def fractionality(node: Node) -> int:
    for k in range(node.count):
        f = fraction(node, k)
        put(node, k, (scip.colGetPrimsol(column(node, k)), f, f, min(f, 1 - f), f * (1 - f)))
    return scip.OKAY


@group(
    {
        "basis_status_0": "1 if non-basic at the lower bound",
        "basis_status_1": "1 if basic",
        "basis_status_2": "1 if non-basic at the upper bound",
        "basis_status_3": "1 if non-basic and free, at zero",
        "reduced_cost": "reduced cost over the objective's 2-norm",
        "age": "LPs in a row in which the column was 0, over (LPs solved + 5)",
    },
    cost=4,
)
def lp_status(node: Node) -> int:
    norm, solved = scip.getObjNorm(node.scip), scip.getNLPs(node.scip)
    for k in range(node.count):
        col = column(node, k)
        status = scip.colGetBasisStatus(col)
        put(node, k, (1.0 * (status == 0), 1.0 * (status == 1), 1.0 * (status == 2), 1.0 * (status == 3)))
        put(node, k, (ratio(scip.getColRedcost(node.scip, col), norm), scip.colGetAge(col) / (solved + 5)), 4)
    return scip.OKAY


@group(
    {
        "inc_val": "value in the best solution so far, or x if there is none",
        "avg_inc_val": "weighted average value over the solutions found, at first the middle of the bounds",
    },
    cost=7,
)
def incumbents(node: Node) -> int:
    best = scip.getBestSol(node.scip)
    for k in range(node.count):
        var = variable(node, k)
        value = scip.getSolVal(node.scip, best, var) if best else scip.colGetPrimsol(column(node, k))
        put(node, k, (value, scip.varGetAvgSol(var)))
    return scip.OKAY

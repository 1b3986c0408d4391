"""Features from what SCIP has learnt by branching so far."""

from dso_branch.solver import scip
from dso_branch.solver.features.definition import group
from dso_branch.solver.node import Node, column, put, ratio, variable


@group(
    {
        "ps_down": "pseudocost D of a unit step down; the mean over all variables if never observed, or else 1",
        "ps_up": "pseudocost U of a unit step up",
        "ps_product": "U D, the product of its pseudocosts up and down",
        "ps_ratio": "U / (U + D), for its pseudocosts up and down",
        "ps_sum": "U + D, the sum of its pseudocosts up and down",
    },
    cost=6,
)
def pseudocosts(node: Node) -> int:
    for k in range(node.count):
        down = scip.getVarPseudocost(node.scip, variable(node, k), scip.DOWN)
        up = scip.getVarPseudocost(node.scip, variable(node, k), scip.UP)
        put(node, k, (down, up, up * down, ratio(up, up + down), up + down))
    return scip.OKAY


@group(
    {
        "nb_down_infeas": "down branches that were cut off",
        "nb_up_infeas": "up branches that were cut off",
        "frac_down_infeas": "share of down branches that were cut off",
        "frac_up_infeas": "share of up branches that were cut off",
    },
    cost=8,
)
def cutoffs(node: Node) -> int:
    for k in range(node.count):
        var = variable(node, k)
        down, up = scip.varGetCutoffSum(var, scip.DOWN), scip.varGetCutoffSum(var, scip.UP)
        downs, ups = float(scip.varGetNBranchings(var, scip.DOWN)), float(scip.varGetNBranchings(var, scip.UP))
        put(node, k, (down, up, ratio(down, downs), ratio(up, ups)))
    return scip.OKAY


@group(
    {
        "ps_score": "SCIP's pseudocost score, by default the product of f D and (1 - f) U",
        "ps_reliability": "n / (n + 1), for the smaller number n of pseudocost observations down and up in this run",
    },
    cost=11,
)
def pseudocost_scores(node: Node) -> int:
    for k in range(node.count):
        var = variable(node, k)
        score = scip.getVarPseudocostScore(node.scip, var, scip.colGetPrimsol(column(node, k)))
        seen = min(
            scip.getVarPseudocostCountCurrentRun(node.scip, var, scip.DOWN),
            scip.getVarPseudocostCountCurrentRun(node.scip, var, scip.UP),
        )
        put(node, k, (score, seen / (seen + 1)))
    return scip.OKAY


@group(
    {
        "conflict_score": "SCIP's score for appearing in recent conflicts",
        "inference_score": "SCIP's score for the bound changes that branching on it has implied",
        "cutoff_score": "SCIP's score for the cutoffs that branching on it has caused",
    },
    cost=13,
)
def search_scores(node: Node) -> int:
    for k in range(node.count):
        var = variable(node, k)
        conflict, inference = scip.getVarConflictScore(node.scip, var), scip.getVarAvgInferenceScore(node.scip, var)
        put(node, k, (conflict, inference, scip.getVarAvgCutoffScore(node.scip, var)))
    return scip.OKAY

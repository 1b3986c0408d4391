"""Small models that branch, and a way to look at their nodes."""

import csv
from pathlib import Path

import numpy as np
import pyscipopt
import pytest

from dso_branch.instances.sources import GeneratedInstance

SHARED = Path(__file__).parents[3] / "shared"
DECLINED = {"result": pyscipopt.SCIP_RESULT.DIDNOTRUN}
SMALL = {
    "setcover": {"rows": 200, "columns": 200},
    "cauctions": {"items": 40, "bids": 150},
    "facilities": {"customers": 15, "sites": 15},
    "indset": {"nodes": 120},
}


def shared(folder):
    if not (SHARED / folder).is_dir():
        pytest.skip(f"the public files in ../shared/{folder} are absent")
    return SHARED / folder


def miplib(name):
    """A MIPLIB 3 instance's path and published optimum."""
    with (shared("miplib3") / "optima.csv").open() as file:
        optima = {row["name"]: float(row["optimum"]) for row in csv.DictReader(file)}
    return SHARED / "miplib3" / f"{name}.mps.gz", optima[name]


def bare(model, cuts=False):
    """Switch off what would solve a small model before it branches."""
    model.hideOutput()
    model.setPresolve(pyscipopt.SCIP_PARAMSETTING.OFF)
    model.setHeuristics(pyscipopt.SCIP_PARAMSETTING.OFF)
    if not cuts:
        model.setSeparating(pyscipopt.SCIP_PARAMSETTING.OFF)
    model.setParams({"branching/pscost/priority": 20_000, "misc/usesymmetry": 0})
    return model


class _Restarter(pyscipopt.Eventhdlr):
    def eventinit(self):
        self.model.catchEvent(pyscipopt.SCIP_EVENTTYPE.NODESOLVED, self)

    def eventexec(self, event):
        if self.model.getNNodes() == 6 and self.model.getNTotalNodes() < 18:
            self.model.restartSolve()


def restarting(model):
    """Force two restarts from within the tree."""
    model.setParam("presolving/maxrestarts", -1)
    model.includeEventhdlr(_Restarter(), "restarter", "")
    return model


def small(family, index=0, cuts=False, **shape):
    return bare(GeneratedInstance(family, shape or SMALL[family], 0, "unseen", index).load(), cuts)


def mixed(seed, cuts=False, priorities=False):
    """Binary, general, unbounded, implied, fixed and continuous variables, shuffled, in ranged and equality rows
    with coefficients of both signs. It is feasible and bounded."""
    rng = np.random.default_rng(seed)
    model = pyscipopt.Model()
    kinds = [("B", 0, 1)] * 9 + [("I", -3, 6)] * 8 + [("I", 0, None)] * 2 + [("C", -2, 5)] * 3 + [("I", 2, 2)]
    variables, point = [], []
    for j in rng.permutation(len(kinds)):
        kind, low, high = kinds[j]
        cost = rng.integers(1, 20) if high is None else rng.integers(-20, 20) + rng.random()
        variables.append(model.addVar(f"v{j}", kind, low, high, obj=float(cost)))
        point.append(rng.integers(low, (high or 3) + 1))
        if priorities and j % 2:
            model.chgVarBranchPriority(variables[-1], 5)
    for i in range(14):
        values = rng.integers(-9, 10, len(kinds)) * (rng.random(len(kinds)) < 0.5)
        total = pyscipopt.quicksum(int(value) * x for value, x in zip(values, variables, strict=True) if value)
        low, high = values @ point - rng.integers(1, 9), values @ point + rng.integers(1, 9)
        model.addCons([total <= high, total >= low, low <= (total <= high)][i % 3] if i else total == values @ point)
    implied = model.addVar("implied", "M", -20, 20, obj=0.5)
    model.addCons(implied == pyscipopt.quicksum([x for x in variables if x.vtype() == "BINARY"][:4]))
    return bare(model, cuts)


def with_row_constants():
    """Presolving turns these rows into knapsacks over negated variables, whose LP rows have constants."""
    rng, model = np.random.default_rng(0), bare(pyscipopt.Model())
    x = [model.addVar(vtype="B", obj=float(rng.integers(20, 99))) for _ in range(16)]
    for row in rng.integers(10, 99, (4, 16)).tolist():
        model.addCons(pyscipopt.quicksum(a * v for a, v in zip(row, x, strict=True)) >= 400)
    model.setPresolve(pyscipopt.SCIP_PARAMSETTING.DEFAULT)
    return model


def market_split():
    """It has no solution, and takes many nodes to show it."""
    rng, model = np.random.default_rng(0), pyscipopt.Model()
    model.hideOutput()
    x = [model.addVar(vtype="B") for _ in range(30)]
    for row in rng.integers(1, 100, (5, 30)).tolist():
        model.addCons(pyscipopt.quicksum(a * v for a, v in zip(row, x, strict=True)) == sum(row) // 2)
    return model


class Watcher(pyscipopt.Branchrule):
    """Calls `visit(model)` before every decision, and `end_run()` at restarts. `solve` raises what they raised."""

    def __init__(self, model, visit, end_run=lambda: None):
        self.visit, self.end_run, self.errors, self.visits = visit, end_run, [], 0
        model.includeBranchrule(self, "watcher", "", 9_000_000, -1, 1.0)

    def branchexeclp(self, allowaddcons):
        try:
            self.visits += 1
            self.visit(self.model)
        except BaseException as error:
            self.errors.append(error)
            self.model.interruptSolve()
        return DECLINED

    def branchexecps(self, allowaddcons):
        return DECLINED

    def branchexitsol(self):
        self.end_run()

    def solve(self, nodes=-1):
        self.model.setParam("limits/totalnodes", nodes)
        self.model.optimize()
        if self.errors:
            raise self.errors[0]
        assert self.visits, "the model did not branch"

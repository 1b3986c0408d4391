"""PuLP: when to produce each of several items on one machine, where every run costs a set-up.

`python examples/lot_sizing_pulp.py [BUDGET]` trains a rule on 40 such models, and solves the next with it.
"""

import sys
from typing import Any

import numpy as np
import pulp

import dso_branch
from dso_branch.adapters import pulp as adapter


def build(week: int, items: int = 8, periods: int = 10) -> pulp.LpProblem:
    """The plant stays the same, and the demand changes from week to week."""
    plant, rng = np.random.default_rng(0), np.random.default_rng([1, week])
    set_up_cost, set_up_time = plant.integers(200, 900, items).tolist(), plant.integers(10, 50, items).tolist()
    demand = rng.integers(20, 120, (items, periods)) * (rng.random((items, periods)) < 0.85)
    demand[:, 0] //= 3
    capacity = float(1.1 * demand.sum(axis=0).mean() + 0.65 * sum(set_up_time))

    problem, cells = pulp.LpProblem("lot_sizing"), (range(items), range(periods))
    make, stock, late = (pulp.LpVariable.dicts(name, cells, 0) for name in ("make", "stock", "late"))
    run = pulp.LpVariable.dicts("run", cells, cat="Binary")
    problem += pulp.lpSum(
        set_up_cost[i] * run[i][t] + 2 * stock[i][t] + 50 * late[i][t] for i in range(items) for t in range(periods)
    )
    for t in range(periods):
        problem += pulp.lpSum(make[i][t] + set_up_time[i] * run[i][t] for i in range(items)) <= capacity
        for i in range(items):
            problem += (stock[i][t - 1] if t else 0) + make[i][t] + late[i][t] == int(demand[i, t]) + stock[i][t]
            problem += make[i][t] <= int(demand[i, t:].sum()) * run[i][t]
    return problem


def main(**options: Any) -> float:
    summary = dso_branch.train(build, tune_scip=True, **options)
    print(summary["verdict"])
    problem, solver = build(40), adapter.Solver(summary["run"], msg=False)
    problem.solve(solver)
    print(f"Next week costs {problem.objective.value():.0f}. The formula made {solver.handle.calls} decisions.")
    return float(problem.objective.value())


if __name__ == "__main__":
    main(count=40, budget=sys.argv[1] if len(sys.argv) > 1 else "5m")

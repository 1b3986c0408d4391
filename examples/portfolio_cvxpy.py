"""CVXPY: a few stocks that follow an index as closely as they can.

`python examples/portfolio_cvxpy.py [BUDGET]` trains a rule on 40 such models, and solves the next with it.
"""

import sys
from typing import Any

import cvxpy as cp
import numpy as np

import dso_branch
from dso_branch.adapters import cvxpy as adapter


def build(month: int, stocks: int = 24, held: int = 5, days: int = 30) -> cp.Problem:
    """The stocks stay the same, and each month brings new returns."""
    market, rng = np.random.default_rng(0), np.random.default_rng([1, month])
    returns = rng.normal(0, 1, (days, 3)) @ market.normal(0.6, 0.4, (3, stocks)) + rng.normal(0, 1, (days, stocks))
    index = returns @ market.dirichlet(np.ones(stocks))

    weight, holds = cp.Variable(stocks), cp.Variable(stocks, boolean=True)
    rules = [cp.sum(weight) == 1, cp.sum(holds) <= held, weight >= 0.05 * holds, weight <= 0.4 * holds]
    return cp.Problem(cp.Minimize(cp.norm1(returns @ weight - index) / days), rules)


def main(**options: Any) -> float:
    summary = dso_branch.train(build, tune_scip=True, **options)
    print(summary["verdict"])
    problem, solver = build(40), adapter.Solver(summary["run"])
    problem.solve(solver=solver)
    print(f"Next month's tracking error is {problem.value:.3f}. The formula made {solver.handle.calls} decisions.")
    return float(problem.value)


if __name__ == "__main__":
    main(count=40, budget=sys.argv[1] if len(sys.argv) > 1 else "5m")

"""Pyomo: which of the allowed weekly patterns each nurse works, so that every shift is covered.

`python examples/rostering_pyomo.py [BUDGET]` trains a rule on 40 such models, and solves the next with it.
"""

import sys
from typing import Any

import numpy as np
import pyomo.environ as pyo

import dso_branch
from dso_branch.adapters import pyomo as adapter


def build(week: int, nurses: int = 14, patterns: int = 25) -> pyo.ConcreteModel:
    """Each nurse has the same patterns every week. Wishes and the need for staff change."""
    ward, rng = np.random.default_rng(0), np.random.default_rng([1, week])
    shift_of = ward.choice(4, (nurses, patterns, 7), p=[0.28, 0.25, 0.19, 0.28])  # early, late, night or off
    dislike, need = rng.integers(0, 30, (nurses, patterns)), rng.integers(2, 5, (7, 3)) * nurses // 13

    m = pyo.ConcreteModel()
    m.works = pyo.Var(range(nurses), range(patterns), domain=pyo.Binary)
    m.agency = pyo.Var(range(7), range(3), domain=pyo.NonNegativeReals)
    m.one_each = pyo.Constraint(range(nurses), rule=lambda m, n: sum(m.works[n, p] for p in range(patterns)) == 1)

    def covered(m: Any, day: int, shift: int) -> Any:
        present = sum(m.works[n, p] for n, p in np.argwhere(shift_of[:, :, day] == shift).tolist())
        return present + m.agency[day, shift] >= int(need[day, shift])

    m.covered = pyo.Constraint(range(7), range(3), rule=covered)
    m.cost = pyo.Objective(expr=sum(int(dislike[k]) * m.works[k] for k in m.works) + 60 * sum(m.agency.values()))
    return m


def main(**options: Any) -> float:
    summary = dso_branch.train(build, tune_scip=True, **options)
    print(summary["verdict"])
    model, solver = build(40), adapter.Solver(summary["run"])
    solver.solve(model)
    print(f"Next week costs {pyo.value(model.cost):.0f}. The formula made {solver.handle.calls} decisions.")
    return float(pyo.value(model.cost))


if __name__ == "__main__":
    main(count=40, budget=sys.argv[1] if len(sys.argv) > 1 else "5m")

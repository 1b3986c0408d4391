"""A Pyomo job on a rolling horizon: every four hours, it plans which power stations run in the next 24.

Its data is made up. `python examples/rolling_pyomo.py [FOLDER]` takes it through docs/rolling-job.md: it saves its
models, trains a rule, solves and records with that, asks for the status, and renews the rule.
"""

import statistics
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyomo.environ as pyo

import dso_branch
import dso_branch.adapters.pyomo  # registers the solver "dso_branch"

HOURS, STEP, GAP = 24, 4, 0.003
SHORTAGE_PRICE, RESERVE = 2000, 0.1


class Fleet:
    """Large stations are cheap to run, dear to start and slow to change."""

    def __init__(self, stations: int) -> None:
        rng = np.random.default_rng(0)
        self.most = rng.uniform(40, 400, stations).round()
        self.least = (self.most * rng.uniform(0.3, 0.6, stations)).round()
        self.price = (55 - self.most / 12 + rng.normal(0, 3, stations)).round(1)
        self.running_cost = (self.most * rng.uniform(2, 6, stations)).round()
        self.starting_cost = (self.most * rng.uniform(15, 45, stations)).round()
        self.least_hours = 1 + (self.most / 55).astype(int)
        self.history = [[int(most > 250)] * HOURS for most in self.most]
        """For each station, whether it ran in each hour so far."""

    def forecast(self, first_hour: int) -> np.ndarray:
        """Of the demand that wind leaves. The far hours are the least sure."""
        hours = np.arange(first_hour, first_hour + HOURS)
        wind = np.sin(hours / 17) + np.sin(hours / 5.3) / 2
        error = np.random.default_rng(first_hour).normal(0, 0.002, HOURS).cumsum()
        return (self.most.sum() * (0.55 - 0.15 * np.cos(2 * np.pi * (hours - 3) / 24) + 0.05 * wind + error)).round()


def build(fleet: Fleet, first_hour: int) -> pyo.ConcreteModel:
    """An hour's index is its place in the window."""
    demand = fleet.forecast(first_hour)
    m = pyo.ConcreteModel()
    m.stations, m.hours = pyo.RangeSet(0, len(fleet.most) - 1), pyo.RangeSet(0, HOURS - 1)
    m.on = pyo.Var(m.stations, m.hours, domain=pyo.Binary)
    m.starts = pyo.Var(m.stations, m.hours, domain=pyo.Binary)
    m.stops = pyo.Var(m.stations, m.hours, domain=pyo.Binary)
    m.output = pyo.Var(m.stations, m.hours, domain=pyo.NonNegativeReals)
    m.shortage = pyo.Var(m.hours, domain=pyo.NonNegativeReals)
    m.rules = pyo.ConstraintList()

    for s in m.stations:
        past, span = fleet.history[s], int(fleet.least_hours[s])
        for t in m.hours:
            m.rules.add(m.on[s, t] - (m.on[s, t - 1] if t else past[-1]) == m.starts[s, t] - m.stops[s, t])
            m.rules.add(m.output[s, t] >= fleet.least[s] * m.on[s, t])
            m.rules.add(
                m.output[s, t] <= fleet.most[s] * m.on[s, t] - (fleet.most[s] - fleet.least[s]) * m.starts[s, t]
            )
            lately = range(max(t - span + 1, 0), t + 1)
            m.rules.add(sum(m.starts[s, u] for u in lately) <= m.on[s, t])
            m.rules.add(sum(m.stops[s, u] for u in lately) <= 1 - m.on[s, t])
            if t < span and len(set(past[t - span :])) > 1:  # it has changed too recently
                m.rules.add(m.on[s, t] == past[-1])
    for t in m.hours:
        m.rules.add(sum(m.output[s, t] for s in m.stations) + m.shortage[t] >= demand[t])
        m.rules.add(sum(fleet.most[s] * m.on[s, t] for s in m.stations) + m.shortage[t] >= (1 + RESERVE) * demand[t])

    costs = (
        fleet.price[s] * m.output[s, t] + fleet.running_cost[s] * m.on[s, t] + fleet.starting_cost[s] * m.starts[s, t]
        for s, t in m.on
    )
    m.cost = pyo.Objective(expr=sum(costs) + SHORTAGE_PRICE * sum(m.shortage.values()))
    return m


def solve(solver: Any, model: pyo.ConcreteModel) -> float:
    """As with any solver of Pyomo's. Returns the seconds."""
    started = time.process_time()
    results = solver.solve(model, options={"limits/gap": GAP}, timelimit=120)
    pyo.assert_optimal_termination(results)
    return time.process_time() - started


def job(fleet: Fleet) -> Iterator[pyo.ConcreteModel]:
    """Gives each window's model to be solved, and then carries out the first hours of its plan."""
    for first_hour in range(0, sys.maxsize, STEP):
        yield (model := build(fleet, first_hour))
        for s in model.stations:
            fleet.history[s] += [round(pyo.value(model.on[s, t])) for t in range(STEP)]


def main(home: Path, stations: int = 60, windows: int = 24, **training: Any) -> list[tuple[float, float]]:
    """Returns the cost of each later window, by Pyomo's own SCIP solver and with the rule."""
    models, run, samples = home / "models", home / "run", home / "samples"
    nights = job(Fleet(stations))

    print(f"1. The job runs for {windows} windows, and saves its models.")
    solver = pyo.SolverFactory("dso_branch", save=models)
    for _ in range(windows):
        solve(solver, next(nights))

    print("2. A rule is trained on them.")
    print(dso_branch.train(models, tune_scip=True, out=run, samples=samples, **training)["verdict"])

    print("3. The job goes on with the rule, and records. Pyomo's own SCIP solver solves too, to compare.")
    solver, own = pyo.SolverFactory("dso_branch", rule=run, record=True, save=models), pyo.SolverFactory("scip_direct")
    costs, seconds = [], []
    for _ in range(windows // 2):
        model = next(nights)
        own_seconds, own_cost = solve(own, model), pyo.value(model.cost)
        seconds.append((own_seconds, solve(solver, model)))
        costs.append((own_cost, pyo.value(model.cost)))
    before, after = (statistics.geometric_mean(column) for column in zip(*seconds, strict=True))
    print(f"A solve took {after:.2f} s in place of {before:.2f} s, which is {before / after:.2f} times as fast.")

    (status,) = dso_branch.status(run)["runs"]
    print(f"4. The rule is {'applied' if status['applied'] else 'not applied'}. {status['drift']}")

    print("5. The rule is renewed on the latest models.")
    print(dso_branch.tune(run, models, samples=samples, **training)["verdict"])
    return costs


if __name__ == "__main__":
    main(Path(sys.argv[1] if len(sys.argv) > 1 else "logs/rolling"), budget="10m")

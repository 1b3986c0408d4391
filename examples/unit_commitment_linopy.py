"""linopy: which power plants run in each hour of a day.

`python examples/unit_commitment_linopy.py [BUDGET]` trains a rule on 40 such models, and solves the next with it.
"""

import sys
from typing import Any

import linopy
import numpy as np
import xarray as xr

import dso_branch
from dso_branch.adapters import linopy as adapter


def build(day: int, plants: int = 12, hours: int = 24) -> linopy.Model:
    """The fleet stays the same, and the load changes from day to day."""
    fleet, rng = np.random.default_rng(0), np.random.default_rng([1, day])
    plant, hour = {"plant": np.arange(plants)}, {"hour": np.arange(hours)}
    size, fuel, idle, start_cost = (
        xr.DataArray(fleet.uniform(low, high, plants), plant)
        for low, high in ((50, 300), (20, 30), (300, 900), (500, 3000))
    )
    shape = 0.55 - 0.25 * np.cos(np.arange(hours) * 2 * np.pi / hours) + rng.normal(0, 0.04, hours)
    load = xr.DataArray(shape * float(size.sum()), hour)

    m, coords = linopy.Model(), [size.indexes["plant"], load.indexes["hour"]]
    power, start = (m.add_variables(lower=0, coords=coords, name=name) for name in ("power", "start"))
    on = m.add_variables(coords=coords, binary=True, name="on")
    m.add_constraints(power.sum("plant") == load)
    m.add_constraints((size * on).sum("plant") >= 1.1 * load)
    m.add_constraints(power - size * on <= 0)
    m.add_constraints(power - 0.5 * size * on >= 0)
    m.add_constraints(start - on + on.roll(hour=1) >= 0)  # the day wraps around
    m.add_objective((fuel * power + idle * on + start_cost * start).sum())
    return m


def main(**options: Any) -> float:
    summary = dso_branch.train(build, tune_scip=True, **options)
    print(summary["verdict"])
    result = adapter.solve(model := build(40), summary["run"], **{"display/verblevel": 0})
    print(f"Tomorrow costs {model.objective.value:.0f}. The formula made {result.handle.calls} decisions.")
    return float(model.objective.value)


if __name__ == "__main__":
    main(count=40, budget=sys.argv[1] if len(sys.argv) > 1 else "5m")

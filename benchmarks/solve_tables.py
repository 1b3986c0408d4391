"""Makes tables of solves under many settings, on which `tuners` compares ways of tuning without a solver.

Each series gets eight minutes on its first eight models, and every solve has a seed of its own. Half of the time goes
to random settings, and half to neighbours of the quickest so far. A stopped run goes on.
"""

import math
import time
from collections import defaultdict
from pathlib import Path

import numpy as np
import pyscipopt

from benchmarks import formula_part
from benchmarks.solve_time import Solve, cell, publish, published, series_asked_for
from dso_branch.evaluation.solving import Case
from dso_branch.instances.sources import FileInstance
from dso_branch.solver import presets
from dso_branch.solver.profile import profile_of
from dso_branch.tuning.switches import SWITCHES, Setting, parameters_of, with_levels

FOLDER = Path(__file__).with_suffix("")
PARTS = ("presolving", "lp", "conflict", "propagating", "symmetry", "separating", "heuristics", "branching", "restarts")
"""Of a profile."""
MODELS, _SECONDS, _LONGEST = 8, 480, 30
_CAP = 1.5
"""Times the default's solve of the model."""
PREFIX = 0.25
"""Of the default's solve. Each solve notes when it reached the bound and the solution that the default had then."""


class Trace(pyscipopt.Eventhdlr):
    """The seconds, the solution's value and the bound, whenever they improve. Values are those of a minimisation."""

    def __init__(self) -> None:
        self.points: list[tuple[float, float, float]] = []

    def eventinit(self) -> None:
        self.model.catchEvent(pyscipopt.SCIP_EVENTTYPE.GAPUPDATED, self)

    def eventexec(self, event: object) -> None:
        model = self.model
        sign = 1 if model.getObjectiveSense() == "minimize" else -1
        value = model.getSolObjVal(model.getBestSol()) if model.getNSols() else model.getPrimalbound()
        self.points.append((model.getSolvingTime(), sign * value, sign * model.getDualbound()))

    def at(self, seconds: float) -> tuple[float, float]:
        return next(((value, bound) for when, value, bound in self.points[::-1] if when <= seconds), (1e20, -1e20))

    def reached(self, value: float, bound: float) -> float | None:
        slack = 1e-6 * max(1.0, min(abs(value), abs(bound)))
        return next((when for when, own, lower in self.points if own <= value + slack and lower >= bound - slack), None)


def solve(path: Path, setting: Setting, seed: int, cap: float, default: Solve | None) -> Solve:
    model = Case(FileInstance(path), seed, {}, cap).model()
    model.setProbName("model")
    presets.carry(model, parameters_of(setting))
    model.includeEventhdlr(trace := Trace(), "trace", "")
    started = time.process_time()
    model.optimize()
    seconds, finished = time.process_time() - started, model.getStatus() != "timelimit"
    value, bound = (float(default["value"]), float(default["bound"])) if default else trace.at(PREFIX * seconds)
    profile = profile_of(model)
    figures = {"seconds": seconds, "finished": int(finished), "nodes": model.getNTotalNodes()}
    figures["prefix"] = trace.reached(value, bound) or (seconds if finished else None)
    figures |= {f"in {part}": float(f"{profile[part]:.2g}") for part in PARTS}
    row = {switch: dict(setting).get(switch, "") for switch in SWITCHES} | {
        name: cell(name, x) for name, x in figures.items()
    }
    return row if default else row | {"value": repr(value), "bound": repr(bound)}


def setting_in(row: Solve) -> Setting:
    return with_levels({switch: row[switch] for switch in SWITCHES})


def next_setting(rows: list[Solve], way: str, rng: np.random.Generator) -> Setting:
    drawn = {switch: str(rng.choice(["", *levels])) for switch, levels in SWITCHES.items()}
    if way == "near":
        times = defaultdict(list)
        for row in rows:
            times[row["model"]].append(math.log(float(row["seconds"])))
        finished = [row for row in rows if row["finished"] == "1"]
        finished.sort(key=lambda row: math.log(float(row["seconds"])) - np.mean(times[row["model"]]))
        parent = finished[rng.integers(max(len(finished) // 6, 1))]
        drawn = {switch: level if rng.random() < 0.35 else parent[switch] for switch, level in drawn.items()}
    return with_levels(drawn)


def table_of(name: str) -> list[Solve]:
    return published(FOLDER / f"{name}.csv").get(name, [])


def fill(name: str, folder: Path) -> None:
    files = formula_part.files_in(folder)
    rows = table_of(name)
    while True:
        number, model = len(rows), len(rows) % MODELS
        spent = {way: sum(float(row["seconds"]) for row in rows if row["way"] == way) for way in ("random", "near")}
        if sum(spent.values()) >= _SECONDS:
            return
        if number < MODELS:
            way, row = "default", solve(files[model], Setting(), number + 1, _LONGEST, None)
        else:
            way = "random" if number < 4 * MODELS or spent["random"] < spent["near"] else "near"
            setting = next_setting(rows, way, np.random.default_rng(number))
            cap = min(_CAP * float(rows[model]["seconds"]) + 0.5, _LONGEST)
            row = solve(files[model], setting, number + 1, cap, rows[model])
        rows.append({"run": name, "model": str(model), "way": way} | row)
        publish(name, rows, FOLDER / f"{name}.csv", [name])


if __name__ == "__main__":
    for run, its_folder in series_asked_for(formula_part.SERIES, __doc__):
        fill(run, its_folder)

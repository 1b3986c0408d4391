"""What each adapter adds to its library's own SCIP solver, and how long the same model takes from a file.

The solves have no presolving or cuts, and stop before any branching, so that they hide little of the overhead.
"""

import statistics
import tempfile
import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import pulp
import pyomo.environ as pyo

import dso_branch
from benchmarks.common import print_table
from dso_branch.adapters import cvxpy as with_cvxpy
from dso_branch.adapters import linopy as with_linopy
from dso_branch.adapters import pulp as with_pulp
from dso_branch.adapters import pyomo as with_pyomo
from dso_branch.instances.reading.files import read_model
from dso_branch.runtime.capture import stdout_to_stderr
from dso_branch.solver.rule import RULE_FILE, Rule, parse
from examples import lot_sizing_pulp, portfolio_cvxpy, rolling_pyomo, unit_commitment_linopy

OPTIONS = {"limits/gap": 1e9, "limits/nodes": 1, "presolving/maxrounds": 0, "separating/maxroundsroot": 0}
REPEATS = {"small": 15, "large": 3}


def by_pulp(model: Any, **ours: Any) -> None:
    options = {"msg": False, "options": [word for pair in OPTIONS.items() for word in pair]}
    model.solve(with_pulp.Solver(**ours, **options) if ours else pulp.SCIP_PY(**options))


def by_pyomo(model: Any, **ours: Any) -> None:
    (with_pyomo.Solver(**ours) if ours else pyo.SolverFactory("scip_direct")).solve(model, options=OPTIONS)


def by_cvxpy(model: Any, **ours: Any) -> None:
    model.solve(solver=with_cvxpy.Solver(**ours) if ours else "SCIP", scip_params=OPTIONS)


def by_linopy(model: Any, **ours: Any) -> None:
    with_linopy.solve(model, **ours, **OPTIONS) if ours else model.solve("scip", **OPTIONS)


def from_file(path: Path, rule: Path) -> None:
    model = read_model(path)
    model.setParams(OPTIONS)
    dso_branch.attach(model, rule)
    model.optimize()


def fleet(stations: int) -> Any:
    return rolling_pyomo.build(rolling_pyomo.Fleet(stations), 0)


MODELS = {
    ("PuLP", "small"): (by_pulp, partial(lot_sizing_pulp.build, 0)),
    ("PuLP", "large"): (by_pulp, partial(lot_sizing_pulp.build, 0, items=150, periods=30)),
    ("Pyomo", "small"): (by_pyomo, partial(fleet, 4)),
    ("Pyomo", "large"): (by_pyomo, partial(fleet, 80)),
    ("CVXPY", "small"): (by_cvxpy, partial(portfolio_cvxpy.build, 0)),
    ("CVXPY", "large"): (by_cvxpy, partial(portfolio_cvxpy.build, 0, stocks=300, days=50)),
    ("linopy", "small"): (by_linopy, partial(unit_commitment_linopy.build, 0)),
    ("linopy", "large"): (by_linopy, partial(unit_commitment_linopy.build, 0, plants=150, hours=24)),
}


def seconds(solve: Callable[[Any], None], model: Any) -> float:
    started = time.process_time()
    solve(model)
    return time.process_time() - started


def measure(library: str, size: str, home: Path) -> list[str]:
    """The ways take turns, each on a new model, after a first solve that loads what it needs."""
    solve, build = MODELS[library, size]
    saved = home / f"{library}-{size}"
    solve(build(), rule=home, save=saved)
    (path,) = saved.iterdir()
    ways = [solve, partial(solve, rule=home), partial(solve, rule=home, save=saved)]
    rounds = [
        [*(seconds(way, build()) for way in ways), seconds(partial(from_file, rule=home), path)]
        for _ in range(REPEATS[size])
    ]
    own, ours, saving, by_file = map(statistics.median, zip(*rounds, strict=True))
    variables = f"{read_model(path).getNVars():,}"
    return [library, variables, f"{own:.3f}", *(f"{each / own:.2f}" for each in (ours, saving, by_file))]


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as folder, stdout_to_stderr():
        Rule(parse("slack * acons_sum1")).noting(advice="use it").save(Path(folder, RULE_FILE))
        rows = [measure(library, size, Path(folder)) for library, size in MODELS]
    print_table(["Library", "Variables", "Its own solver, s", "The adapter", "With `save`", "From a file"], rows)

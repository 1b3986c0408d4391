"""What the safeguard costs and saves: the runs behind its figures in docs/benchmarks.md.

It does the named runs, or all that safeguard.csv lacks, and writes their solves there. A stopped run goes on.
"""

import argparse
import shutil
import subprocess
import sys
from collections.abc import Iterable, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import pyscipopt

from benchmarks.solve_time import COLUMNS, Solve, cell, command, publish, published
from dso_branch.data.source import Source
from dso_branch.evaluation.comparison import Comparison
from dso_branch.evaluation.roles import Entrant, Role
from dso_branch.evaluation.solving import Case, load_native_code
from dso_branch.instances.families import FAMILIES, dimensions
from dso_branch.instances.sources import FileInstance, GeneratedInstance, Instance
from dso_branch.runs.run import Run
from dso_branch.solver.rule import RULE_FILE, Rule
from dso_branch.solver.rule_files import load_rule
from dso_branch.solver.stock import DEFAULT
from dso_branch.workers import open_pool

TABLE = Path(__file__).with_suffix(".csv")
RULES = Path(__file__).with_name("safeguard_rules")
"""Of the series. They need no memory, so they also run on other models."""
WORK = Path("logs/safeguard")
BARE = ", no safeguard"

EASY = {"setcover": 30, "cauctions": 40, "facilities": 5, "indset": 5}
"""The instances on which the cost is measured."""
SERIES = ("rhs-2", "all-1", "obj-1")
"""Those whose rule is not SCIP's default."""
LIMITS, SCALES, OTHER = (4, 30), (1, 4, 10), "power-grid"
TAIL = "--as-is --time-limit 848 --seconds 14000"
"""The flags of `dso-branch tune`. The limit is that of the series' first check."""
RUNS = [
    *(f"{family} easy" for family in EASY),
    "all-1 tail",
    *(f"{name} {limit}" for limit in LIMITS for name in (*EASY, *SERIES, OTHER)),
]

_GROWING = {"setcover": ["rows"], "cauctions": ["items", "bids"], "facilities": ["customers"], "indset": ["nodes"]}


def rule_of(name: str) -> Rule:
    return load_rule(f"{name}-fast" if name in FAMILIES else RULES / f"{name}.json")


def with_and_without(names: Iterable[str], bare: bool = True) -> dict[str, Rule]:
    found = {name: rule_of(name) for name in names}
    return found | {name + BARE: replace(rule, safeguard=None) for name, rule in found.items() if bare}


def scaled(name: str, scale: int, shared: Path) -> Instance:
    if name in FAMILIES:
        shape = {key: value * (scale if key in _GROWING[name] else 1) for key, value in dimensions(name).items()}
        return GeneratedInstance(name, shape, 0, "unseen", 0)
    files = Source.load(str(shared / "series" / name)).split("test")
    if scale > 1 and not (WORK / f"{name}-x{scale}.mps").exists():
        _side_by_side([files[at] for at in range(scale)]).writeProblem(str(WORK / f"{name}-x{scale}.mps"))
    return FileInstance(WORK / f"{name}-x{scale}.mps") if scale > 1 else files[0]


def _side_by_side(instances: Sequence[Instance]) -> pyscipopt.Model:
    """One more row forbids that all binaries are 1, or SCIP would solve each part by itself."""
    whole, binaries = pyscipopt.Model(), []
    for at, part in enumerate(instance.load() for instance in instances):
        sign = -1 if part.getObjectiveSense() == "maximize" else 1
        own = {
            v.name: whole.addVar(f"{v.name}_{at}", v.vtype(), v.getLbOriginal(), v.getUbOriginal(), sign * v.getObj())
            for v in part.getVars()
        }
        for row in part.getConss():
            terms = pyscipopt.quicksum(value * own[key] for key, value in part.getValsLinear(row).items())
            whole.addCons(pyscipopt.ExprCons(terms, part.getLhs(row), part.getRhs(row)))
        binaries += [variable for variable in own.values() if variable.vtype() == "BINARY"]
    whole.addCons(pyscipopt.quicksum(binaries) <= len(binaries) - 1)
    return whole


def _grid_day(shared: Path) -> Instance:
    if not (folder := WORK / OTHER).exists():
        subprocess.run([sys.executable, shared / OTHER / "build.py", folder, "214", "214"], check=True)
    return FileInstance(min(folder.glob("*.[lm]p*")))


def planned(run: str, shared: Path) -> tuple[list[Case], dict[str, Rule]]:
    name, kind = run.split()
    if kind == "easy":
        instances = (GeneratedInstance(name, dimensions(name), 0, "unseen", at) for at in range(EASY[name]))
        return [Case(instance, 0, {}, 3600, 3600) for instance in instances], with_and_without([name])
    instances = [_grid_day(shared)] if name == OTHER else [scaled(name, scale, shared) for scale in SCALES]
    rules = with_and_without([*EASY, *SERIES] if name == OTHER else [name], bare=int(kind) == LIMITS[0])
    return [Case(instance, 0, {}, int(kind), int(kind)) for instance in instances], {DEFAULT: Rule(), **rules}


def checked(name: str, shared: Path) -> list[dict[str, Any]]:
    """The product's own fitting of the safeguard on validation files, and its check on the test files."""
    rule, out = RULES / f"{name}.json", WORK / f"{name}-run"
    if not (out / RULE_FILE).exists():
        command("tune", str(rule), "--instance", str(shared / "series" / name), *TAIL.split(), "--out", str(out))
    shutil.copyfile(out / RULE_FILE, rule)
    return list(Run.open(out).summary.check["solves"])


def compared(run: str, cases: Sequence[Case], rules: dict[str, Rule]) -> list[dict[str, Any]]:
    entrants = [Entrant(name, Role.CANDIDATE if rule.acts else Role.DEFAULT, rule) for name, rule in rules.items()]
    comparison = Comparison(WORK / run.replace(" ", "-"), entrants, cases)
    with open_pool(None) as pool:
        comparison.run(pool)
    return [
        {"instance": row.instance, "seed": row.seed, "policy": policy, **asdict(outcome)}
        for row in comparison.rows()
        for policy, outcome in row.outcomes.items()
    ]


def measure(run: str, shared: Path) -> list[Solve]:
    name, kind = run.split()
    solves = checked(name, shared) if kind == "tail" else compared(run, *planned(run, shared))
    return [{"run": run} | {key: cell(key, solve[key]) for key in (*COLUMNS, "fell_back")} for solve in solves]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="with series/NAME for each series, and power-grid/build.py")
    parser.add_argument("runs", nargs="*", metavar="RUN", help=", ".join(map(repr, RUNS)))
    given = parser.parse_args()
    WORK.mkdir(parents=True, exist_ok=True)
    load_native_code()
    for run in given.runs or [name for name in RUNS if name not in published(TABLE)]:
        if run not in RUNS:
            parser.error(f"{run} is no run. See --help.")
        publish(run, measure(run, given.folder), TABLE, RUNS)

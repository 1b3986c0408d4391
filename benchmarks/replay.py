"""Replays the power grid's nights after its training: `python -m benchmarks.replay DAYS`. A stopped run goes on.

DAYS has the days 201 to 335 of examples/power_grid.py. It needs the run of `benchmarks.series`. The rule solves and
records every day. On every fourth from August on, SCIP's defaults and the rule with its first memory solve too.
"""

import shutil
import sys
from pathlib import Path

from benchmarks.solve_time import Solve, cell, publish, published
from dso_branch.commands.solving import solve_file
from dso_branch.commands.status import overview
from dso_branch.runs import recorded

TABLE = Path(__file__).with_suffix(".csv")
DAYS, AUGUST, EVERY = range(201, 336), 214, 4
"""Of 2020. The first twelve are the test days."""
DEFAULTS, FIRST, RECORDING = "defaults", "first memory", "recording"

_RUN, _COPY = Path("logs/series/power-grid"), Path("logs/replay")
_USERS = [{"scip.limits/gap": 0.005, "scip.limits/time": 120}]


def night(path: Path, paired: bool) -> list[Solve]:
    ways = ({DEFAULTS: None, FIRST: str(_RUN)} if paired else {}) | {RECORDING: str(_COPY)}
    found = {way: solve_file(path, rule, _USERS, None, record=way == RECORDING) for way, rule in ways.items()}
    columns = ("status", "seconds", "nodes", "lp_iterations", "gap", "objective", "fell_back")
    drifted = str(int(overview(_COPY)["drifted"]))
    return [
        {"run": path.stem, "policy": way, **{name: cell(name, own[name]) for name in columns}, "drifted": drifted}
        for way, own in found.items()
    ]


if __name__ == "__main__":
    if not _COPY.exists():
        shutil.copytree(_RUN, _COPY)
    names = {f"day{day}": day for day in DAYS}
    if not published(TABLE).keys() <= {Path(record.model).stem for record in recorded.read(_COPY)}:
        raise SystemExit(f"{_COPY} lacks the records behind {TABLE}. Delete both to begin again.")
    for name, day in names.items():
        if name not in published(TABLE):
            paired = day >= AUGUST and (day - AUGUST) % EVERY == 0
            publish(name, night(Path(sys.argv[1], f"{name}.mps"), paired), TABLE, names)

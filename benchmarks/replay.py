"""Replays the power grid's nights after its training: `python -m benchmarks.replay DAYS`. A stopped run goes on.

DAYS has the days 201 to 335 of examples/power_grid.py. It needs the run of `benchmarks.series`. The rule solves and
records every day. On every fourth from August on, SCIP's defaults and the rule with its first memory solve too.
"""

import shutil
import sys
from datetime import date, datetime, timedelta
from pathlib import Path

from benchmarks import series
from benchmarks.solve_time import Solve, cell, publish, published
from dso_branch.commands.solving import solve_file
from dso_branch.evaluation.outcome import Outcome
from dso_branch.runs import recorded
from dso_branch.runs.drift import Checked, drift
from dso_branch.solver.rule_files import read_rule

TABLE = Path(__file__).with_suffix(".csv")
DAYS, AUGUST, EVERY = range(201, 336), 214, 4
"""Of 2020. The first twelve are the test days."""
DEFAULTS, FIRST, RECORDING = "defaults", "first memory", "recording"

CHECK, RULE = TABLE.with_name("replay_check.csv"), TABLE.with_name("replay_rule.json")
"""Of the run that was replayed."""

_RUN, _COPY = Path("logs/series/power-grid"), Path("logs/replay")
_USERS = [{"scip.limits/gap": 0.005, "scip.limits/time": 120}]


def night(path: Path, paired: bool) -> list[Solve]:
    ways = ({DEFAULTS: None, FIRST: str(_RUN)} if paired else {}) | {RECORDING: str(_COPY)}
    found = {way: solve_file(path, rule, _USERS, None, record=way == RECORDING) for way, rule in ways.items()}
    columns = ("status", "seconds", "nodes", "lp_iterations", "gap", "objective", "fell_back")
    return [
        {"run": path.stem, "policy": way, **{name: cell(name, own[name]) for name in columns}}
        for way, own in found.items()
    ]


def day_of(name: str) -> date:
    return date(2019, 12, 31) + timedelta(int(name.removeprefix("day")))


def days_of_drift() -> list[date]:
    """What `status` says after each night, from the stored solves of the nights and of the rule's check.

    The check's table has no work, so the validation models' usual work stands in for it.
    """
    rule = read_rule(RULE)[0]
    assert rule.safeguard and rule.safeguard.usual_work and rule.safeguard.variables and rule.safeguard.constraints
    check = published(CHECK)[_RUN.name]
    work = round(rule.safeguard.usual_work)
    outcomes = [Outcome(solve["status"], objective=float(solve["objective"]), lp_iterations=work) for solve in check]
    checked = Checked("", rule.safeguard, outcomes, len({solve["instance"] for solve in check}))
    records, drifted = [], []
    for name, solves in published(TABLE).items():
        solve = next(solve for solve in solves if solve["policy"] == RECORDING)
        record = recorded.Record(
            time=datetime.combine(day_of(name), datetime.min.time()),
            model=name,
            variables=rule.safeguard.variables[0],
            constraints=rule.safeguard.constraints[0],
            rule="",
            status=solve["status"],
            seconds=float(solve["seconds"]),
            work=int(solve["lp_iterations"]) + int(solve["nodes"]),
            gap=float(solve["gap"]),
            has_solution=bool(solve["objective"]),
            fell_back=solve["fell_back"] or None,
            matched=None,
        )
        records.append(record)
        if drift(records, checked).drifted:
            drifted.append(day_of(name))
    return drifted


if __name__ == "__main__":
    if not _COPY.exists():
        shutil.copytree(_RUN, _COPY)
    names = {f"day{day}": day for day in DAYS}
    if not published(TABLE).keys() <= {Path(record.model).stem for record in recorded.read(_COPY)}:
        raise SystemExit(f"{_COPY} lacks the records behind {TABLE}. Delete both to begin again.")
    shutil.copyfile(series.RULES / f"{_RUN.name}.json", RULE)
    publish(_RUN.name, [solve for solve in published(series.TABLE)[_RUN.name] if solve["rule"]], CHECK, [_RUN.name])
    for name, day in names.items():
        if name not in published(TABLE):
            paired = day >= AUGUST and (day - AUGUST) % EVERY == 0
            publish(name, night(Path(sys.argv[1], f"{name}.mps"), paired), TABLE, names)

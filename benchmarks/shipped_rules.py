"""Tunes each shipped `-fast` rule again, and times it: the runs behind a table in docs/benchmarks.md.

It tunes the named rules, or all that shipped_rules.csv lacks, and then adds the medium instances that it lacks.
The race's winner replaces the shipped file whatever its check shows, so that test instances choose nothing.
"""

import shutil
from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from pathlib import Path

from benchmarks import rivals
from benchmarks.solve_time import Solve, asked_for, command, publish, published
from dso_branch.data.source import Source
from dso_branch.evaluation.cases import case_stream
from dso_branch.evaluation.roles import DEFAULT, RULE_NAME, with_parts
from dso_branch.solver.rule import RULE_FILE
from dso_branch.solver.rule_files import load_rule

TABLE = Path(__file__).with_suffix(".csv")
_SHIPPED, _LOGS = Path(__file__).parents[1] / "dso_branch" / "rules", Path("logs/shipped_rules")

SECONDS = {"cauctions-fast": 600, "setcover-fast": 600, "indset-fast": 900, "facilities-fast": 900}
RUNS = [*SECONDS, *(f"{name} medium" for name in SECONDS)]
MEDIUM_INSTANCES = 5


def tuned(name: str) -> Iterator[list[Solve]]:
    out, family = _LOGS / name, name.removesuffix("-fast")
    flags = ["--instance", family, "--tune-scip", "--seconds", str(SECONDS[name]), "--jobs", "1"]
    if not (out / RULE_FILE).exists():
        command("tune", name, *flags, "--out", str(out))
    shutil.copyfile(out / RULE_FILE, _SHIPPED / f"{name}.json")
    return rivals.of_run(name, out, family)


def on_medium(name: str, number: int) -> list[Solve]:
    """One instance, which takes several minutes. So the rivals are left out."""
    rule = load_rule(name)
    stream = case_stream([Source.load(name.removesuffix("-fast"), {"tune.scip": True})], "unseen", "medium")
    case, policies = (
        replace(stream(number), time_limit=rivals.LIMIT),
        [DEFAULT, *with_parts(RULE_NAME, rule)],
    )
    return rivals.as_solves(f"{name} medium", rivals.solved(_LOGS / f"{name}-medium", policies, [case]), rule)


if __name__ == "__main__":
    for run in asked_for(SECONDS, TABLE, __doc__):
        for solves in tuned(run):
            publish(run, solves, TABLE, RUNS)
        publish(f"{run} medium", [], TABLE, RUNS)
    for number, name in product(range(MEDIUM_INSTANCES), SECONDS):
        done = published(TABLE).get(run := f"{name} medium", [])
        if len({solve["instance"] for solve in done}) == number:
            publish(run, done + on_medium(name, number), TABLE, RUNS)

"""Formulas that `train` learns from nothing, against relpscost in the papers' settings: a table in docs/benchmarks.md.

It does the named runs, or all that from_nothing.csv lacks, and writes their solves there. A stopped run goes on.
"""

import argparse
import shutil
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from benchmarks.solve_time import COLUMNS, Solve, cell, command, publish, published, rule_key, trained
from dso_branch.solver.rule import RULE_FILE
from dso_branch.solver.rule_files import load_rule
from dso_branch.workers import core_count

TABLE = Path(__file__).with_suffix(".csv")
RULES = Path(__file__).with_name("from_nothing_rules")
_LOGS = Path("logs/from_nothing")

RUNS = {"indset-easy": (3, 20), "cauctions-medium": (1, 10), "setcover-medium": (1, 10), "facilities-easy": (1, 20)}
"""By family and size: the trainings, each with a seed and samples of its own, and the unseen instances."""


def learn(name: str, seed: int) -> None:
    """On one core."""
    (family, size), out = name.split("-"), _LOGS / f"{name}-{seed}"
    flags = f"--instance {family} --set collect.size={size} --seed {seed} --budget 45m --jobs 1"
    trained(out, *flags.split(), "--samples", f"{out}-samples")
    RULES.mkdir(exist_ok=True)
    shutil.copyfile(out / RULE_FILE, RULES / f"{out.name}.json")


def policies(name: str) -> dict[str, Path]:
    return {f"rule {seed}": RULES / f"{name}-{seed}.json" for seed in range(RUNS[name][0])}


def measure(name: str) -> list[Solve]:
    (family, size), (seeds, count), files = name.split("-"), RUNS[name], policies(name)
    with ThreadPoolExecutor(core_count()) as threads:
        list(threads.map(partial(learn, name), (seed for seed in range(seeds) if not files[f"rule {seed}"].exists())))
    flags = f"--instance {family} --size {size} --count {count} --time-limit 600 --set evaluate.baselines=[]"
    result = command("evaluate", *map(str, files.values()), *flags.split(), "--out", str(_LOGS / name))
    names = {str(path): policy for policy, path in files.items()}
    return [
        {
            "run": name,
            **{column: cell(column, solve[column]) for column in COLUMNS},
            "policy": names.get(solve["policy"], solve["policy"]),
            "rule": rule_key(load_rule(solve["policy"])) if solve["policy"] in names else "",
        }
        for solve in result["solves"]
    ]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", nargs="*", metavar="RUN", help=", ".join(RUNS))
    for run in parser.parse_args().runs or [name for name in RUNS if name not in published(TABLE)]:
        if run not in RUNS:
            parser.error(f"{run} is no run. See --help.")
        publish(run, measure(run), TABLE, RUNS)

"""Formulas that `train` learns from nothing, against relpscost in the papers' settings: a table in docs/benchmarks.md.

It does the named runs, or all that from_nothing.csv lacks, and writes their solves there. A stopped run goes on.
"""

import shutil
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from benchmarks.common import flags_of
from benchmarks.solve_time import Solve, asked_for, evaluated, publish, trained
from dso_branch.settings.loading import Layer
from dso_branch.solver.rule import RULE_FILE
from dso_branch.workers import core_count

TABLE = Path(__file__).with_suffix(".csv")
RULES = Path(__file__).with_name("from_nothing_rules")
_LOGS = Path("logs/from_nothing")

_UNTUNED: Layer = {"tune.enabled": False, "practice.enabled": True, "trial_solves": 0, "collect.test_samples": 1}
_DEEP: Layer = {"collect.thin_after": 50, "collect.per_instance": 45, "collect.cap": 16}
_WHOLE: Layer = {"collect.size": "easy", "tune.size": "easy", "trial_solves": 0, "collect.test_samples": 1}
_WHOLE |= {"collect.budget_seconds": 200, "practice.enabled": True, "practice.seconds": 720, "tune.seconds": 240}
WAYS: dict[str, Layer] = {
    "budget": {"budget": "45m"},
    "deep samples": _UNTUNED | _DEEP | {"collect.budget_seconds": 900, "practice.seconds": 1200},
    "long practice": _UNTUNED | {"collect.size": "easy", "collect.budget_seconds": 500, "practice.seconds": 1400},
    "whole solves, easy": _WHOLE,
    "short budget": {"budget": "22m"},
}
"""To train. Samples are of the run's size, unless a way names another."""

RUNS = {
    "indset-easy": (["budget"] * 3, 20),
    "cauctions-medium": (["deep samples", "long practice"], 10),
    "cauctions-medium-transfer": (["whole solves, easy"], 8),
    "setcover-medium": (["deep samples", "long practice"], 10),
    "facilities-easy": (["budget", "long practice"], 20),
    "facilities-easy-short": (["short budget"], 16),
}
"""By family and size: the way of each seed, which has samples of its own, and the number of unseen instances."""


def learn(name: str, seed: int) -> None:
    """On one core."""
    (family, size, *_), out = name.split("-"), _LOGS / f"{name}-{seed}"
    settings = {"collect.size": size, "tune.size": size, "seed": seed, "jobs": 1} | WAYS[RUNS[name][0][seed]]
    trained(out, "--instance", family, *flags_of(settings), "--samples", f"{out}-samples")
    RULES.mkdir(exist_ok=True)
    shutil.copyfile(out / RULE_FILE, RULES / f"{out.name}.json")


def policies(name: str) -> dict[str, Path]:
    return {f"rule {seed}": RULES / f"{name}-{seed}.json" for seed in range(len(RUNS[name][0]))}


def measure(name: str) -> list[Solve]:
    (family, size, *_), count, files = name.split("-"), RUNS[name][1], policies(name)
    with ThreadPoolExecutor(core_count()) as threads:
        missing = (seed for seed, file in enumerate(files.values()) if not file.exists())
        list(threads.map(partial(learn, name), missing))
    flags = f"--instance {family} --size {size} --count {count} --time-limit 600 --set evaluate.baselines=[]"
    labels = {str(path): policy for policy, path in files.items()}
    return evaluated(name, [*labels, *flags.split(), "--out", str(_LOGS / name)], labels)


if __name__ == "__main__":
    for run in asked_for(RUNS, TABLE, __doc__):
        publish(run, measure(run), TABLE, RUNS)

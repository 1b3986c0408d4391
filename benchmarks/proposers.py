"""The agent against genetic and random search, when each may time the same number of formulas in SCIP.

Every search imitates the same samples and then practises. Its best formula is measured on whole solves of unseen
instances. A stopped run goes on; delete logs/proposers after changing the code.
"""

import argparse
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np

from benchmarks.ablations import NO_GENETICS
from benchmarks.common import SEEDS, as_collected, flags_of, mean_and_error, print_table, whole_solves
from benchmarks.solve_time import trained
from dso_branch.data.source import Source
from dso_branch.evaluation.practice_solves import tree_seconds
from dso_branch.settings.loading import Layer
from dso_branch.solver.rule import Rule, parse
from dso_branch.workers import core_count

_LOGS = Path("logs/proposers")
PROPOSERS: dict[str, Layer] = {
    "agent with genetic search": {},
    "agent": NO_GENETICS,
    "genetic search": {"agent.kind": "random"},
    "random search": NO_GENETICS | {"agent.kind": "random"},
}
_COMMON: Layer = {"collect.seed": 0, "collect.budget_seconds": 0, "search.seconds": 10, "trial_solves": 0, "jobs": 1}
_COMMON |= {"practice.enabled": True, "practice.seconds": 1e5}
_FEW: Layer = {"collect.train_samples": 400, "collect.valid_samples": 120, "collect.test_samples": 1}
_SMALLER: dict[str, Layer] = {"indset": _FEW | {"collect.dimensions": {"nodes": 600}}}
"""Where twelve runs on the easy size would take hours."""


def practised(family: str, cases: int, name: str, seed: int) -> dict:
    out = _LOGS / f"{family}-{cases}" / f"{name.replace(' ', '-')}-{seed}"
    settings = _COMMON | _SMALLER.get(family, {}) | PROPOSERS[name] | {"seed": seed}
    constants = {"steps.practice.CASES": cases, "steps.practice.NODES": (60, 60), "steps.practice.PAYS": 0}
    if "genetic.generations" in settings:  # without breeding, an iteration takes less time
        constants |= {"search.practice._ITERATIONS": 5}
    return trained(out, "--instance", family, "--no-tune", *flags_of(settings), constants=constants)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("family")
    parser.add_argument("--cases", type=int, default=14)
    parser.add_argument("--count", type=int, default=24, help="unseen instances")
    given = parser.parse_args()
    as_collected(given.family, changes := _SMALLER.get(given.family, {}))
    with ThreadPoolExecutor(core_count()) as threads:
        runs = list(threads.map(lambda run: practised(given.family, given.cases, *run), product(PROPOSERS, SEEDS)))
    rules = [Rule.from_definition(run["rule"]) for run in runs]
    imitators = [replace(rules[0], formula=parse(run["search"]["formula"])) for run in runs[: len(SEEDS)]]
    folder = _LOGS / f"{given.family}-{given.cases}" / "whole-solves"
    batches = whole_solves([Source.load(given.family, changes)], "unseen", imitators + rules, given.count, folder)
    logs = np.log([tree_seconds(each.solves) for each in batches if each.solves[0].root])
    gains = logs[:, : len(SEEDS)].mean(axis=1, keepdims=True) - logs[:, len(SEEDS) :]
    rows = []
    for at, name in enumerate(PROPOSERS):
        own = slice(at * len(SEEDS), (at + 1) * len(SEEDS))
        gain, error = mean_and_error(gains[:, own].mean(axis=1))
        low, mean, high = np.exp(gain + np.array([-2, 0, 2]) * error)
        solves = np.mean([run["practice"]["solves"] for run in runs[own]])
        by_seed = ", ".join(f"{gain:.2f}" for gain in np.exp(gains[:, own].mean(axis=0)))
        rows.append([name, f"{solves:.0f}", by_seed, f"{mean:.2f} ({low:.2f} to {high:.2f})"])
    print_table(["Proposer", "Trees", "Over imitation, by seed", "All seeds"], rows)


if __name__ == "__main__":
    main()

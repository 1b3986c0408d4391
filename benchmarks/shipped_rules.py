"""Learns each shipped rule again, and races the results against it on validation instances that no run has tuned on.

It does the named rules, or all that shipped_rules.csv lacks, and writes their solves there. A stopped run goes on.
"""

import shutil
from pathlib import Path

import numpy as np

from benchmarks import from_nothing
from benchmarks.common import flags_of, mean_and_error, whole_solves
from benchmarks.solve_time import COLUMNS, Solve, asked_for, cell, command, publish, published, rule_key, trained
from dso_branch.data.source import Source
from dso_branch.instances.families import FAMILIES
from dso_branch.settings.loading import Layer
from dso_branch.solver.rule import RULE_FILE
from dso_branch.solver.rule_files import load_rule

TABLE = Path(__file__).with_suffix(".csv")
RULES = Path(__file__).with_name("challengers")
HOLDER = "shipped"
_LOGS = Path("logs/shipped_rules")
_SEED = 100
"""No training run has it."""

RACES = {
    "setcover": {"easy": 30, "medium": 6},
    "cauctions": {"easy": 40, "medium": 8},
    "facilities": {"easy": 12},
    "indset": {"easy": 20},
    "general": {"easy": 24},
    "setcover-fast": {"easy": 40},
    "cauctions-fast": {"easy": 60},
    "facilities-fast": {"easy": 12},
    "indset-fast": {"easy": 20},
}
"""The number of instances, by size."""

_FEW: Layer = {"train_samples": 420, "valid_samples": 150, "test_samples": 1, "budget_seconds": 420}
_PRACTISED: Layer = {"practice.enabled": True, "practice.seconds": 900}
_TRAINED = {
    "general": ["--no-tune", *flags_of(_PRACTISED | {f"collect.{name}": value for name, value in _FEW.items()})],
    "setcover-fast": ["--tune-scip", "--budget", "20m"],
    "cauctions-fast": ["--tune-scip", "--budget", "20m"],
}
"""The flags of `train`. A family's formula comes from benchmarks.from_nothing, and its other rule from `tune`."""


def families(name: str) -> list[str]:
    return [family for family in FAMILIES if name.startswith(family)] or [*FAMILIES]


def challengers(name: str) -> dict[str, Path]:
    if name in FAMILIES:
        files = from_nothing.policies(next(run for run in from_nothing.RUNS if run.startswith(name))).values()
        return {file.stem: file for file in files}
    return {name: RULES / f"{name}.json"}


def learn(name: str) -> None:
    out, flags = _LOGS / name, ["--set", "trial_solves=0"]
    flags += [word for family in families(name) for word in ("--instance", family)]
    if name in _TRAINED:
        trained(out, *flags, *_TRAINED[name], "--samples", f"{out}-samples")
    else:
        (family,) = families(name)
        own = leads(published(TABLE)[family])
        start = challengers(family)[max(own, key=lambda policy: overall(own[policy])[0])]
        near = str(start.resolve().relative_to(Path.cwd().resolve()))
        command("tune", near, *flags, "--tune-scip", "--seconds", "900", "--out", str(out))
    RULES.mkdir(exist_ok=True)
    shutil.copyfile(out / RULE_FILE, RULES / f"{name}.json")


def race(name: str) -> list[Solve]:
    if name not in FAMILIES and not challengers(name)[name].exists():
        learn(name)
    rules = {HOLDER: load_rule(name)} | {policy: load_rule(file) for policy, file in challengers(name).items()}
    own = {"seed": _SEED, "tune.scip": rules[HOLDER].rivals_defaults}
    solves = []
    for size, count in RACES[name].items():
        sources = [Source.load(family, own | {"collect.size": size}) for family in families(name)]
        for batch in whole_solves(sources, "valid", [*rules.values()], count, _LOGS / f"{name}-{size}-race"):
            solves += [
                {"run": name, "size": size, "case": str(batch.case), "policy": policy, "rule": rule_key(rules[policy])}
                | {column: cell(column, getattr(outcome, column)) for column in COLUMNS[3:]}
                for policy, outcome in zip(rules, (solve.outcome for solve in batch.solves), strict=True)
            ]
    return solves


def leads(solves: list[Solve]) -> dict[str, dict[str, tuple[float, float]]]:
    """By challenger and size: the mean logarithm of its speed-up over the shipped rule, and the standard error."""
    logs: dict[str, dict[str, list[float]]] = {}
    for solve in solves:
        logs.setdefault(solve["policy"], {}).setdefault(solve["size"], []).append(np.log(float(solve["seconds"])))
    holder = logs.pop(HOLDER)
    return {
        policy: {size: mean_and_error(np.subtract(holder[size], own[size])) for size in own}
        for policy, own in logs.items()
    }


def overall(by_size: dict[str, tuple[float, float]]) -> tuple[float, float]:
    means, errors = np.transpose([*by_size.values()])
    return means.mean(), np.linalg.norm(errors) / len(errors)


def winner(solves: list[Solve]) -> str:
    """The fastest of those that lead by a standard error, and are behind by one at no size."""
    ahead = {
        policy: overall(own)[0]
        for policy, own in leads(solves).items()
        if np.greater(*overall(own)) and all(mean > -error for mean, error in own.values())
    }
    return max(ahead, key=lambda policy: ahead[policy], default=HOLDER)


if __name__ == "__main__":
    for rule in asked_for(RACES, TABLE, __doc__):
        publish(rule, found := race(rule), TABLE, RACES)
        print(f"{rule}: the winner is {winner(found)}. Logarithms of the leads, and their errors: {leads(found)}")

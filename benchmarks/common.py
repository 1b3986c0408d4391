"""Samples, searches and tables for the benchmarks. Samples and finished searches are kept, so a rerun resumes."""

import hashlib
import json
import logging
import sys
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from dso_branch.data.collection import collect
from dso_branch.data.planning import Plan, plan_splits
from dso_branch.data.samples import Samples
from dso_branch.data.source import Source
from dso_branch.instances.families import FAMILIES
from dso_branch.runtime import storage
from dso_branch.settings.loading import Layer, file_layer, load_settings
from dso_branch.workers import core_count

SAMPLES = Path("samples")
RESULTS = Path("logs/benchmarks")
ALL_FAMILIES = list(FAMILIES)
SEEDS = (0, 1, 2)

PAPER: Layer = file_layer(Path(__file__).parents[1] / "settings" / "symb4co.yaml")
PAPER_SEARCH: Layer = {name: value for name, value in PAPER.items() if not name.startswith("collect.")}

SMALL: Layer = {
    "collect.dimensions": {"items": 25, "bids": 80},
    "collect.train_samples": 500,
    "collect.valid_samples": 150,
    "collect.test_samples": 100,
    "collect.node_probability": 1.0,
    "collect.cap": 12,
    "collect.test_cap": 12,
    "scip": {"separating/maxroundsroot": 0, "presolving/maxrounds": 0},
}
"""Auctions whose samples cost milliseconds, for what does not depend on the instances."""

logging.basicConfig(level=logging.INFO, format="%(message)s")


def collected(family: str, split: str, changes: Layer | None = None) -> Plan:
    """A split as the default settings and `changes` collect it, with seed 0 unless they say otherwise."""
    source = Source.load(family, {"collect.seed": 0}, changes or {})
    plan = plan_splits(source, SAMPLES, [split])[split]
    if len(plan.store) < plan.wanted:
        collect([plan], core_count(), budget_seconds=1e6)
    return plan


def as_collected(family: str, changes: Layer | None = None) -> list[Plan]:
    """Train, valid and test as `dso-branch collect` has left them, which its time budget may have cut short."""
    plans = plan_splits(source := Source.load(family, {"collect.seed": 0}, changes or {}), SAMPLES).values()
    if not all(len(plan.store) for plan in plans):
        collect(plans, None, source.settings.collect.budget_seconds)
    return [replace(plan, wanted=min(plan.wanted, len(plan.store))) for plan in plans]


def flags_of(layer: Layer) -> list[str]:
    return [part for name, value in layer.items() for part in ("--set", f"{name}={json.dumps(value)}")]


def scored(plan: Plan) -> Samples:
    return plan.store.load(plan.wanted, scored_only=True)


def search_result(train: Plan, valid: Plan, *layers: Layer) -> dict[str, Any]:
    """The formula that a search with these settings ends with. Delete logs/benchmarks after changing the code."""
    from dso_branch.search.search import Search

    settings = load_settings(None, *layers)
    inputs = [(str(plan.store.folder), plan.wanted) for plan in (train, valid)]
    key = json.dumps([inputs, settings.model_dump(exclude={"collect"})], sort_keys=True)
    path = RESULTS / f"{hashlib.sha256(key.encode()).hexdigest()[:16]}.json"
    if not path.exists():
        search = Search(scored(train), scored(valid), settings)
        for _ in search.run():
            pass
        best = search.finalists.ranked[0]
        result = {"formula": str(best.formula), "length": len(best.formula), "cost": best.cost}
        result |= {"train_top1": best.train_top1, "valid_top1": best.valid_top1, "valid_graded": best.valid_graded}
        result |= {"iterations": search.iteration, "seconds": search.seconds}
        storage.write_text(path, json.dumps(result | {"ranked": [str(f.formula) for f in search.finalists.ranked]}))
    return json.loads(path.read_text())


def command_line(constants: Mapping[str, object] | None = None) -> list[str]:
    """That of `dso-branch`, with other values for some of its constants, named as in `steps.practice.CASES`."""
    patches = "".join(
        f"mock.patch('dso_branch.{name}', {value!r}).start(); " for name, value in (constants or {}).items()
    )
    return [sys.executable, "-c", f"from unittest import mock; from dso_branch.cli import main; {patches}main()"]


def mean_and_error(values: np.ndarray) -> tuple[float, float]:
    return values.mean(), values.std(ddof=1) / np.sqrt(len(values))


def percent(values: Sequence[float]) -> str:
    """The mean, and the standard deviation over seeds if there are several."""
    mean = f"{100 * np.mean(values):.1f}"
    return mean if len(values) == 1 else f"{mean} ± {100 * np.std(values, ddof=1):.1f}"


def print_table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    for row in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(map(str, row)) + " |")
    print(flush=True)

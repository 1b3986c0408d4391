"""Settings under which a whole job takes seconds."""

import json

from dso_branch.data.collection import collect
from dso_branch.data.planning import plan_splits
from dso_branch.data.source import Source

FEW_CUTS = {"separating/maxroundsroot": 1, "presolving/maxrounds": 0}
TINY = {
    "collect.dimensions.items": 30,
    "collect.dimensions.bids": 100,
    "collect.train_samples": 30,
    "collect.valid_samples": 12,
    "collect.test_samples": 12,
    "collect.per_instance": 6,
    "collect.node_probability": 0.6,
    "collect.cap": 12,
    "tune.stock_branching": False,  # on such small trees, chance would decide whether the rule has a formula
} | {f"scip.{name}": value for name, value in FEW_CUTS.items()}
SEARCH = TINY | {
    "collect.train_samples": 200,  # enough for rejection to begin
    "collect.per_instance": 25,
    "collect.node_probability": 1.0,
    "agent.units": 16,
    "agent.batch_size": 128,
    "agent.top_k": 16,
    "search.seconds": None,
    "tune.enabled": False,
    "trial_solves": 0,
    "jobs": 1,
}


def flags_of(settings):
    return [part for name, value in settings.items() for part in ("--set", f"{name}={json.dumps(value)}")]


TINY_FLAGS = flags_of(TINY)


def collected(root, changes=(), jobs=2, instance="cauctions", splits=("train", "valid", "test")):
    source = Source.load(str(instance), TINY, dict(changes))
    plans = plan_splits(source, root, splits)
    collect(plans.values(), jobs, source.settings.collect.budget_seconds)
    return plans

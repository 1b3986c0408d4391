"""Settings under which a whole job takes seconds."""

from dso_branch.data.collection import collect
from dso_branch.data.planning import plan_splits
from dso_branch.settings.loading import load_settings

TINY = {
    "collect.dimensions.items": 30,
    "collect.dimensions.bids": 100,
    "collect.train_samples": 30,
    "collect.valid_samples": 12,
    "collect.test_samples": 12,
    "collect.per_instance": 6,
    "collect.node_probability": 0.6,
    "collect.cap": 12,
    "scip.separating/maxroundsroot": 1,
    "scip.presolving/maxrounds": 0,
}
TINY_FLAGS = [part for name, value in TINY.items() for part in ("--set", f"{name}={value}")]


def collected(root, changes=(), jobs=2, instance="cauctions", splits=("train", "valid", "test")):
    settings = load_settings(str(instance), TINY, dict(changes))
    plans = plan_splits(str(instance), settings, root, splits)
    collect(plans.values(), jobs, settings.collect.budget_seconds)
    return plans

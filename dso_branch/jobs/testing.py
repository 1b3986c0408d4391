"""A rule's accuracy on a test split."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from dso_branch.data.collection import collect, require_samples
from dso_branch.data.planning import plan_splits, stand_in
from dso_branch.evaluation import accuracy
from dso_branch.search.finalists import ranked_formulas
from dso_branch.settings.loading import CONFIG_FILE, Layer, file_layer, load_settings
from dso_branch.solver.rule import load_rule
from dso_branch.workers import core_count


def score_rule(given: str, instance: str, layers: Sequence[Layer], root: Path, top: int | None) -> dict[str, Any]:
    """With `top`, `given` is a run folder whose best formulas also vote as an ensemble.

    Stored test samples are used as they are. They are collected if there are none, or if `layers` ask for others.
    """
    rule = load_rule(given)
    formulas = [rule.formula, *(ranked_formulas(Path(given))[1:top] if top else ())]
    base: Layer = {"collect.candidates": rule.candidates}
    if rule.origin.get("instances") == [instance] and Path(given, CONFIG_FILE).is_file():
        own = file_layer(Path(given, CONFIG_FILE))
        base |= {name: value for name, value in own.items() if name.startswith(("collect.", "scip."))}
    settings = load_settings(instance, base, *layers)

    plan = plan_splits(instance, settings, root, ["test"])["test"]
    asked = any(name.startswith(("collect.", "scip.")) for layer in layers for name in layer)
    store = None if asked else stand_in(plan, plan.recipe.candidates)
    if store is None:
        collect([plan], settings.jobs or core_count(), settings.collect.budget_seconds)
        require_samples([plan])
        store = plan.store
    report = accuracy.report(formulas, store.load(plan.wanted, scored_only=True), ensemble=bool(top))
    return report | {"store": str(store.folder)}

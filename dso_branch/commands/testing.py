"""A rule's accuracy on a test split."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from dso_branch.commands.inheriting import inherited, remembered
from dso_branch.data import accuracy
from dso_branch.data.collection import collect, require_samples
from dso_branch.data.planning import plan_splits, stand_in
from dso_branch.data.source import Source
from dso_branch.data.store import Store
from dso_branch.errors import UserError
from dso_branch.formula.expression import Formula
from dso_branch.runs.run import Run
from dso_branch.search.finalists import Finalists
from dso_branch.settings.loading import Layer
from dso_branch.solver.features.differences import warn_of_differences
from dso_branch.solver.rule_files import load_rule, rule_path


def score_rule(given: str, instance: str, layers: Sequence[Layer], root: Path, top: int | None) -> dict[str, Any]:
    """With `top`, `given` is a run folder whose best formulas also vote as an ensemble.

    Stored test samples are used as they are. They are collected if there are none, or if `layers` ask for others.
    """
    rule = load_rule(given)
    others = [entry.formula for entry in Finalists.load(Path(given)).ranked] if top else []
    formulas = list(dict.fromkeys([rule.required_formula("test"), *others]))[:top]
    base = inherited(Run.of(given), [instance], rule.rivals_defaults) | {"collect.candidates": rule.candidates}
    source = Source.load(instance, base, *layers).under(rule).remembering(remembered(given))

    settings = source.settings
    plan = plan_splits(source, root, ["test"])["test"]
    asks_for_others = any(name.startswith(("collect.", "scip.")) for layer in layers for name in layer)
    # A formula's bare text is not tied to a kind of candidates.
    candidates = plan.recipe.candidates if rule_path(given) else None
    store = None if asks_for_others else stand_in(plan, candidates)
    own_features = rule.own_code.get("own_features", {})
    if store is None or not own_features.items() <= store.own_features.items() or not _has_features(store, formulas[0]):
        collect([plan], settings.jobs, settings.collect.budget_seconds, settings.ray)
        require_samples([plan])
        store = plan.store
    if not _has_features(store, formulas[0]):
        raise UserError("This formula reads a memory, which the rule lacks. Give the run's folder, with its memory.")
    formulas = [formula for formula in formulas if _has_features(store, formula)]
    if store.source == "symb4co":
        warn_of_differences(formulas[0].features)
    report = accuracy.report(formulas, store.load(plan.wanted, scored_only=True), ensemble=bool(top))
    return report | {"store": str(store.folder), "candidates": store.description["candidates"]}


def _has_features(store: Store, formula: Formula) -> bool:
    return set(formula.features) <= set(store.features)

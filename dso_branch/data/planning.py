"""From settings to a plan for each split: which instances, which recipe, and which store."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from dso_branch.data.episode import Recipe, run_episode
from dso_branch.data.source import Source, load_sources
from dso_branch.data.store import Store, stores_in
from dso_branch.errors import UserError, unknown
from dso_branch.instances import folders, sources
from dso_branch.instances.families import SPLITS
from dso_branch.runtime import own_features
from dso_branch.runtime.progress import log, notice_once
from dso_branch.settings.loading import Layer
from dso_branch.settings.schema import Settings
from dso_branch.solver import scip
from dso_branch.solver.extractor import Candidates
from dso_branch.solver.features.catalogue import FEATURES


@dataclass(frozen=True)
class Plan:
    instances: sources.Split
    recipe: Recipe
    store: Store
    wanted: int
    labeller: Callable[..., Any] | None = run_episode
    """None where nothing is to be collected."""


def plan_splits(source: Source, root: Path, splits: Sequence[str] = SPLITS) -> dict[str, Plan]:
    """Stored samples are reused only if they match in every respect. Nothing is written yet."""
    home, settings = root / source.name, source.settings
    found = {split: stores_in(home, split) for split in splits}
    if settings.collect.graphs:
        found = {split: [store for store in stores if store.has_graphs] for split, stores in found.items()}
    stored = {split: [store for store in stores if store.source == "native"] for split, stores in found.items()}

    def plans_with(seed: int) -> dict[str, Plan]:
        plans = {}
        for split in splits:
            instances, recipe = source.split(split, seed), _recipe(source, split, seed)
            description = {**instances.identity(), **recipe.description, "scip_version": scip.version()}
            matching = (store for store in stored[split] if not _differences(store, description))
            store = max(matching, key=len, default=Store.new(home, description, recipe.features))
            recipe = replace(recipe, graphs=store.has_graphs)  # samples with graphs serve a job that needs none
            plans[split] = Plan(instances, recipe, store, getattr(settings.collect, f"{split}_samples"))
        return plans

    labeller: str = settings.collect.source
    if labeller == "auto":
        sources_there = [store.source for store in found[splits[0]] if len(store)]
        labeller = "native" if "native" in sources_there else next(iter(sources_there), "native")
    if labeller != "native":
        return _foreign(plans_with(settings.collect.seed or 0), found, labeller, settings.collect.source == "auto")
    if settings.collect.seed is not None:
        return plans_with(settings.collect.seed)
    seeds = [settings.seed, *sorted({store.description["seed"] for store in stored[splits[0]]} - {settings.seed})]
    return next((plans for plans in map(plans_with, seeds) if plans[splits[0]].store.episodes), plans_with(seeds[0]))


def plan_sources(instances: Sequence[str], layers: Sequence[Layer], root: Path) -> tuple[Settings, list[Source]]:
    """A job's settings and its sources, which name the samples that are there to reuse. Bad files are refused."""
    settings, each = load_sources(instances, *layers)
    each = [as_collected(source, root) for source in each]
    plans = [plan_splits(source, root) for source in each]
    for plan in (plan for own in plans for plan in own.values()):
        sources.check_files(plan.instances)
    found: dict[str, set[Any]] = {
        "seed": {own["train"].recipe.seed for own in plans},
        "source": {own["train"].store.source for own in plans},
    }
    settled = {name: values.pop() for name, values in found.items() if len(values) == 1}
    return settings.collecting(**settled), [source.collecting(**settled) for source in each]


def as_collected(source: Source, root: Path) -> Source:
    """Up to version 3, only a fifth of any folder was tested. Where samples of that split can serve, it stays."""
    if not source.folder or source.settings.tune.scip:
        return source
    fifths = folders.split_folder(source.folder)
    if fifths == source.file_splits:
        return source
    splits = {key[: folders.SHORT_HASH]: name for name, split in fifths.items() for key in split.files}
    earlier = source.remembering(folders.Earlier(splits))
    return earlier if plan_splits(earlier, root, ["train"])["train"].store.episodes else source


def _foreign(plans: dict[str, Plan], found: dict[str, list[Store]], source: str, tell: bool) -> dict[str, Plan]:
    """The most recent samples from ecole or Symb4CO, as they are: nothing is collected on top of them."""
    for split, plan in plans.items():
        empty = Store.new(plan.store.folder.parent, plan.store.description | {"source": source}, FEATURES)
        store = next((store for store in found[split] if store.source == source and len(store)), empty)
        plans[split] = replace(plan, store=store, wanted=min(plan.wanted, len(store)), labeller=None)
    first = next(iter(plans.values())).store
    if not len(first):
        raise UserError(
            f"{first.folder.parent} has no samples from {source}. Make or import some, or unset collect.source."
        )
    if tell:
        notice_once(
            f"Using the samples from {source} in {first.folder.parent}, which have {first.description['candidates']} "
            "candidates. Set collect.source=native to collect anew."
        )
    return plans


def report_mismatch(plan: Plan) -> None:
    """Say why the samples that are there will not be reused."""
    others = [] if plan.store.episodes else stores_in(plan.store.folder.parent, plan.recipe.split)
    others = [store for store in others if store.source == plan.store.source]
    if others:
        nearest = min(others, key=lambda other: len(_differences(other, plan.store.description)))
        reasons = "; ".join(_differences(nearest, plan.store.description))
        log.warning("The samples in %s are kept but not reused: %s.", nearest.folder, reasons)


def stand_in(plan: Plan, candidates: Candidates | None = None) -> Store | None:
    """For reading: the plan's own store if it has samples, or else the most recent one that has, with a notice."""
    if len(plan.store) and candidates in (None, plan.store.description["candidates"]):
        return plan.store
    if candidates and plan.store.source != "native":
        raise UserError(
            f"The samples from {plan.store.source} have {plan.store.description['candidates']} candidates, and the "
            f"rule has {candidates} ones. Set collect.source=native to collect some."
        )
    for store in stores_in(plan.store.folder.parent, plan.recipe.split):
        if (
            len(store)
            and candidates in (None, store.description["candidates"])
            and store.has_graphs >= plan.recipe.graphs
        ):
            reasons = "; ".join(_differences(store, plan.store.description))
            reasons = reasons if store.source == "native" else f"they come from {store.source}"
            log.warning("Using the samples in %s, although %s.", store.folder, reasons)
            return store
    return None


def stored_split(instance: str, split: str, root: Path, *layers: Layer, graphs: bool = False) -> Store:
    if split not in SPLITS:
        raise unknown("split", split, SPLITS)
    source = as_collected(Source.load(instance, *layers, {"collect.graphs": graphs}), root)
    store = stand_in(plan_splits(source, root, [split])[split])
    if store is None:
        command = f"dso-branch collect --instance {instance}{' --set collect.graphs=true' * graphs}"
        raise UserError(f"{root} has no {split} samples{' with graphs' * graphs} of {instance}. Run `{command}`.")
    return store


def _recipe(source: Source, split: str, seed: int) -> Recipe:
    collect, testing = source.settings.collect, split == "test"
    return Recipe(
        split=split,
        seed=seed,
        candidates=collect.candidates,
        per_instance=collect.per_instance,
        node_probability=collect.node_probability,
        cap=collect.test_cap if testing else collect.cap,
        instance_seconds=float(collect.instance_seconds),
        scip=dict(source.settings.scip),
        graphs=collect.graphs,
        thin_after=collect.thin_after,
        memory=source.hinted,
        teacher=None if source.teacher == "strong branching" else source.teacher,
        own_features=own_features.digests(own_features.OWN),
    )


def _differences(store: Store, wanted: dict[str, Any]) -> list[str]:
    found, wanted, reasons = store.description, {"thin_after": None, "memory": None, "teacher": None} | wanted, []
    for key in (key for key in wanted if key not in ("graphs", "own_features") and found.get(key) != wanted[key]):
        if key == "scip":  # a preset alone is dozens of them
            names = sorted({name for name, _ in found.get(key, {}).items() ^ wanted[key].items()})
            reasons.append(f"their SCIP parameters differ in {', '.join(names[:3])}{' and more' * (len(names) > 3)}")
        elif key == "memory":
            reasons.append("they were collected with another memory or none")
        elif key == "teacher":
            reasons.append(f"their labels are {found.get(key) or 'strong branching'}'s")
        else:
            reasons.append(f"their {key} is {found.get(key)}, not {wanted[key]}")
    if wanted.get("graphs") and not store.has_graphs:
        reasons.append("they have no graphs")
    if changed := sorted({name for name, _ in store.own_features.items() ^ wanted.get("own_features", {}).items()}):
        reasons.append(
            f"they were collected with other features of your own than are defined now ({', '.join(changed)})"
        )
    if missing := [name for name in FEATURES if name not in store.features]:
        reasons.append(f"they lack the features {', '.join(missing)}")
    return reasons

"""The samples that a search sees: chosen once from each source's stores, and the same after a resume."""

import copy
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from dso_branch.data.collection import collect, require_samples, shortfall
from dso_branch.data.planning import Plan
from dso_branch.data.samples import Samples
from dso_branch.data.store import Store
from dso_branch.errors import UserError
from dso_branch.runtime.progress import log
from dso_branch.settings.schema import Settings

Plans = Sequence[Mapping[str, Plan]]
"""For each source, by split."""
Chosen = dict[str, list[dict[str, Any]]]
"""For "train" and "valid", each source's `store` folder and `selection`."""


_HANDFUL = 25
"""A search on fewer training samples finds what fits them by chance."""


class FewSamples(UserError):
    pass


def choose(plans: Plans, settings: Settings) -> Chosen:
    """Collect what is missing. Each source then gives the same number of samples, so that each weighs the same."""
    for own in plans:
        collect(own.values(), settings.jobs, settings.collect.budget_seconds, settings.ray, bool(settings.budget))
        require_samples([own["train"]])
        if len(own["train"].store) < min(_HANDFUL, own["train"].wanted / 2):
            raise FewSamples(shortfall(own["train"]))
    stores = [plan.store for own in plans for plan in own.values() if len(plan.store)]
    if len({store.description["candidates"] for store in stores}) > 1:
        raise UserError("Some samples have fractional candidates and some pseudo ones. Set collect.source=native.")
    chosen: Chosen = {}
    for split in ("train", "valid"):
        filled = [own[split] for own in plans if len(own[split].store)]
        count = min((min(len(plan.store), plan.wanted) for plan in filled), default=0)
        chosen[split] = [{"store": str(p.store.folder.resolve()), "selection": p.store.select(count)} for p in filled]
    if not chosen["valid"]:
        log.warning("There are no validation samples, so formulas are chosen on the training samples, and may overfit.")
        chosen["valid"] = chosen["train"]
    return chosen


def mended(chosen: Chosen, plans: Plans, settings: Settings) -> Chosen:
    """Collect again whatever has been damaged or lost since the samples were chosen, and nothing else."""
    chosen = copy.deepcopy(chosen)
    for own in plans:
        for split in ("train", "valid"):
            plan = own[split]
            _follow_move(chosen[split], plan.store.folder.parent.resolve())
            for part in (part for part in chosen[split] if Path(part["store"]) == plan.store.folder.resolve()):
                collect([plan], 1, 0, on_time=bool(settings.budget))  # which forgets the solves that are damaged
                if not plan.store.holds(part["selection"]):
                    collect([plan], settings.jobs, settings.collect.budget_seconds, settings.ray, bool(settings.budget))
    return chosen


def _follow_move(parts: list[dict[str, Any]], home: Path) -> None:
    """A store's name is a hash of what it holds, so it is known again under another samples folder."""
    for part in parts:
        old = Path(part["store"])
        if old.parent.name == home.name and ((home / old.name).is_dir() or not old.is_dir()):
            part["store"] = str(home / old.name)


def load_chosen(chosen: Chosen) -> tuple[Samples, Samples]:
    """Train and valid, scaled and with scored candidates only."""

    def load(part: dict[str, Any]) -> Samples:
        store = Store.open(Path(part["store"]))
        if not store.holds(part["selection"]):
            raise UserError(f"{store.folder} has lost samples that this run was using. Restore it, or start a new run.")
        return store.load(part["selection"], scored_only=True)

    train, valid = ([load(part) for part in chosen[split]] for split in ("train", "valid"))
    return train[0] if len(train) == 1 else Samples.join(train), valid[0] if len(valid) == 1 else Samples.join(valid)


def spread_of(chosen: Chosen, candidates: int, most: int) -> Samples:
    """Up to `most` training nodes from all over, with about so many candidates in all: scaled, and scored or not."""
    stores = [(Store.open(Path(part["store"])), part["selection"]) for part in chosen["train"]]
    total = sum(len(part.scores) for store, selection in stores for part in store.unscaled_parts(selection))
    count = sum(samples for _, selection in stores for _, samples in selection)
    wanted = min(max(candidates * count // total, _HANDFUL), count, most)
    parts, first = [], 0
    for store, selection in stores:
        for part in store.unscaled_parts(selection):
            nodes = [at for at in range(len(part)) if (first + at) * wanted % count < wanted]
            parts.append(part.take(nodes).scaled())
            first += len(part)
    return Samples.join(parts)

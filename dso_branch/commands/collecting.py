"""Instances and samples as jobs of their own: generating, collecting and importing."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from dso_branch.data import collection
from dso_branch.data.importing import import_samples
from dso_branch.data.planning import as_collected, plan_splits
from dso_branch.data.source import Source
from dso_branch.errors import UserError, unknown
from dso_branch.instances import families
from dso_branch.instances.sources import GeneratedInstance, source_name
from dso_branch.runtime import storage
from dso_branch.runtime.progress import log, progress_bar, signs_of_life
from dso_branch.settings.loading import Layer, load_settings


@signs_of_life()
def collect(instance: str, layers: Sequence[Layer], root: Path) -> dict[str, Any]:
    source = as_collected(Source.load(instance, *layers, {"collect.source": "native"}), root)
    settings = source.settings
    plans = plan_splits(source, root)
    collection.collect(plans.values(), settings.jobs, settings.collect.budget_seconds, settings.ray)
    for plan in plans.values():
        if not len(plan.store):
            log.warning("%s", collection.shortfall(plan))
    return {"splits": {split: plan.store.overview() | {"wanted": plan.wanted} for split, plan in plans.items()}}


def import_symb4co(folder: Path, instance: str, split: str | None, root: Path) -> dict[str, Any]:
    if split is not None and split not in families.SPLITS:
        raise unknown("split", split, families.SPLITS)
    stores = import_samples(folder, root / source_name(instance), split)
    return {"splits": {name: store.overview() | {"wanted": len(store)} for name, store in stores.items()}}


def generate(family: str, layers: Sequence[Layer], count: int, out: Path) -> dict[str, Any]:
    settings = load_settings(family, *layers)
    shape = families.dimensions(family, settings.collect.size, settings.collect.dimensions)
    files = []
    with progress_bar("Generating", count) as update:
        for index in range(count):
            model = GeneratedInstance(family, shape, settings.seed, "unseen", index)
            path = out / model.name
            text = model.text()
            if path.exists() and path.read_bytes() != text.encode():
                raise UserError(f"{path} already exists and holds something else. Choose another --out.")
            storage.write_text(path, text)
            files.append(str(path))
            update(index + 1, model.name)
    return {"out": str(out), "files": files}

"""Which stored samples a user means by a family, a folder of models or a run."""

from pathlib import Path

from dso_branch.data.planning import stored_split
from dso_branch.data.store import MANIFEST, Selection, Store
from dso_branch.errors import UserError
from dso_branch.instances.sources import is_family
from dso_branch.runs.run import Run
from dso_branch.settings.loading import Layer
from dso_branch.solver import presets
from dso_branch.steps.collection import Collected
from dso_branch.steps.parameters import FirstRace


def find_samples(instance: str, split: str, root: Path, layer: Layer, graphs: bool) -> list[tuple[Store, Selection]]:
    """Of a run, the training and validation samples are the very ones that its search saw."""
    if is_family(instance) or not Run.is_at(Path(instance)):
        return [_whole(stored_split(instance, split, root, layer, graphs=graphs))]
    run = Run.open(Path(instance))
    if not run.summary.samples:
        raise UserError(f"{instance} was made by `tune`, which takes no samples. Give the run that `train` made.")
    chosen = run.result_of(Collected).chosen_samples.get(split, [])
    if chosen and all(Path(part["store"], MANIFEST).is_file() for part in chosen):
        parts = [(Store.open(Path(part["store"])), part["selection"]) for part in chosen]
        if all(store.holds(selection) and (store.has_graphs or not graphs) for store, selection in parts):
            return parts
    carried = presets.expanded(run.result_of(FirstRace).collected_under)
    layers = [{f"scip.{name}": value for name, value in carried.items()}, run.config]
    if Path(run.summary.samples).is_dir():
        root = Path(run.summary.samples)
    return [_whole(stored_split(path, split, root, *layers, graphs=graphs)) for path in run.summary.paths]


def _whole(store: Store) -> tuple[Store, Selection]:
    return store, store.select()

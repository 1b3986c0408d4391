"""Divides a user's model files between training, validation and test."""

from collections.abc import Sequence
from pathlib import Path

from dso_branch.errors import UserError
from dso_branch.instances.families import SPLITS
from dso_branch.instances.files import content_hash, model_files
from dso_branch.instances.sources import FileSplit
from dso_branch.runtime.progress import notice_once, progress_bar

_HELD_OUT_SHARE = 0.2
_SUBFOLDERS = {"train": "train", "valid": "valid", "val": "valid", "validation": "valid", "test": "test"}

Files = dict[str, Path]
"""By the hash of their content, in its order."""


def split_folder(folder: Path) -> dict[str, FileSplit]:
    """Subfolders named after the splits are honoured. A split without one gets a fifth of the remaining files.

    Files with the same content count once. Only with too few files to go round do splits share any.
    """
    splits = _given_splits(folder)
    missing = [split for split in ("test", "valid") if not splits[split]]
    hashes = list(splits["train"])
    if not hashes:
        raise UserError(f"{folder} has no models to train on. Put .lp or .mps files in it, or in its train/ subfolder.")
    held_out = max(1, round(_HELD_OUT_SHARE * len(hashes)))
    for split in missing:
        if len(splits["train"]) > 1:
            splits[split] = {key: splits["train"].pop(key) for key in list(splits["train"])[:held_out]}
    if shared := [split for split in missing if not splits[split]]:
        splits |= dict.fromkeys(shared, splits["train"])
        shown = "for this very model, and nothing about any other" if "test" in shared else "on a single test model"
        notice_once(
            f"{folder} has too few different models to go round, so the {' and '.join(shared)} solves use the "
            f"training model with other seeds and permutations. The result can show a gain {shown}."
        )
    return {split: FileSplit(splits[split]) for split in SPLITS}


def all_files(folder: Path) -> FileSplit:
    files = {key: path for split in _given_splits(folder).values() for key, path in split.items()}
    if not files:
        raise UserError(f"{folder} holds no models. Put .lp or .mps files in it.")
    return FileSplit(dict(sorted(files.items(), key=lambda item: item[1])))


def _given_splits(folder: Path) -> dict[str, Files]:
    """The files outside the subfolders count as training files."""
    paths: dict[str, list[Path]] = {"test": [], "valid": [], "train": []}
    if folder.is_dir():
        paths["train"] += model_files(folder)
        for sub in sorted(folder.iterdir()):
            if sub.is_dir() and sub.name.lower() in _SUBFOLDERS:
                paths[_SUBFOLDERS[sub.name.lower()]] += model_files(sub)
    else:
        paths["train"].append(folder)
    splits = {split: _by_hash(found) for split, found in paths.items()}
    for kept, dropped in (("test", "valid"), ("test", "train"), ("valid", "train")):
        for key in sorted(splits[kept].keys() & splits[dropped].keys()):
            notice_once(f"{splits[dropped].pop(key)} is the same model as {splits[kept][key]}, and counts as {kept}.")
    return splits


def _by_hash(paths: Sequence[Path]) -> Files:
    files: Files = {}
    with progress_bar("Looking through the models", len(paths), transient=True) as update:
        for done, path in enumerate(paths):
            update(done, path.name)
            files.setdefault(content_hash(path), path.absolute())
    return dict(sorted(files.items()))

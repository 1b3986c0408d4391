"""Divides a user's model files between training, validation and test."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from dso_branch.errors import UserError
from dso_branch.instances import series, twins
from dso_branch.instances.families import SPLITS
from dso_branch.instances.reading.files import content_hash, model_files
from dso_branch.instances.sources import FileSplit
from dso_branch.runtime.deadline import in_time
from dso_branch.runtime.progress import notice_once

SHORT_HASH = 12
SEEN = "seen"
"""In place of a split, for a file that is only known to have been trained or validated on."""

_HELD_OUT_SHARE = 0.2
_SUBFOLDERS = {"train": "train", "valid": "valid", "val": "valid", "validation": "valid", "test": "test"}

Files = dict[str, Path]
"""By the hash of their content, in its order."""


@dataclass(frozen=True)
class Earlier:
    """What earlier runs knew of their files, by their short hashes."""

    splits: Mapping[str, str] = field(default_factory=dict)
    signatures: Mapping[str, str] = field(default_factory=dict)
    """Of those that were seen. They tell such a model in another format, or with its rows in another order."""

    def twins_of(self, files: Files) -> dict[str, list[str]]:
        """For each of today's files, the earlier ones that hold its model."""
        return twins.among(self.signatures, files)

    def splits_of(self, files: Files) -> dict[str, str]:
        """By whole hash. A file that is new counts as seen if its model was."""
        found = {key: SEEN for key, earlier in self.twins_of(files).items() if earlier}
        return found | {key: self.splits[key[:SHORT_HASH]] for key in files if key[:SHORT_HASH] in self.splits}


NO_EARLIER = Earlier()


def split_folder(folder: Path, earlier: Earlier = NO_EARLIER, ordered: bool = False) -> dict[str, FileSplit]:
    """Subfolders named after the splits are honoured. A split without one gets a fifth of the remaining files.

    Copies of one model count once. Files stay in their `earlier` splits, and one that was seen is never a test file.
    Only with too few files to go round do splits share any. An `ordered` folder's test files are its last ones.
    """
    splits = _given_splits(folder, earlier)
    files = {key: path for split in splits.values() for key, path in split.items()}
    before = earlier.splits_of(files).get
    for key in [key for key in splits["test"] if before(key) not in (None, "test")]:
        splits["train"][key] = path = splits["test"].pop(key)
        notice_once(f"The rule was made from {path}, so that is no test model.")
    rest = splits["train"] = dict(sorted(splits["train"].items()))
    if not rest:
        raise UserError(f"{folder} has no models to train on. Put .lp or .mps files in it, or in its train/ subfolder.")
    held_out = max(1, round(_HELD_OUT_SHARE * len(rest)))
    missing = [split for split in ("test", "valid") if not splits[split]]
    for split in missing:
        kept = [key for key in rest if before(key) == split]
        order = [*series.in_order(rest)][::-1] if ordered and split == "test" else rest
        free = [key for key in order if before(key) is None or (before(key), split) == (SEEN, "valid")]
        free.sort(key=lambda key: before(key) is not None)
        taken = (kept + free[: max(held_out - len(kept), 0)])[: len(rest) - 1]
        splits[split] = {key: rest.pop(key) for key in sorted(taken)}
    if shared := [split for split in missing if not splits[split]]:
        if "test" in shared and len(rest) > 1:
            raise UserError(
                f"The rule was made from every model in {folder}, so none can test it. Add new models. To evaluate "
                "on these all the same, give --set evaluate.split=all."
            )
        splits |= dict.fromkeys(shared, rest)
        shown = "for this very model, and nothing about any other" if "test" in shared else "on a single test model"
        notice_once(
            f"{folder} has too few different models to go round, so the {' and '.join(shared)} solves use the "
            f"training model with other seeds and permutations. The result can show a gain {shown}."
        )
    twins_of = earlier.twins_of(files)
    return {split: FileSplit(splits[split], twins_of) for split in SPLITS}


def all_files(folder: Path, earlier: Earlier = NO_EARLIER) -> FileSplit:
    files = {key: path for split in _given_splits(folder, earlier).values() for key, path in split.items()}
    if not files:
        raise UserError(f"{folder} holds no models. Put .lp or .mps files in it.")
    return FileSplit(dict(sorted(files.items(), key=lambda item: item[1])), earlier.twins_of(files))


def _given_splits(folder: Path, earlier: Earlier) -> dict[str, Files]:
    """The files outside the subfolders count as training files. Of copies, one that was seen stands for the others."""
    paths: dict[str, list[Path]] = {"test": [], "valid": [], "train": []}
    if folder.is_dir():
        paths["train"] += model_files(folder)
        for sub in sorted(folder.iterdir()):
            if sub.is_dir() and sub.name.lower() in _SUBFOLDERS:
                paths[_SUBFOLDERS[sub.name.lower()]] += model_files(sub)
    else:
        paths["train"].append(folder)
    found = [(split, key, path) for split, own in paths.items() for key, path in _by_hash(own).items()]
    found.sort(key=lambda each: {None: 2, "test": 1}.get(earlier.splits.get(each[1][:SHORT_HASH]), 0))
    original = twins.originals({key: path for _, key, path in found})
    kept: dict[str, tuple[str, Path]] = {}
    for split, key, path in found:
        first_split, first = kept.setdefault(original[key], (split, path))
        if first_split != split:
            notice_once(f"{path} is the same model as {first}, and counts as {first_split}.")
    if copies := [path for split, key, path in found if original[key] != key and kept[original[key]][0] == split]:
        notice_once(f"Copies of a model count once. {folder} has {len(copies)}, such as {copies[0].name}.")
    return {split: {key: path for key, (own, path) in sorted(kept.items()) if own == split} for split in paths}


def _by_hash(paths: Sequence[Path]) -> Files:
    files: Files = {}
    for path in in_time("Reading the models", paths):
        files.setdefault(content_hash(path), path.absolute())
    return dict(sorted(files.items()))

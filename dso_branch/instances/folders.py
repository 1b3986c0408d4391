"""Divides a user's model files between training, validation and test."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from dso_branch.errors import UserError
from dso_branch.instances import series, twins
from dso_branch.instances.families import SPLITS
from dso_branch.instances.listing import Folder, ModelFile
from dso_branch.instances.sources import FileSplit
from dso_branch.runtime.progress import notice_once

SHORT_HASH = 12
SEEN = "seen"
"""In place of a split, for a file that is only known to have been trained or validated on."""

FEWEST_CASES = 8
"""Of different test models, for a recommendation. Fewer miss a rare large loss too often."""
_HELD_OUT_SHARE = 0.2
_FOR_CHOOSING = 4
"""The fewest models that a verdict's test models leave for training and validation."""
_SPARE = 2
"""Test models beyond the fewest, as long as half of the folder is left. They let a smaller gain be proved."""

Files = dict[str, Path]
"""By the hash of their content, in its order."""


@dataclass(frozen=True)
class Earlier:
    """What earlier runs knew of their files, by their short hashes."""

    splits: Mapping[str, str] = field(default_factory=dict)
    signatures: Mapping[str, str] = field(default_factory=dict)
    """Of those that were seen. They tell such a model in another format, or with its rows in another order."""

    def twins_in(self, folder: Folder) -> dict[str, list[str]]:
        """For each of the folder's files, the earlier ones that hold its model."""
        return twins.among(self.signatures, folder.signatures)

    def splits_in(self, folder: Folder) -> dict[str, str]:
        """By whole hash. A file that is new counts as seen if its model was."""
        found = {key: SEEN for key, earlier in self.twins_in(folder).items() if earlier}
        for model in folder.models:
            if model.sha256[:SHORT_HASH] in self.splits:
                found[model.sha256] = self.splits[model.sha256[:SHORT_HASH]]
        return found


NO_EARLIER = Earlier()


def split_folder(
    folder: Folder, earlier: Earlier = NO_EARLIER, ordered: bool = False, planned: int | None = None
) -> dict[str, FileSplit]:
    """Subfolders named after the splits are honoured. A split without one gets a fifth of the remaining files.

    With a check that has `planned` for some models, the test split gets enough for a verdict if the folder allows.
    Copies of one model count once. Files stay in their `earlier` splits, and one that was seen is never a test file.
    Only with too few files to go round do splits share any. An `ordered` folder's test files are its last ones.
    """
    splits = _given_splits(folder, earlier)
    before = earlier.splits_in(folder).get
    for key in [key for key in splits["test"] if before(key) not in (None, "test")]:
        splits["train"][key] = path = splits["test"].pop(key)
        notice_once(f"The rule was made from {path}, so that is no test model.")
    rest = splits["train"] = dict(sorted(splits["train"].items()))
    if not rest:
        raise UserError(
            f"{folder.path} has no models to train on. Put .lp or .mps files in it, or in its train/ subfolder."
        )
    fifth = max(1, round(_HELD_OUT_SHARE * len(rest)))
    missing = [split for split in ("test", "valid") if not splits[split]]
    for split in missing:
        held_out = _tested(len(rest), fifth, planned) if split == "test" else min(fifth, math.ceil(len(rest) / 4))
        kept = [key for key in rest if before(key) == split]
        order = [*series.in_order(rest)][::-1] if ordered and split == "test" else rest
        free = [key for key in order if before(key) is None]
        if split == "valid":
            free += [key for key in order if before(key) == SEEN]
        taken = (kept + free[: max(held_out - len(kept), 0)])[: len(rest) - 1]
        splits[split] = {key: rest.pop(key) for key in sorted(taken)}
    if shared := [split for split in missing if not splits[split]]:
        if "test" in shared and len(rest) > 1:
            raise UserError(
                f"The rule was made from every model in {folder.path}, so none can test it. Add new models. To "
                "evaluate on these all the same, give --set evaluate.split=all."
            )
        splits |= dict.fromkeys(shared, rest)
        shown = "for this very model, and nothing about any other" if "test" in shared else "on a single test model"
        notice_once(
            f"{folder.path} has too few different models to go round, so the {' and '.join(shared)} solves use the "
            f"training model with other seeds and permutations. The result can show a gain {shown}."
        )
    earlier_twins = earlier.twins_in(folder)
    return {split: FileSplit(splits[split], earlier_twins) for split in SPLITS}


def enough_for(test_models: int) -> int:
    """The size of a folder that gives so many."""
    return test_models + _FOR_CHOOSING


def _tested(models: int, fifth: int, planned: int | None) -> int:
    if planned is None or models < enough_for(FEWEST_CASES):
        return fifth
    wanted = max(planned, FEWEST_CASES, min(FEWEST_CASES + _SPARE, models // 2))
    return max(fifth, min(wanted, models - _FOR_CHOOSING))


def all_files(folder: Folder, earlier: Earlier = NO_EARLIER) -> FileSplit:
    files = {key: path for split in _given_splits(folder, earlier).values() for key, path in split.items()}
    if not files:
        raise UserError(f"{folder.path} holds no models. Put .lp or .mps files in it.")
    return FileSplit(dict(sorted(files.items(), key=lambda item: item[1])), earlier.twins_in(folder))


def _given_splits(folder: Folder, earlier: Earlier) -> dict[str, Files]:
    """By the subfolders. Of copies, one that was seen stands for the others, or else one that was a test file."""

    def precedence(model: ModelFile) -> int:
        return {None: 2, "test": 1}.get(earlier.splits.get(model.sha256[:SHORT_HASH]), 0)

    models = sorted(folder.models, key=precedence)
    original = twins.originals({model.sha256: model.signature for model in models})
    kept: dict[str, ModelFile] = {}
    copies = []
    for model in models:
        first = kept.setdefault(original[model.sha256], model)
        if first.subfolder != model.subfolder:
            notice_once(f"{model.path} is the same model as {first.path}, and counts as {first.subfolder}.")
        elif first.sha256 != model.sha256:
            copies.append(model.path)
    if copies:
        notice_once(f"Copies of a model count once. {folder.path} has {len(copies)}, such as {copies[0].name}.")
    splits: dict[str, Files] = {"test": {}, "valid": {}, "train": {}}
    for key in sorted(kept):
        splits[kept[key].subfolder][key] = kept[key].path
    return splits

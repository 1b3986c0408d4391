"""The models in a folder, each with its hash and signature. A cache spares later commands the reading of each file."""

import math
import time
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

from pydantic import BaseModel

from dso_branch.errors import UserError
from dso_branch.instances import series, twins
from dso_branch.instances.kinds import Outline
from dso_branch.instances.reading import files, plain
from dso_branch.runtime import forking, storage
from dso_branch.runtime.deadline import in_time
from dso_branch.solver import scip
from dso_branch.solver.parameters import Parameters

_SUBFOLDERS = {"train": "train", "valid": "valid", "val": "valid", "validation": "valid", "test": "test"}
_KEPT_SECONDS = 90 * 24 * 3600
"""The cache forgets a folder that has not changed for so long."""


@dataclass(frozen=True)
class ModelFile:
    path: Path
    subfolder: str
    """The split that its place names. A loose file counts as a training file."""
    sha256: str
    signature: twins.Signature
    outline: Outline


class Folder:
    """A folder, or a single file. It is listed once, so models that arrive later have no part in a running job."""

    def __init__(self, path: Path) -> None:
        self.path = path

    @cached_property
    def models(self) -> list[ModelFile]:
        """The test files first, then the validation files, each in the order of their hashes."""
        subfolders = self._subfolders()
        cache_file = storage.cache_folder() / "listings" / f"{storage.key_of(str(self.path.resolve()))}.json"
        cached = _read_cache(cache_file)
        entries, models = {}, []
        for path in in_time("Reading the models", list(subfolders)):
            version = files.version_of(path)
            entry = cached.get(version) or _entry(path)
            files.HASHES[version] = entry.sha256
            if not math.isnan(entry.signature[0]):  # its reading may have failed for lack of memory
                entries[version] = entry
            models.append(ModelFile(path.absolute(), subfolders[path], entry.sha256, entry.signature, entry.outline))
        if entries != cached:
            _write_cache(cache_file, entries)
        return sorted(models, key=lambda model: (["test", "valid", "train"].index(model.subfolder), model.sha256))

    @property
    def signatures(self) -> dict[str, twins.Signature]:
        return {model.sha256: model.signature for model in self.models}

    def saved_options(self) -> Parameters:
        """The SCIP parameters of the latest model, if an adapter has saved it."""
        paths = self._subfolders() if self.path.exists() else ()
        return files.saved_options(max(paths, key=series.natural)) if paths else {}

    def _subfolders(self) -> dict[Path, str]:
        if not self.path.is_dir():
            return {self.path: "train"}
        found = dict.fromkeys(files.model_files(self.path), "train")
        for subfolder in sorted(self.path.iterdir()):
            if subfolder.is_dir() and subfolder.name.lower() in _SUBFOLDERS:
                found |= dict.fromkeys(files.model_files(subfolder), _SUBFOLDERS[subfolder.name.lower()])
        return found


class _Entry(BaseModel):
    sha256: str
    signature: twins.Signature
    outline: Outline


def _entry(path: Path) -> _Entry:
    sha256 = files.content_hash(path)
    plain.load_all()  # here, and not in each child
    signature, outline = forking.apart(partial(_describe, path)) or (twins.UNKNOWN, Outline())
    return _Entry(sha256=sha256, signature=signature, outline=outline)


def _describe(path: Path) -> tuple[twins.Signature, Outline]:
    model = files.read_bytes(path.read_bytes(), path.name, files.name_files(path))
    with scip.freeing(model):
        return twins.signature(model), Outline.of(model)


class _Cache(BaseModel):
    entries: dict[str, _Entry]
    """By the version of a file. They name no file."""


def _read_cache(path: Path) -> dict[str, _Entry]:
    with suppress(UserError):
        return storage.read_record(path, "listing", _Cache).entries
    return {}


def _write_cache(path: Path, entries: dict[str, _Entry]) -> None:
    """A cache that cannot be written costs only time."""
    with suppress(UserError, OSError):
        storage.write_document(path, "listing", _Cache(entries=entries).model_dump(mode="json"))
        for other in path.parent.glob("*.json"):
            if time.time() - other.stat().st_mtime > _KEPT_SECONDS:
                other.unlink()

"""The sample store: a folder for each split and recipe, with a manifest and one array file for each solve."""

import math
import time
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import filelock
import numpy as np
from pydantic import BaseModel

from dso_branch.data.episode import Episode
from dso_branch.data.graphs import Arrays, unpacked
from dso_branch.data.samples import Samples
from dso_branch.errors import NewerFormat, UserError
from dso_branch.runtime import storage
from dso_branch.runtime.progress import log
from dso_branch.solver.graph import Graph

MANIFEST = "manifest.json"

Selection = list[tuple[int, int]]
"""Solves, and how many samples of each. It names the same samples after the store has grown."""


class _Manifest(BaseModel):
    description: dict[str, Any]
    features: tuple[str, ...]
    episodes: dict[int, Episode]


class Store:
    def __init__(self, folder: Path, description: dict[str, Any], features: tuple[str, ...]) -> None:
        self.folder = folder
        self.description = description
        """The instances, the recipe and the SCIP version: what must agree for samples to be reused."""
        self.features = features
        self.episodes: dict[int, Episode] = {}

    @classmethod
    def new(cls, home: Path, description: dict[str, Any], features: tuple[str, ...]) -> "Store":
        key = storage.key_of([description, features])[:8]
        return cls(home / f"{description['split']}-{key}", description, features)

    @classmethod
    def open(cls, folder: Path) -> "Store":
        manifest = storage.read_record(folder / MANIFEST, "samples", _Manifest)
        store = cls(folder, manifest.description, manifest.features)
        store.episodes = manifest.episodes
        return store

    def __len__(self) -> int:
        return sum(episode.samples for episode in self.episodes.values())

    @property
    def source(self) -> str:
        """Who labelled its samples: "native" for `collect`, or else "ecole" or "symb4co"."""
        return str(self.description.get("source", "native"))

    @property
    def has_graphs(self) -> bool:
        return bool(self.description.get("graphs"))

    @property
    def own_features(self) -> dict[str, str]:
        return dict(self.description.get("own_features", {}))

    def overview(self) -> dict[str, Any]:
        dropped = sum(episode.dropped for episode in self.episodes.values())
        return {"folder": str(self.folder), "samples": len(self), "solves": len(self.episodes), "dropped": dropped}

    @contextmanager
    def writing(self, deadline: float = math.inf) -> Iterator[None]:
        """Keeps other writers out, and forgets the episodes whose files are damaged so that they are done again."""
        self.folder.mkdir(parents=True, exist_ok=True)
        lock = filelock.FileLock(self.folder / storage.LOCK_FILE)
        try:
            lock.acquire(timeout=0)
        except filelock.Timeout:
            log.warning("Waiting for another command that is collecting into %s.", self.folder)
            try:
                lock.acquire(timeout=-1 if deadline == math.inf else max(deadline - time.monotonic(), 0))
            except filelock.Timeout:
                raise UserError(
                    f"Another command is still collecting into {self.folder}, and the budget has no more time to wait. "
                    "Let it end and go on with `dso-branch train --resume`, or give another --samples."
                ) from None
        try:
            storage.remove_partial_files(self.folder)
            if (self.folder / MANIFEST).exists():
                self.episodes = Store.open(self.folder).episodes
            for index in [index for index, episode in self.episodes.items() if episode.samples]:
                try:
                    self.read(index, with_graphs=self.has_graphs)
                except NewerFormat:
                    raise
                except UserError:
                    log.warning("%s is damaged or missing, and will be collected again.", self._path(index))
                    del self.episodes[index]
            yield
        finally:
            lock.release()

    def add(self, index: int, episode: Episode, samples: Samples, graphs: Arrays | None = None) -> None:
        if index in self.episodes and self.episodes[index].samples > episode.samples:
            return  # a second attempt that the budget cut even shorter
        if episode.samples:
            with storage.atomic_file(self._path(index)) as file:
                np.savez_compressed(
                    file,
                    version=storage.NEWEST["samples"],
                    features=np.array(samples.features),
                    values=samples.values.T.copy(),  # feature by feature, which compresses far better
                    scores=samples.scores,
                    offsets=samples.offsets,
                    **graphs or {},  # type: ignore[arg-type]
                )
        self.episodes = dict(sorted({**self.episodes, index: episode}.items()))
        self.features = tuple(name for name in self.features if name in samples.features)
        manifest = _Manifest(description=self.description, features=self.features, episodes=self.episodes)
        storage.write_document(self.folder / MANIFEST, "samples", manifest.model_dump())

    def select(self, limit: int | None = None) -> Selection:
        """The first `limit` samples."""
        left, selection = len(self) if limit is None else limit, []
        for index, episode in self.episodes.items():
            if episode.samples and left > 0:
                selection.append((index, min(episode.samples, left)))
                left -= episode.samples
        return selection

    def holds(self, selection: Selection) -> bool:
        return all(index in self.episodes and self.episodes[index].samples >= count for index, count in selection)

    def unscaled_parts(self, which: int | Selection | None = None) -> Iterator[Samples]:
        """A selection, or the first so many samples, as they are stored, a solve at a time."""
        for index, count in which if isinstance(which, list) else self.select(which):
            part = self.read(index)
            yield part if len(part) == count else part.take(range(count))

    def load(self, which: int | Selection | None = None, scored_only: bool = False) -> Samples:
        """A selection, or the first so many samples, scaled."""
        if not len(self):
            raise UserError(f"{self.folder} holds no samples. Run `dso-branch collect` first.")
        parts = (part.scaled() for part in self.unscaled_parts(which))
        return Samples.join([part.scored() if scored_only else part for part in parts])

    def read(self, index: int, with_graphs: bool = False) -> Samples:
        """One solve's samples, unscaled. `with_graphs` checks those too."""
        with self._opened(index) as arrays:
            names = tuple(arrays["features"].tolist())
            samples = Samples(names, arrays["values"].T, arrays["scores"], arrays["offsets"])
            rows = len(samples.scores)
            whole = samples.values.shape == (rows, len(names)) and samples.offsets.dtype == np.int64
            whole = whole and samples.offsets[0] == 0 and samples.offsets[-1] == rows and samples.sizes.min() > 0
            if not whole or (with_graphs and arrays.zip.testzip()):
                raise ValueError
        return samples

    def graph(self, index: int, node: int) -> Graph:
        with self._opened(index) as arrays:
            return unpacked(arrays, node)

    def _path(self, index: int) -> Path:
        return self.folder / f"{index:05d}.npz"

    @contextmanager
    def _opened(self, index: int) -> Iterator[Any]:
        path = self._path(index)
        try:
            with path.open("rb") as file, np.load(file, allow_pickle=False) as arrays:
                storage.check_version(path, int(arrays["version"]), storage.NEWEST["samples"])
                yield arrays
        except NewerFormat:
            raise
        except (OSError, ValueError, KeyError, IndexError, TypeError, EOFError, zipfile.BadZipFile, zlib.error):
            raise UserError(f"{path} is damaged or missing. Run `dso-branch collect` to make it again.") from None


def stores_in(home: Path, split: str) -> list[Store]:
    """The stores of one source's split, the most recently written first."""
    manifests = sorted(home.glob(f"{split}-*/{MANIFEST}"), key=lambda path: -path.stat().st_mtime_ns)
    return [Store.open(path.parent) for path in manifests]

"""Instances, generated or read from files, and the streams and splits that they are drawn from."""

import hashlib
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

import pyscipopt

from dso_branch.errors import UserError, unknown
from dso_branch.instances import families
from dso_branch.instances.reading.files import content_hash, name_files, read_bytes, read_model
from dso_branch.solver import scip

_SEEDS_PER_FILE = 25
_SOLVES_OF_FEW_FILES = 200
_READ_FIRST, _READ_FIRST_BYTES = 10, 100_000


@dataclass(frozen=True)
class FileInstance:
    path: Path
    twins: Sequence[str] = ()
    """The short hashes of the files with this model that a rule was made from."""
    listed: str | None = None
    """Its hash when a job listed it."""

    @property
    def name(self) -> str:
        return self.path.name

    @property
    def sha256(self) -> str:
        if self.listed and not (self.path.is_file() and content_hash(self.path) == self.listed):
            raise UserError(
                f"{self.path} was removed or changed while the job ran. Give the command again, and it goes on with "
                "the models that are there now."
            )
        return content_hash(self.path)

    def load(self) -> pyscipopt.Model:
        return read_model(self.path)

    def __reduce__(self) -> tuple[Any, ...]:
        # A worker may be on another machine.
        return SentInstance, (self.name, self.sha256, self.path.read_bytes(), name_files(self.path), self.twins)


@dataclass(frozen=True)
class SentInstance:
    """A file as it arrives at a worker."""

    name: str
    sha256: str
    data: bytes
    names: Mapping[str, bytes] = field(default_factory=dict)
    twins: Sequence[str] = ()

    def load(self) -> pyscipopt.Model:
        return read_bytes(self.data, self.name, self.names)


@dataclass(frozen=True)
class GeneratedInstance:
    family: str
    shape: Mapping[str, int]
    seed: int
    stream: str
    index: int

    twins = ()

    @property
    def name(self) -> str:
        size = "x".join(map(str, self.shape.values()))
        return f"{self.family}-{size}-{self.stream}-{self.seed}-{self.index:04d}.lp"

    @property
    def sha256(self) -> str:
        return hashlib.sha256(self.text().encode()).hexdigest()

    def text(self) -> str:
        return _generated_text(self.family, tuple(self.shape.items()), self.seed, self.stream, self.index)

    def load(self) -> pyscipopt.Model:
        model = read_bytes(self.text().encode(), self.name)
        model.setProbName(self.family)  # SCIP names an LP file's model after its path, which is a temporary one
        return model


@lru_cache(maxsize=1)  # a solve asks for the model and then for its hash
def _generated_text(family: str, shape: tuple[tuple[str, int], ...], seed: int, stream: str, index: int) -> str:
    return families.generate(family, dict(shape), seed, stream, index).lp_text()


Instance = FileInstance | SentInstance | GeneratedInstance


@dataclass(frozen=True)
class GeneratedSplit:
    family: str
    shape: Mapping[str, int]
    seed: int
    stream: str

    distinct = 0
    """Not counted: there is no end to them."""
    most_solves = 10**9

    def identity(self) -> dict[str, Any]:
        return {"family": self.family, "dimensions": dict(self.shape)}

    def __getitem__(self, index: int) -> Instance:
        return GeneratedInstance(self.family, self.shape, self.seed, self.stream, index)


@dataclass(frozen=True)
class FileSplit:
    """Goes round its files; each visit solves with another seed."""

    files: Mapping[str, Path]
    """By hash."""
    twins: Mapping[str, Sequence[str]] = field(default_factory=dict)

    @property
    def distinct(self) -> int:
        return len(self.files)

    @property
    def most_solves(self) -> int:
        return max(_SEEDS_PER_FILE * len(self.files), _SOLVES_OF_FEW_FILES)

    def identity(self) -> dict[str, Any]:
        return {"files": hashlib.sha256("".join(self.files).encode()).hexdigest()}

    def __getitem__(self, index: int) -> Instance:
        """A file that SCIP cannot read rightly is refused here, so that no worker ever gets one."""
        sha256, path = list(self.files.items())[index % len(self.files)]
        instance = FileInstance(path, self.twins.get(sha256, ()), sha256)
        _check_file(path, instance.sha256)
        return instance


Split = GeneratedSplit | FileSplit


def check_files(split: Split) -> None:
    """Reads its first files before the long work starts, since a series' files tend to share their faults."""
    size = 0
    for sha256, path in list(split.files.items())[:_READ_FIRST] if isinstance(split, FileSplit) else ():
        if size < _READ_FIRST_BYTES:
            _check_file(path, FileInstance(path, listed=sha256).sha256)
            size += path.stat().st_size


@cache
def _check_file(path: Path, sha256: str) -> None:
    scip.free(read_model(path))


def is_family(instance: str) -> bool:
    """True for a family, and False for a folder or a file. A folder named like a family is written `./setcover`."""
    if instance in families.FAMILIES:
        return True
    if os.path.exists(instance):
        return False
    known = ", ".join(families.FAMILIES)
    raise unknown("family or folder", instance, families.FAMILIES, f"Give a folder of models, or one of: {known}.")


def source_name(instance: str) -> str:
    """The name under which its samples and runs are kept."""
    if is_family(instance):
        return instance
    name = Path(instance).resolve().name
    return f"{name}-files" if name in families.FAMILIES else name

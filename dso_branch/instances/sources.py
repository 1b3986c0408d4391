"""A source of instances, generated or read from a folder, divided into splits that never share one."""

import hashlib
import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyscipopt

from dso_branch.errors import UserError, unknown
from dso_branch.instances import families
from dso_branch.instances.files import file_hash, model_files, read_bytes, read_model

_HELD_OUT_SHARE = 0.2
_SEEDS_PER_FILE = 25


@dataclass(frozen=True)
class FileInstance:
    path: Path

    @property
    def name(self) -> str:
        return self.path.name

    def load(self) -> tuple[pyscipopt.Model, str]:
        """A fresh model, and the SHA-256 of its file."""
        return read_model(self.path), file_hash(self.path)


@dataclass(frozen=True)
class GeneratedInstance:
    family: str
    shape: Mapping[str, int]
    seed: int
    stream: str
    index: int

    @property
    def name(self) -> str:
        size = "x".join(map(str, self.shape.values()))
        return f"{self.family}-{size}-{self.stream}-{self.seed}-{self.index:04d}.lp"

    def text(self) -> str:
        return families.generate(self.family, self.shape, self.seed, self.stream, self.index).lp_text()

    def load(self) -> tuple[pyscipopt.Model, str]:
        data = self.text().encode()
        return read_bytes(data, self.name), hashlib.sha256(data).hexdigest()


Instance = FileInstance | GeneratedInstance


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

    @property
    def distinct(self) -> int:
        return len(self.files)

    @property
    def most_solves(self) -> int:
        return _SEEDS_PER_FILE * len(self.files)

    def identity(self) -> dict[str, Any]:
        return {"files": hashlib.sha256("".join(self.files).encode()).hexdigest()}

    def __getitem__(self, index: int) -> Instance:
        return FileInstance(list(self.files.values())[index % len(self.files)])


Split = GeneratedSplit | FileSplit


def is_family(instance: str) -> bool:
    """True for a family and False for a folder. A folder named like a family is written `./setcover`."""
    if instance in families.FAMILIES:
        return True
    if os.path.isdir(instance):
        return False
    if os.path.exists(instance):
        raise UserError(f"{instance} is a file. Give --instance the folder that holds the models.")
    known = ", ".join(families.FAMILIES)
    raise unknown("family or folder", instance, families.FAMILIES, f"Give a folder of models, or one of: {known}.")


def source_name(instance: str) -> str:
    """The name under which its samples and runs are kept."""
    if is_family(instance):
        return instance
    name = Path(instance).resolve().name
    return f"{name}-files" if name in families.FAMILIES else name


def split_folder(folder: Path) -> dict[str, FileSplit]:
    """A fifth of the files each for valid and test, by the order of their hashes. Identical files count once."""
    by_hash = dict(sorted({file_hash(path): path.resolve() for path in reversed(model_files(folder))}.items()))
    if len(by_hash) < 3:
        raise UserError(
            f"{folder} holds {len(by_hash)} different .lp or .mps files. Add more: training, validation and test "
            "each need their own."
        )
    hashes, held_out = list(by_hash), max(1, round(_HELD_OUT_SHARE * len(by_hash)))
    parts = {"train": hashes[2 * held_out :], "valid": hashes[held_out : 2 * held_out], "test": hashes[:held_out]}
    return {split: FileSplit({key: by_hash[key] for key in keys}) for split, keys in parts.items()}

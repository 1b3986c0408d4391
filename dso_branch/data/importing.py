"""Symb4CO's samples, one gzip pickle for each node, into a store."""

import gzip
import hashlib
import io
import pickle
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from dso_branch.data.episode import FULL, Episode
from dso_branch.data.samples import Samples
from dso_branch.data.store import Store
from dso_branch.errors import UserError
from dso_branch.instances.families import SPLITS
from dso_branch.runtime.progress import log, progress_bar
from dso_branch.solver.features.catalogue import SYMB4CO
from dso_branch.solver.features.differences import DIFFERENCES
from dso_branch.solver.node import LARGEST

MAX_BYTES = 2**28
"""Of one sample, once it is decompressed."""
FEATURES = (*SYMB4CO, "frac_product", "ps_score")
"""The last two follow from the 91. The pseudocost baseline and the race use them."""
_PER_FILE = 100
_SUBFOLDERS = {name: name for name in SPLITS} | {"transfer": "test"}
_NAME = re.compile(r"[^.].*\.(pkl|pickle)(\.gz)?", re.I)


class _Array:
    """Stands in for a NumPy array or dtype while a pickle is read, so that NumPy never sees unchecked state."""

    def __init__(self, *arguments: Any) -> None:
        self.arguments = arguments
        self.state: Any = ()

    def __setstate__(self, state: Any) -> None:
        self.state = state

    def numbers(self) -> np.ndarray:
        if self.state:
            _, shape, kind, fortran, data = self.state
        else:  # protocol 5
            data, kind, shape, order = self.arguments[:4]
            fortran = order == "F"
        return _numbers(kind, data).reshape(shape, order="F" if fortran else "C")


def _numbers(kind: _Array, data: bytes) -> np.ndarray:
    if not re.fullmatch(r"[fiub][1248]", kind.arguments[0]):
        raise ValueError("an array of something other than numbers")
    return np.frombuffer(data, np.dtype(kind.arguments[0]).newbyteorder(kind.state[1]))


class _Scalar:
    def __new__(cls, kind: _Array, data: bytes) -> Any:
        return _numbers(kind, data)[0].item() if kind.arguments[0][0] in "fiub" else None


class _Latin1:
    """How protocol 2 writes bytes."""

    def __new__(cls, text: str, encoding: str) -> Any:
        return text.encode("latin-1")


class _Unpickler(pickle.Unpickler):
    """Builds plain containers and the stand-ins above, and nothing that the file names."""

    def find_class(self, module: str, name: str) -> Any:
        if module.partition(".")[0] == "numpy" and name in (
            "_reconstruct",
            "_frombuffer",
            "ndarray",
            "dtype",
            "scalar",
        ):
            base: type = _Scalar if name == "scalar" else _Array
        elif (module, name) == ("_codecs", "encode"):
            base = _Latin1
        elif module.partition(".")[0] == "pathlib" or (module, name) == ("__builtin__", "bytes"):
            base = _Array
        else:
            raise pickle.UnpicklingError(f"it would run {module[:60]}.{name[:60]}, which is not allowed")
        return type(name, (base,), {})  # a class of its own, since a pickle can set a class's attributes


def read_sample(path: Path) -> tuple[np.ndarray, np.ndarray] | None:
    """The candidates' unscaled FEATURES and scores; None if strong branching had failed there, or had no choice."""
    try:
        with gzip.open(path) as file:
            data = file.read(MAX_BYTES + 1)
        if len(data) > MAX_BYTES:
            raise ValueError(f"it holds more than {MAX_BYTES:,} bytes")
        (table, *_), _, info, *_ = _Unpickler(io.BytesIO(data)).load()["obss"]
        scores = info["scores"].numbers() if isinstance(info["scores"], _Array) else info["scores"]
        table, scores = table.numbers().astype(float), np.array([float(score) for score in scores])
        if table.ndim != 2 or table.shape != (len(scores), len(SYMB4CO) + 1):
            raise ValueError(f"its feature table has the shape {table.shape}, and not columns by {len(SYMB4CO) + 1}")
    except Exception as error:  # a damaged pickle fails in many ways
        cause = f"it has no {error} entry" if isinstance(error, KeyError) else str(error)[:200]
        raise UserError(f"{path} is not a whole Symb4CO sample: {cause}. Remove it, or copy it again.") from None
    table, scores = table[table[:, -1] == 1, :-1], scores[table[:, -1] == 1]
    if len(scores) < 2 or not (np.isfinite(scores) & (scores >= 0)).all():
        return None
    column = dict(zip(SYMB4CO, table.T, strict=True))
    column["inc_val"] = np.where(np.isnan(column["inc_val"]), column["sol_val"], column["inc_val"])
    f = column["sol_frac"]
    column["frac_product"] = f * (1 - f)
    column["ps_score"] = np.maximum(f * column["ps_down"], 1e-6) * np.maximum((1 - f) * column["ps_up"], 1e-6)
    values = np.nan_to_num(np.stack([column[name] for name in FEATURES], axis=1))
    return values.clip(-LARGEST, LARGEST).astype(np.float32), scores


def import_samples(folder: Path, home: Path, split: str | None) -> dict[str, Store]:
    """From the subfolders train, valid and test or transfer, or from the folder itself into one `split`."""
    if not folder.is_dir():
        raise UserError(f"There is no folder {folder}. Give the one that holds Symb4CO's samples.")
    split = split or _SUBFOLDERS.get(folder.resolve().name)
    files: dict[str, list[Path]] = {name: [] for name in ([split] if split else SPLITS)}
    skipped = set()
    for path in (path for path in sorted(folder.rglob("*")) if _NAME.fullmatch(path.name)):
        top = path.relative_to(folder).parts[0]
        if name := split or _SUBFOLDERS.get(top):
            files[name].append(path)
        else:
            skipped.add(top)
    if not any(files.values()):
        hint = "" if split else ", in subfolders train, valid and test or transfer. For a single folder, give --split"
        raise UserError(f"Found no samples in {folder}. They are .pkl files{hint}.")
    if skipped:
        log.warning("Not imported from %s: %s. Give each with --split.", folder, ", ".join(sorted(skipped)[:5]))
    stores = {name: _imported(paths, home, name) for name, paths in files.items() if paths}
    log.warning("These are pseudo-candidate samples. In Symb4CO's code, %s differ from ours.", ", ".join(DIFFERENCES))
    return stores


def _imported(paths: Sequence[Path], home: Path, split: str) -> Store:
    hashes = {hashlib.sha256(path.read_bytes()).hexdigest(): path for path in paths}
    keys = sorted(hashes)  # so that the first samples come from all solves alike
    description = {"source": "symb4co", "split": split, "candidates": "pseudo", "files": _digest(keys)}
    parts = []
    with progress_bar(f"Importing {split}", len(keys)) as update:
        for first in range(0, len(keys), _PER_FILE):
            chunk = keys[first : first + _PER_FILE]
            nodes = [node for key in chunk if (node := read_sample(hashes[key]))]
            episode = Episode(hashes[chunk[0]].name, _digest(chunk), len(nodes), len(chunk) - len(nodes), FULL, 0.0)
            parts.append((episode, Samples.from_nodes(FEATURES, nodes)))
            update(first + len(chunk), "")
    store = Store.new(home, description, FEATURES)
    with store.writing():  # only now, so that a bad file leaves no half of an import to be trained on
        for index, part in enumerate(parts):
            store.add(index, *part)
    return store


def _digest(keys: Sequence[str]) -> str:
    return hashlib.sha256("".join(keys).encode()).hexdigest()

"""Finds files that hold one model: in another format, with other comments, in another order or under other names."""

import hashlib
import tempfile
import zlib
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path

import numpy as np
import pyscipopt

from dso_branch.instances.reading import plain
from dso_branch.instances.reading.files import name_files, read_bytes
from dso_branch.runtime import forking
from dso_branch.runtime.deadline import in_time
from dso_branch.solver import scip

Signature = tuple[complex, complex]
"""Sums over a model's numbers: one tells its variables apart by name, and the other by position."""

_TOLERANCE = 1e-7
"""Writers round to twelve digits or more."""
_UNKNOWN = (complex("nan"), complex("nan"))
_signatures: dict[str, Signature] = {}


def signature(key: str, path: Path) -> Signature:
    """Of the file that has this hash. One that cannot be read equals no other."""
    if key not in _signatures:
        plain.load_all()  # here, and not in each child
        _signatures[key] = forking.apart(partial(_of_file, path)) or _UNKNOWN
    return _signatures[key]


def as_text(own: Signature) -> str:
    """For a rule to keep. Rules hold these for good, so the sums must keep their meaning."""
    return " ".join(f"{each.real:.9f}" for each in own)


def among(stored: Mapping[str, str], files: Mapping[str, Path]) -> dict[str, list[str]]:
    """For each file's hash, the keys of those `stored` signatures that are of its model."""
    keys, table = list(stored), np.array([text.split() for text in stored.values()], float).reshape(-1, 2)
    found = {}
    for key, path in files.items() if stored else ():
        same = (np.abs(table - np.real(signature(key, path))) < _TOLERANCE).any(axis=1)
        found[key] = [keys[at] for at in np.flatnonzero(same)]
    return found


def originals(files: Mapping[str, Path]) -> dict[str, str]:
    """For each file's hash, that of the first file with the same model."""
    if len(files) < 2:
        return {key: key for key in files}
    for key in in_time("Looking for copies of a model", [key for key in files if key not in _signatures]):
        signature(key, files[key])
    table, keys, found = np.array([_signatures[key] for key in files]), list(files), dict[str, str]()
    for at, key in enumerate(keys):
        same = np.flatnonzero((np.abs(table[:at] - table[at]) < _TOLERANCE).any(axis=1))
        found[key] = found[keys[same[0]]] if len(same) else key
    return found


def _of_file(path: Path) -> Signature:
    model = read_bytes(path.read_bytes(), path.name, name_files(path))
    try:
        return _of_linear(model) if all(each.isLinear() for each in model.getConss()) else _of_text(model)
    finally:
        scip.free(model)


def _of_linear(model: pyscipopt.Model) -> Signature:
    variables, sense = sorted(model.getVars(), key=lambda each: each.getIndex()), model.getObjectiveSense()
    names = [each.name for each in variables]
    keys = np.array([[zlib.crc32(name.encode()) for name in names], range(len(names))], float).T
    weights, place = np.sin(keys + 0.5), {name: at for at, name in enumerate(names)}
    sign = -1 if sense == "maximize" else 1
    columns = [(sign * v.getObj(), v.getLbOriginal(), v.getUbOriginal(), v.vtype() != "CONTINUOUS") for v in variables]
    angles = [(np.arcsinh(columns) @ np.sqrt([2, 3, 5, 7]))[:, None] + 3 * weights]

    def rows() -> Iterator[np.ndarray]:
        """Each finite side is an inequality of its own, as a writer may split or turn a row."""
        for row in model.getConss():
            terms = model.getValsLinear(row)
            left = np.arcsinh(list(terms.values())) @ weights[[place[name] for name in terms]]
            for turn, side in ((1, model.getRhs(row)), (-1, model.getLhs(row))):
                if not model.isInfinity(abs(side)):
                    yield turn * (left + np.arcsinh(side)) + 1

    by_name, by_position = np.exp(1j * np.vstack([*angles, *rows()])).sum(axis=0)
    return by_name, by_position


def _of_text(model: pyscipopt.Model) -> Signature:
    model.setProbName("model")
    with tempfile.TemporaryDirectory() as folder:
        model.writeProblem(str(path := Path(folder, "model.cip")), verbose=False)
        digest = hashlib.sha256(path.read_bytes()).digest()
    return (complex(int.from_bytes(digest[:6]), int.from_bytes(digest[6:12])),) * 2

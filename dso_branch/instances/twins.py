"""Finds files that hold one model: in another format, with other comments, in another order or under other names."""

import hashlib
import math
import tempfile
import zlib
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np
import pyscipopt

Signature = tuple[float, float, float, float]
"""Two complex sums over a model's numbers: the first tells its variables apart by name, and the second by position.

Their real parts come first.
"""

_TOLERANCE = 1e-7
"""Writers round to twelve digits or more."""
UNKNOWN = (math.nan,) * 4
"""Of a file that cannot be read. It equals no other."""


def signature(model: pyscipopt.Model) -> Signature:
    is_linear = all(each.isLinear() for each in model.getConss())
    by_name, by_position = _of_linear(model) if is_linear else _of_text(model)
    return by_name.real, by_position.real, by_name.imag, by_position.imag


def as_text(signature: Signature) -> str:
    """For a rule to keep. Rules hold these for good, so the sums must keep their meaning."""
    return f"{signature[0]:.9f} {signature[1]:.9f}"


def among(stored: Mapping[str, str], signatures: Mapping[str, Signature]) -> dict[str, list[str]]:
    """For each key of `signatures`, the keys of those `stored` ones that are of its model."""
    if not stored:
        return {}
    keys = list(stored)
    table = np.array([text.split() for text in stored.values()], float)
    found = {}
    for key, signature in signatures.items():
        same = (np.abs(table - signature[:2]) < _TOLERANCE).any(axis=1)
        found[key] = [keys[at] for at in np.flatnonzero(same)]
    return found


def originals(signatures: Mapping[str, Signature]) -> dict[str, str]:
    """For each key, the first one with the same model."""
    keys = list(signatures)
    parts = np.reshape(list(signatures.values()), (-1, 4))
    sums = parts[:, :2] + 1j * parts[:, 2:]
    found: dict[str, str] = {}
    for at, key in enumerate(keys):
        same = np.flatnonzero((np.abs(sums[:at] - sums[at]) < _TOLERANCE).any(axis=1))
        found[key] = found[keys[same[0]]] if len(same) else key
    return found


def _of_linear(model: pyscipopt.Model) -> tuple[complex, complex]:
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


def _of_text(model: pyscipopt.Model) -> tuple[complex, complex]:
    model.setProbName("model")
    with tempfile.TemporaryDirectory() as folder:
        model.writeProblem(str(path := Path(folder, "model.cip")), verbose=False)
        digest = hashlib.sha256(path.read_bytes()).digest()
    return (complex(int.from_bytes(digest[:6]), int.from_bytes(digest[6:12])),) * 2

"""What the last solves of a series found. It is the user's data, and stays in a file of its own."""

import hashlib
import io
import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import takewhile
from pathlib import Path
from typing import Any

import numpy as np
import pyscipopt

from dso_branch.errors import UserError
from dso_branch.runtime import storage
from dso_branch.solver import integers, scip
from dso_branch.solver.integers import Names
from dso_branch.solver.memory.matching import share_known
from dso_branch.solver.memory.window import Window

MEMORY_FILE = "memory.npz"
MOST_SOLVES = 16
"""An older one is forgotten, so a memory grows with the variables and not with the days."""
MOST_STORED = 2 * MOST_SOLVES
"""As many again may be recorded solves of other models, so that those never push the series out, or test windows."""


@dataclass(frozen=True, eq=False)
class Past:
    """One solve. Only integer variables are kept: an LP gives the others."""

    model: str
    sha256: str
    names: Names
    values: np.ndarray
    """Of its best solution."""
    branched: np.ndarray
    """The places of the variables that have a pseudocost."""
    pseudocosts: np.ndarray
    """Theirs, down and up; NaN for a direction that was never observed."""
    objective: float = 0.0
    """Of that solution. It gives the scale of a repair's costs."""

    @classmethod
    def empty(cls, model: str, sha256: str) -> "Past":
        no_numbers, no_values = np.empty(0, np.int64), np.empty(0, np.float32)
        return cls(model, sha256, Names(no_numbers, False), no_values, no_numbers, no_values.reshape(2, 0))


class Memory:
    """It is held and sent as its file's bytes, so that a timed solve pays for unpacking it."""

    def __init__(self, data: bytes, left_out: tuple[str, ...] = ()) -> None:
        self.data, self.left_out = data, left_out

    def __reduce__(self) -> tuple[Any, ...]:
        return Memory, (self.data, self.left_out)

    @classmethod
    def of(cls, solves: Iterable[Past], window: Window | None = None) -> "Memory":
        """The latest comes last."""
        return cls._packed([*solves][-(MOST_STORED if window else MOST_SOLVES) :], window)

    def adding(self, past: Past, series: Sequence[Past], outdated: str | None = None) -> "Memory":
        """With a recorded solve as the latest. One that is there already, as after a second try, only moves.

        `series` are the solves that the rule was checked with. `outdated` is the hash of one that is to go.
        """
        solves = [each for each in self.solves if each.sha256 not in (past.sha256, outdated)] + [past]

        @cache
        def is_of_series(names: Names) -> bool:
            return any(share_known(names, known) > 0.5 for known in {each.names for each in series})

        own = [each for each in solves if is_of_series(each.names)]
        foreign = [each for each in solves if not is_of_series(each.names)]
        kept = own[-MOST_SOLVES:] + foreign[-MOST_SOLVES:]
        return self._packed([each for each in solves if each in kept], self.window)

    @classmethod
    def _packed(cls, solves: Sequence[Past], window: Window | None) -> "Memory":
        arrays, about, shared = dict[str, Any](), list[dict[str, Any]](), dict[bytes, int]()
        for at, past in enumerate(solves):
            names = shared.setdefault(past.names.keys.tobytes(), at)
            about.append({"model": past.model, "sha256": past.sha256, "keys": names, "numbered": past.names.numbered})
            about[-1]["objective"] = past.objective
            small = past.values.clip(-128, 127).astype(np.int8)
            arrays[f"values{at}"] = small if (small == past.values).all() else past.values
            arrays |= {f"keys{names}": past.names.keys, f"branched{at}": past.branched}
            arrays[f"pseudocosts{at}"] = past.pseudocosts
        document = {"format": "dso-branch memory", "version": storage.NEWEST["memory"], "solves": about}
        if window:
            document["window"] = window.model_dump()
        np.savez_compressed(
            file := io.BytesIO(), about=np.frombuffer(json.dumps(document).encode(), np.uint8), **arrays
        )
        return cls(file.getvalue())

    @classmethod
    def load(cls, path: Path) -> "Memory":
        try:
            memory = cls(path.read_bytes())
            memory._contents = _unpacked(memory.data, path)
        except OSError as error:
            raise UserError(f"Cannot read the memory {path}: {error.strerror or 'it is damaged'}.") from None
        except UserError:
            raise
        except Exception:  # zipfile, zlib and numpy each have errors of their own
            raise UserError(f"The memory {path} is damaged.") from None
        return memory

    def without(self, *hashes: str) -> "Memory":
        """The solves of the files that have these hashes, whole or short. On a rolling horizon, all later ones too."""
        return Memory(self.data, (*self.left_out, *hashes))

    def save(self, path: Path) -> None:
        with storage.atomic_file(path) as file:
            file.write(self.data)

    @cached_property
    def _contents(self) -> tuple[list[Past], Window | None]:
        return _unpacked(self.data, Path(MEMORY_FILE))

    @cached_property
    def solves(self) -> list[Past]:
        chosen = takewhile if self.window else filter
        return list(chosen(lambda past: not past.sha256.startswith(self.left_out), self._contents[0]))

    @property
    def window(self) -> Window | None:
        """If the series is a rolling horizon."""
        return self._contents[1]

    @cached_property
    def digest(self) -> str:
        """Of what it holds, which unlike the packed bytes is the same on every machine."""
        found = hashlib.sha256(self.window.model_dump_json().encode() if self.window else b"")
        for past in self.solves:
            for part in (past.names.keys, past.values, past.branched, past.pseudocosts):
                found.update(part.tobytes())
        return found.hexdigest()[:16]


def past_of(model: pyscipopt.Model, name: str, sha256: str) -> Past | None:
    """After a solve; None if that found no solution."""
    solver = scip.address(model)
    if not model.getNSols():
        return None
    variables, names = integers.originals(solver)
    found = integers.state(solver, variables, scip.function("getBestSol")(solver))
    pseudocosts = np.array([found.down, found.up], np.float32)
    branched = np.flatnonzero(~np.isnan(pseudocosts).all(axis=0)).astype(np.int32)
    values = found.value.round().astype(np.float32)
    return Past(name, sha256, names, values, branched, pseudocosts[:, branched], model.getPrimalbound())


def _unpacked(data: bytes, path: Path) -> tuple[list[Past], Window | None]:
    with np.load(io.BytesIO(data), allow_pickle=False) as arrays:
        document = storage.read_document(path, "memory", arrays["about"].tobytes().decode())
        names, solves = dict[int, Names](), list[Past]()
        for at, about in enumerate(document["solves"][:MOST_STORED]):
            if (shared := about["keys"]) not in names:
                names[shared] = Names(arrays[f"keys{shared}"].astype(np.int64).ravel(), bool(about["numbered"]))
            values = arrays[f"values{at}"].reshape(names[shared].keys.shape)
            branched = arrays[f"branched{at}"].astype(np.int32).ravel()
            costs = arrays[f"pseudocosts{at}"].astype(np.float32).reshape(2, len(branched))
            if (
                not np.isfinite([values.sum(dtype=float), objective := float(about.get("objective", 0))]).all()
                or (costs < 0).any()
                or (branched.clip(0, len(values) - 1) != branched).any()
            ):
                raise ValueError
            model, sha256 = str(about["model"]), str(about["sha256"])
            solves.append(Past(model, sha256, names[shared], values, branched, costs, objective))
    return solves, Window.model_validate(document["window"]) if "window" in document else None

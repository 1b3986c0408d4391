"""Turns what a Python program has, paths or a function that builds models, into a folder of models."""

import ctypes
import hashlib
import os
import shutil
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import pyscipopt

from dso_branch.errors import UserError
from dso_branch.instances.files import content_hash, is_model_name
from dso_branch.runtime.progress import notice_once, progress_bar

Builder = Callable[[int], pyscipopt.Model]


def gather_files(paths: Iterable[str | os.PathLike[str]], home: Path) -> Path:
    """A folder under `home` with a copy of each file. The same files always give the same folder."""

    def fill(folder: Path) -> None:
        for index, path in enumerate(map(Path, paths)):
            content_hash(path)  # names a bad file by the user's path
            name = path.name if is_model_name(path.name) else f"{path.name.lstrip('.')}.mps"
            shutil.copyfile(path, folder / (f"{index}-{name}" if (folder / name).exists() else name))

    return _gathered("files", home, fill)


def gather_built(build: Builder, count: int, home: Path) -> tuple[Path, dict[str, Any]]:
    """A folder under `home` with `build(0)` to `build(count - 1)`, and the SCIP parameters that `build` changes."""
    changed: list[dict[str, Any]] = []
    defaults = pyscipopt.Model().getParams()

    def fill(folder: Path) -> None:
        with progress_bar("Building models", count) as update:
            for index in range(count):
                model = build(index)
                if not isinstance(model, pyscipopt.Model):
                    raise UserError(f"The function gave a {type(model).__name__}. Make it return a pyscipopt.Model.")
                own = model.getParams()
                changed.append(
                    {name: own[name] for name in defaults if own.get(name, defaults[name]) != defaults[name]}
                )
                if own.keys() - defaults.keys() or _has_priorities(model):
                    notice_once("The built models' own plugins and branching priorities are not carried over.")
                # CIP is the one format that holds every kind of constraint. The user's names need not be valid in it.
                path = str(folder / f"{index:05d}.cip")
                model.writeProblem(path, genericnames=True, verbose=False)
                update(index + 1, "")

    folder = _gathered("built", home, fill)
    if any(parameters != changed[0] for parameters in changed):
        notice_once("The built models differ in their SCIP parameters. Those of the first are used for all.")
    return folder, changed[0]


def _has_priorities(model: pyscipopt.Model) -> bool:
    priority = ctypes.CDLL(pyscipopt.scip.__file__).SCIPvarGetBranchPriority
    return any(priority(ctypes.c_void_p(variable.ptr())) for variable in model.getVars())


def _gathered(kind: str, home: Path, fill: Callable[[Path], None]) -> Path:
    home.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=home, prefix=".") as scratch:
        staged = Path(scratch, kind)
        staged.mkdir()
        fill(staged)
        hashes = sorted(map(content_hash, staged.iterdir()))
        if not hashes:
            raise UserError("There are no models. Give at least one.")
        folder = home / f"{kind}-{hashlib.sha256(''.join(hashes).encode()).hexdigest()[:8]}"
        if not folder.exists():
            staged.rename(folder)
    return folder

"""Turns what a Python program has, paths or a function that builds models, into a folder of models."""

import hashlib
import os
import shutil
import tempfile
from collections.abc import Callable, Iterable
from functools import cache
from pathlib import Path
from typing import Any

import pyscipopt

from dso_branch.errors import UserError
from dso_branch.instances.reading.files import content_hash, is_model_name, name_file, name_files
from dso_branch.instances.saving import write_cip
from dso_branch.runtime.deadline import in_time
from dso_branch.runtime.progress import notice_once
from dso_branch.solver import parameters

Builder = Callable[[int], Any]

_PART_OF_MODEL = {"constraints": "constraint handler", "pricers": "pricer", "benders": "Benders decomposition"}


def gather_files(paths: Iterable[str | os.PathLike[str]], home: Path) -> Path:
    """A folder under `home` with a copy of each file. The same files always give the same folder."""

    def fill(folder: Path) -> None:
        for index, path in enumerate(in_time("Reading the models", [*map(Path, paths)])):
            content_hash(path)  # names a bad file by the user's path
            name = path.name if is_model_name(path.name) else f"{path.name.lstrip('.')}.mps"
            copy = folder / (f"{index}-{name}" if (folder / name).exists() else name)
            shutil.copyfile(path, copy)
            for suffix, content in name_files(path).items():
                name_file(copy, suffix).write_bytes(content)

    return _gathered("files", home, fill)


def gather_built(build: Builder, count: int, home: Path) -> tuple[Path, dict[str, Any]]:
    """A folder under `home` with `build(0)` to `build(count - 1)`, and the SCIP parameters that `build` changes."""
    changed: list[dict[str, Any]] = []

    def fill(folder: Path) -> None:
        for index in in_time("Building the models", range(count)):
            changed.append(_write(build(index), folder / f"{index:05d}.cip"))

    folder = _gathered("built", home, fill)
    if any(each != changed[0] for each in changed):
        notice_once("The built models differ in their SCIP parameters. Those of the first are used for all.")
    return folder, changed[0]


def find_built(build: Builder, home: Path) -> tuple[Path, dict[str, Any]] | None:
    """What `gather_built` has returned for this function, with whatever count: the largest that has samples."""
    changed = []
    with tempfile.TemporaryDirectory() as scratch:

        @cache
        def built(name: str) -> str:
            changed.append(_write(build(int(Path(name).stem)), Path(scratch, name)))
            return content_hash(Path(scratch, name))

        sampled = (sorted(each.glob("*.cip")) for each in home.glob("built-*") if (home.parent / each.name).is_dir())
        for paths in sorted(filter(None, sampled), key=len, reverse=True):
            if all(built(path.name) == content_hash(path) for path in paths):
                return paths[0].parent, changed[0]
    return None


def _write(model: Any, path: Path) -> dict[str, Any]:
    """Returns the SCIP parameters that the model has changed."""
    if not isinstance(model, pyscipopt.Model):
        raise UserError(
            f"The function gave a {type(model).__name__}. Make it return a model of PySCIPOpt, PuLP, Pyomo, CVXPY or "
            "linopy."
        )
    _check_plugins(model)
    write_cip(model, path)
    return parameters.changed_in(model)


def _check_plugins(model: pyscipopt.Model) -> None:
    """A plugin is Python code, which no file holds. Each one shows by the parameters that SCIP makes for it."""
    own = sorted({name.rpartition("/")[0] for name in model.getParams().keys() - parameters.defaults().keys()})
    for section, _, name in (plugin.partition("/") for plugin in own):
        if section in _PART_OF_MODEL:
            raise UserError(
                f"The built model has its own {_PART_OF_MODEL[section]}, {name!r}, which cannot be stored, and without "
                "it the model would be another. Build it from SCIP's own constraints to train; `attach` takes either."
            )
    if own:
        notice_once(f"The built models' own plugins are not carried over: {', '.join(own)}.")


def _gathered(kind: str, home: Path, fill: Callable[[Path], None]) -> Path:
    home.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=home, prefix=".") as scratch:
        staged = Path(scratch, kind)
        staged.mkdir()
        fill(staged)
        hashes = sorted(content_hash(path) for path in staged.iterdir() if is_model_name(path.name))
        if not hashes:
            raise UserError("There are no models. Give at least one.")
        folder = home / f"{kind}-{hashlib.sha256(''.join(hashes).encode()).hexdigest()[:8]}"
        if not folder.exists():
            staged.rename(folder)
        else:  # the same models, but their variables may have other names
            for path in staged.iterdir():
                if kind == "built" or not is_model_name(path.name):
                    path.replace(folder / path.name)
    return folder

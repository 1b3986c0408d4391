"""A search's whole state on disk. It holds tensors and plain values only, so loading it runs no code."""

import io
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch

from dso_branch.errors import UserError
from dso_branch.runtime import storage
from dso_branch.runtime.progress import log

FORMAT_VERSION = 1
FOLDER = "checkpoints"
LAST_KEPT, BEST_KEPT = 3, 2

State = dict[str, Any]


def write_checkpoint(run: Path, state: State, rewards: Mapping[int, float]) -> None:
    """Keeps the last few, and the few at whose iterations the validation `rewards` were highest."""
    buffer = io.BytesIO()  # torch would hide a full disk behind an error of its own
    torch.save({"version": FORMAT_VERSION, **state}, buffer)
    with storage.atomic_file(run / FOLDER / f"{state['iteration']:09d}.pt") as file:
        file.write(buffer.getbuffer())
    paths = _by_iteration(run)
    best = sorted(paths, key=lambda iteration: rewards.get(iteration, 0.0))[-BEST_KEPT:]
    for iteration in list(paths)[:-LAST_KEPT]:
        if iteration not in best:
            paths[iteration].unlink()


def latest_checkpoint(run: Path) -> State | None:
    """The last one that is whole."""
    for path in reversed(_by_iteration(run).values()):
        if (state := _read(path)) is not None:
            return state
        log.warning("%s is damaged. Falling back to the checkpoint before it, or to the start.", path)
    return None


def chosen_checkpoint(run: Path, iteration: int) -> State:
    paths = _by_iteration(run)
    if iteration not in paths:
        raise UserError(f"{run} has no checkpoint {iteration}. It has: {', '.join(map(str, paths)) or 'none'}.")
    return checkpoint_at(paths[iteration])


def checkpoint_at(path: Path) -> State:
    """From a checkpoint file, or the latest of a run folder."""
    state = latest_checkpoint(path) if path.is_dir() else _read(path) if path.is_file() else None
    if state is None:
        raise UserError(f"There is no whole checkpoint at {path}. Give a run folder, or a file in its {FOLDER}/.")
    return state


def discard_after(run: Path, iteration: int) -> None:
    for later, path in _by_iteration(run).items():
        if later > iteration:
            path.unlink()


def _by_iteration(run: Path) -> dict[int, Path]:
    return dict(sorted((int(path.stem), path) for path in (run / FOLDER).glob("*.pt") if path.stem.isdecimal()))


def _read(path: Path) -> State | None:
    try:
        with zipfile.ZipFile(path) as archive:
            if archive.testzip() is not None:  # torch does not check the sums itself
                return None
        state = torch.load(path, map_location="cpu", weights_only=True)
        version = state["version"]
    except PermissionError:
        raise
    except Exception:  # a damaged archive fails in many ways
        return None
    storage.check_version(path, version, FORMAT_VERSION)
    return state if {"agent", "records", "tokens"} <= state.keys() else None

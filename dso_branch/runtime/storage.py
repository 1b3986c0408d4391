"""Atomic writes and versioned JSON documents: what every stored format is built on."""

import hashlib
import json
import os
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any, TypeVar

import filelock
import pydantic

from dso_branch import upgrade
from dso_branch.errors import NewerFormat, UserError, quoted
from dso_branch.runtime.progress import log

LOCK_FILE = ".lock"
_SUBFOLDERS = ("checkpoints", "solves", "history", "policies", "earlier-rules")
NEWEST = {"samples": 2, "evaluation": 4, "history": 2, "record": 2, "rule": 4, "run": 5, "solve": 5}
NEWEST |= dict.fromkeys(("finalists", "listing", "memory"), 1)
"""The format version of each kind of document."""

Record = TypeVar("Record", bound=pydantic.BaseModel)


@contextmanager
def atomic_file(path: Path) -> Iterator[IO[bytes]]:
    """A binary file that appears under `path` whole or not at all."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        error.filename = str(path)  # a full disk names no file
        raise
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def exclusive(folder: Path) -> Iterator[None]:
    """Makes this process the folder's only writer. The system lifts the lock when a process dies."""
    if folder.exists() and not folder.is_dir():
        raise UserError(f"{folder} is not a folder. Choose another --out.")
    folder.mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(folder / LOCK_FILE)
    try:
        lock.acquire(timeout=1)  # `is_locked` holds it for a moment
    except filelock.Timeout:
        raise UserError(f"Another command is writing to {folder}. Wait for it, or choose another folder.") from None
    try:
        remove_partial_files(folder, ".*.partial", *(f"{each}/.*.partial" for each in _SUBFOLDERS))
        yield
    finally:
        lock.release()


def is_locked(folder: Path) -> bool:
    try:
        with filelock.FileLock(folder / LOCK_FILE, timeout=0):
            return False
    except filelock.Timeout:
        return True
    except OSError:  # a folder that we may only read
        return False


def remove_partial_files(folder: Path, *patterns: str) -> None:
    """Those that a killed writer left. Only the folder's one writer may call this."""
    for pattern in patterns:
        for path in folder.glob(pattern):
            path.unlink()


def cache_folder() -> Path:
    """The user's, for what can be made again."""
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "dso-branch")


def key_of(description: Any) -> str:
    """A short name for plain values, the same in every process."""
    return hashlib.sha256(json.dumps(description, sort_keys=True).encode()).hexdigest()[:16]


def write_text(path: Path, text: str) -> None:
    with atomic_file(path) as file:
        file.write(text.encode(errors="backslashreplace"))  # a file's name need not be valid Unicode


def write_generated(path: Path, text: str, writer: str) -> None:
    """For a path that the user chose. It replaces only a file that says, as `text` does, that `writer` wrote it."""
    if path.exists():
        with path.open("rb") as file:
            start = file.read(300)
        if start and f"Written by {writer}.".encode() not in start:
            raise UserError(f"{path} exists, and `{writer}` did not write it. Choose another --out.")
    write_text(path, text)


def write_document(path: Path, kind: str, content: dict[str, Any]) -> None:
    """A later release's document is never replaced."""
    with suppress(FileNotFoundError), path.open("rb") as file:
        if found := re.search(rb'"version": ([1-9]\d*)', file.read(100)):
            check_version(path, int(found[1]), NEWEST[kind])
    document = {"format": f"dso-branch {kind}", "version": NEWEST[kind], **content}
    write_text(path, json.dumps(document, indent=2, allow_nan=False) + "\n")


def read_document(path: Path, kind: str, text: str | None = None) -> dict[str, Any]:
    """The content of a document of this kind, in today's format. `text` is that of a file which users may edit."""
    try:
        document = json.loads(path.read_bytes() if text is None else text, object_pairs_hook=_once_each)
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    except (ValueError, RecursionError) as error:
        raise UserError(
            f"{path} is not valid JSON ({str(error).partition(';')[0]}). Restore it, or make it again."
        ) from None
    if not isinstance(document, dict) or document.pop("format", None) != f"dso-branch {kind}":
        raise UserError(
            f'{path} is not a dso-branch {kind} file: it lacks "format": "dso-branch {kind}". Check the path.'
        )
    check_version(path, version := document.pop("version", None), NEWEST[kind])
    try:
        return upgrade.document(kind, document, version, path)
    except (LookupError, TypeError, ValueError, AttributeError):
        raise damaged(path) from None


def read_record(path: Path, kind: str, model: type[Record]) -> Record:
    try:
        return model.model_validate(read_document(path, kind))
    except pydantic.ValidationError:
        raise damaged(path) from None


def read_records(folder: Path, kind: str, model: type[Record]) -> Iterator[Record]:
    """Those that can be made again, so that a damaged one is passed over."""
    for path in sorted(folder.glob("*.json")):
        try:
            yield read_record(path, kind, model)
        except NewerFormat:
            raise
        except UserError:
            log.warning("%s cannot be read, so that solve is done again.", path)


def damaged(path: Path) -> UserError:
    return UserError(f"{path} is damaged. Restore it, or move its folder away and make that again.")


def _once_each(entries: list[tuple[str, Any]]) -> dict[str, Any]:
    if repeated := [name for name, count in Counter(name for name, _ in entries).items() if count > 1]:
        raise ValueError(f"{quoted(repeated[0])} stands twice")
    return dict(entries)


def check_version(path: Path, found: object, newest: int) -> None:
    if not isinstance(found, int) or found < 1:
        raise UserError(f"{path} has no valid format version. Restore it, or make it again.")
    if found > newest:
        raise NewerFormat(
            f"{path} has format version {quoted(found)}, and this release reads up to {newest}. Upgrade dso-branch."
        )

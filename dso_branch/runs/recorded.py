"""A run's `records/`: a file for each solve, so that writers need not meet, and the memory with their solutions."""

import hashlib
import time
import uuid
from collections.abc import Iterator, Mapping
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

import filelock
from pydantic import BaseModel

from dso_branch import upgrade
from dso_branch.errors import NewerFormat, UserError
from dso_branch.runtime import storage
from dso_branch.runtime.progress import notice_once
from dso_branch.solver.memory.solves import Memory, Past

FOLDER = "records"
MOST_RECORDS = 1000
_STAMP = "%Y%m%dT%H%M%S.%f"
_CLOCK_SKEW = timedelta(hours=1)
_MEMORIES = 2
"""That of the rule in use, and that of the one which it replaced."""
_PATIENCE, _ABANDONED = 20.0, 3600.0
"""Seconds: of waiting for another writer of the memory, and after which an unfinished file is a killed writer's."""


class Record(BaseModel):
    time: datetime
    model: str
    variables: int
    constraints: int
    rule: str
    """The `rule_key` of what was applied."""
    status: str
    seconds: float
    work: int
    gap: float | None
    has_solution: bool
    primal_dual_integral: float | None = None
    fell_back: str | None
    matched: float | None
    """The share of the integer variables that the memory knew."""


def rule_key(definition: Mapping[str, object]) -> str:
    applied = {name: value for name, value in definition.items() if name != "safeguard"}
    return storage.key_of(applied | upgrade.ONCE_IN_EVERY_RULE)[:8]


def add(run: Path, record: Record) -> Path:
    folder = run / FOLDER
    name = f"{record.time:{_STAMP}}-{uuid.uuid4().hex[:8]}.json"
    storage.write_document(folder / name, "record", record.model_dump(mode="json"))
    for path in _files(run)[:-MOST_RECORDS]:
        path.unlink(missing_ok=True)
    for path in folder.glob(".*.partial"):
        with suppress(FileNotFoundError):
            if time.time() - path.stat().st_mtime > _ABANDONED:
                path.unlink()
    return folder / name


def read(run: Path) -> Iterator[Record]:
    """The oldest first."""
    for path in _files(run):
        try:
            yield storage.read_record(path, "record", Record)
        except NewerFormat:
            notice_once(f"{path.parent} has records of a later release, which are left out. Upgrade dso-branch.")
        except UserError:
            if path.exists():
                notice_once(f"{path} is damaged, and is left out.")


def _files(run: Path) -> list[Path]:
    """One that a wrong clock has dated in the future counts as the oldest, or it would stay the latest for years."""
    latest = f"{datetime.now(UTC) + _CLOCK_SKEW:{_STAMP}}"
    return sorted((run / FOLDER).glob("[0-9]*.json"), key=lambda path: (path.name <= latest, path.name))


def memory_file(run: Path, first: Memory | None) -> Path:
    """It continues the run's `first` memory, which stays as it was checked. A renewed rule so starts afresh."""
    return run / FOLDER / f"memory-{hashlib.sha256(first.data if first else b'').hexdigest()[:8]}.npz"


def current_memory(run: Path, first: Memory | None) -> Memory | None:
    try:
        return Memory.load(path) if (path := memory_file(run, first)).exists() else first
    except NewerFormat:
        raise
    except UserError as error:
        notice_once(f"{error} The rule goes on with the memory that it was checked with.")
        return first


def remember(run: Path, first: Memory | None, past: Past, outdated: str | None = None) -> None:
    path = memory_file(run, first)
    with filelock.FileLock(path.with_name(storage.LOCK_FILE), timeout=_PATIENCE):
        memory = current_memory(run, first) or Memory.of([])
        memory.adding(past, first.solves if first else (), outdated).save(path)
        for old in sorted(path.parent.glob("memory-*.npz"), key=lambda each: each.stat().st_mtime)[:-_MEMORIES]:
            old.unlink()

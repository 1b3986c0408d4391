"""What the runs, sweeps and trials under a folder are doing."""

import os
from pathlib import Path
from typing import Any

from dso_branch.errors import UserError
from dso_branch.jobs import runs
from dso_branch.runtime import storage

_LEAVES = {"checkpoints", "evaluations", "tuning", "trial", "solves"}


def statuses(folder: Path) -> list[dict[str, Any]]:
    if not folder.is_dir():
        raise UserError(f"There is no folder {folder}. Give the one that holds your runs.")
    found = []
    for here, subfolders, files in os.walk(folder):
        is_run = runs.SUMMARY_FILE in files
        subfolders[:] = sorted(name for name in subfolders if not (name[0] == "." or (is_run and name in _LEAVES)))
        if is_run:
            found.append(_status(Path(here)))
    return found


def _status(run: Path) -> dict[str, Any]:
    try:
        summary = runs.read_summary(run)
    except UserError as error:
        summary = {"status": "failed", "error": str(error)}
    status, search = summary["status"], summary.get("search") or {}
    # A process that was killed could not say so, but its lock has gone with it. A trial may be under its sweep's.
    owners = [run, *([run.resolve().parents[1]] if "trial" in summary else [])]
    if status == "running" and not any(map(storage.is_locked, owners)):
        status = "paused"
    check = summary.get("check")
    return {
        "run": str(run),
        "status": status,
        "stage": None if status == "done" else summary.get("stage"),
        "iterations": search.get("iterations"),
        "valid_top1": search.get("valid_top1"),
        "speedup": check["policies"][1]["speedup"] if check else None,
        "formula": summary.get("formula"),
        "error": summary.get("error"),
    }

"""What the runs, sweeps and trials under a folder are doing."""

import os
from pathlib import Path
from typing import Any

from dso_branch.errors import UserError
from dso_branch.jobs.runs import SUMMARY_FILE, Run
from dso_branch.jobs.summary import Summary
from dso_branch.runtime import storage

_LEAVES = {"checkpoints", "evaluations", "history", "check", "practice"}


def statuses(folder: Path) -> list[dict[str, Any]]:
    if not folder.is_dir():
        raise UserError(f"There is no folder {folder}. Give the one that holds your runs.")
    found = []
    for here, subfolders, files in os.walk(folder):
        is_run = SUMMARY_FILE in files
        subfolders[:] = sorted(name for name in subfolders if not (name[0] == "." or (is_run and name in _LEAVES)))
        if is_run:
            found.append(_status(Path(here)))
    return found


def status_of(run: Run) -> str:
    """A process that was killed could not say so, but its lock has gone with it. A trial may be under its sweep's."""
    status, owners = run.summary.status, [run.folder]
    if run.summary.trial is not None:
        owners.append(run.folder.resolve().parent.parent)
    return "paused" if status == "running" and not any(map(storage.is_locked, owners)) else status


def _status(folder: Path) -> dict[str, Any]:
    try:
        run = Run.open(folder)
    except UserError as error:
        run = Run(folder, Summary(kind="training", instances=[], status="failed", error=str(error)))
    summary, status, search = run.summary, status_of(run), run.summary.search or {}
    return {
        "run": str(folder),
        "status": status,
        "stage": None if status == "done" else summary.stage,
        "iterations": search.get("iterations"),
        "valid_top1": search.get("valid_top1"),
        "speedup": summary.check and summary.check["policies"][-1]["speedup"],
        "formula": summary.formula,
        "error": summary.error,
    }

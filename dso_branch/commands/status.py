"""What the runs, sweeps and trials under a folder are doing, and whether their rules still fit."""

import os
import shlex
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from dso_branch.errors import UserError
from dso_branch.evaluation.baselines import DEFAULT
from dso_branch.evaluation.results import rows_of
from dso_branch.evaluation.verdict import checked_policy
from dso_branch.runs import recorded
from dso_branch.runs.drift import Checked, Drift, drift
from dso_branch.runs.run import SUMMARY_FILE, Run
from dso_branch.runs.summary import Summary
from dso_branch.runtime import storage
from dso_branch.solver.advice import KEEP
from dso_branch.solver.rule import Rule, Safeguard

_LEAVES = {"checkpoints", "evaluations", "history", "check", "practice", recorded.FOLDER}


def overview(folder: Path) -> dict[str, Any]:
    """`drifted` is true if it is for any run."""
    runs = statuses(folder)
    return {"folder": str(folder), "drifted": any(each["drifted"] for each in runs), "runs": runs}


def drift_of(run: Run, records: Sequence[recorded.Record]) -> Drift:
    """Against the last check of its rule. Where a renewal kept the rule, that was on the newer models."""
    summary, rule = run.summary, run.summary.rule or {}
    known = (summary.calibration["rule"] if summary.renewal == "kept" and summary.calibration else rule).get(
        "safeguard"
    )
    sizes = Safeguard.model_validate(known or {})
    work: list[float] = [sizes.usual_work] if sizes.usual_work else []
    applied = Rule().definition if summary.advice == KEEP else rule
    if summary.check and (own := checked_policy(run.result())):
        name = own["name"] if applied is rule else DEFAULT
        work = [row.outcomes[name].work for row in rows_of(summary.check) if row.outcomes[name].work] or work
    found = drift(records, Checked(recorded.rule_key(applied), sizes, work))
    step = f". Renew it with `dso-branch tune {shlex.quote(summary.run)} --instance RECENT_MODELS`" * found.drifted
    return replace(found, finding=found.finding + (step if records else ". Solve with --record or record=True") + ".")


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
    records, own = [*recorded.read(folder)], checked_policy(run.result())
    found = drift_of(run, records)
    return {
        "run": str(folder),
        "status": status,
        "stage": None if status == "done" else summary.stage,
        "iterations": search.get("iterations"),
        "valid_top1": search.get("valid_top1"),
        "speedup": own and own["speedup"],
        "formula": summary.formula,
        "error": summary.error,
        "records": len(records),
        "drifted": found.drifted,
        "drift": found.finding,
    }

"""What the runs, sweeps and trials under a folder are doing, whether their rules are applied, and if they still fit."""

import os
import shlex
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from dso_branch.errors import UserError
from dso_branch.evaluation.outcome import Outcome
from dso_branch.evaluation.results import rows_of
from dso_branch.evaluation.roles import Role, row_named, row_of
from dso_branch.runs import recorded
from dso_branch.runs.drift import Checked, Drift, drift
from dso_branch.runs.run import SUMMARY_FILE, Run
from dso_branch.runs.summary import Summary
from dso_branch.runtime import storage
from dso_branch.runtime.text import read_text
from dso_branch.solver.advice import KEEP
from dso_branch.solver.rule import RULE_FILE, Rule, Safeguard
from dso_branch.solver.scip import CRASHED
from dso_branch.tuning import calibration

_LEAVES = {"checkpoints", "evaluations", "history", "check", "practice", recorded.FOLDER}


def overview(folder: Path) -> dict[str, Any]:
    """`drifted` is true if it is for any run."""
    runs = statuses(folder)
    return {"folder": str(folder), "drifted": any(run["drifted"] for run in runs), "runs": runs}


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
    owners = [run.folder]
    if run.summary.trial is not None:
        owners.append(run.folder.resolve().parent.parent)
    if run.summary.status == "running" and not any(map(storage.is_locked, owners)):
        return "paused"
    return run.summary.status


def drift_of(run: Run, records: Sequence[recorded.Record]) -> Drift:
    found = drift(records, _checked(run.summary))
    next_step = ""
    if found.drifted:
        next_step = f". Renew it with `dso-branch tune {shlex.quote(run.summary.run)} --instance RECENT_MODELS`"
    elif not records:
        next_step = ". Solve with --record or record=True"
    return replace(found, finding=f"{found.finding}{next_step}.")


def _checked(summary: Summary) -> Checked:
    """Of the policy in use. Where its rule is not applied, solves get SCIP's default."""
    rule, check = summary.rule or {}, summary.check
    is_set_aside = summary.advice == KEEP
    key = recorded.rule_key(Rule().definition if is_set_aside else rule)
    sizes = Safeguard.model_validate((check and check["sizes"]) or rule.get("safeguard") or {})
    if check and check["cases"]:
        name = row_of(check, Role.DEFAULT)["name"] if is_set_aside else check["row"]
        outcomes = [row.outcomes[name] for row in rows_of(check) if row.outcomes[name].status != CRASHED]
        return Checked(key, sizes, outcomes, check["instances"], check["objective"])
    if sizes.usual_work and not is_set_aside:  # from the validation models
        usual = Outcome("optimal", lp_iterations=round(sizes.usual_work))
        return Checked(key, sizes, [usual], calibration.CASES[0])
    return Checked(key, sizes, [], 0)


def _why_not_applied(run: Run) -> str | None:
    """The formula is not parsed, since it may have a feature of the user's that is not loaded."""
    summary = run.summary
    path = run.folder / RULE_FILE
    if not path.is_file():
        return "there is none yet."
    try:
        storage.read_document(path, "rule", read_text(path))
    except UserError as error:
        return f"it cannot be read. {error}"
    if summary.advice == KEEP:
        return f"its verdict is to keep SCIP's default. {summary.verdict}"
    return None


def _status(folder: Path) -> dict[str, Any]:
    try:
        run = Run.open(folder)
    except UserError as error:
        run = Run(folder, Summary(kind="training", instances=[], status="failed", error=str(error)))
        run.refresh()  # solves need only the rule's file
    summary = run.summary
    status = status_of(run)
    search = run.result().get("search") or {}
    records = list(recorded.read(folder))
    found = drift_of(run, records)
    why_not = _why_not_applied(run)
    return {
        "run": str(folder),
        "applied": why_not is None,
        "why_not_applied": why_not,
        "advice": summary.advice,
        "status": status,
        "stage": None if status == "done" else summary.stage,
        "iterations": search.get("iterations"),
        "valid_top1": search.get("valid_top1"),
        "speedup": row_named(summary.check, summary.check["row"])["speedup"] if summary.check else None,
        "formula": summary.formula,
        "error": summary.error,
        "records": len(records),
        "drifted": found.drifted,
        "drift": found.finding,
    }

"""`tune` on newer models: the rule in use stays unless the new one is proved better. And the way back."""

from dataclasses import replace
from pathlib import Path

from dso_branch.errors import UserError
from dso_branch.evaluation.baselines import DEFAULT
from dso_branch.evaluation.objective import Objective
from dso_branch.evaluation.results import rows_of
from dso_branch.evaluation.statistics import Figures, summarise
from dso_branch.evaluation.verdict import advise, deciding, factor_of
from dso_branch.runs import recorded
from dso_branch.runs.run import EARLIER_RULES, Result, Run
from dso_branch.runtime import storage
from dso_branch.solver.advice import KEEP, USE
from dso_branch.solver.rule import Rule
from dso_branch.solver.rule_files import load_rule
from dso_branch.steps import check as checking
from dso_branch.steps.job import Job

OLD, NEW = "old rule", "new rule"


def check(job: Job, source: Path) -> None:
    """`source` is the run whose rule is in use.

    If its solves are recorded, the old rule gets the new memory here: its recorded one would hold the test models.
    """
    summary, new, old = job.summary, checking.final_rule(job)[0], load_rule(job.run.folder)
    records = job.memory and recorded.memory_file(source, old.memory).exists()
    rows = {DEFAULT: Rule(), OLD: replace(old, memory=job.memory) if records else old, NEW: new}
    result = checking.compared(job, rows)
    replaces, reason = decision(result, job.objective)
    own = result["policies"][-1 if replaces else -2]
    rule = checking.judged(new if replaces else old, own)
    summary.check, summary.renewal = result, "replaced" if replaces else "kept"
    # A small check that proves nothing takes nothing from an earlier proof.
    if replaces or (own["advice"] in (USE, KEEP) and own["advice"] != old.origin.advice):
        job.run.save_rule(rule)
    summary.show(rule.noting(verdict=f"{reason} {own['verdict']}"))


def decision(result: Figures, objective: Objective) -> tuple[bool, str]:
    """Whether the new rule takes over, and why. An old rule that loses to the default leaves only that to beat."""
    (_, before, after), (better, comparison) = result["policies"], _proved_better(result, objective)
    if better and after["advice"] != KEEP:
        return True, f"The new rule replaces the old one. {comparison}"
    if (before["advice"], after["advice"]) == (KEEP, USE):
        return True, "The new rule replaces the old one, which lost to SCIP's default."
    unused = " From now on it is not applied, since it lost to SCIP's default." * (before["advice"] == KEEP)
    return False, f"The old rule stays.{unused} {comparison}"


def _proved_better(result: Figures, objective: Objective) -> tuple[bool, str]:
    """By the test of every verdict, with the old rule in the default's place."""
    rows = [replace(row, outcomes={DEFAULT: row.outcomes[OLD], NEW: row.outcomes[NEW]}) for row in rows_of(result)]
    own = (summary := summarise(rows, [DEFAULT, NEW], objective))["policies"][1]
    own["rule"] = {"formula": None, "parameters": {}}  # it differs from the old rule even if it changes nothing
    (advice, reason), aim = advise(summary, NEW), deciding(own)
    if not summary["cases"]:
        return False, "No comparison was completed."
    text = f"The new rule measured {factor_of(aim) or 1:.2f} times as good as the old one"
    text += " (95% interval {:.2f} to {:.2f})".format(*aim["ci95"]) if aim["ci95"] else ""
    return advice == USE, f"{text}." if advice == USE else f"{text}, and is not proved better: {reason}."


def restore(folder: Path) -> Result:
    """The rule that it takes out is kept in turn, so a second call undoes the first."""
    Run.open(folder)
    with storage.exclusive(folder):
        summary = (run := Run.open(folder)).summary
        if not summary.replaced:
            raise UserError(f"{folder} has no earlier rule to bring back. Only `tune` and `train --resume` keep one.")
        run.save_rule(rule := load_rule(folder / EARLIER_RULES / Path(summary.replaced).name))
        summary.show(rule)
        summary.inputs, summary.check, summary.renewal = None, None, summary.renewal and "restored"
        run.save()
    return run.result()

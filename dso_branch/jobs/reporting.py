"""Gathers what a run's report shows."""

import csv
from contextlib import suppress
from pathlib import Path

from dso_branch.data.accuracy import importances
from dso_branch.data.planning import stored_split
from dso_branch.data.pooling import load_chosen
from dso_branch.data.samples import Samples
from dso_branch.errors import UserError
from dso_branch.evaluation.results import RESULTS_FILE, read_results
from dso_branch.jobs.runs import Run
from dso_branch.report.page import render
from dso_branch.runtime import storage
from dso_branch.search.finalists import FINALISTS_FILE, Finalists
from dso_branch.solver.rule_files import load_rule


def write_report(folder: Path, out: Path | None, root: Path) -> Path:
    run, rule = Run.open(folder), load_rule(folder)
    comparisons = [read_results(path.parent) for path in sorted(folder.glob(f"evaluations/*/{RESULTS_FILE}"))]
    comparisons += [run.get("check")] if run.get("check") else []
    samples, formula = _validation_samples(run, root), rule.formula
    measured = (
        importances(formula, samples) if formula and samples and {*formula.features} <= {*samples.features} else None
    )
    metrics = folder / "metrics.csv"
    page = render(
        run.result(),
        rule,
        comparisons,
        measured,
        list(csv.DictReader(metrics.read_text("utf-8").splitlines())) if metrics.is_file() else [],
        Finalists.load(folder).plain() if (folder / FINALISTS_FILE).is_file() else None,
    )
    out = out or folder / "report.html"
    storage.write_generated(out, page, "dso-branch report")
    return out


def _validation_samples(run: Run, root: Path) -> Samples | None:
    """The run's own if they are still there, or else any of its first source."""
    with suppress(UserError, KeyError):
        return load_chosen(run.chosen_samples or {})[1]
    with suppress(UserError, KeyError, IndexError):
        return stored_split(run.paths[0], "valid", root).load(scored_only=True)
    return None

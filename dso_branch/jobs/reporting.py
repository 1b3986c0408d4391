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
from dso_branch.jobs import runs
from dso_branch.report.page import render
from dso_branch.runtime import storage
from dso_branch.search.finalists import FINALISTS_FILE, Finalists
from dso_branch.settings.loading import load_settings
from dso_branch.solver.rule import load_rule


def write_report(run: Path, out: Path | None, root: Path) -> Path:
    summary, rule = runs.read_summary(run), load_rule(run)
    comparisons = [read_results(path.parent) for path in sorted(run.glob(f"evaluations/*/{RESULTS_FILE}"))]
    comparisons += [summary["check"]] if summary.get("check") else []
    samples = _validation_samples(summary, root)
    measurable = samples is not None and set(rule.formula.features) <= set(samples.features)
    metrics = run / "metrics.csv"
    page = render(
        summary,
        rule,
        comparisons,
        importances(rule.formula, samples) if samples and measurable else None,
        list(csv.DictReader(storage.read_text(metrics).splitlines())) if metrics.is_file() else [],
        Finalists.load(run).plain() if (run / FINALISTS_FILE).is_file() else None,
    )
    out = out or run / "report.html"
    storage.write_generated(out, page, "dso-branch report")
    return out


def _validation_samples(summary: runs.Summary, root: Path) -> Samples | None:
    """The run's own if they are still there, or else any of its first source."""
    with suppress(UserError, KeyError):
        return load_chosen(summary["chosen_samples"])[1]
    with suppress(UserError, KeyError):
        instance = summary["paths"][0]
        return stored_split(instance, "valid", load_settings(instance), root).load(scored_only=True)
    return None

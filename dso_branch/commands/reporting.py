"""Gathers what a run's report shows."""

import csv
from contextlib import suppress
from pathlib import Path

from dso_branch.commands.status import drift_of, status_of
from dso_branch.data.accuracy import importances
from dso_branch.data.planning import stored_split
from dso_branch.data.pooling import load_chosen
from dso_branch.data.samples import Samples
from dso_branch.errors import UserError
from dso_branch.evaluation.results import RESULTS_FILE, read_results
from dso_branch.evaluation.roles import JUDGED
from dso_branch.formula.expression import Formula
from dso_branch.reports.page import FEWEST_SAMPLES, render
from dso_branch.runs import recorded
from dso_branch.runs.run import Run
from dso_branch.runtime import storage
from dso_branch.search.finalists import FINALISTS_FILE, Finalists
from dso_branch.solver.rule import RULE_FILE, Rule
from dso_branch.solver.rule_files import load_rule
from dso_branch.steps.collection import Collected


def write_report(folder: Path, out: Path | None, root: Path) -> Path:
    evaluation = (folder / RESULTS_FILE).is_file() and not Run.is_at(folder)
    page = _of_evaluation(folder) if evaluation else _of_run(Run.open(folder), root)
    out = out or folder / "report.html"
    storage.write_generated(out, page, "dso-branch report")
    return out


def _of_evaluation(folder: Path) -> str:
    """About the first of its rules."""
    results = read_results(folder)
    judged = [row for row in results["policies"] if row["role"] in JUDGED]
    if not judged:
        raise UserError(f"The evaluation in {folder} has only SCIP's own rules. Evaluate one of yours too.")
    summary = {"instances": [results["name"]], "run": judged[0]["name"], "status": "done"}
    return render(summary, Rule.from_definition(judged[0]["rule"]), [results], None, [], None)


def _of_run(run: Run, root: Path) -> str:
    folder = run.folder
    rule = load_rule(folder) if (folder / RULE_FILE).is_file() else None
    evaluations = [read_results(path.parent) for path in sorted(folder.glob(f"evaluations/*/{RESULTS_FILE}"))]
    metrics_file = folder / "metrics.csv"
    metrics = list(csv.DictReader(metrics_file.read_text("utf-8").splitlines())) if metrics_file.is_file() else []
    records = list(recorded.read(folder))
    return render(
        run.result() | {"status": status_of(run)},
        rule,
        evaluations,
        _importances(run, rule.formula, root) if rule and rule.formula else None,
        metrics,
        Finalists.load(folder).plain() if (folder / FINALISTS_FILE).is_file() else None,
        (records, drift_of(run, records)) if records else None,
    )


def _importances(run: Run, formula: Formula, root: Path) -> dict[str, float] | None:
    samples = _validation_samples(run, root)
    if samples is None or len(samples) < FEWEST_SAMPLES or not set(formula.features) <= set(samples.features):
        return None
    return importances(formula, samples)


def _validation_samples(run: Run, root: Path) -> Samples | None:
    """The run's own if they are still there, or else any of its first source."""
    with suppress(UserError, KeyError):
        return load_chosen(run.result_of(Collected).chosen_samples)[1]
    with suppress(UserError, KeyError, IndexError):
        return stored_split(run.summary.paths[0], "valid", root).load(scored_only=True)
    return None

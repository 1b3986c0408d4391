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
    storage.write_generated(out := out or folder / "report.html", page, "dso-branch report")
    return out


def _of_evaluation(folder: Path) -> str:
    """About the first of its rules."""
    results = read_results(folder)
    if not (own := next((policy for policy in results["policies"] if policy["role"] in JUDGED), None)):
        raise UserError(f"The evaluation in {folder} has only SCIP's own rules. Evaluate one of yours too.")
    summary = {"instances": [results["name"]], "run": own["name"], "status": "done"}
    return render(summary, Rule.from_definition(own["rule"]), [results], None, [], None)


def _of_run(run: Run, root: Path) -> str:
    folder = run.folder
    rule = load_rule(folder) if (folder / RULE_FILE).is_file() else None
    comparisons = [read_results(path.parent) for path in sorted(folder.glob(f"evaluations/*/{RESULTS_FILE}"))]
    formula = rule and rule.formula
    samples = _validation_samples(run, root) if formula else None
    enough = formula and samples and len(samples) >= FEWEST_SAMPLES and {*formula.features} <= {*samples.features}
    metrics, records = folder / "metrics.csv", [*recorded.read(folder)]
    return render(
        run.result() | {"status": status_of(run)},
        rule,
        comparisons,
        importances(formula, samples) if formula and samples and enough else None,
        list(csv.DictReader(metrics.read_text("utf-8").splitlines())) if metrics.is_file() else [],
        Finalists.load(folder).plain() if (folder / FINALISTS_FILE).is_file() else None,
        (records, drift_of(run, records)) if records else None,
    )


def _validation_samples(run: Run, root: Path) -> Samples | None:
    """The run's own if they are still there, or else any of its first source."""
    with suppress(UserError, KeyError):
        return load_chosen(run.result_of(Collected).chosen_samples)[1]
    with suppress(UserError, KeyError, IndexError):
        return stored_split(run.summary.paths[0], "valid", root).load(scored_only=True)
    return None

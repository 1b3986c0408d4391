"""The files that a finished comparison is kept in: one JSON document and one CSV table."""

import csv
import io
from collections.abc import Sequence
from dataclasses import asdict, fields
from pathlib import Path
from typing import Any

from dso_branch.evaluation import statistics
from dso_branch.evaluation.baselines import BASELINES, Rules, parameters_rows
from dso_branch.evaluation.comparison import Row, versions
from dso_branch.evaluation.objective import TIME, Objective
from dso_branch.evaluation.outcome import Outcome
from dso_branch.evaluation.verdict import advise, differing_optima, verdict
from dso_branch.runtime import storage
from dso_branch.solver.advice import KEEP, USE

RESULTS_FILE, TABLE_FILE = "results.json", "results.csv"


def write_results(
    folder: Path, rows: Sequence[Row], rules: Rules, about: dict[str, Any], objective: Objective = TIME
) -> dict[str, Any]:
    """Returns what it wrote. Where the optima differ, no rule is recommended."""
    alone = [name for name, rule in rules.items() if rule.is_formula_alone]
    summary, wrong = statistics.summarise(rows, list(rules), objective, alone), statistics.contradictions(rows)
    for figures, (name, rule) in zip(summary["policies"], rules.items(), strict=True):
        if name not in BASELINES and not any(name in parameters_rows(other) for other in rules):
            figures["rule"] = rule.definition
            figures["verdict"] = differing_optima(wrong, len(rows)) if wrong else verdict(summary, name)
            figures["advice"] = KEEP if wrong else advise(summary, name)[0]
            figures["recommended"] = figures["advice"] == USE
    solves = [
        {"instance": row.instance, "sha256": row.sha256, "seed": row.seed, "policy": name, **asdict(outcome)}
        for row in rows
        for name, outcome in row.outcomes.items()
    ]
    result = {"folder": str(folder), **about, "versions": versions(), **summary, "contradictions": wrong}
    storage.write_document(folder / RESULTS_FILE, "evaluation", result | {"solves": solves})
    storage.write_text(folder / TABLE_FILE, _table(solves))
    return result | {"solves": solves}


def read_results(folder: Path) -> dict[str, Any]:
    return storage.read_document(folder / RESULTS_FILE, "evaluation")


def rows_of(result: dict[str, Any]) -> list[Row]:
    rows = dict[tuple[str, int], Row]()
    for solve in result["solves"]:
        row = rows.setdefault(
            (solve["sha256"], solve["seed"]), Row(solve["instance"], solve["sha256"], solve["seed"], {})
        )
        row.outcomes[solve["policy"]] = Outcome.of_stored(solve)
    return [*rows.values()]


def _table(solves: Sequence[dict[str, Any]]) -> str:
    text = io.StringIO()
    columns = ["instance", "sha256", "seed", "policy", *(field.name for field in fields(Outcome))]
    writer = csv.writer(text, lineterminator="\n")
    writer.writerows([columns, *([_cell(solve[column]) for column in columns] for solve in solves)])
    return text.getvalue()


def _cell(value: object) -> object:
    """A spreadsheet would run text that starts like a formula."""
    if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")):
        return "'" + value
    return f"{value:.10g}" if isinstance(value, float) else value

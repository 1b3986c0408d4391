"""Carries out a comparison, and keeps it in one JSON document and one CSV table."""

import csv
import io
from collections.abc import Sequence
from dataclasses import asdict, fields
from pathlib import Path
from typing import Any

from dso_branch.evaluation import statistics
from dso_branch.evaluation.comparison import Comparison, Row
from dso_branch.evaluation.objective import TIME, Objective
from dso_branch.evaluation.outcome import Outcome
from dso_branch.evaluation.roles import JUDGED, Entrant, Figures, row_named
from dso_branch.evaluation.solving import Case, load_native_code
from dso_branch.evaluation.stored_solves import versions
from dso_branch.evaluation.verdict import judge
from dso_branch.runtime import storage
from dso_branch.solver.advice import USE
from dso_branch.workers.pool import Pool

RESULTS_FILE, TABLE_FILE = "results.json", "results.csv"


def compare(
    folder: Path, cases: Sequence[Case], entrants: Sequence[Entrant], pool: Pool, name: str, objective: Objective
) -> Figures:
    comparison = Comparison(folder, entrants, cases)
    compile_seconds = load_native_code()
    comparison.run(pool)
    return conclude(comparison, name, objective, compile_seconds)


def conclude(comparison: Comparison, name: str, objective: Objective, compile_seconds: float) -> Figures:
    rows = comparison.rows()
    about = {"name": name, "scip": dict(comparison.cases[0].scip), "compile_seconds": compile_seconds}
    about["time_limit"] = comparison.longest_limit
    return write_results(comparison.folder, rows, comparison.entrants, about, objective)


def write_results(
    folder: Path, rows: Sequence[Row], entrants: Sequence[Entrant], about: dict[str, Any], objective: Objective = TIME
) -> Figures:
    """Returns what it wrote."""
    summary = statistics.summarise(rows, entrants, objective)
    wrong = statistics.contradictions(rows)
    for entrant in (entrant for entrant in entrants if entrant.role in JUDGED):
        figures = row_named(summary, entrant.name)
        figures["rule"] = entrant.rule.definition
        figures["advice"], figures["verdict"] = judge(summary, rows, entrant.name)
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

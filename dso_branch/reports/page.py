"""Fills the page's template. Everything but our own charts and MathML is escaped."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import jinja2
from markupsafe import Markup, escape

from dso_branch.evaluation.objective import OBJECTIVES
from dso_branch.evaluation.roles import JUDGED, Figures, Role, row_named, row_of, title
from dso_branch.evaluation.table import cells
from dso_branch.evaluation.verdict import headline
from dso_branch.exports.typesetting import mathml
from dso_branch.reports import approval, charts
from dso_branch.reports.preferences import preference
from dso_branch.runs.drift import Drift
from dso_branch.runs.recorded import Record
from dso_branch.solver import stock
from dso_branch.solver.advice import KEEP, USE
from dso_branch.solver.features.catalogue import known_features
from dso_branch.solver.rule import HINTS, Rule
from dso_branch.tuning.race import Findings, Tried

Plain = Mapping[str, Any]

FEWEST_SAMPLES = 10
"""An accuracy from fewer is not shown."""


def render(
    summary: Plain,
    rule: Rule | None,
    comparisons: Sequence[Plain],
    importances: Mapping[str, float] | None,
    metrics: Sequence[Mapping[str, str]],
    finalists: Plain | None,
    recorded: tuple[Sequence[Record], Drift] | None = None,
) -> str:
    """The `comparisons` that did not include this very rule, such as those from before a tuning, are left out."""
    formula, known = rule and rule.formula, known_features()
    shown, conclusion = _comparisons(summary, rule, comparisons) if rule else ([], None)
    features = [
        {"name": name, "meaning": known[name].meanings[name], "cost": known[name].cost}
        | {"importance": importances[name] if importances else None}
        for name in sorted(
            formula.features if formula else (), key=lambda name: -importances[name] if importances else 0
        )
    ]
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("dso_branch.reports", ""), autoescape=True, trim_blocks=True
    )
    templates.filters["figure"] = lambda value, form: "\N{EN DASH}" if value is None else format(value, form)
    templates.filters["prose"] = lambda text: Markup(re.sub(r"`([^`]*)`", r"<code>\1</code>", str(escape(text))))
    templates.filters["headline"] = headline
    searched = ((summary.get("search") or {}).get("valid_samples") or FEWEST_SAMPLES) >= FEWEST_SAMPLES
    typeset = mathml(formula) if formula else ""
    widest = max(len(re.sub(r"<[^>]*>|&\w+;", "", term)) + term.count("<mo") for term in typeset.split("<wbr>"))
    return templates.get_template("page.html").render(
        summary=summary,
        rule=rule,
        conclusion=conclusion,
        tiles=approval.tiles(shown[0], shown[0]["own"]) if shown and conclusion and conclusion["has_figures"] else [],
        changes=approval.changes(rule) if rule else [],
        branching=preference(formula) if formula else stock.title(stock.selected(rule.parameters if rule else {})),
        hints=[HINTS[hint] for hint in rule.hints] if rule else [],
        groups=approval.groups(summary.get("branched_on", {})),
        ladder=approval.ladder(finalists, summary.get("tuning"), rule),
        typeset=typeset,
        font_size=min(1.25, max(0.7, 105 / max(widest, 1))),
        features=features,
        largest=max([1e-9, *(importances or {}).values()]),
        measured=bool(importances),
        comparisons=shown,
        search_charts=charts.search_charts(metrics, finalists) if searched else [],
        practice_chart=charts.practice_chart((summary.get("practice") or {}).get("curve", ())),
        races=_races(summary),
        time_chart=charts.time_chart(_time_spent(summary)),
        drift=recorded and recorded[1],
        recorded_charts=charts.recorded_charts(recorded[0]) if recorded else [],
        fewest_samples=FEWEST_SAMPLES,
        front=finalists["pareto_front"] if finalists else [],
    )


def _time_spent(summary: Plain) -> list[tuple[str, Plain]]:
    """Two bars for each model that the last race has solved both ways. Without any, there is the default's mean."""
    bars = []
    for pair in summary.get("time_spent", ()):
        bars += [(f"{pair['instance'][-30:]}: SCIP's default", pair["default"]), ("this rule", pair["rule"])]
    first = summary.get("first_solves")
    return bars or ([("SCIP's default, mean", first)] if first and first["solves"] else [])


def _races(summary: Plain) -> dict[str, list[Tried]]:
    races = {"Parameters, with SCIP's own branching": summary.get("parameter_race"), "Rules": summary.get("tuning")}
    tried = {title: Findings.model_validate(race).tried() for title, race in races.items() if race}
    return {title: rows for title, rows in tried.items() if rows}


def _comparisons(summary: Plain, rule: Rule, others: Sequence[Plain]) -> tuple[list[Figures], Plain | None]:
    """The sections on solves, and the conclusion at the top of the page.

    That comes from the comparison with the most solves, and not from the one with the best result. But no evaluation
    puts a rule back in use, so for one that is set aside it is the run's own verdict.
    """
    check = summary.get("check")
    sections = [_section(check, row_named(check, check["row"]))] if check else []
    for comparison in others:
        rows = [row for row in comparison["policies"] if row.get("rule") == rule.definition]
        if rows:
            sections.append(_section(dict(comparison), rows[0]))
    is_set_aside = summary.get("advice") == KEEP
    if not is_set_aside:
        sections.sort(key=lambda section: -section["cases"])
    if not (sections or is_set_aside):
        return [], None
    leading = summary if is_set_aside or "row" in sections[0] else sections[0]["own"]
    return sections, {
        "advice": leading["advice"],
        "verdict": leading["verdict"],
        "recommended": leading["advice"] == USE,
        "is_set_aside": is_set_aside,
        "has_figures": bool(check) or not is_set_aside,
    }


def _section(comparison: Figures, own: Figures) -> Figures:
    labels = {row["name"]: _label(row, own["name"]) for row in comparison["policies"]}
    on_all_cases = [row for row in comparison["policies"] if row["cases"] == comparison["cases"]]
    drawn = {row["name"]: labels[row["name"]] for row in on_all_cases if row["role"] != Role.CEILING}
    default = row_of(comparison, Role.DEFAULT)["name"]
    objective = OBJECTIVES[comparison["objective"]]
    header, *rows = cells(comparison)
    return comparison | {
        "own": own,
        "charts": charts.solve_charts(comparison["solves"], drawn, own["name"], default, objective),
        "header": header,
        "rows": [
            {"label": label, "cells": row[1:], "is_own": name == own["name"]}
            for (name, label), row in zip(labels.items(), rows, strict=True)
        ],
    }


def _label(row: Figures, own: str) -> str:
    if row["name"] == own:
        return "this rule"
    if row["part_of"] != own:
        return f"rule {row['name'][:24]}" if row["role"] in JUDGED or row["part_of"] else title(row["name"])
    has_memory = row["role"] == Role.PARAMETERS_AND_MEMORY
    if row["branching"] in (None, stock.DEFAULT):
        return "with its memory" if has_memory else "its parameters alone"
    return f"with its memory and {row['branching']}" if has_memory else f"its parameters with {row['branching']}"

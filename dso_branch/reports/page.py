"""Fills the page's template. Everything but our own charts and MathML is escaped."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import jinja2
from markupsafe import Markup, escape

from dso_branch.evaluation.baselines import BASELINES, parameters_row, row_without_memory
from dso_branch.evaluation.objective import OBJECTIVES
from dso_branch.evaluation.table import cells
from dso_branch.evaluation.verdict import headline
from dso_branch.exports.typesetting import mathml
from dso_branch.reports import approval, charts
from dso_branch.reports.preferences import preference
from dso_branch.runs.drift import Drift
from dso_branch.runs.recorded import Record
from dso_branch.solver.features.catalogue import known_features
from dso_branch.solver.rule import HINTS, Rule
from dso_branch.solver.stock import DEFAULT, RULES, selected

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
    """Comparisons that did not include this very rule, such as those from before a tuning, are left out."""
    formula, known = rule and rule.formula, known_features()
    shown = [section for comparison in comparisons if rule and (section := _comparison(comparison, rule))]
    # The headline is the comparison with the most solves, and not the one with the best result.
    shown.sort(key=lambda section: -section["cases"])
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
    searched = (summary.get("search") or {}).get("valid_samples", FEWEST_SAMPLES) >= FEWEST_SAMPLES
    typeset = mathml(formula) if formula else ""
    widest = max(len(re.sub(r"<[^>]*>|&\w+;", "", term)) + term.count("<mo") for term in typeset.split("<wbr>"))
    return templates.get_template("page.html").render(
        summary=summary,
        rule=rule,
        tiles=approval.tiles(shown[0], shown[0]["own"]) if shown else [],
        changes=approval.changes(rule) if rule else [],
        branching=preference(formula) if formula else selected(rule.parameters if rule else {}),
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
        time_spent=(spent := _time_spent(summary)),
        time_chart=charts.time_chart(spent),
        drift=recorded and recorded[1],
        recorded_charts=charts.recorded_charts(recorded[0]) if recorded else [],
        fewest_samples=FEWEST_SAMPLES,
        front=finalists["pareto_front"] if finalists else [],
    )


def _time_spent(summary: Plain) -> dict[str, Plain]:
    """The first race of parameters has SCIP's own branching, and the last race ends with the rule."""
    first, last = summary.get("parameter_race") or {}, summary.get("tuning") or {}
    found = {"SCIP's default": first.get("time_before") or summary.get("first_solves")}
    found |= {
        "first parameters": first["time_after"] if first.get("won") else None,
        "this rule": last.get("time_after"),
    }
    return {name: each for name, each in found.items() if each and each["solves"]}


def _comparison(comparison: Plain, rule: Rule) -> dict[str, Any] | None:
    own = next((policy for policy in comparison["policies"] if policy.get("rule") == rule.definition), None)
    if own is None:
        return None
    names = [policy["name"] for policy in comparison["policies"]]
    ours = {parameters_row(own["name"], each): f"its parameters with {each}" for each in RULES}
    ours |= {parameters_row(own["name"], each, True): f"with its memory and {each}" for each in RULES}
    ours |= dict.fromkeys((parameters_row(own["name"]), row_without_memory(own["name"])), "its parameters alone")
    ours |= {own["name"]: "this rule", parameters_row(own["name"], DEFAULT, True): "with its memory"}
    labels = {name: ours.get(name, name if name in BASELINES else f"rule {name[:24]}") for name in names}
    objective = OBJECTIVES[comparison["objective"]]
    drawn = charts.solve_charts(comparison["solves"], labels, own["name"], objective)
    return {**comparison, "own": own, "labels": labels, "charts": drawn, "cells": cells(dict(comparison))}

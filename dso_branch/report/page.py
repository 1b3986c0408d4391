"""Fills the page's template. Everything but our own charts and MathML is escaped."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import jinja2

from dso_branch.evaluation.baselines import BASELINES, parameters_row
from dso_branch.export.typesetting import mathml
from dso_branch.report import charts
from dso_branch.solver.features.catalogue import GROUP_OF
from dso_branch.solver.rule import Rule

Plain = Mapping[str, Any]


def render(
    summary: Plain,
    rule: Rule,
    comparisons: Sequence[Plain],
    importances: Mapping[str, float] | None,
    metrics: Sequence[Mapping[str, str]],
    finalists: Plain | None,
) -> str:
    """Comparisons that did not include this very rule, such as those from before a tuning, are left out."""
    shown = [section for comparison in comparisons if (section := _comparison(comparison, rule))]
    # The headline is the comparison with the most solves, and not the one with the best result.
    shown.sort(key=lambda section: -section["cases"])
    features = [
        {"name": name, "meaning": GROUP_OF[name].meanings[name], "cost": GROUP_OF[name].cost}
        | {"importance": importances[name] if importances else None}
        for name in sorted(
            rule.formula.features if rule.formula else (), key=lambda name: -importances[name] if importances else 0
        )
    ]
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("dso_branch.report", ""), autoescape=True, trim_blocks=True
    )
    templates.filters["figure"] = lambda value, form: "\N{EN DASH}" if value is None else format(value, form)
    typeset = mathml(rule.formula) if rule.formula else ""
    widest = max(len(re.sub(r"<[^>]*>|&\w+;", "", term)) + term.count("<mo") for term in typeset.split("<wbr>"))
    return templates.get_template("page.html").render(
        summary=summary,
        rule=rule,
        typeset=typeset,
        font_size=min(1.25, max(0.7, 105 / max(widest, 1))),
        features=features,
        largest=max([1e-9, *(importances or {}).values()]),
        measured=bool(importances),
        comparisons=shown,
        search_charts=charts.search_charts(metrics, finalists),
        front=finalists["pareto_front"] if finalists else [],
    )


def _comparison(comparison: Plain, rule: Rule) -> dict[str, Any] | None:
    own = next((policy for policy in comparison["policies"] if policy.get("rule") == rule.definition), None)
    if own is None:
        return None
    names = [policy["name"] for policy in comparison["policies"]]
    ours = {own["name"]: "this rule", parameters_row(own["name"]): "its parameters alone"}
    labels = {name: ours.get(name, name if name in BASELINES else f"rule {name[:24]}") for name in names}
    drawn = charts.solve_charts(comparison["solves"], labels, own["name"])
    return {**comparison, "own": own, "labels": labels, "charts": drawn}

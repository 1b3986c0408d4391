"""Summaries as Markdown."""

from collections.abc import Callable, Iterable
from typing import Any

from benchmarks.figures.summaries import deciding, figures, flag_of
from benchmarks.rivals import RIVALS
from benchmarks.solve_time import Solve
from dso_branch.evaluation.verdict import factor_of
from dso_branch.solver.rule import Rule
from dso_branch.solver.stock import DEFAULT, selected

_STOCK, _FORMULA = "With the best stock branching", "The formula over that"


def table_of_whole_rules(runs: dict[str, list[Solve]], rules: Callable[[str], Rule]) -> str:
    """A column that no run has a figure for is left out."""
    rows = []
    for name, own in runs.items():
        found, rule = figures(name, own), rules(name)
        whole, default = deciding(found["rule"]), found[DEFAULT]
        before = {"gap": "gap {value:.2%}", "integral": "integral {value:.0f}", None: "{seconds:.1f} s"}
        unsolved = [unsolved_note(each) * ("aim" not in default) for each in (default, found["rule"])]
        row = {"Run": name, "Cases": str(default["cases"])}
        row["SCIP's defaults"] = before[flag_of(name, "--objective")].format(**deciding(default)) + unsolved[0]
        row["Whole rule"] = f"**{factor_cell(whole)}**{unsolved[1]}" if rule.acts else "**nothing beat the defaults**"
        parts = whole.get("parts", {})
        row[_STOCK] = row[_FORMULA] = ""
        if "stock" in parts:
            branching = found[parts["stock"]]["branching"]
            branching = selected(rule.parameters) if branching == DEFAULT else branching
            row[_STOCK] = f"{factor_of(deciding(found[parts['stock']])):.2f}, {branching}"
            row[_FORMULA] = factor_cell(parts["formula"])
        row["The memory's part"] = factor_cell(parts["memory"]) if "memory" in parts else ""
        row["Tokens"] = str(len(rule.formula)) if rule.formula else "none"
        rows.append(row | {each: f"{factor_of(deciding(found[each])):.2f}" if each in found else "" for each in RIVALS})
    header = [column for column in rows[0] if any(row[column] for row in rows)]
    return markdown(header, [[row[column] for column in header] for row in rows])


def markdown(header: list[str], rows: list[list[str]]) -> str:
    return "".join(f"| {' | '.join(row)} |\n" for row in [header, ["---"] * len(header), *rows]) if rows else ""


def not_run(names: Iterable[str], solves: dict[str, list[Solve]]) -> str:
    missing = ", ".join(name for name in names if name not in solves)
    return f"\n**Not run:** {missing}.\n" if missing else ""


def speedup_cell(own: dict[str, Any]) -> str:
    return factor_cell(own) + unsolved_note(own) * (own["name"] != "root")


def factor_cell(own: dict[str, Any]) -> str:
    return f"{own.get('factor') or own['speedup']:.2f}{_interval(own)}"


def _interval(own: dict[str, Any]) -> str:
    return " ({:.2f} to {:.2f})".format(*own["ci95"]) if own["ci95"] else ""


def unsolved_note(own: dict[str, Any]) -> str:
    return f", {own['cases'] - own['solved']} unsolved" * (own["solved"] < own["cases"])

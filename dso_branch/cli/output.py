"""Results as text for people, or as JSON."""

import json
import shlex
from collections.abc import Callable, Sequence
from typing import Any

Result = dict[str, Any]


def show(result: Result, as_json: bool, describe: Callable[[Result], str]) -> None:
    print(json.dumps(result, indent=2, allow_nan=False) if as_json else describe(result))


def table(header: Sequence[str], rows: Sequence[Sequence[object]], left: int = 1) -> str:
    """Aligned columns, of which the first `left` are flush left."""
    cells = [[str(cell) for cell in row] for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    lines = (
        "  ".join(cell.ljust(widths[i]) if i < left else cell.rjust(widths[i]) for i, cell in enumerate(row))
        for row in cells
    )
    return "\n".join(line.rstrip() for line in lines)


def generated(result: Result) -> str:
    return f"Wrote {len(result['files'])} models to {result['out']}."


def collected(result: Result) -> str:
    columns = ("folder", "samples", "wanted", "solves", "dropped")
    return table(("split", *columns), [(name, *(of[c] for c in columns)) for name, of in result["splits"].items()], 2)


def accuracies(result: Result) -> str:
    rows = {"formula": result} | result["baselines"]
    if "ensemble" in result:
        rows = {f"vote of {result['ensemble']['formulas']}": result["ensemble"]} | rows
    cells = [(name, f"{row['top1']:.1%}", f"{row['top5']:.1%}") for name, row in rows.items()]
    return table((f"{result['samples']} test samples", "top-1", "top-5"), cells) + "\n" + result["verdict"]


def tested(result: Result) -> str:
    return f"Formula: {result['formula']}\n\n{accuracies(result)}"


def trained(result: Result) -> str:
    parts = [f"Formula: {result['formula']}"]
    for instance, measured in result["results"].items():
        parts.append(f"On {instance}:\n{accuracies(measured['test'])}")
        rows = [(t["instance"], *_effort(t["default"]), *_effort(t["rule"])) for t in measured["trials"]]
        solves = table(("unseen instance", "SCIP's default", "nodes", "with the rule", "nodes"), rows) + "\n"
        parts.append(solves * bool(rows) + measured["verdict"])
    parts.append(f"Use it: dso-branch solve MODEL --rule {shlex.quote(result['run'])}")
    return "\n\n".join(parts)


def _effort(outcome: Result) -> tuple[str, int]:
    status = "" if outcome["status"] == "optimal" else f" ({outcome['status']})"
    return f"{outcome['seconds']:.2f} s{status}", outcome["nodes"]


def solved(result: Result) -> str:
    objective = "none found" if result["objective"] is None else f"{result['objective']:.12g}"
    lines = [f"status      {result['status']}", f"objective   {objective}", f"nodes       {result['nodes']}"]
    lines.append(f"seconds     {result['seconds']:.2f}")
    if result["formula"] is not None:
        cost = f"in {result['rule_seconds']:.4f} s" if result["rule_calls"] else "(the rule was never called)"
        lines.append(f"rule calls  {result['rule_calls']} {cost}")
    return "\n".join(lines)


def features(result: Result) -> str:
    columns = ("index", "name", "group", "cost", "meaning")
    return table(columns, [[feature[column] for column in columns] for feature in result["features"]], len(columns))

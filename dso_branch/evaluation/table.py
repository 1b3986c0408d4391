"""A comparison's figures as the cells of a table, for the terminal and the report alike."""

from dso_branch.evaluation.roles import Figures, Role, title
from dso_branch.evaluation.verdict import aim_text, timed
from dso_branch.runtime.progress import figure


def cells(summary: Figures) -> list[list[str]]:
    """The header, and a row for each policy."""
    rows = [_row(summary, own) for own in summary["policies"]]
    return [list(rows[0]), *(list(row.values()) for row in rows)]


def _row(summary: Figures, own: Figures) -> dict[str, str]:
    def interval(ends: list[float] | None) -> str:
        return "{:.2f} to {:.2f}".format(*ends) if ends and own["role"] != Role.DEFAULT else "-"

    row, solved = {"policy": title(own["name"])}, f"{own['solved']}/{summary['cases']}"
    if aim := own.get("aim"):
        row |= {summary["objective"]: aim_text(summary, aim["value"]), "factor": figure(aim["factor"], ".2f")}
        row |= {"95% interval": interval(aim["ci95"]), "best objective": figure(own["best_objective"], ".8g")}
        return row | {"seconds": figure(own["seconds"], ".2f"), "solved": solved}
    known = timed(summary, own)
    row |= {"seconds": figure(own["seconds"], ".2f"), "speed-up": figure(own["speedup"] if known else None, ".2f")}
    row |= {"95% interval": interval(own["ci95"] if known else None), "total": figure(own["total_seconds"], ".1f")}
    row |= {"nodes": figure(own["nodes"], ".0f"), "fair nodes": figure(own["fair_nodes"], ".0f")}
    row |= {"solved": solved, "wins": str(own["wins"])}
    if summary["unsolved"]:
        row |= {"gap": figure(own["gap"], ".1%"), "integral": figure(own["primal_dual_integral"], ".0f")}
    return row

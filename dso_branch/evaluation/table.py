"""A comparison's figures as the cells of a table, for the terminal and the report alike."""

from dso_branch.evaluation.roles import Figures, Role, title
from dso_branch.evaluation.verdict import aim_text, at_least, timed
from dso_branch.runtime.progress import figure


def cells(summary: Figures) -> list[list[str]]:
    """The header, and a row for each policy."""
    rows = [_row(summary, own) for own in summary["policies"]]
    return [list(rows[0]), *(list(row.values()) for row in rows)]


def _row(summary: Figures, own: Figures) -> dict[str, str]:
    def interval(ends: list[float] | None) -> str:
        return "{:.2f} to {:.2f}".format(*ends) if ends and own["role"] != Role.DEFAULT else "-"

    row = {"policy": title(own["name"])}
    solved = f"{own['solved']}/{own['cases']}" + f" ({own['capped']} stopped)" * bool(own["capped"])
    if aim := own.get("aim"):
        row |= {summary["objective"]: aim_text(summary, aim["value"]), "factor": figure(aim["factor"], ".2f")}
        row |= {"95% interval": interval(aim["ci95"]), "best objective": figure(own["best_objective"], ".8g")}
        return row | {"seconds": figure(own["seconds"], ".2f"), "solved": solved}
    known = timed(summary, own)
    more_time = ">" * bool(own["capped"])
    more_gain = "" if own["role"] == Role.DEFAULT else at_least(summary, ">")
    row["seconds"] = more_time + figure(own["seconds"], ".2f")
    row["speed-up"] = more_gain + figure(own["speedup"] if known else None, ".2f")
    row["95% interval"] = interval(own["ci95"] if known else None)
    row["total"] = more_time + figure(own["total_seconds"], ".1f")
    row |= {"nodes": figure(own["nodes"], ".0f"), "fair nodes": figure(own["fair_nodes"], ".0f")}
    row |= {"solved": solved, "wins": str(own["wins"])}
    if summary["unsolved"]:
        row |= {"gap": figure(own["gap"], ".1%"), "integral": figure(own["primal_dual_integral"], ".0f")}
    return row

"""Where a solve's time went, by SCIP's own statistics."""

import json
import re
import tempfile
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pyscipopt

from dso_branch.solver import parameters, scip
from dso_branch.solver.features.past import HEURISTIC
from dso_branch.solver.plugins import watching

Profile = dict[str, float]
"""Seconds by part: `total`, `presolving`, `lp`, `conflict`, `propagating`, `symmetry`, `separating`, `heuristics`,
`memory` and `branching`, and by single plugin, as in `heuristics/rens`. `restarts` and each `branched on/GROUP` are
counts."""

BRANCHED_ON = "branched on/"
_MOST_GROUPS = 20


def profile_of(model: pyscipopt.Model) -> Profile:
    """After a solve, finished or not. SCIP leaves out the tables of stages that it has not reached.

    It writes the model's name without escaping it, so that must be a plain one.
    """
    with tempfile.TemporaryDirectory() as folder:
        model.writeStatisticsJson(str(path := Path(folder, "statistics.json")))
        tables = json.loads(path.read_text("utf-8", "replace"), strict=False)

    def rows(table: str) -> Mapping[str, Any]:
        return tables.get(table, {}).get("plugins", {})

    # The watcher's time is spent waiting for the other trees of a shared root.
    waited = tables.get("branchrules", {}).get("plugins", {}).pop(watching.NAME, {}).get("time", 0)
    found = {
        "total": model.getSolvingTime() - waited,
        "presolving": model.getPresolvingTime(),
        "restarts": max(scip.function("getNRuns")(scip.address(model)) - 1, 0),
        "lp": sum(tables.get("lp", {}).get(f"{kind}_lp", {}).get("time", 0) for kind in ("primal", "dual", "barrier")),
        "conflict": sum(value for name, value in tables.get("conflict", {}).items() if name.endswith("_time")),
    }
    for part, table, column, switch in (
        ("heuristics", "heuristics", "time", "freq"),
        ("separating", "separator", "exec_time", "freq"),
        ("branching", "branchrules", "time", "priority"),
    ):
        seconds = {f"{part}/{name}": row.get(column, 0) for name, row in rows(table).items()}
        found[part] = sum(seconds.values())
        found |= {
            name: value for name, value in seconds.items() if value and f"{name}/{switch}" in parameters.defaults()
        }
    found["memory"] = rows("heuristics").get(HEURISTIC.decode(), {}).get("time", 0)
    found["heuristics"] -= found["memory"]
    found["separating"] += sum(row.get("separation_time", 0) for row in rows("constiming").values())
    found["propagating"] = sum(
        row.get("propagation_time", 0) for table in ("propagator", "constiming") for row in rows(table).values()
    )
    found["symmetry"] = rows("propagator").get("symmetry", {}).get("total_time", 0)
    return {name: round(value, 4) for name, value in found.items()} | _branchings(model)


def _branchings(model: pyscipopt.Model) -> Profile:
    """By group of variables: those with the same type and the same name up to its indices, with or without a cost."""
    if model.getNTotalNodes() < 2:
        return {}
    made = [
        (variable, count)
        for variable in model.getVars(transformed=True)
        if (count := variable.getNBranchings(scip.DOWN) + variable.getNBranchings(scip.UP))
    ]
    # Indices need not be numbers, as in open_Berlin. Names may also tell nothing.
    for stem in (r"[^\d\[(#]*", r"[^\W\d_]*", ""):
        groups = Counter[str]()
        for variable, count in made:
            name = re.findall(stem, variable.name.removeprefix("t_"))[0].strip("_ ")[:40]
            kind = f"{variable.vtype().lower()}, {'with a' if variable.getObj() else 'no'} cost"
            groups[BRANCHED_ON + (f"{name}… ({kind})" if name else kind)] += count
        if len(groups) <= _MOST_GROUPS:
            break
    return dict(groups)

"""A run's stored solves, summarised as the product summarises a comparison."""

import re
from typing import Any

from benchmarks import series
from benchmarks.rivals import RIVALS
from benchmarks.solve_time import RUNS, Solve
from dso_branch import upgrade
from dso_branch.evaluation.comparison import Row
from dso_branch.evaluation.objective import OBJECTIVES
from dso_branch.evaluation.outcome import Outcome
from dso_branch.evaluation.roles import Entrant, Role
from dso_branch.evaluation.statistics import summarise
from dso_branch.solver.stock import DEFAULT

Figures = dict[str, dict[str, Any]]
"""By policy. A family's own rule is "rule"."""


def figures(run: str, solves: list[Solve]) -> Figures:
    cases: dict[tuple[str, str], dict[str, Outcome]] = {}
    for solve in solves:
        gap, best = (float(solve[column]) if solve[column] else None for column in ("gap", "objective"))
        integral = float(solve.get("primal_dual_integral") or 0)
        outcome = Outcome(
            solve["status"], float(solve["seconds"]), best, None, gap, integral, nodes=int(solve["nodes"])
        )
        name = re.sub(rf"^({run}|{run.split('-')[0]})(?=,|$)", "rule", solve["policy"])
        cases.setdefault((solve["instance"], solve["seed"]), {})[name] = outcome
    rows = [Row(instance, instance, int(seed), outcomes) for (instance, seed), outcomes in cases.items()]
    objective, found = OBJECTIVES[flag_of(run, "--objective") or "time"], {}
    # The rivals have solved only the first cases.
    for names in (*([DEFAULT, rival] for rival in RIVALS), [name for name in rows[0].outcomes if name not in RIVALS]):
        if whole := [row for row in rows if row.outcomes.keys() >= {*names}]:
            roles = upgrade.roles(names, judged=["rule"])  # the tables have only the rows' names
            entrants = [Entrant(name, Role(row.pop("role")), **row) for name, row in zip(names, roles, strict=True)]
            summary = summarise(whole, entrants, objective)
            found |= {each["name"]: each for each in summary["policies"]}
    return found


def against(solves: list[Solve], rival: str, policy: str = "rule") -> Figures:
    names = {rival: DEFAULT, policy: "rule"}
    return figures("", [solve | {"policy": names[solve["policy"]]} for solve in solves if solve["policy"] in names])


def deciding(own: dict[str, Any]) -> dict[str, Any]:
    return own.get("aim", own)


def flag_of(run: str, flag: str) -> str | None:
    words = RUNS.get(run) or series.SERIES.get(run, "").split()
    return words[words.index(flag) + 1] if flag in words else None

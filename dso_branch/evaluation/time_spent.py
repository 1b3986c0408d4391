"""Where the time of several solves went, in the few parts that a user acts on."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from dso_branch.evaluation.solving import Solve
from dso_branch.solver.profile import BRANCHED_ON

_DEAREST = 3
_PARTS = {
    "branching": "branching",
    "lp": "lp",
    "separation": "separating",
    "heuristics": "heuristics",
    "presolving": "presolving",
}
"""Each with its name in a profile."""


def branched_on(solves: Sequence[Solve]) -> dict[str, float]:
    """The share of the branchings that went to each group of variables, the largest first."""
    counts = Counter[str]()
    for solve in solves:
        counts.update({name: count for name, count in (solve.profile or {}).items() if name.startswith(BRANCHED_ON)})
    return {name.removeprefix(BRANCHED_ON): count / counts.total() for name, count in counts.most_common()}


def where_time_goes(solves: Sequence[Solve]) -> dict[str, Any]:
    """The mean time, and shares of it that add up to 1."""
    seconds = Counter[str]()
    for solve in solves:
        seconds.update(solve.profile or {})
    seconds["heuristics"] += seconds["memory"]
    # SCIP's clocks overlap a little: an LP that a separator solves counts for both.
    total = max(seconds["total"], sum(seconds[name] for name in _PARTS.values()), 1e-9)
    shares = {part: seconds[name] / total for part, name in _PARTS.items()}

    def dearest(section: str) -> dict[str, float]:
        own = [(name.partition("/"), value / total) for name, value in seconds.most_common()]
        return dict([(name, share) for (of, _, name), share in own if of == section and name][:_DEAREST])

    return {
        "solves": len(solves),
        "finished": sum(solve.outcome.finished for solve in solves),
        "seconds": sum(solve.outcome.seconds for solve in solves) / max(len(solves), 1),
        "shares": shares | {"other": max(1 - sum(shares.values()), 0.0)},
        "dearest_heuristics": dearest("heuristics"),
        "dearest_separators": dearest("separating"),
    }

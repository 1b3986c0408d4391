"""The changes to SCIP's parameters that a profile suggests, each with the share of the time that it could save."""

from collections.abc import Iterator, Mapping

from dso_branch.solver import presets, stock
from dso_branch.solver.parameters import Parameters, Value
from dso_branch.solver.profile import Profile
from dso_branch.tuning.switches import SWITCHES

Edit = Mapping[str, Value | None]
"""None goes back to SCIP's default."""
Edits = Iterator[tuple[Edit, float]]

SLIGHT = 0.03
"""An edit with a smaller share is not tried."""
_DEAREST = 3
"""So many heuristics, and as many separators, are switched off singly."""
_NO_RESTARTS = {"presolving/maxrestarts": 0}
_RELPSCOST = "branching/relpscost/"


def edits(carried: Parameters, profile: Profile, stock_branches: bool, at_limit: bool) -> Edits:
    """Where solves are compared `at_limit`, the user's, more work on solutions or on the bound may pay too."""
    shares = _Shares({name: value / max(profile.get("total", 0.0), 1e-9) for name, value in profile.items()})
    yield from _savings(carried, shares)
    yield from _lp_and_nodes(carried, shares)
    if stock_branches:
        yield from _branching(carried, shares)
    if at_limit and profile.get("unfinished"):
        yield {"heuristics": "aggressive"}, 0.4
        yield {"separating": "aggressive"}, 0.15
    yield presets.emphasis("easycip"), 0.5 * (shares["heuristics"] + shares["separating"]) + shares["presolving"]
    yield presets.emphasis("hardlp"), 0.3 * (shares["heuristics"] + shares["separating"] + shares["branching"])
    yield presets.emphasis("feasibility"), 0.2 * bool(profile.get("unfinished"))

    # A change that won among others, or before a formula came, may be a loss by now.
    yield _cleared(carried, _RELPSCOST), min(shares["branching/relpscost"], 0.1)
    for name in (name for name in carried if not name.startswith(_RELPSCOST)):
        yield {name: None}, 0.1


class _Shares(dict[str, float]):
    def __missing__(self, part: str) -> float:
        return 0.0


def _cleared(carried: Parameters, prefix: str) -> Edit:
    return {name: None for name in carried if name.startswith(prefix)}


def _savings(carried: Parameters, shares: _Shares) -> Edits:
    heuristics, separating, presolving = shares["heuristics"], shares["separating"], shares["presolving"]
    # Cuts cost more than their separation: they make every later LP larger.
    rows = min(0.5 * (shares["lp"] + shares["branching/relpscost"]), 10 * separating)
    restarts = 0.3 * bool(shares["restarts"])

    # Savings can hide each other. Without cuts alone, say, the heuristics' sub-problems may grow.
    if "separating" not in carried and heuristics and separating:
        lean: Edit = {"heuristics": carried.get("heuristics", "fast"), **_NO_RESTARTS}
        yield {**lean, "separating": "off"}, heuristics + separating + rows + restarts
    yield {"heuristics": "fast"}, 0.9 * heuristics
    yield {"heuristics": "off"}, heuristics * (1 if "heuristics" in carried else 0.5)
    yield {"separating": "off"}, separating + rows
    yield {"separating": "fast"}, 0.5 * separating
    yield {"separating/maxroundsroot": 5}, 0.5 * (separating + rows)
    yield {"separating/maxrounds": 0}, 0.5 * (separating + rows)
    for part in ("heuristics", "separating"):
        plugins = sorted((name for name in shares if name.startswith(f"{part}/")), key=shares.__getitem__, reverse=True)
        for name in plugins[:_DEAREST]:
            saved_by_fewer_rows = rows / separating if part == "separating" and separating else 0
            yield {f"{name}/freq": -1}, shares[name] * (1 + saved_by_fewer_rows)
    yield _NO_RESTARTS, restarts
    yield {"presolving": "fast"}, presolving + SLIGHT
    yield {"presolving": "off"}, presolving - 0.1
    yield {"conflict/enable": False}, 2 * shares["conflict"] + SLIGHT
    # Both also cost time elsewhere: the bounds that they change make the LP solver start afresh.
    propagation = 2 * (shares["propagating"] + shares["conflict"]) + 0.1 * shares["tree"]
    yield {"propagating/maxrounds": 0, "conflict/enable": False}, propagation
    yield {"misc/usesymmetry": 0}, 2 * shares["symmetry"]


def _lp_and_nodes(carried: Parameters, shares: _Shares) -> Edits:
    for pricing, weight in (("q", 0.3), ("d", 0.2), ("s", 0.1)):
        yield {"lp/pricing": pricing}, weight * (shares["lp"] + shares["branching/relpscost"])
    others = {name: None for name in carried if name.endswith("/stdpriority")}
    for selector, weight in (("dfs", 0.15), ("bfs", 0.1)):
        yield {**others, **SWITCHES["node selection"][selector]}, weight * shares["tree"]
    for child in "pl":  # by pseudocosts, and by the LP value
        yield {"nodeselection/childsel": child}, 0.07 * shares["tree"]


def _branching(carried: Parameters, shares: _Shares) -> Edits:
    strong, tree, usual = shares["branching/relpscost"], shares["tree"], _cleared(carried, _RELPSCOST)
    yield {**usual, **stock.RULES[stock.LIGHT]}, 0.8 * strong
    # A race of long solves has time for few changes. These three spare the root and the first nodes, and keep the cuts.
    if "separating" not in carried and strong:
        saved = 0.8 * strong + 0.5 * shares["separating"] + 0.3 * bool(shares["restarts"])
        yield {**usual, **stock.RULES[stock.LIGHT], "separating": "fast", **_NO_RESTARTS}, saved
    yield {**usual, f"{_RELPSCOST}maxreliable": 1.0}, 0.5 * strong
    yield {**usual, f"{_RELPSCOST}minreliable": 0.0, f"{_RELPSCOST}maxreliable": 0.0}, 0.4 * strong
    yield {f"{_RELPSCOST}dynamiclookahead": True}, 0.25 * strong
    yield {f"{_RELPSCOST}filtercandssym": True}, min(0.25 * strong, 10 * shares["symmetry"])
    yield {"branching/treemodel/enable": True}, 0.1 * tree * bool(strong)
    yield {"branching/collectancpscost": True}, 0.1 * tree
    for child in "ud":
        yield {"nodeselection/childsel": child}, 0.12 * tree
    yield presets.emphasis("optimality"), 0.5 * (tree - 0.9)

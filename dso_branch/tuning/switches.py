"""The few choices among SCIP's parameters that decide most of a solve's time. A setting has a level for each."""

from collections import ChainMap
from collections.abc import Mapping
from functools import cache

from dso_branch.solver import parameters, presets, stock
from dso_branch.solver.parameters import Parameters, Value

_FIRST = 1_000_000
"""The priority of a chosen node selector."""

SWITCHES: dict[str, dict[str, Parameters]] = {
    "heuristics": {"fast": {"heuristics": "fast"}, "off": {"heuristics": "off"}},
    "cuts": {"fast": {"separating": "fast"}, "off": {"separating": "off"}},
    "cuts at the root": {"few": {"separating/maxroundsroot": 5}},
    "cuts in the tree": {"off": {"separating/maxrounds": 0}},
    "presolving": {"fast": {"presolving": "fast"}, "off": {"presolving": "off"}},
    "restarts": {"off": {"presolving/maxrestarts": 0}},
    "symmetry": {"off": {"misc/usesymmetry": 0}},
    "conflicts": {"off": {"conflict/enable": False}},
    "propagation": {"off": {"propagating/maxrounds": 0}},
    "branching": {name: stock.RULES[name] for name in (stock.LIGHT, stock.PSCOST)},
    "pricing": {"quickstart": {"lp/pricing": "q"}, "devex": {"lp/pricing": "d"}},
    "node selection": {name: {f"nodeselection/{name}/stdpriority": _FIRST} for name in ("dfs", "bfs")},
}
"""Each with its levels beside SCIP's default."""

Setting = frozenset[tuple[str, str]]
"""Each switch that is not at SCIP's default, with its level."""


@cache
def parameters_of(setting: Setting) -> Parameters:
    return tidied({name: value for switch, level in sorted(setting) for name, value in SWITCHES[switch][level].items()})


def levels_in(carried: Parameters) -> Setting:
    return Setting(
        (switch, level)
        for switch, levels in SWITCHES.items()
        for level, its_parameters in levels.items()
        if its_parameters.items() <= carried.items()
    )


def setting_of(carried: Parameters) -> Setting | None:
    """None if they hold more than switches."""
    setting = levels_in(carried)
    return setting if parameters_of(setting) == carried else None


def with_levels(levels: Mapping[str, str | None]) -> Setting:
    """Without the switches that have no level, and those that another makes idle."""
    asked_for = Setting((switch, level) for switch, level in levels.items() if level)
    return levels_in(parameters_of(asked_for))


def tidied(carried: dict[str, Value]) -> Parameters:
    """Without what a preset or SCIP's default has already, or a section that is switched off makes idle."""
    carried = stock.without_idle_limits(carried)
    named = {name: carried[name] for name in presets.PRESETS if name in carried}
    given = ChainMap(presets.expanded(named), parameters.defaults())  # type: ignore[arg-type]
    singles = (name for name in sorted(carried.keys() - named) if carried[name] != given[name])
    return named | {name: carried[name] for name in singles if named.get(name.partition("/")[0]) != "off"}

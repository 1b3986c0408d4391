"""The few choices that decide most of a solve's time: among SCIP's parameters, and the memory's hints."""

from collections import ChainMap
from collections.abc import Iterable, Mapping
from functools import cache

from dso_branch.solver import parameters, presets, stock
from dso_branch.solver.parameters import Parameters, Value
from dso_branch.solver.rule import HINTS, Hint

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
"""Each switch that is not at SCIP's default, with its level. A hint is a switch whose only level is `ON`."""
ON = "on"
SCREENED_HINTS = tuple(hint for hint in HINTS if hint != "shift")
"""The shift pays on the rare hard window, which a few solves would miss. So only a race can take it away."""


@cache
def parameters_of(setting: Setting) -> Parameters:
    levels = [SWITCHES[switch][level] for switch, level in sorted(setting) if switch in SWITCHES]
    return tidied({name: value for level in levels for name, value in level.items()})


def hints_of(setting: Setting) -> tuple[Hint, ...]:
    return tuple(hint for hint in HINTS if (hint, ON) in setting)


def levels_in(carried: Parameters) -> Setting:
    return Setting(
        (switch, level)
        for switch, levels in SWITCHES.items()
        for level, its_parameters in levels.items()
        if its_parameters.items() <= carried.items()
    )


def setting_of(carried: Parameters, hints: Iterable[str] = ()) -> Setting | None:
    """None if the parameters hold more than switches."""
    setting = levels_in(carried) | {(hint, ON) for hint in hints if hint in SCREENED_HINTS}
    return setting if parameters_of(setting) == carried else None


def with_levels(levels: Mapping[str, str | None]) -> Setting:
    """Without the switches that have no level, and those that another makes idle."""
    asked_for = Setting((switch, level) for switch, level in levels.items() if level)
    return levels_in(parameters_of(asked_for)) | {(hint, ON) for hint in hints_of(asked_for)}


def tidied(carried: dict[str, Value]) -> Parameters:
    """Without what a preset or SCIP's default has already, or a section that is switched off makes idle."""
    carried = stock.without_idle_limits(carried)
    named = {name: carried[name] for name in presets.PRESETS if name in carried}
    given = ChainMap(presets.expanded(named), parameters.defaults())  # type: ignore[arg-type]
    singles = (name for name in sorted(carried.keys() - named) if carried[name] != given[name])
    return named | {name: carried[name] for name in singles if named.get(name.partition("/")[0]) != "off"}

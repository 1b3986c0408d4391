"""The few choices among SCIP's parameters that decide most of a solve's time. A setting has a level for each."""

from collections.abc import Mapping

from dso_branch.solver import stock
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

Setting = Mapping[str, str]
"""The level of each switch that is not at SCIP's default."""


def parameters_of(setting: Setting) -> dict[str, Value]:
    return {name: value for switch, level in setting.items() for name, value in SWITCHES[switch][level].items()}

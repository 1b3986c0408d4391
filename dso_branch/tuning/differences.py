"""In words, all that one rule does otherwise than another, so that no gain is credited to a part of it."""

import re
from collections.abc import Iterator

from dso_branch.solver.parameters import Parameters
from dso_branch.solver.rule import HINTS, Rule
from dso_branch.tuning.switches import SWITCHES, levels_in

_PLUGINS = {"heuristics": "heuristic", "separating": "separator"}


def differences(old: Rule, new: Rule) -> str:
    return ", ".join(_differences(old, new))


def _differences(old: Rule, new: Rule) -> Iterator[str]:
    if new.formula != old.formula:
        yield f"the formula {new.formula}" if new.formula else "no formula"
    if new.formula:
        yield from (f"{name} = {value}" for name, value in new.deployment if value != getattr(old.deployment, name))
    yield from (HINTS[hint] for hint in new.hints if hint not in old.hints)
    yield from (f"without {HINTS[hint]}" for hint in old.hints if hint not in new.hints)
    yield from _of_parameters(old.parameters, new.parameters)


def _of_parameters(old: Parameters, new: Parameters) -> Iterator[str]:
    """By switches, as far as those go."""
    old_levels, new_levels = dict(levels_in(old)), dict(levels_in(new))
    old, new = _beside_switches(old), _beside_switches(new)
    for switch, levels in SWITCHES.items():
        is_set_otherwise = any(level.keys() & new.keys() for level in levels.values())
        if old_levels.get(switch) != new_levels.get(switch) and (switch in new_levels or not is_set_otherwise):
            yield f"{switch}: {new_levels.get(switch, 'default')}"

    for name in {**old, **new}:
        if old.get(name) == new.get(name):
            continue
        value = new.get(name, "default")
        plugin = re.fullmatch(r"(heuristics|separating)/(\w+)/freq", name)
        if plugin and value in (-1, "default"):
            yield f"{_PLUGINS[plugin[1]]} {plugin[2]}: {'off' if value == -1 else value}"
        else:
            yield f"{name} = {value}"


def _beside_switches(carried: Parameters) -> Parameters:
    taken = {name for switch, level in levels_in(carried) for name in SWITCHES[switch][level]}
    return {name: value for name, value in carried.items() if name not in taken}

"""The changes to SCIP's parameters that are worth a race, given where the time goes."""

from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

from dso_branch.evaluation.baselines import LIGHT
from dso_branch.solver import parameters, presets
from dso_branch.solver.parameters import Parameters, Value
from dso_branch.solver.profile import Profile

_DEAREST = 3
"""So many heuristics, and as many separators, are switched off singly."""
_SLIGHT = 0.03
_NO_RESTARTS = {"presolving/maxrestarts": 0}
_RELPSCOST = "branching/relpscost/"

Edit = Mapping[str, Value | None]
"""None goes back to SCIP's default."""

_MORE_WORK: list[tuple[Edit, float]] = [({"heuristics": "aggressive"}, 0.4), ({"separating": "aggressive"}, 0.15)]


class Change(NamedTuple):
    name: str
    parameters: Parameters
    """All that a rule carries once the change is made."""
    share: float
    """Of the time, the part that it could save."""


def changes(carried: Parameters, profile: Profile, keep: Collection[str], stopped: bool = False) -> list[Change]:
    """`profile` is of solves under `carried`. No change touches the parameters in `keep`, which the user has set.

    Where solves are `stopped` at the user's limit, more work on solutions or on the bound may pay too.
    """

    def effect(of: Parameters) -> frozenset[tuple[str, Value]]:
        return frozenset(item for item in presets.expanded(of).items() if item[0] not in keep)

    found, seen = [], {effect(carried)}
    for edit, share in [*_edits(carried, profile), *_MORE_WORK * stopped]:
        edit = {name: value for name, value in edit.items() if name not in keep}
        edited = _tidied({name: value for name, value in {**carried, **edit}.items() if value is not None})
        if share >= _SLIGHT and effect(edited) not in seen:
            seen.add(effect(edited))
            name = ", ".join(f"{name} = {'default' if value is None else value}" for name, value in edit.items())
            found.append(Change(name, edited, min(share, 0.9)))
    return found


def _edits(carried: Parameters, profile: Profile) -> Iterator[tuple[Edit, float]]:
    def share(part: str) -> float:
        return profile.get(part, 0.0) / max(profile.get("total", 0.0), 1e-9)

    heuristics, separating, presolving = map(share, ("heuristics", "separating", "presolving"))
    strong = share("branching/relpscost")
    # Cuts cost more than their separation: they make every later LP larger.
    rows = min(0.5 * (share("lp") + strong), 10 * separating)
    restarts = 0.3 * bool(profile.get("restarts"))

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
        plugins = sorted((name for name in profile if name.startswith(f"{part}/")), key=share, reverse=True)
        for name in plugins[:_DEAREST]:
            yield {f"{name}/freq": -1}, share(name) * (1 + rows / separating if part == "separating" else 1)
    yield _NO_RESTARTS, restarts
    yield {"presolving": "fast"}, presolving + _SLIGHT
    yield {"presolving": "off"}, presolving - 0.1
    yield {"conflict/enable": False}, 2 * share("conflict") + _SLIGHT
    usual: Edit = {name: None for name in carried if name.startswith(_RELPSCOST)}
    yield {**usual, **LIGHT}, 0.8 * strong
    yield {**usual, f"{_RELPSCOST}maxreliable": 1.0}, 0.5 * strong
    yield {**usual, f"{_RELPSCOST}minreliable": 0.0, f"{_RELPSCOST}maxreliable": 0.0}, 0.4 * strong

    # A change that won among others, or before a formula came, may be a loss by now.
    yield usual, min(strong, 0.1)
    for name in (name for name in carried if name not in usual):
        yield {name: None}, 0.1


def _tidied(carried: dict[str, Value]) -> Parameters:
    """Without what a preset or SCIP's default has already, or a section that is switched off makes idle."""
    named = {name: carried[name] for name in presets.PRESETS if name in carried}
    given = {**parameters.defaults(), **presets.expanded(named)}
    singles = (name for name in sorted(carried.keys() - named) if carried[name] != given[name])
    return named | {name: carried[name] for name in singles if named.get(name.partition("/")[0]) != "off"}

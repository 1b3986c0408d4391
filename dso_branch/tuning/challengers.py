"""The rules that are worth a race against an incumbent, given where its time goes. Each idea is one generator."""

from collections import ChainMap
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from dso_branch.evaluation.baselines import LIGHT
from dso_branch.formula.evaluation import evaluate
from dso_branch.formula.expression import Formula, constant
from dso_branch.solver import parameters, presets
from dso_branch.solver.parameters import Parameters, Value
from dso_branch.solver.profile import Profile
from dso_branch.solver.rule import Rule
from dso_branch.tuning.race import Challenger

_DEAREST = 3
"""So many heuristics, and as many separators, are switched off singly."""
_SLIGHT = 0.03
_NO_RESTARTS = {"presolving/maxrestarts": 0}
_RELPSCOST = "branching/relpscost/"

Edit = Mapping[str, Value | None]
"""None goes back to SCIP's default."""

_MORE_WORK: list[tuple[Edit, float]] = [({"heuristics": "aggressive"}, 0.4), ({"separating": "aggressive"}, 0.15)]


def formulas(contenders: Sequence[Rule], incumbent: Rule, profile: Profile) -> Iterator[Challenger]:
    """The `contenders` come best first."""
    for rank, each in enumerate(each for each in contenders if each.formula):
        rule = replace(incumbent if incumbent.formula else each, formula=each.formula, parameters=incumbent.parameters)
        yield Challenger(f"the formula {each.formula}", rule, 0.4 * 0.9**rank * _tree_share(profile))


def deployments(incumbent: Rule, profile: Profile) -> Iterator[Challenger]:
    """Other ways to use its formula."""
    if (formula := incumbent.formula) is None:
        return
    tree = _tree_share(profile)
    yield Challenger("the formula at every depth", incumbent.deployed(max_depth=-1), 0.3 * tree)
    yield Challenger("the formula down to depth 8", incumbent.deployed(max_depth=8), 0.1 * tree)
    for child in ("up", "down"):
        yield Challenger(f"the {child} child first", incumbent.deployed(first_child=child), 0.25 * tree)
    if formula.tokens[-1] != "ps_score":  # imitation undervalues what pays over a whole tree
        yield Challenger("pseudocosts blended in", replace(incumbent, formula=blended(formula, "ps_score")), 0.3 * tree)


def no_formula(incumbent: Rule, profile: Profile) -> Iterator[Challenger]:
    yield Challenger("SCIP's own branching", incumbent.without_formula, 0.3, on_par=True)


def parameter_changes(keep: Collection[str], at_limit: bool, incumbent: Rule, profile: Profile) -> Iterator[Challenger]:
    """None touches the parameters in `keep`, which the user has set.

    Where solves are compared `at_limit`, the user's, more work on solutions or on the bound may pay too.
    """

    def effect(of: Parameters) -> frozenset[tuple[str, Value]]:
        return frozenset(item for item in presets.expanded(of).items() if item[0] not in keep)

    seen = {effect(carried := incumbent.parameters)}
    for edit, share in [*_edits(carried, profile), *_MORE_WORK * bool(at_limit and profile.get("unfinished"))]:
        edit = {name: value for name, value in edit.items() if name not in keep}
        edited = _tidied({name: value for name, value in {**carried, **edit}.items() if value is not None})
        if share >= _SLIGHT and effect(edited) not in seen:
            seen.add(effect(edited))
            name = ", ".join(f"{name} = {'default' if value is None else value}" for name, value in edit.items())
            yield Challenger(name, replace(incumbent, parameters=edited), share)


def blended(formula: Formula, feature: str) -> Formula:
    """With a feature added, at 0.4 times the formula's own spread."""
    rng = np.random.default_rng(0)
    columns = {name: rng.random(256, np.float32) for name in formula.features}
    values = evaluate(formula, columns.__getitem__, 256)
    values = values[np.isfinite(values)].astype(float)
    spread = np.ptp(np.quantile(values, [0.02, 0.98])) if len(values) else 0.0
    return Formula(("add", *formula.tokens, "mul", constant(min(float(f"{0.4 * (spread or 1):.2g}"), 1e38)), feature))


def _tree_share(profile: Profile) -> float:
    return min(max(profile.get("tree", 0.0) / max(profile.get("total", 0.0), 1e-9), 0.25), 1.0)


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
    given = ChainMap(presets.expanded(named), parameters.defaults())  # type: ignore[arg-type]
    singles = (name for name in sorted(carried.keys() - named) if carried[name] != given[name])
    return named | {name: carried[name] for name in singles if named.get(name.partition("/")[0]) != "off"}

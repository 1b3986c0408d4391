"""The rules that are worth a race against an incumbent, given where its time goes. Each idea is one generator."""

from collections import ChainMap
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from dso_branch.formula.evaluation import evaluate
from dso_branch.formula.expression import Formula, constant
from dso_branch.formula.simplification import READABLE, agreement, essential, pruned
from dso_branch.solver import parameters, presets, stock
from dso_branch.solver.parameters import Parameters, Value
from dso_branch.solver.profile import Profile
from dso_branch.solver.rule import HINTS, Hint, Rule
from dso_branch.tuning.parameter_edits import SLIGHT, Edit, edits
from dso_branch.tuning.race import Challenger

_STILL_ALIKE = 0.85
"""A pruned formula is worth a race down to this rank correlation with the whole."""
_ASKED_FOR = 0.5
"""The share that puts a challenger among the first: a user's candidate, or a readable part of a long formula."""


def formulas(contenders: Sequence[Rule], incumbent: Rule, profile: Profile) -> Iterator[Challenger]:
    """The `contenders` come best first."""
    for rank, each in enumerate(each for each in contenders if each.formula):
        if incumbent.formula:
            rule = replace(incumbent, formula=each.formula)
        else:
            carried = _tidied(stock.with_branching_of(each.parameters, incumbent.parameters))
            rule = replace(each, parameters=carried, hints=incumbent.hints)
        yield Challenger(f"the formula {each.formula}", rule, 0.4 * 0.9**rank * _tree_share(profile))


def shorter_formulas(incumbent: Rule, profile: Profile) -> Iterator[Challenger]:
    """Its own, without idle parts, and then without those that matter least: the next two readable steps."""
    if (formula := incumbent.formula) is None:
        return
    steps = [each for each in pruned(essential(formula)) if len(each) <= READABLE]
    alike = [each for each in steps if each is steps[0] or agreement(formula, each) >= _STILL_ALIKE]
    share = 0.15 * _tree_share(profile) if len(formula) <= READABLE else _ASKED_FOR
    for each in (essential(formula), *map(essential, alike[:2])):
        yield Challenger(f"the formula {each}", with_formula(incumbent, each), share)


def deployments(incumbent: Rule, profile: Profile) -> Iterator[Challenger]:
    """Other ways to use its formula."""
    if (formula := incumbent.formula) is None:
        return
    tree = _tree_share(profile)
    yield Challenger("the formula at every depth", incumbent.deployed(max_depth=-1), 0.3 * tree)
    yield Challenger("the formula down to depth 8", incumbent.deployed(max_depth=8), 0.1 * tree)
    for child in ("up", "down"):
        yield Challenger(f"the {child} child first", incumbent.deployed(first_child=child), 0.25 * tree)
    if "ps_score" not in formula.features:  # imitation undervalues what pays over a whole tree
        for each in (blended(formula, "ps_score"), correcting_pseudocosts(formula)):
            yield Challenger(f"the formula {each}", with_formula(incumbent, each), 0.25 * tree)


def stock_branching(
    keep: Collection[str], on_par: Collection[str], incumbent: Rule, profile: Profile
) -> Iterator[Challenger]:
    """SCIP's own rules under the incumbent's parameters. Those `on_par` replace a formula with any lead."""
    for name, own in stock.RULES.items():
        rule = replace(incumbent.without_formula, parameters=stock.with_rule(incumbent.parameters, name))
        if name in (stock.DEFAULT, stock.PSCOST) or name in on_par:
            share = 0.3 if incumbent.formula else max(0.6 * _share(profile, "branching"), 0.1)
        else:
            share = 0.15 * _tree_share(profile)
        if not own.keys() & keep and (incumbent.formula or profile.get("tree")):
            yield Challenger(f"SCIP's own {name}", rule, share, bool(incumbent.formula) and name in on_par)


def hints(incumbent: Rule, profile: Profile) -> Iterator[Challenger]:
    """Each use of the memory, added or taken away. Each helps some series and harms others."""
    if not incumbent.memory:
        return
    branched = any(len(past.branched) for past in incumbent.memory.solves)
    shares: dict[Hint, float] = {
        "subproblem": 0.8,
        "starts": 0.6,
        "pseudocosts": 0.6 * _share(profile, "tree") * branched,
    }
    for hint, share in shares.items():
        rule = replace(incumbent, hints=tuple(each for each in HINTS if (each in incumbent.hints) != (each == hint)))
        if hint in incumbent.hints:
            yield Challenger(f"without {HINTS[hint]}", rule, max(_share(profile, "memory") / 2, 0.1))
        elif share >= SLIGHT:
            yield Challenger(HINTS[hint], rule, share)


def parameter_changes(keep: Collection[str], at_limit: bool, incumbent: Rule, profile: Profile) -> Iterator[Challenger]:
    """None touches the parameters in `keep`, which the user has set."""
    stock_branches = incumbent.formula is None or incumbent.deployment.max_depth >= 0
    found = edits(incumbent.parameters, profile, stock_branches, at_limit)
    if incumbent.formula:  # another branching rule could come before it
        found = (each for each in found if stock.selected(_applied({}, each[0])) in (stock.DEFAULT, stock.LIGHT))
    return _edited(keep, incumbent, found)


def users_candidates(space: Mapping[str, Sequence[Value]], incumbent: Rule, profile: Profile) -> Iterator[Challenger]:
    return _edited((), incumbent, (({name: value}, _ASKED_FOR) for name, values in space.items() for value in values))


def with_formula(rule: Rule, formula: Formula) -> Rule:
    """It takes the place of a branching rule that the parameters select."""
    return replace(
        rule, formula=formula, parameters=rule.parameters if rule.formula else stock.with_rule(rule.parameters)
    )


def correcting_pseudocosts(formula: Formula) -> Formula:
    """The formula as a factor on pscost's score. The constant leaves it the say where that score is low."""
    return Formula(("mul", *formula.tokens, "add", "ps_score", 0.2))


def blended(formula: Formula, feature: str) -> Formula:
    """With a feature added, at 0.4 times the formula's own spread."""
    rng = np.random.default_rng(0)
    columns = {name: rng.random(256, np.float32) for name in formula.features}
    values = evaluate(formula, columns.__getitem__, 256)
    values = values[np.isfinite(values)].astype(float)
    spread = np.ptp(np.quantile(values, [0.02, 0.98])) if len(values) else 0.0
    return Formula(("add", *formula.tokens, "mul", constant(min(float(f"{0.4 * (spread or 1):.2g}"), 1e38)), feature))


def _share(profile: Profile, part: str) -> float:
    return profile.get(part, 0.0) / max(profile.get("total", 0.0), 1e-9)


def _tree_share(profile: Profile) -> float:
    return min(max(_share(profile, "tree"), 0.25), 1.0)


def _edited(keep: Collection[str], incumbent: Rule, offered: Iterable[tuple[Edit, float]]) -> Iterator[Challenger]:
    def effect(of: Parameters) -> frozenset[tuple[str, Value]]:
        return frozenset(item for item in presets.expanded(of).items() if item[0] not in keep)

    seen = {effect(incumbent.parameters)}
    for edit, share in (each for each in offered if each[1] >= SLIGHT):
        edit = {name: value for name, value in edit.items() if name not in keep}
        if (own := effect(edited := _tidied(_applied(incumbent.parameters, edit)))) not in seen:
            seen.add(own)
            name = ", ".join(f"{name} = {'default' if value is None else value}" for name, value in edit.items())
            yield Challenger(name, replace(incumbent, parameters=edited), share)


def _applied(carried: Parameters, edit: Edit) -> dict[str, Value]:
    return {name: value for name, value in {**carried, **edit}.items() if value is not None}


def _tidied(carried: dict[str, Value]) -> Parameters:
    """Without what a preset or SCIP's default has already, or a section that is switched off makes idle."""
    named = {name: carried[name] for name in presets.PRESETS if name in carried}
    given = ChainMap(presets.expanded(named), parameters.defaults())  # type: ignore[arg-type]
    singles = (name for name in sorted(carried.keys() - named) if carried[name] != given[name])
    return named | {name: carried[name] for name in singles if named.get(name.partition("/")[0]) != "off"}

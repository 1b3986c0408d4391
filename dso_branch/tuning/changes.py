"""The changes that are worth a race against an incumbent, given where its time goes. Each kind is one generator."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from dso_branch.formula.evaluation import evaluate
from dso_branch.formula.expression import Formula, constant
from dso_branch.formula.simplification import READABLE, agreement, essential, pruned
from dso_branch.solver import presets, stock
from dso_branch.solver.parameters import Parameters, Value
from dso_branch.solver.profile import Profile
from dso_branch.solver.rule import HINTS, Hint, Rule, hints_from
from dso_branch.tuning.differences import differences
from dso_branch.tuning.parameter_edits import SLIGHT, Edit, edits
from dso_branch.tuning.switches import tidied

SHORTLIST, _LONG_SHORTLIST = 3, 8
"""The lengths that are raced, beside 1."""
_STILL_ALIKE = 0.85
"""A pruned formula is worth a race down to this rank correlation with the whole."""
_ASKED_FOR = 0.5
"""The share that puts a change among the first: a user's candidate, or a readable part of a long formula."""


@dataclass(frozen=True)
class Change:
    """One switch or formula. It can be applied to any rule, and so together with others."""

    id: str
    """The same in every race and release, so that what was measured of it carries over."""
    name: str
    """For messages."""
    apply: Callable[[Rule], Rule]
    share: float
    """Of the incumbent's time, the part that it could save."""
    on_par: bool = False
    """Any lead will do for it, significant or not: it gives the simpler rule, or an earlier incumbent."""

    @classmethod
    def to(cls, rule: Rule, name: str, on_par: bool = False) -> "Change":
        """To a whole rule that is known already."""
        return cls(f"rule {rule.key}", name, lambda _: rule, 0.3, on_par)


Generator = Callable[[Rule, Profile], Iterable[Change]]
"""From the incumbent and the sum of its profiles, with `tree` for the time after the root and `unfinished` solves."""


@dataclass(frozen=True)
class Scope:
    """What a race may change."""

    parameters: bool = False
    """Whether SCIP's parameters and the memory's hints are raced."""
    fixed: Collection[str] = ()
    """The parameters that the user has set."""
    space: Mapping[str, Sequence[Value]] = field(default_factory=dict)
    """The user's candidates."""
    at_limit: bool = False
    """Whether solves are compared at the user's time limit."""
    contenders: Sequence[Rule] = ()
    """The rules whose formulas are raced, the best first."""
    stock_branching: bool = True
    on_par: Collection[str] = ()
    """SCIP's own rules that replace a formula with any lead."""


def offered(scope: Scope, incumbent: Rule, profile: Profile) -> Iterator[Change]:
    """Every kind of change. Where two give the same rule, the earlier one counts."""
    light = light_limits(scope.parameters, scope.fixed)
    yield from formulas(scope.contenders, incumbent, profile, light)
    yield from shortlists(light, incumbent, profile)
    yield from shorter_formulas(incumbent, profile)
    yield from deployments(incumbent, profile)
    if scope.stock_branching:
        yield from stock_branching(scope.fixed, scope.on_par, incumbent, profile)
    if scope.parameters:
        yield from users_candidates(scope.space, incumbent, profile)
        yield from hints(incumbent, profile)
        yield from parameter_changes(scope.fixed, scope.at_limit, incumbent, profile)


def formulas(
    contenders: Sequence[Rule], incumbent: Rule, profile: Profile, light: Parameters | None = None
) -> Iterator[Change]:
    """`light` limits the strong branching on a shortlist."""
    with_formulas = [contender for contender in contenders if contender.formula]
    for rank, contender in enumerate(with_formulas):
        share = 0.4 * 0.9**rank * _tree_share(profile)
        identifier, name = f"formula {contender.formula}", f"the formula {contender.formula}"
        if (length := contender.deployment.shortlist) > 1:
            identifier += f" shortlist {length}"
            name += f", for a shortlist of {length}"
        yield Change(identifier, name, partial(_branching_like, contender, light or {}), share)


def shortlists(light: Parameters, incumbent: Rule, profile: Profile) -> Iterator[Change]:
    """Other lengths of the list from which relpscost chooses."""
    if incumbent.formula is None:
        return
    now = incumbent.deployment.shortlist
    shares = {SHORTLIST: 0.4} if now == 1 else {1: 0.3, SHORTLIST: 0.2, _LONG_SHORTLIST: 0.2}
    for length, share in shares.items():
        name = f"a shortlist of {length}" if length > 1 else "no shortlist"
        apply = partial(with_shortlist, length, light)
        # Neither with nor without one has a claim to be kept, so any lead will do between those two.
        yield Change(f"shortlist {length}", name, apply, share * _tree_share(profile), on_par=1 in (now, length))


def shorter_formulas(incumbent: Rule, profile: Profile) -> Iterator[Change]:
    """The incumbent's formula without idle parts, and then without those that matter least."""
    formula = incumbent.formula
    if formula is None:
        return
    readable = [shorter for shorter in pruned(essential(formula)) if len(shorter) <= READABLE]
    alike = readable[:1] + [shorter for shorter in readable[1:] if agreement(formula, shorter) >= _STILL_ALIKE]
    share = 0.15 * _tree_share(profile) if len(formula) <= READABLE else _ASKED_FOR
    for shorter in (formula, *alike[:2]):
        yield _formula_change(essential(shorter), share)


def deployments(incumbent: Rule, profile: Profile) -> Iterator[Change]:
    """Other ways to use the incumbent's formula."""
    formula = incumbent.formula
    if formula is None:
        return
    tree = _tree_share(profile)
    yield _deployment_change("max_depth", -1, "the formula at every depth", 0.3 * tree)
    yield _deployment_change("max_depth", 8, "the formula down to depth 8", 0.1 * tree)
    for child in ("up", "down"):
        yield _deployment_change("first_child", child, f"the {child} child first", 0.25 * tree)
    if "ps_score" not in formula.features:  # imitation undervalues what pays over a whole tree
        yield _formula_change(blended(formula, "ps_score"), 0.25 * tree)
        yield _formula_change(correcting_pseudocosts(formula), 0.25 * tree)


def stock_branching(
    fixed: Collection[str], on_par: Collection[str], incumbent: Rule, profile: Profile
) -> Iterator[Change]:
    """SCIP's own rules, under the incumbent's parameters."""
    if not (incumbent.formula or profile.get("tree")):
        return
    for name, selecting in stock.RULES.items():
        if selecting.keys() & fixed:
            continue
        if name in (stock.DEFAULT, stock.PSCOST) or name in on_par:
            share = 0.3 if incumbent.formula else max(0.6 * _share(profile, "branching"), 0.1)
        else:
            share = 0.15 * _tree_share(profile)
        is_on_par = bool(incumbent.formula) and name in on_par
        words = f"branching by {stock.title(name)}"
        yield Change(f"branching {name}", words, partial(with_stock_branching, name), share, is_on_par)


def hints(incumbent: Rule, profile: Profile) -> Iterator[Change]:
    """Each use of the memory, added or taken away. Each helps some series and harms others."""
    if not incumbent.memory:
        return
    shares = {"subproblem": 0.8, "starts": 0.6, "pseudocosts": 0.6 * _share(profile, "tree"), "shift": 0.8}
    for hint in dict.fromkeys([*hints_from(incumbent.memory), *incumbent.hints]):
        wanted = hint not in incumbent.hints
        share = shares[hint] if wanted else max(_share(profile, "memory") / 2, 0.1)
        apply = partial(_with_hint, hint, wanted)
        if share >= SLIGHT and (name := differences(incumbent, apply(incumbent))):
            yield Change(f"hint {hint} {'on' if wanted else 'off'}", name, apply, share)


def parameter_changes(fixed: Collection[str], at_limit: bool, incumbent: Rule, profile: Profile) -> Iterator[Change]:
    deployment = incumbent.deployment
    stock_branches = incumbent.formula is None or deployment.max_depth >= 0 or deployment.shortlist > 1
    found = list(edits(incumbent.parameters, profile, stock_branches, at_limit))
    if incumbent.formula:  # another branching rule could come before it
        harmless = (stock.DEFAULT, stock.LIGHT)
        found = [(edit, share) for edit, share in found if stock.selected(_applied({}, edit)) in harmless]
    return _parameter_changes(fixed, incumbent, found)


def users_candidates(space: Mapping[str, Sequence[Value]], incumbent: Rule, profile: Profile) -> Iterator[Change]:
    candidates = [({name: value}, _ASKED_FOR) for name, values in space.items() for value in values]
    return _parameter_changes((), incumbent, candidates)


def with_formula(rule: Rule, formula: Formula) -> Rule:
    """The formula takes the place of a branching rule that the parameters select."""
    carried = rule.parameters if rule.formula else stock.with_rule(rule.parameters)
    return replace(rule, formula=formula, parameters=carried)


def light_limits(may_set_parameters: bool, fixed: Collection[str]) -> Parameters:
    """On the strong branching that goes with a shortlist. There are none if the user has set any of them."""
    limits = stock.RULES[stock.LIGHT]
    return limits if may_set_parameters and not limits.keys() & fixed else {}


def with_stock_branching(name: str, rule: Rule) -> Rule:
    return replace(rule.without_formula, parameters=stock.with_rule(rule.parameters, name))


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
    weight = min(float(f"{0.4 * (spread or 1):.2g}"), 1e38)
    return Formula(("add", *formula.tokens, "mul", constant(weight), feature))


def _formula_change(formula: Formula, share: float) -> Change:
    return Change(f"formula {formula}", f"the formula {formula}", partial(with_formula, formula=formula), share)


def _deployment_change(setting: str, value: object, name: str, share: float) -> Change:
    return Change(f"{setting} {value}", name, lambda rule: rule.deployed(**{setting: value}), share)


def _branching_like(contender: Rule, light: Parameters, rule: Rule) -> Rule:
    """A rule without a formula also takes the contender's deployment, and drops its own branching parameters."""
    if rule.formula:
        changed = replace(rule, formula=contender.formula)
    else:
        carried = tidied(stock.with_branching_of(contender.parameters, rule.parameters))
        changed = replace(contender, parameters=carried, hints=rule.hints)
    length = contender.deployment.shortlist
    return with_shortlist(length, light, changed) if length > 1 else changed


def with_shortlist(length: int, light: Parameters, rule: Rule) -> Rule:
    """The rule's own limits on strong branching win over the `light` ones."""
    carried = tidied({**light, **rule.parameters}) if light and length > 1 else rule.parameters
    return replace(rule, parameters=carried).deployed(shortlist=length)


def _with_hint(hint: Hint, wanted: bool, rule: Rule) -> Rule:
    """The shift does nothing alone, so it comes with the first hint and goes with the last."""
    chosen = {*rule.hints, hint} if wanted else {*rule.hints} - {hint}
    if wanted and not rule.hints and "shift" in hints_from(rule.memory):
        chosen.add("shift")
    if chosen == {"shift"} and not rule.formula_reads_memory:
        chosen.clear()
    return replace(rule, hints=tuple(name for name in HINTS if name in chosen))


def _share(profile: Profile, part: str) -> float:
    return profile.get(part, 0.0) / max(profile.get("total", 0.0), 1e-9)


def _tree_share(profile: Profile) -> float:
    return min(max(_share(profile, "tree"), 0.25), 1.0)


def _parameter_changes(
    fixed: Collection[str], incumbent: Rule, candidates: Iterable[tuple[Edit, float]]
) -> Iterator[Change]:
    """Leaves out the `fixed` parameters, and edits that would do nothing or the same as an earlier one."""

    def effect(rule: Rule) -> frozenset[tuple[str, Value]]:
        return frozenset(item for item in presets.expanded(rule.parameters).items() if item[0] not in fixed)

    seen = {effect(incumbent)}
    for whole_edit, share in candidates:
        if share < SLIGHT:
            continue
        edit = {name: value for name, value in whole_edit.items() if name not in fixed}
        edited = _edited(edit, incumbent)
        if (new_effect := effect(edited)) not in seen:
            seen.add(new_effect)
            identifier = " ".join(f"{name}={edit[name]}" for name in sorted(edit))
            yield Change(f"parameters {identifier}", differences(incumbent, edited), partial(_edited, edit), share)


def _edited(edit: Edit, rule: Rule) -> Rule:
    return replace(rule, parameters=tidied(_applied(rule.parameters, edit)))


def _applied(carried: Parameters, edit: Edit) -> dict[str, Value]:
    return {name: value for name, value in {**carried, **edit}.items() if value is not None}

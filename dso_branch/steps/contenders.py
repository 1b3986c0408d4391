"""The rules that a race of rules begins with."""

from collections.abc import Sequence
from dataclasses import replace

from dso_branch.data.source import Source, seen_in
from dso_branch.formula.simplification import READABLE, essential
from dso_branch.runs.run import Run
from dso_branch.search.finalists import FINALISTS_FILE, Finalists
from dso_branch.settings.schema import Settings
from dso_branch.solver.rule import Rule, parse
from dso_branch.solver.rule_files import load_rule
from dso_branch.steps.collection import Collected
from dso_branch.steps.parameters import FirstRace
from dso_branch.steps.practice import Practised
from dso_branch.steps.search import Searched
from dso_branch.tuning.changes import SHORTLIST, with_formula

_IMITATORS = 3


def of_training(run: Run, settings: Settings, sources: Sequence[Source]) -> list[Rule]:
    """The best that its steps have found so far. The formulas of `general` stand in for a search on too few samples."""
    summary = run.summary
    first_race = run.result_of(FirstRace)
    collected = run.result_of(Collected)
    plain = first_race.for_collecting.noting(
        instances=summary.instances,
        commands=summary.commands,
        versions=summary.versions,
        seed=settings.seed,
        **seen_in(sources),
    )
    without_formula = replace(plain, parameters=first_race.winner.parameters)
    template = replace(plain, candidates=collected.candidates, deployment=settings.rule)
    if collected.few_samples or first_race.ends_at_root:
        general = load_rule("general")
        borrowed = of_rule(replace(template, formula=general.formula).noting(contenders=general.origin.contenders))
        return [without_formula, *borrowed] if settings.tune.scip else borrowed
    if collected.chosen_samples and (run.folder / FINALISTS_FILE).is_file():
        return of_search(run, template, timed=settings.tune.enabled or bool(run.result_of(Practised).practice))
    return [without_formula]


def of_search(run: Run, template: Rule, timed: bool = True) -> list[Rule]:
    """The practice's best, the readable rungs of the ladder, and the best imitators of any length.

    Where solves are `timed`, a readable formula comes first, and a longer one has to prove itself against it.
    """
    finalists = Finalists.load(run.folder)
    practice = run.result_of(Practised).practice
    length = template.deployment.shortlist
    estimates = practice.formulas if practice else []
    practised = [(essential(parse(each.formula)), max(each.shortlist, length)) for each in estimates]
    readable = [(formula, shortlist) for formula, shortlist in practised if len(formula) <= READABLE]
    short = [(formula, length) for formula in finalists.readable]
    imitators = [(entry.formula, length) for entry in finalists.ranked[:_IMITATORS]]
    first = [*readable[:1], *short[:1]] if timed else []
    in_order = [*first, *readable, *imitators[:1], *short, *practised, *imitators]
    if text := run.result_of(Searched).for_shortlist:
        in_order.insert(1, (essential(parse(text)), max(length, SHORTLIST)))
    texts = list(dict.fromkeys(str(formula) for formula, _ in in_order))
    return [
        with_formula(template, formula).deployed(shortlist=shortlist).noting(contenders=texts)
        for formula, shortlist in dict.fromkeys(in_order)
    ]


def of_rule(rule: Rule) -> list[Rule]:
    """The rule, and the other formulas that its origin lists, deployed alike."""
    others = [with_formula(rule, essential(parse(text))) for text in rule.origin.contenders or ()]
    if others and not rule.formula:
        return list(dict.fromkeys(others))
    return list(dict.fromkeys([rule, *others]))

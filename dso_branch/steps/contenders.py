"""The rules that a race of rules begins with."""

from dso_branch.formula.expression import Formula
from dso_branch.formula.simplification import READABLE, essential
from dso_branch.runs.run import Run
from dso_branch.search.finalists import Finalists
from dso_branch.solver.rule import Rule, parse
from dso_branch.tuning.challengers import with_formula

_IMITATORS, _SHORT = 3, 5
_HOPELESS = 0.9
"""Below this share of the best graded reward, a short formula is not worth a solve."""


def of_search(run: Run, template: Rule, timed: bool = True) -> list[Rule]:
    """The practice's best, the readable rungs of the ladder, and the best imitators of any length.

    Where solves are `timed`, a readable formula comes first, and a longer one has to prove itself against it.
    """
    finalists, practice = Finalists.load(run.folder), run.summary.practice
    practised = [essential(parse(entry["formula"])) for entry in practice["formulas"]] if practice else []
    short, best = short_formulas(finalists), [entry.formula for entry in finalists.ranked[:_IMITATORS]]
    readable = [each for each in practised if len(each) <= READABLE]
    first = [*readable[:1], *short[:1]] if timed else []
    formulas = [*dict.fromkeys([*first, *readable, *best[:1], *short, *practised, *best])]
    return [with_formula(template, each).noting(contenders=[*map(str, formulas)]) for each in formulas]


def short_formulas(finalists: Finalists) -> list[Formula]:
    """The best first."""
    least = _HOPELESS * finalists.ranked[0].valid_graded
    rungs = [entry for entry in reversed(finalists.ladder) if len(entry.formula) <= READABLE]
    return [entry.formula for entry in rungs[:_SHORT] if entry is rungs[0] or entry.valid_graded >= least]


def of_rule(rule: Rule) -> list[Rule]:
    """The rule, and the other formulas that its origin lists, deployed alike."""
    others = [with_formula(rule, essential(parse(text))) for text in rule.origin.contenders or ()]
    return list(dict.fromkeys([rule, *others] if rule.formula else others or [rule]))

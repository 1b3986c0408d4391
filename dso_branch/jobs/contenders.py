"""The rules that a race of rules begins with."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import zip_longest

from dso_branch.data.source import Source, splits_of
from dso_branch.jobs.runs import Run
from dso_branch.search.finalists import Finalists
from dso_branch.solver.rule import Rule, parse

_COUNT = 10


def of_search(run: Run, template: Rule) -> list[Rule]:
    """In turn from the best by validation reward and from the Pareto front, its most accurate first.

    The best of the run's practice goes before them, and its others after the best imitator.
    """
    finalists, practice = Finalists.load(run.folder), run.summary.practice
    front = sorted(finalists.front, key=lambda entry: -entry.valid_top1)
    # The front's tail is short and cheap, and that can pay in real solves. So it is spread over, and not cut off.
    front = [entry for entry in front if entry.valid_graded >= 0.93 * finalists.ranked[0].valid_graded]
    front = front[:: max(1, 2 * len(front) // _COUNT)]
    searched = [entry.formula for pair in zip_longest(finalists.ranked, front) for entry in pair if entry]
    first, *others = [*dict.fromkeys(searched)][:_COUNT]
    practised = [parse(entry["formula"]) for entry in practice["formulas"]] if practice else []
    formulas = [*dict.fromkeys([*practised[:1], first, *practised[1:], *others])]
    return [replace(template, formula=each).noting(contenders=[*map(str, formulas)]) for each in formulas]


def of_rule(rule: Rule) -> list[Rule]:
    """The rule, and the other formulas that its origin lists, deployed alike."""
    others = [replace(rule, formula=parse(text)) for text in rule.origin.contenders or ()]
    return list(dict.fromkeys([rule, *others] if rule.formula else others or [rule]))


def seen_files(sources: Sequence[Source]) -> list[str]:
    return sorted(key for key, split in splits_of(sources).items() if split != "test")

"""The last touches to the finalists: fitted constants, no needless tokens, and short formulas made from them."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from dso_branch.formula.expression import Formula, constant
from dso_branch.formula.simplification import READABLE, pruned, rounded, shortenings
from dso_branch.formula.vocabulary import Vocabulary
from dso_branch.search import genetic
from dso_branch.search.rewards import Rewards

_STEPS = (0.8, 0.5, 0.3, 0.15)
"""The spread, in natural logarithms, of each round's changes to the constants."""
_VARIANTS = 48
_ROUNDING_MAY_CHANGE = 0.005
"""The share of the picks. They are near ties, which the exact constant wins only by chance."""
_LENGTHS, _PER_LENGTH = (3, 5, 7, 9, READABLE), 4


def fit_constants(formula: Formula, rewards: Rewards, rng: np.random.Generator) -> Formula:
    """The reward is a step function of the constants, so each round keeps the best of a batch of random changes."""
    places = [place for place, token in enumerate(formula.tokens) if isinstance(token, float)]
    for step in _STEPS if places else ():
        variants = [formula]
        changed = rng.random((_VARIANTS, len(places))) < max(0.5, 1 / len(places))
        for factors in np.exp(step * rng.standard_normal(changed.shape) * changed):
            tokens = list(formula.tokens)
            for place, factor in zip(places, factors, strict=True):
                tokens[place] = constant(np.clip(float(f"{tokens[place] * factor:.2g}"), -1e38, 1e38))
            variants.append(Formula(tuple(tokens)))
        vocabulary = Vocabulary.of(variants)
        formula = variants[int(rewards.foreign(vocabulary, vocabulary.encode(variants)).reward.argmax())]
    return formula


def short_formulas(
    parents: Sequence[Formula], rewards: Rewards, generations: int, children: int, rng: np.random.Generator
) -> Iterator[Formula]:
    """The best few of each of several lengths, bred from the parents' parts and from the best of the length before."""
    vocabulary, survivors = rewards.vocabulary, max(children // 8, _PER_LENGTH)
    parts = [Formula((name,)) for name in vocabulary.features]
    parts += [each for parent in parents for each in (parent, *pruned(parent))]
    for length in _LENGTHS:
        spelt = [each for each in parts if len(each) <= length and {*each.tokens} <= {*vocabulary.tokens}]
        best = rewards(donors := vocabulary.encode(spelt, length)).best(survivors)
        for _ in range(generations):
            bred = genetic.breed(vocabulary, best.rows, donors, children, rng)
            best = best.best(survivors, rewards(bred, keep=survivors // 2))
        parts += (found := [vocabulary.decode(row) for row in best.rows])
        yield from found[:_PER_LENGTH]


def simplify(formula: Formula, splits: Sequence[Rewards]) -> Formula:
    """Shorten the formula for as long as its pick stays the same on every sample, and then round its constants."""
    while True:
        variants = [formula, *shortenings(formula)]
        vocabulary = Vocabulary.of(variants)
        rows, alike = vocabulary.encode(variants), np.arange(len(variants))
        for rewards in splits:
            picks = rewards.picks(vocabulary, rows[alike])
            alike = alike[(picks == picks[0]).all(axis=1)]
        if len(alike) == 1:
            return rounded(formula, partial(_picks_nearly_alike, formula, splits))
        formula = variants[alike[1]]


def _picks_nearly_alike(formula: Formula, splits: Sequence[Rewards], other: Formula) -> bool:
    vocabulary = Vocabulary.of([formula, other])
    ours, theirs = np.hstack([rewards.picks(vocabulary, vocabulary.encode([formula, other])) for rewards in splits])
    return bool(np.mean(ours != theirs) <= _ROUNDING_MAY_CHANGE)

"""The last touches to a finalist: fitted constants, and no needless tokens."""

from collections.abc import Sequence

import numpy as np

from dso_branch.formula.expression import Formula, constant
from dso_branch.formula.simplification import shortenings
from dso_branch.formula.vocabulary import Vocabulary
from dso_branch.search.rewards import Rewards

_STEPS = (0.8, 0.5, 0.3, 0.15)
"""The spread, in natural logarithms, of each round's changes to the constants."""
_VARIANTS = 48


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


def simplify(formula: Formula, splits: Sequence[Rewards]) -> Formula:
    """Shorten the formula for as long as its pick stays the same on every sample of every split."""
    while True:
        variants = [formula, *shortenings(formula)]
        vocabulary = Vocabulary.of(variants)
        rows, alike = vocabulary.encode(variants), np.arange(len(variants))
        for rewards in splits:
            picks = rewards.picks(vocabulary, rows[alike])
            alike = alike[(picks == picks[0]).all(axis=1)]
        if len(alike) == 1:
            return formula
        formula = variants[alike[1]]

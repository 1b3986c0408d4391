"""The last touches to a finalist: fitted constants, and no needless tokens."""

from collections.abc import Sequence

import numpy as np

from dso_branch.formula.expression import Formula, constant
from dso_branch.formula.simplification import shortenings
from dso_branch.formula.vocabulary import Vocabulary
from dso_branch.search.judge import Judge

_STEPS = (0.8, 0.5, 0.3, 0.15)
"""The spread, in natural logarithms, of each round's changes to the constants."""
_TRIALS = 48


def fit_constants(formula: Formula, judge: Judge, rng: np.random.Generator) -> Formula:
    """The reward is a step function of the constants, so each round keeps the best of a batch of random changes."""
    places = [place for place, token in enumerate(formula.tokens) if isinstance(token, float)]
    for step in _STEPS if places else ():
        trials = [formula]
        changed = rng.random((_TRIALS, len(places))) < max(0.5, 1 / len(places))
        for factors in np.exp(step * rng.standard_normal(changed.shape) * changed):
            tokens = list(formula.tokens)
            for place, factor in zip(places, factors, strict=True):
                tokens[place] = constant(np.clip(float(f"{tokens[place] * factor:.2g}"), -1e38, 1e38))
            trials.append(Formula(tuple(tokens)))
        vocabulary = Vocabulary.of(trials)
        formula = trials[int(judge.foreign(vocabulary, vocabulary.encode(trials)).reward.argmax())]
    return formula


def simplify(formula: Formula, judges: Sequence[Judge]) -> Formula:
    """Shorten the formula for as long as its pick stays the same on every sample of every judge."""
    while True:
        trials = [formula, *shortenings(formula)]
        vocabulary = Vocabulary.of(trials)
        rows, alike = vocabulary.encode(trials), np.arange(len(trials))
        for judge in judges:
            picks = judge.picks(vocabulary, rows[alike])
            alike = alike[(picks == picks[0]).all(axis=1)]
        if len(alike) == 1:
            return formula
        formula = trials[alike[1]]

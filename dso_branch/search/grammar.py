"""Which token may come next in a formula, and the soft prior on its length, as a bias on the agent's logits."""

from typing import NamedTuple

import numpy as np

from dso_branch.formula.operators import OPERATORS
from dso_branch.formula.vocabulary import PAD, Vocabulary
from dso_branch.native import helper, kernel
from dso_branch.settings.schema import LanguageSettings

FORBIDDEN = -1e9
"""Finite, so that a forbidden token adds 0 to an entropy and not NaN."""
MIN_LENGTH = 3
_PRIOR_WIDTH = 16
"""The prior takes (length - prior_length)^2 / _PRIOR_WIDTH off a logit."""
_CONSTANT, _UNARY, _BINARY, _FEATURE = range(4)


class Grammar(NamedTuple):
    """In a form that kernels can take. The number of tokens stands for "no token" wherever one is reported."""

    arities: np.ndarray
    kinds: np.ndarray
    inverses: np.ndarray
    max_length: int
    prior_length: int
    prior_strength: float


def make_grammar(vocabulary: Vocabulary, settings: LanguageSettings) -> Grammar:
    inverses = [OPERATORS[str(token)].inverse if token in OPERATORS else "" for token in vocabulary.tokens]
    return Grammar(
        vocabulary.arities,
        np.where(vocabulary.is_feature, _FEATURE, vocabulary.arities),
        np.array([*(vocabulary.numbers.get(name, PAD) for name in inverses), PAD], np.int64),
        settings.max_length,
        settings.prior_length or 0,
        1 / _PRIOR_WIDTH if settings.prior_length else 0.0,
    )


@helper
def next_slot(grammar: Grammar, row: np.ndarray, length: int, bias: np.ndarray) -> tuple[int, int]:
    """After the first `length` tokens of `row`: the next slot's parent and left sibling, and its bias in `bias`.

    The parent is PAD if the formula is complete.
    """
    none = len(grammar.arities)
    parent, sibling, surplus, has_feature = none, none, 0, False
    for position in range(length - 1, -1, -1):
        token = row[position]
        if token == PAD:
            return PAD, PAD
        has_feature |= grammar.kinds[token] == _FEATURE
        surplus += grammar.arities[token] - 1
        if parent == none and surplus >= 0:
            parent = token
            sibling = none if position == length - 1 else row[position + 1]
    open_slots = 1 + surplus
    if open_slots == 0:
        return PAD, PAD

    prior = -grammar.prior_strength * (length - grammar.prior_length) ** 2
    closes, room = open_slots == 1, grammar.max_length - length - open_slots
    feature = FORBIDDEN if closes and length + 1 < MIN_LENGTH else prior * (length < grammar.prior_length)
    constant = FORBIDDEN if closes and not has_feature else feature
    unary = FORBIDDEN if room < 1 else 0.0
    binary = FORBIDDEN if room < 2 else prior * (length > grammar.prior_length)
    for token in range(none):
        kind = grammar.kinds[token]
        bias[token] = (
            feature if kind == _FEATURE else constant if kind == _CONSTANT else unary if kind == _UNARY else binary
        )
    if grammar.inverses[parent] != PAD:
        bias[grammar.inverses[parent]] = FORBIDDEN
    return parent, sibling


def observe(grammar: Grammar, rows: np.ndarray, first: int, last: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """What an agent needs at positions `first` to `last` of each row.

    That is each slot's parent, left sibling and preceding token; its bias; and whether the formula has such a slot.
    """
    shape, tokens = (len(rows), last - first), len(grammar.arities)
    context, bias, exists = np.full((*shape, 3), tokens), np.zeros((*shape, tokens), np.float32), np.zeros(shape, bool)
    _observe(grammar, np.ascontiguousarray(rows), first, context, bias, exists)
    return context, bias, exists


@kernel
def _observe(
    grammar: Grammar, rows: np.ndarray, first: int, context: np.ndarray, bias: np.ndarray, exists: np.ndarray
) -> None:
    for i in range(len(rows)):
        for step in range(exists.shape[1]):
            parent, sibling = next_slot(grammar, rows[i], first + step, bias[i, step])
            if parent == PAD:
                break
            exists[i, step], context[i, step, 0], context[i, step, 1] = True, parent, sibling
            if first + step:
                context[i, step, 2] = rows[i, first + step - 1]

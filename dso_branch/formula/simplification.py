"""The shorter formulas that a formula might be replaced by, and how it ranks candidates without any samples."""

import zlib
from collections.abc import Iterator
from functools import lru_cache

import numpy as np

from dso_branch.formula.evaluation import evaluate
from dso_branch.formula.expression import Formula, arity, constant, subtree_end

READABLE = 12
"""Tokens. A longer formula is chosen only where it is proved faster."""
_CANDIDATES, _SAME = 1000, 1 - 1e-6


def shortenings(formula: Formula) -> list[Formula]:
    """Every formula, shortest first, in which one subtree has given way to a part of itself or to a constant.

    Most of them mean something else. Rules of algebra would not do better: hardly any holds in float32, and
    they miss whatever is redundant only because features lie in [0, 1] and only the ranking counts.
    """
    tokens, found = formula.tokens, []
    for start in (position for position, token in enumerate(tokens) if arity(token)):
        end = subtree_end(formula, start)
        for part in _replacements(Formula(tokens[start:end])):
            found.append(Formula(tokens[:start] + part.tokens + tokens[end:]))
    return sorted((shorter for shorter in dict.fromkeys(found) if shorter.features), key=len)


def agreement(one: Formula, other: Formula) -> float:
    """The correlation of the ranks that they give to made-up candidates, whose features are independent."""
    return float(_ranks(one) @ _ranks(other))


@lru_cache(maxsize=256)
def pruned(formula: Formula) -> tuple[Formula, ...]:
    """Ever shorter formulas. Each step drops the part that changes the formula's ranking least."""
    steps = [formula]
    while shorter := shortenings(steps[-1]):
        steps.append(max(shorter, key=lambda each: min(agreement(formula, each), _SAME)))
    return tuple(steps[1:])


def essential(formula: Formula) -> Formula:
    """Without what cannot change a ranking, such as a monotone function around the whole or a constant factor."""
    same = (each for each in shortenings(formula) if agreement(formula, each) >= _SAME)
    return essential(shorter) if (shorter := next(same, None)) else formula


@lru_cache(maxsize=256)
def _column(feature: str) -> np.ndarray:
    """Half of the values are 0, 1/2 or 1, so that a term that only breaks ties counts too."""
    rng = np.random.default_rng(zlib.crc32(feature.encode()))
    values = rng.random(_CANDIDATES)
    return np.where(rng.random(_CANDIDATES) < 0.5, np.floor(3 * values) / 2, values).astype(np.float32)


@lru_cache(maxsize=256)
def _ranks(formula: Formula) -> np.ndarray:
    """Centred and of length 1, or all 0. Ties share their mean rank, and NaN comes last, as in a decision."""
    scores = evaluate(formula, _column, _CANDIDATES)
    _, places, counts = np.unique(np.where(np.isnan(scores), -np.inf, scores), return_inverse=True, return_counts=True)
    ranks = (np.cumsum(counts) - counts / 2)[places] - _CANDIDATES / 2
    return ranks / (np.linalg.norm(ranks) or 1)


def _replacements(subtree: Formula) -> Iterator[Formula]:
    for start in range(1, len(subtree)):
        yield Formula(subtree.tokens[start : subtree_end(subtree, start)])
    # Right if the subtree is constant: 2 * 5 and x - x, but also x / x.
    value = evaluate(subtree, lambda _: np.ones(1, np.float32), 1)[0]
    if np.isfinite(value):
        yield Formula((constant(value + 0),))

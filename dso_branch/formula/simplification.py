"""The shorter formulas that a formula might be replaced by, and how it ranks candidates without any samples."""

import zlib
from collections import Counter
from collections.abc import Callable, Iterator
from functools import lru_cache

import numpy as np

from dso_branch.formula.evaluation import evaluate
from dso_branch.formula.expression import Formula, arity, constant, subtree_end

READABLE = 12
"""Tokens. A longer formula is chosen only where it is proved faster."""
_CANDIDATES = 1000
_SAME, _NEARLY_SAME, _SAME_BUT_FOR_TIES = 1 - 1e-6, 1 - 1e-4, 0.99
"""Rank correlations: for dropping a part, for rounding a constant, and for collecting terms."""
_MOST_DIGITS = 6


def shortenings(formula: Formula) -> list[Formula]:
    """Every formula, shortest first, in which one subtree has given way to a part of itself or to a constant.

    Most of them mean something else, so the caller compares picks. Rules of algebra alone would miss whatever is
    redundant only because features lie in [0, 1] and only the ranking counts.
    """
    return _with_subtrees_replaced(formula, _replacements)


def _with_subtrees_replaced(formula: Formula, replacements: Callable[[Formula], Iterator[Formula]]) -> list[Formula]:
    tokens, found = formula.tokens, []
    for start in (position for position, token in enumerate(tokens) if arity(token)):
        end = subtree_end(formula, start)
        for part in replacements(Formula(tokens[start:end])):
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
    for shorter in shortenings(formula):
        if agreement(formula, shorter) >= _SAME:
            return essential(shorter)
    for shorter in _with_subtrees_replaced(formula, _foldings):  # their rounding errors break ties in other ways
        if agreement(formula, shorter) >= _SAME_BUT_FOR_TIES:
            return essential(shorter)
    return rounded(formula, lambda other: agreement(formula, other) >= _NEARLY_SAME)


def rounded(formula: Formula, is_alike: Callable[[Formula], bool]) -> Formula:
    """Each constant with the fewest digits at which the formula `is_alike` still."""
    for place, token in enumerate(formula.tokens):
        if isinstance(token, float):
            for digits in range(1, _MOST_DIGITS + 1):
                value = constant(np.clip(float(f"{token:.{digits}g}"), -1e38, 1e38))
                variant = Formula((*formula.tokens[:place], value, *formula.tokens[place + 1 :]))
                if variant == formula or is_alike(variant):
                    formula = variant
                    break
    return formula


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
    yield from _foldings(subtree)


def _foldings(subtree: Formula) -> Iterator[Formula]:
    for joining, inverse in (("add", "sub"), ("mul", "div")):
        if subtree.tokens[0] in (joining, inverse) and (shorter := _collected(subtree, joining, inverse)):
            yield shorter


def _collected(chain: Formula, joining: str, inverse: str) -> Formula | None:
    """A sum or a product with its constants folded and its opposite terms cancelled, if that is shorter."""
    is_sum = joining == "add"
    neutral = folded = 0.0 if is_sum else 1.0
    counts = Counter[Formula]()
    for term, sign in _terms(chain, joining, inverse):
        value = term.tokens[0]
        if isinstance(value, float) and (is_sum or value):
            folded = folded + sign * value if is_sum else folded * value**sign
        else:
            counts[term] += sign
    if not abs(folded) < 1e38:
        return None
    positive = list(counts.elements())
    negative = list((-counts).elements())
    if folded != neutral or not positive:
        positive.append(Formula((constant(folded),)))
    tokens = positive[0].tokens
    for operator, terms in ((joining, positive[1:]), (inverse, negative)):
        for term in terms:
            tokens = (operator, *tokens, *term.tokens)
    return Formula(tokens) if len(tokens) < len(chain) else None


def _terms(chain: Formula, joining: str, inverse: str, sign: int = 1) -> Iterator[tuple[Formula, int]]:
    operator = chain.tokens[0]
    if operator not in (joining, inverse):
        yield chain, sign
        return
    middle = subtree_end(chain, 1)
    yield from _terms(Formula(chain.tokens[1:middle]), joining, inverse, sign)
    yield from _terms(Formula(chain.tokens[middle:]), joining, inverse, -sign if operator == inverse else sign)

"""The shorter formulas that a formula might be replaced by."""

from collections.abc import Iterator

import numpy as np

from dso_branch.formula.evaluation import evaluate
from dso_branch.formula.expression import Formula, arity, constant, subtree_end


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


def _replacements(subtree: Formula) -> Iterator[Formula]:
    for start in range(1, len(subtree)):
        yield Formula(subtree.tokens[start : subtree_end(subtree, start)])
    # Right if the subtree is constant: 2 * 5 and x - x, but also x / x.
    value = evaluate(subtree, lambda _: np.ones(1, np.float32), 1)[0]
    if np.isfinite(value):
        yield Formula((constant(value + 0),))

"""`Formula`, the core value of the package, and how it is printed."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from dso_branch.formula.operators import OPERATORS, Operator

Token = str | float
"""An operator's name, a feature's name, or a constant."""

T = TypeVar("T")
_ATOM = 9


def arity(token: Token) -> int:
    return OPERATORS[token].arity if isinstance(token, str) and token in OPERATORS else 0


def constant(value: float) -> float:
    """The shortest decimal that means the same float32, so that equal constants are equal tokens."""
    return float(str(np.float32(value)))


@dataclass(frozen=True)
class Formula:
    """An immutable formula. `str(formula)` parses back to an equal formula; `len(formula)` counts its tokens."""

    tokens: tuple[Token, ...]
    """In prefix order."""

    def __len__(self) -> int:
        return len(self.tokens)

    def __str__(self) -> str:
        return fold(self, _leaf_text, _operator_text)[0]

    def __repr__(self) -> str:
        return f"<Formula {self}>"

    @property
    def features(self) -> tuple[str, ...]:
        """The names of the features used, in order of first appearance."""
        return tuple(dict.fromkeys(token for token in self.tokens if isinstance(token, str) and not arity(token)))


def fold(formula: Formula, leaf: Callable[[Token], T], combine: Callable[..., T]) -> T:
    """Reduce a formula from the leaves up; `combine` gets an `Operator` and then its operands' results."""
    stack: list[T] = []
    for token in reversed(formula.tokens):
        operands = [stack.pop() for _ in range(arity(token))]
        stack.append(combine(OPERATORS[str(token)], *operands) if operands else leaf(token))
    return stack[0]


def subtree_end(formula: Formula, start: int) -> int:
    """The index after the last token of the subtree that begins at `start`."""
    open_slots = 1
    while open_slots:
        open_slots += arity(formula.tokens[start]) - 1
        start += 1
    return start


def _leaf_text(token: Token) -> tuple[str, int]:
    text = token if isinstance(token, str) else repr(token).removesuffix(".0")
    return (f"({text})" if text.startswith("-") else text), _ATOM


def _operator_text(operator: Operator, *operands: tuple[str, int]) -> tuple[str, int]:
    if not operator.symbol:
        return f"{operator.name}({', '.join(text for text, _ in operands)})", _ATOM
    (left, left_level), (right, right_level) = operands
    if left_level < operator.precedence:
        left = f"({left})"
    if right_level <= operator.precedence:  # a + (b + c) keeps its brackets: float32 addition is not associative
        right = f"({right})"
    return f"{left} {operator.symbol} {right}", operator.precedence

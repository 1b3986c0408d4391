"""Every operator, defined once.

A definition is written against a small array namespace `xp`, so that the same line runs as native vector code,
in NumPy and in torch. All arithmetic is float32. `xp.exp`, `xp.log` and `xp.pow` work in float64 and round the
result, which hides the last-bit differences between maths libraries.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

TINY = 2.0**-20
"""Where protection starts. Scaled features reach 0 at every node, so a protected operator saturates near 0
and keeps its direction, instead of jumping to a neutral value."""


@dataclass(frozen=True)
class Operator:
    name: str
    arity: int
    meaning: str
    apply: Callable[..., Any]
    symbol: str = ""
    """The infix sign. An operator without one is written as a call."""
    precedence: int = 0
    commutative: bool = False
    """Whether swapping the operands keeps every result, NaN included."""
    inverse: str = ""


def _away_from_zero(xp: Any, a: Any) -> Any:
    return xp.where(abs(a) < TINY, TINY, a)


OPERATORS = {
    operator.name: operator
    for operator in (
        Operator("add", 2, "a + b", lambda xp, a, b: a + b, "+", 1, commutative=True),
        Operator("sub", 2, "a - b", lambda xp, a, b: a - b, "-", 1),
        Operator("mul", 2, "a * b", lambda xp, a, b: a * b, "*", 2, commutative=True),
        Operator(
            "div", 2, "a / b, with 2^-20 for b if abs(b) is less", lambda xp, a, b: a / _away_from_zero(xp, b), "/", 2
        ),
        Operator("pow", 2, "abs(a) to the power b", lambda xp, a, b: xp.pow(abs(a), b)),
        Operator("exp", 1, "e to the power a", lambda xp, a: xp.exp(a), inverse="log"),
        Operator(
            "log", 1, "ln of abs(a), or of 2^-20 if that is more", lambda xp, a: xp.log(abs(_away_from_zero(xp, a))),
            inverse="exp",
        ),
        Operator("min", 2, "a if a < b, else b", lambda xp, a, b: xp.where(a < b, a, b)),
        Operator("max", 2, "a if b < a, else b", lambda xp, a, b: xp.where(b < a, a, b)),
        Operator("sqrt", 1, "square root of abs(a)", lambda xp, a: xp.sqrt(abs(a))),
    )
}  # fmt: skip

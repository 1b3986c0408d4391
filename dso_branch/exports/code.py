"""Formulas as source code. The operators' own definitions are run on pieces of text, so there is no second one."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from types import SimpleNamespace
from typing import Any

from dso_branch.formula.expression import Formula, fold
from dso_branch.formula.operators import OPERATORS, Operator

_INFIX = ("add", "sub", "mul")
_ATOM = 9
_LONGEST = 600


@dataclass(frozen=True)
class Language:
    number: Callable[[float], str]
    functions: Mapping[str, str]
    """Format strings for abs, where, sqrt, exp, log and pow."""
    bodies: Mapping[str, str] = field(default_factory=dict)
    """Operators that are written in the language's own way, and not from their definitions."""

    def statements(self, formula: Formula) -> list[str]:
        """Assignments of long parts, since compilers limit nesting, and last the formula's expression.

        Other operators than + - * are calls to `op_NAME`. Brackets keep the order of every operation.
        """
        parts: list[str] = []

        def short(text: str, level: int) -> tuple[str, int]:
            if len(text) <= _LONGEST:
                return text, level
            parts.append(f"part{len(parts)} = {text}")
            return f"part{len(parts) - 1}", _ATOM

        def combine(operator: Operator, *given: tuple[str, int]) -> tuple[str, int]:
            operands = [short(*operand) for operand in given]
            if operator.name not in _INFIX:
                return f"op_{operator.name}({', '.join(text for text, _ in operands)})", _ATOM
            sides = (
                f"({text})" if level < operator.precedence + side else text
                for side, (text, level) in enumerate(operands)
            )
            return f" {operator.symbol} ".join(sides), operator.precedence

        whole = fold(formula, lambda token: (token if isinstance(token, str) else self.number(token), _ATOM), combine)
        return [*parts, whole[0]]

    def definitions(self, formula: Formula) -> list[tuple[str, list[str], str]]:
        """The name, parameters and body of each function that `statements` calls."""
        namespace = SimpleNamespace(**{name: partial(_call, self, form) for name, form in self.functions.items()})
        used = [op for name, op in OPERATORS.items() if name in formula.tokens and name not in _INFIX]
        parameters = [["a", "b"][: op.arity] for op in used]
        return [
            (
                f"op_{op.name}",
                names,
                self.bodies.get(op.name) or op.apply(namespace, *(_Text(self, name) for name in names)).text,
            )
            for op, names in zip(used, parameters, strict=True)
        ]


def _call(language: Language, form: str, *operands: Any) -> "_Text":
    return _Text(language, form.format(*(x.text if isinstance(x, _Text) else language.number(x) for x in operands)))


def _infix(symbol: str) -> Callable[["_Text", Any], "_Text"]:
    return lambda left, right: _call(left.language, f"({{}} {symbol} {{}})", left, right)


@dataclass(frozen=True)
class _Text:
    language: Language
    text: str

    __add__, __sub__, __mul__, __truediv__, __lt__ = map(_infix, "+-*/<")

    def __abs__(self) -> "_Text":
        return _call(self.language, self.language.functions["abs"], self)

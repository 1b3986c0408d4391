"""Formula text to `Formula`. The text is parsed, never executed."""

import re
import unicodedata
from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from dso_branch.errors import UserError, unknown
from dso_branch.formula.expression import Formula, Token, constant
from dso_branch.formula.operators import OPERATORS
from dso_branch.runtime.progress import counted

MAX_TOKENS = 2000
MAX_NESTING = 100
_MAX_CHARACTERS = 100_000

_LEXEME = re.compile(r"(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:e[+-]?[0-9]+)?)|(?P<name>[^\W\d]\w*)|\*\*|\S", re.I)
_TYPESET = str.maketrans(
    dict.fromkeys("\N{MULTIPLICATION SIGN}\N{MIDDLE DOT}\N{DOT OPERATOR}\N{ASTERISK OPERATOR}", "*")
    | dict.fromkeys("\N{MINUS SIGN}\N{EN DASH}", "-")
    | {"\N{DIVISION SIGN}": "/", "\N{SUPERSCRIPT TWO}": "^2", "\N{SUPERSCRIPT THREE}": "^3"}
    | dict.fromkeys("\N{ZERO WIDTH SPACE}\N{ZERO WIDTH NO-BREAK SPACE}", " ")
)
_INFIX = {operator.symbol: operator for operator in OPERATORS.values() if operator.symbol}
_FUNCTIONS = {operator.name: operator for operator in OPERATORS.values() if not operator.symbol}


class _Lexeme(NamedTuple):
    kind: str | None
    text: str
    column: int


def parse(text: str, features: Collection[str]) -> Formula:
    """Read infix text in which the names in `features` may appear, in any letter case."""
    if len(text) > _MAX_CHARACTERS:
        raise UserError(f"The formula has over {_MAX_CHARACTERS:,} characters. Shorten it.")
    parser = _Parser(unicodedata.normalize("NFC", text).translate(_TYPESET), features)
    tokens = parser.expression()
    parser.expect("", "an operator such as '*'")
    return Formula(tuple(tokens))


def unknown_feature(name: str, features: Collection[str]) -> UserError:
    own = "One of your own needs --features FILE.py, or in Python its @dso_branch.feature first."
    return unknown("feature", name, features, f"`dso-branch features` lists them all. {own}")


class _Parser:
    """Precedence climbing. Every method returns the prefix tokens of what it read."""

    def __init__(self, text: str, features: Collection[str]) -> None:
        found = [_Lexeme(match.lastgroup, match.group(), match.start() + 1) for match in _LEXEME.finditer(text)]
        self.ahead = [_Lexeme(None, "", len(text) + 1), *reversed(found)]
        self.features = features
        self.nesting = 0

    def expression(self, level: int = 1) -> list[Token]:
        tokens = self.signed()
        while (operator := _INFIX.get(self.ahead[-1].text)) and operator.precedence >= level:
            self.ahead.pop()
            tokens = _bounded([operator.name, *tokens, *self.expression(operator.precedence + 1)])
        return tokens

    def signed(self) -> list[Token]:
        self.nesting += 1
        if self.nesting > MAX_NESTING:
            raise UserError(f"The formula is nested more than {MAX_NESTING} deep. Simplify it.")
        if self.accept("-"):
            tokens = self.signed()
            tokens = [-tokens[0] + 0.0] if isinstance(tokens[0], float) else ["mul", -1.0, *tokens]
        elif self.accept("+"):
            tokens = self.signed()
        else:
            tokens = self.atom()
            if self.accept("^") or self.accept("**"):
                tokens = ["pow", *tokens, *self.signed()]
        self.nesting -= 1
        return _bounded(tokens)

    def atom(self) -> list[Token]:
        if self.accept("("):
            tokens = self.expression()
            self.expect(")", "an operator or ')'")
            return tokens
        kind, text, _ = self.ahead[-1]
        if kind is None:
            raise self.error("a feature, a number or '('")
        self.ahead.pop()
        if kind == "number":
            if float(text) > float(np.finfo(np.float32).max) * (1 + 2**-26):
                raise UserError(f"The constant {text[:40]} is too large for float32. Use a smaller one.")
            return [constant(float(text))]
        if text.lower() in self.features:
            return [text.lower()]
        if text.lower() in _FUNCTIONS:
            return self.call(text.lower())
        if self.ahead[-1].text == "(":
            raise unknown("function", text, _FUNCTIONS)
        raise unknown_feature(text, self.features)

    def call(self, name: str) -> list[Token]:
        count = _FUNCTIONS[name].arity
        self.expect("(", f"'(' after {name}")
        tokens: list[Token] = [name]
        for closer in "," * (count - 1) + ")":
            tokens += self.expression()
            self.expect(closer, f"{closer!r} ({name} takes {counted(count, 'argument')})")
        return tokens

    def accept(self, text: str) -> bool:
        found = self.ahead[-1].text == text
        if found:
            self.ahead.pop()
        return found

    def expect(self, text: str, wanted: str) -> None:
        if not self.accept(text):
            raise self.error(wanted)

    def error(self, wanted: str) -> UserError:
        _, text, column = self.ahead[-1]
        found = repr(text[:40]) if text else "the end"
        return UserError(f"Malformed formula: found {found} at character {column}. Put {wanted} there.")


def _bounded(tokens: list[Token]) -> list[Token]:
    if len(tokens) > MAX_TOKENS:
        raise UserError(f"The formula has more than {MAX_TOKENS:,} tokens. Shorten it.")
    return tokens

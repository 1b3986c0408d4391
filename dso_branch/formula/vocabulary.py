"""Many formulas as one array of token numbers, the form that kernels work on."""

from collections.abc import Iterable, Sequence

import numpy as np

from dso_branch.formula.expression import Formula, Token, arity

PAD = -1
"""Fills a row of token numbers after its formula has ended."""


class Vocabulary:
    """A numbered list of distinct tokens."""

    def __init__(self, tokens: Iterable[Token]) -> None:
        self.tokens = tuple(dict.fromkeys(tokens))
        self.numbers = {token: number for number, token in enumerate(self.tokens)}
        self.arities = np.array([arity(token) for token in self.tokens], np.int64)
        self.features = Formula(self.tokens).features
        self.is_feature = np.array([token in self.features for token in self.tokens], np.bool_)

    @classmethod
    def of(cls, formulas: Iterable[Formula]) -> "Vocabulary":
        return cls(token for formula in formulas for token in formula.tokens)

    def __len__(self) -> int:
        return len(self.tokens)

    def encode(self, formulas: Sequence[Formula], width: int = 0) -> np.ndarray:
        """An int16 row for each formula, padded to `width` or to the longest."""
        rows = np.full((len(formulas), max([width, *map(len, formulas)])), PAD, np.int16)
        for row, formula in zip(rows, formulas, strict=True):
            row[: len(formula)] = [self.numbers[token] for token in formula.tokens]
        return rows

    def decode(self, row: np.ndarray) -> Formula:
        return Formula(tuple(self.tokens[number] for number in row[row != PAD]))


def lengths(rows: np.ndarray) -> np.ndarray:
    return np.count_nonzero(rows != PAD, axis=1)

"""A generated problem, and its text in the LP file format."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

_TERMS_PER_LINE = 10


class Row(NamedTuple):
    columns: Sequence[int]
    values: Sequence[float]
    sense: Literal["<=", ">="]
    side: float


@dataclass(frozen=True)
class Problem:
    """Variables x0, x1, ... in [0, 1], of which the first `continuous` are continuous and the rest binary."""

    costs: Sequence[float]
    rows: Sequence[Row]
    maximize: bool = False
    continuous: int = 0

    def lp_text(self) -> str:
        count = len(self.costs)
        lines = [
            "Maximize" if self.maximize else "Minimize",
            f" obj: {_linear(range(count), self.costs)}",
            "Subject To",
        ]
        for i, row in enumerate(self.rows):
            lines.append(f" c{i}: {_linear(row.columns, row.values)} {row.sense} {row.side:.12g}")
        if self.continuous:
            lines += ["Bounds", *(f" 0 <= x{j} <= 1" for j in range(self.continuous))]
        lines += ["Binary", " " + _wrapped([f"x{j}" for j in range(self.continuous, count)]), "End", ""]
        return "\n".join(lines)


def unit_row(columns: Sequence[int], sense: Literal["<=", ">="]) -> Row:
    """The row that compares the plain sum of `columns` with 1."""
    return Row(columns, [1] * len(columns), sense, 1)


def _linear(columns: Sequence[int], values: Sequence[float]) -> str:
    return _wrapped([f"{value:+.12g} x{column}" for column, value in zip(columns, values, strict=True)])


def _wrapped(terms: list[str]) -> str:
    return "\n  ".join(" ".join(terms[i : i + _TERMS_PER_LINE]) for i in range(0, len(terms), _TERMS_PER_LINE))

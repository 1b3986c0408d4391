"""One formula evaluated in NumPy, for the places that need its values and not only its pick."""

from collections.abc import Callable, Mapping
from types import SimpleNamespace
from typing import Any

import numpy as np

from dso_branch.formula.expression import Formula, fold


def _in_float64(function: Any) -> Callable[..., Any]:
    return lambda *operands: function(*operands, dtype=np.float64).astype(np.float32)


_NUMPY = SimpleNamespace(
    where=lambda test, a, b: np.where(test, np.float32(a), b),
    sqrt=np.sqrt,
    exp=_in_float64(np.exp),
    log=_in_float64(np.log),
    pow=_in_float64(np.power),
)


def evaluate(formula: Formula, column: Callable[[str], np.ndarray], rows: int) -> np.ndarray:
    """The float32 score of each of `rows` candidates; `column` gives a feature's scaled float32 values."""
    with np.errstate(all="ignore"):
        return fold(
            formula,
            lambda token: column(token) if isinstance(token, str) else np.full(rows, token, np.float32),
            lambda operator, *operands: operator.apply(_NUMPY, *operands),
        )


def choice(formula: Formula, columns: Mapping[str, np.ndarray], rows: int) -> int | None:
    """The candidate that the deployed rule takes, given a node's scaled features; None where it leaves it to SCIP."""
    lifted = {name: column if column.any() else column + 1 for name, column in columns.items()}
    for values in (columns, lifted):
        scores = evaluate(formula, values.__getitem__, rows)
        if rows == 1 or len(np.unique(scores)) > 1:
            return int(np.argsort(-scores, kind="stable")[0])
    return None

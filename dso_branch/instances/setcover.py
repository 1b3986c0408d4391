"""Set covering after Balas and Ho (1980)."""

import numpy as np

from dso_branch.instances.problem import Problem, unit_row

DENSITY = 0.05
MAX_COST = 100


def check(rows: int, columns: int) -> str | None:
    if rows < 40 or columns < 20:
        return "at a density of 0.05 it needs at least 40 rows and 20 columns"
    return None


def generate(rng: np.random.Generator, rows: int, columns: int) -> Problem:
    """Every column covers at least two rows, and every row is covered."""
    nonzeros = int(rows * columns * DENSITY)
    sizes = 2 + np.bincount(rng.integers(columns, size=nonzeros - 2 * columns), minlength=columns)
    uncovered = rng.permutation(rows)
    members: list[list[int]] = [[] for _ in range(rows)]
    for column, size in enumerate(np.minimum(sizes, rows)):
        forced, uncovered = uncovered[:size], uncovered[size:]
        free = np.setdiff1d(np.arange(rows), forced) if len(forced) else rows
        for row in (*forced, *rng.choice(free, size - len(forced), replace=False)):
            members[row].append(column)
    costs = rng.integers(1, MAX_COST + 1, size=columns)
    return Problem(costs.tolist(), [unit_row(row, ">=") for row in members])

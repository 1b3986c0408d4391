"""Genetic refinement: children of good formulas, by one edit each."""

import numpy as np

from dso_branch.formula.vocabulary import PAD, Vocabulary, lengths
from dso_branch.native import helper, kernel

_TOURNAMENT = 3
_CROSSOVER, _MUTATION, _GROWTH = 0.3, 0.55, 0.88
"""Cumulative shares of the edits. The rest shrink a subtree to a part of itself."""
_DRAWS = 11


def breed(
    vocabulary: Vocabulary, parents: np.ndarray, donors: np.ndarray, count: int, rng: np.random.Generator
) -> np.ndarray:
    """Up to `count` children of `parents`, which are sorted best first. Grafts come from parents and `donors`.

    Children that are too long for the rows, or have no feature, are dropped.
    """
    pool = np.concatenate([parents, donors])
    chosen = rng.integers(len(parents), size=(count, _TOURNAMENT)).min(axis=1)
    # Token numbers by kind: leaves, unary operators, binary operators, and constants once more.
    kinds = [np.flatnonzero(vocabulary.arities == arity) for arity in range(3)]
    kinds.append(np.flatnonzero((vocabulary.arities == 0) & ~vocabulary.is_feature))
    starts = np.cumsum([0, *map(len, kinds)])
    children = np.full((count, pool.shape[1]), PAD, np.int16)
    draws, times = rng.random((count, _DRAWS)), vocabulary.numbers.get("mul", PAD)
    _breed(pool, lengths(pool), chosen, vocabulary.arities, np.concatenate(kinds), starts, times, draws, children)
    return children[(vocabulary.is_feature[children] & (children != PAD)).any(axis=1)]


@helper
def _end(row: np.ndarray, start: int, arities: np.ndarray) -> int:
    open_slots = 1
    while open_slots:
        open_slots += arities[row[start]] - 1
        start += 1
    return start


@helper
def _append(out: np.ndarray, size: int, row: np.ndarray, start: int, end: int) -> int:
    for position in range(start, end):
        out[size + position - start] = row[position]
    return size + end - start


@helper
def _token(tokens: np.ndarray, first: int, last: int, draw: float) -> int:
    return tokens[first + int(draw * (last - first))]


@kernel
def _breed(
    pool: np.ndarray,
    sizes: np.ndarray,
    chosen: np.ndarray,
    arities: np.ndarray,
    tokens: np.ndarray,
    starts: np.ndarray,
    times: int,
    draws: np.ndarray,
    children: np.ndarray,
) -> None:
    """Each child is its parent with the subtree from `start` to `end` rewritten."""
    out = np.empty(2 * pool.shape[1] + 4, np.int16)
    for child in range(len(children)):
        draw, parent, length = draws[child], pool[chosen[child]], sizes[chosen[child]]
        start = int(draw[1] * length)
        end = _end(parent, start, arities)
        other = int(draw[2] * len(pool))
        graft = int(draw[3] * sizes[other])
        size = _append(out, np.int64(0), parent, np.int64(0), start)

        if draw[0] < _CROSSOVER:
            size = _append(out, size, pool[other], graft, _end(pool[other], graft, arities))
        elif draw[0] < _MUTATION:
            kind = arities[parent[start]]
            if kind == 0 and starts[3] < starts[4] and draw[5] < 0.15:
                kind = 3
            out[size] = _token(tokens, starts[kind], starts[kind + 1], draw[4])
            size = _append(out, size + 1, parent, start + 1, end)
        elif draw[0] < _GROWTH:
            operator = _token(tokens, starts[1], starts[3], draw[4])
            out[size] = operator
            size += 1
            keeps_left = arities[operator] == 1 or draw[5] < 0.7
            if keeps_left:
                size = _append(out, size, parent, start, end)
            if arities[operator] == 2:
                # The new operand is often weighted: a small change to a good formula is likelier to help.
                if times != PAD and starts[3] < starts[4] and draw[6] < 0.4:
                    out[size], out[size + 1] = times, _token(tokens, starts[3], starts[4], draw[7])
                    size += 2
                if draw[8] < 0.3:
                    size = _append(out, size, pool[other], graft, _end(pool[other], graft, arities))
                else:
                    kind = 3 if starts[3] < starts[4] and draw[9] < 0.15 else 0
                    out[size] = _token(tokens, starts[kind], starts[kind + 1], draw[10])
                    size += 1
            if not keeps_left:
                size = _append(out, size, parent, start, end)
        else:
            inner = min(start + 1 + int(draw[4] * (end - start - 1)), end - 1)
            size = _append(out, size, parent, inner, _end(parent, inner, arities))

        size = _append(out, size, parent, end, length)
        if size <= pool.shape[1]:
            _append(children[child], np.int64(0), out, np.int64(0), size)

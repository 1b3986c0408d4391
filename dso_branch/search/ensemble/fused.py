"""The CPU ensemble: evaluation and the choice of each node's top candidate in one pass, with no score ever stored.

Nodes of similar size are grouped, one to a vector lane. A tile holds REGISTERS candidates of each node in its
group, so finding every node's top candidate takes only lane-wise comparisons, with no shuffles or branches.
"""

import hashlib
import time
from collections.abc import Sequence
from typing import Any

import numpy as np

from dso_branch.data.samples import Samples
from dso_branch.formula import vectors
from dso_branch.formula.expression import Formula
from dso_branch.formula.machine import MASKED_OPERATORS, TILE, run_tile
from dso_branch.formula.program import compiler_for
from dso_branch.formula.vectors import FLOAT, INT, LANES, REGISTERS
from dso_branch.formula.vocabulary import Vocabulary
from dso_branch.native import intrinsic, kernel, types
from dso_branch.search.ensemble.interface import Totals, grades
from dso_branch.search.ensemble.threads import in_threads
from dso_branch.workers import core_count

_BLOCK_BYTES = 640 * 1024
"""All formulas pass over one block of tiles before the next is touched, so the block should fit in the L2 cache."""
_TIMINGS, _TIMED_FORMULAS = 3, 64
HIT_SHIFT = 24
"""A candidate's hit and grade share a word. The sum of a group's grades stays below this bit."""


def aligned(shape: tuple[int, ...], dtype: type) -> np.ndarray:
    """Zeros that start on a cache line."""
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    buffer = np.zeros(size + 64, np.uint8)
    return buffer[-buffer.ctypes.data % 64 :][:size].view(dtype).reshape(shape)


class FusedEnsemble:
    def __init__(self, samples: Samples, threads: int = 1) -> None:
        self._features = samples.features
        distinct, self._columns = _distinct_columns(samples.values)
        self._order = np.argsort(samples.sizes, kind="stable")
        groups = [self._order[first : first + LANES] for first in range(0, len(samples), LANES)]
        sizes = samples.sizes
        tile_counts = [-(-sizes[group[-1]] // REGISTERS) for group in groups]
        starts = np.cumsum([0, *tile_counts])
        self._groups = np.repeat(np.arange(-1, len(groups) + 1), [1, *tile_counts, 1])

        self._tiles = aligned((starts[-1], len(distinct), TILE), np.float32)
        self._indices, self._rewards = (aligned((starts[-1], REGISTERS, LANES), np.int32) for _ in range(2))
        rewards = grades(samples) + (samples.is_best.astype(np.int32) << HIT_SHIFT)
        for group, first, count in zip(groups, starts, tile_counts, strict=False):
            # Padding repeats a node's last candidate, and a repeat never beats what it repeats.
            nodes, tiles = np.resize(group, LANES), slice(first, first + count)
            indices = np.minimum(np.arange(count * REGISTERS).reshape(count, REGISTERS, 1), sizes[nodes] - 1)
            rows = samples.offsets[nodes] + indices
            self._tiles[tiles] = samples.values[rows.reshape(count, TILE)][..., distinct].transpose(0, 2, 1)
            self._indices[tiles] = indices
            self._rewards[tiles] = rewards[rows] * (np.arange(LANES) < len(group))

        shares = np.linspace(0, starts[-1], threads + 1)
        self._cuts = np.unique(starts[np.abs(starts[:, None] - shares).argmin(axis=0)])
        self._block = max(2, _BLOCK_BYTES // max(self._tiles[0].nbytes, 1))
        self._timings: tuple[list[float], list[float]] = ([], [])

    def picks(self, vocabulary: Vocabulary, rows: np.ndarray) -> np.ndarray:
        by_size = np.empty((len(rows), self._groups[-1] * LANES), np.int32)
        self._run(vocabulary, rows, self._indices, by_size)
        return by_size[:, np.argsort(self._order)]

    def totals(self, vocabulary: Vocabulary, rows: np.ndarray) -> Totals:
        return Totals(*self._run(vocabulary, rows, self._rewards, np.empty((0, 0), np.int32)))

    def _run(self, vocabulary: Vocabulary, rows: np.ndarray, payloads: np.ndarray, picks: np.ndarray) -> np.ndarray:
        code, starts, depth = compiler_for(vocabulary, self._features, self._columns)(rows)
        maskable = all(vocabulary.tokens[number] in MASKED_OPERATORS for number in np.flatnonzero(vocabulary.arities))
        masked, started = maskable and self._masked_is_next(), time.perf_counter()
        # Jumps are only predicted once a formula has passed over several tiles. Where the masked path leaves
        # hardly any jumps, a block of one tile is faster, because it mostly stays in the L1 cache.
        block = 1 if masked else self._block

        def share(part: int) -> np.ndarray:
            sums = np.zeros((2, len(rows)), np.int64)
            leaders, stack = aligned((len(rows), 2, LANES), np.int32), aligned((depth + 1, TILE), np.float32)
            first, last = self._cuts[part : part + 2]
            _score(
                code,
                starts,
                self._tiles,
                payloads,
                self._groups,
                first,
                last,
                block,
                masked,
                leaders,
                stack,
                sums,
                picks,
            )
            return sums

        sums = np.sum(in_threads(share, len(self._cuts) - 1), axis=0)
        if maskable and len(rows) >= _TIMED_FORMULAS and len(self._timings[masked]) < _TIMINGS:
            self._timings[masked].append((time.perf_counter() - started) / len(code))
        return sums

    def _masked_is_next(self) -> bool:
        """The masked path is a quarter faster on AMD's Zen and as much slower on Intel's Xeon, so both are timed."""
        plain, masked = self._timings
        return len(masked) < len(plain) if len(masked) < _TIMINGS else min(masked) < min(plain)


def top1(formulas: Sequence[Formula], samples: Samples) -> list[float]:
    """Each formula's accuracy on scaled samples."""
    if not formulas:
        return []
    vocabulary = Vocabulary.of(formulas)
    needed = [name for name in samples.features if name in vocabulary.features] or samples.features[:1]
    ensemble = FusedEnsemble(samples.scored().with_features(needed), core_count())
    return (ensemble.totals(vocabulary, vocabulary.encode(formulas)).hits / len(samples)).tolist()


def _distinct_columns(values: np.ndarray) -> tuple[list[int], tuple[int, ...]]:
    """The first of each set of identical columns, and every column's place among those.

    Scaling makes many features identical, most often 0 throughout. Stored once, they leave more room in the cache.
    """
    firsts: dict[bytes, int] = {}
    twins = [firsts.setdefault(hashlib.sha256(column.copy()).digest(), j) for j, column in enumerate(values.T)]
    distinct = list(firsts.values())
    return distinct, tuple(map(distinct.index, twins))


@intrinsic
def _update_leaders(typing: Any, scores: Any, payloads: Any, leaders: Any, fresh: Any) -> Any:
    """Fold a tile into `leaders`: each lane's top score, then the payload that came with it.

    It is `machine.best_candidate` as a knockout tournament, whose matches do not wait for each other.
    """

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        scores, payloads, leaders, fresh = args

        def candidate_at(score: Any, payload: Any, row: int) -> tuple[Any, Any]:
            score, payload = (vectors.advance(builder, address, row * LANES) for address in (score, payload))
            return vectors.load(builder, score, FLOAT, LANES), vectors.load(builder, payload, INT, LANES)

        def match(early: tuple[Any, Any], late: tuple[Any, Any]) -> tuple[Any, Any]:
            higher_or_nan = builder.fcmp_unordered(">", late[0], early[0])
            wins = builder.and_(higher_or_nan, builder.fcmp_ordered("ord", late[0], late[0]))
            return builder.select(wins, late[0], early[0]), builder.select(wins, late[1], early[1])

        def winner(first: int, count: int) -> tuple[Any, Any]:
            if count == 1:
                return candidate_at(scores, payloads, first)
            return match(winner(first, count // 2), winner(first + count // 2, count // 2))

        places = (leaders, vectors.advance(builder, leaders, LANES))
        newcomer = winner(0, REGISTERS)
        for place, alone, overall in zip(places, newcomer, match(candidate_at(*places, 0), newcomer), strict=True):
            vectors.store(builder, place, builder.select(fresh, alone, overall))
        return context.get_dummy_value()

    return types.none(types.intp, types.intp, types.intp, types.boolean), emit


@kernel
def _score(
    code: np.ndarray,
    starts: np.ndarray,
    tiles: np.ndarray,
    payloads: np.ndarray,
    groups: np.ndarray,
    first: int,
    last: int,
    block: int,
    masked: bool,
    leaders: np.ndarray,
    stack: np.ndarray,
    sums: np.ndarray,
    picks: np.ndarray,
) -> None:
    """Tiles `first` to `last`, which begin and end with a group; tile t is in group `groups[t + 1]`.

    The winners' payloads go to `picks` if it has room, and are otherwise added to `sums`.
    """
    scores = stack.ctypes.data
    for begin in range(first, last, block):
        for formula in range(len(starts)):
            program = code.ctypes.data + 8 * starts[formula]
            leader = leaders.ctypes.data + 8 * LANES * formula
            for tile in range(begin, min(begin + block, last)):
                group = groups[tile + 1]
                features = tiles.ctypes.data + tile * tiles.strides[0]
                run_tile(program, features, 4 * TILE, scores + 4 * TILE, scores, masked)
                _update_leaders(scores, payloads.ctypes.data + 4 * TILE * tile, leader, groups[tile] != group)
                if groups[tile + 2] == group:
                    continue
                if len(picks):
                    for lane in range(LANES):
                        picks[formula, group * LANES + lane] = leaders[formula, 1, lane]
                else:
                    total = np.int32(0)
                    for lane in range(LANES):
                        total = np.int32(total + leaders[formula, 1, lane])
                    sums[0, formula] += total >> HIT_SHIFT
                    sums[1, formula] += total & (2**HIT_SHIFT - 1)

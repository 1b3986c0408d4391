"""The ensemble for formulas that name a shortlist: each earns the best label that is anywhere on its list."""

import numpy as np

from dso_branch.data.samples import Samples
from dso_branch.formula.machine import TILE, run_tile
from dso_branch.formula.program import compiler_for
from dso_branch.formula.vectors import LANES, REGISTERS
from dso_branch.formula.vocabulary import Vocabulary
from dso_branch.native import kernel
from dso_branch.search.ensemble.fused import HIT_SHIFT, FusedEnsemble, aligned
from dso_branch.search.ensemble.interface import Totals

_EMPTY = -1


class ShortlistEnsemble(FusedEnsemble):
    def __init__(self, samples: Samples, length: int) -> None:
        super().__init__(samples)
        self._length = length
        # Padding repeats a node's last candidate, which must not take a second place on the list.
        indices = self._indices.reshape(-1, LANES)
        is_repeat = np.vstack([np.zeros(LANES, bool), indices[1:] == indices[:-1]]).reshape(self._indices.shape)
        is_repeat[self._groups[:-2] != self._groups[1:-1], 0] = False
        self._labels = np.where(is_repeat, np.int32(_EMPTY), self._rewards)

    def totals(self, vocabulary: Vocabulary, rows: np.ndarray) -> Totals:
        code, starts, depth = compiler_for(vocabulary, self._features, self._columns)(rows)
        sums = np.zeros((2, len(rows)), np.int64)
        stack = aligned((depth + 1, TILE), np.float32)
        _score(code, starts, self._tiles, self._labels, self._groups, self._length, stack, sums)
        return Totals(*sums)


@kernel
def _score(
    code: np.ndarray,
    starts: np.ndarray,
    tiles: np.ndarray,
    labels: np.ndarray,
    groups: np.ndarray,
    length: int,
    stack: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Each lane keeps its node's list, the best first. Tile t is in group `groups[t + 1]`."""
    scores = stack.ctypes.data
    listed_scores = np.zeros((len(starts), length, LANES), np.float32)
    listed_labels = np.full((len(starts), length, LANES), _EMPTY, np.int32)
    for tile in range(len(tiles)):
        features = tiles.ctypes.data + tile * tiles.strides[0]
        for formula in range(len(starts)):
            run_tile(code.ctypes.data + 8 * starts[formula], features, 4 * TILE, scores + 4 * TILE, scores, False)
            for row in range(REGISTERS):
                for lane in range(LANES):
                    score, label = stack[0, row * LANES + lane], labels[tile, row, lane]
                    if label == _EMPTY or np.isnan(score):
                        continue
                    place = length
                    while place and (
                        listed_labels[formula, place - 1, lane] == _EMPTY
                        or score > listed_scores[formula, place - 1, lane]
                    ):
                        place -= 1
                        if place + 1 < length:
                            listed_scores[formula, place + 1, lane] = listed_scores[formula, place, lane]
                            listed_labels[formula, place + 1, lane] = listed_labels[formula, place, lane]
                    if place < length:
                        listed_scores[formula, place, lane] = score
                        listed_labels[formula, place, lane] = label
            if groups[tile + 2] != groups[tile + 1]:
                for lane in range(LANES):
                    best = 0
                    for place in range(length):
                        best = max(best, listed_labels[formula, place, lane])
                        listed_labels[formula, place, lane] = _EMPTY
                    sums[0, formula] += best >> HIT_SHIFT
                    sums[1, formula] += best & (2**HIT_SHIFT - 1)

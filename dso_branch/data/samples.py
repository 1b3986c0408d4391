"""Labelled nodes in memory."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from dso_branch.formula.machine import scale
from dso_branch.native import floats, kernel

TIE_TOLERANCE = 1e-6
"""Scores this close to the best, relatively, count as best: the LP solver cannot tell them apart."""


@dataclass(frozen=True, eq=False)
class Samples:
    """Nodes end to end: a row for each candidate, and node i in rows `offsets[i]` to `offsets[i + 1]`."""

    features: tuple[str, ...]
    values: np.ndarray
    """(rows, features) float32."""
    scores: np.ndarray
    """Each row's strong-branching score in float64, or NaN if it was not scored."""
    offsets: np.ndarray

    @classmethod
    def from_nodes(cls, features: Sequence[str], nodes: Sequence[tuple[np.ndarray, np.ndarray]]) -> "Samples":
        """From each node's values and scores."""
        return cls(
            tuple(features),
            np.concatenate([np.empty((0, len(features)), np.float32), *(values for values, _ in nodes)]),
            np.concatenate([np.empty(0), *(scores for _, scores in nodes)]),
            np.cumsum([0, *(len(scores) for _, scores in nodes)]),
        )

    @classmethod
    def join(cls, parts: Sequence["Samples"]) -> "Samples":
        """All nodes of the parts, with the features that they have in common."""
        shared = [name for name in parts[0].features if all(name in part.features for part in parts)]
        parts = [part.with_features(shared) for part in parts]
        return cls.from_nodes(shared, [part.node(i) for part in parts for i in range(len(part))])

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @property
    def sizes(self) -> np.ndarray:
        return np.diff(self.offsets)

    def node(self, index: int) -> tuple[np.ndarray, np.ndarray]:
        rows = slice(self.offsets[index], self.offsets[index + 1])
        return self.values[rows], self.scores[rows]

    def column(self, feature: str) -> np.ndarray:
        return self.values[:, self.features.index(feature)]

    def take(self, nodes: Sequence[int] | np.ndarray) -> "Samples":
        return Samples.from_nodes(self.features, [self.node(i) for i in nodes])

    def with_features(self, features: Sequence[str]) -> "Samples":
        if tuple(features) == self.features:
            return self
        columns = [self.features.index(name) for name in features]
        return replace(self, features=tuple(features), values=self.values.take(columns, axis=1))

    def scaled(self) -> "Samples":
        """Each feature min-max scaled over its node's candidates, by the code that the deployed rule runs."""
        values = np.array(self.values, np.float32, order="C")
        _scale_nodes(values, self.offsets)
        return replace(self, values=values)

    def scored(self) -> "Samples":
        """Without the unscored candidates. Scale first: the rule in the solver scales over all of them."""
        keep = ~np.isnan(self.scores)
        if keep.all():
            return self
        return Samples(self.features, self.values[keep], self.scores[keep], np.r_[0, np.cumsum(keep)][self.offsets])

    @cached_property
    def relative_scores(self) -> np.ndarray:
        """Each row's score over the best of its node."""
        best = np.repeat(np.fmax.reduceat(self.scores, self.offsets[:-1]), self.sizes)
        return np.divide(self.scores, best, out=np.where(np.isnan(self.scores), np.nan, 1.0), where=best > 0)

    @property
    def is_best(self) -> np.ndarray:
        return self.relative_scores >= 1 - TIE_TOLERANCE

    @property
    def tied(self) -> np.ndarray:
        """For each node, whether all its scored candidates count as best."""
        return np.logical_and.reduceat(self.is_best | np.isnan(self.scores), self.offsets[:-1])


@kernel
def _scale_nodes(values: np.ndarray, offsets: np.ndarray) -> None:
    width = values.shape[1]
    for node in range(len(offsets) - 1):
        for feature in range(width):
            first = values.ctypes.data + 4 * (offsets[node] * width + feature)
            scale(floats(first), offsets[node + 1] - offsets[node], width)

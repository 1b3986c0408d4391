"""The baseline ensemble: one torch operation a token over the row-major batch, then each node's top candidate."""

import operator

import numpy as np
import torch

from dso_branch.data.samples import Samples
from dso_branch.formula.expression import Token, fold
from dso_branch.formula.vocabulary import Vocabulary
from dso_branch.search.ensemble.interface import Totals, grades


class EagerEnsemble:
    """For the paper's operators + - *, under which no NaN arises."""

    def __init__(self, samples: Samples) -> None:
        self.features, self.offsets = samples.features, samples.offsets[:-1]
        self.inputs = torch.as_tensor(samples.values)
        self.rewards = np.stack([samples.is_best, grades(samples)])
        padded = np.minimum(np.arange(samples.sizes.max()), samples.sizes[:, None] - 1)
        self.by_node = torch.as_tensor(self.offsets[:, None] + padded)

    def leaf(self, token: Token) -> torch.Tensor:
        return self.inputs[:, self.features.index(token)] if isinstance(token, str) else torch.tensor(token)

    def picks(self, vocabulary: Vocabulary, rows: np.ndarray) -> np.ndarray:
        picks = np.empty((len(rows), len(self.offsets)), np.int64)
        for i, row in enumerate(rows):
            scores = fold(vocabulary.decode(row), self.leaf, lambda op, a, b: getattr(operator, op.name)(a, b))
            picks[i] = scores.take(self.by_node).max(dim=1).indices.numpy()
        return picks

    def totals(self, vocabulary: Vocabulary, rows: np.ndarray) -> Totals:
        return Totals(*self.rewards[:, self.offsets + self.picks(vocabulary, rows)].sum(axis=2))

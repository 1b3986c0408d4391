"""Formulas described by what they pick, so that a few real solves say something about all of them."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from dso_branch.data.samples import Samples
from dso_branch.formula.evaluation import evaluate
from dso_branch.formula.expression import Formula
from dso_branch.formula.vocabulary import Vocabulary
from dso_branch.search.ensemble.fused import FusedEnsemble
from dso_branch.search.language import feature_cost
from dso_branch.search.rewards import ReadableReward
from dso_branch.settings.schema import RewardSettings

_ALIKE = 0.8
"""Formulas that make the same pick at a larger share of the nodes are not both worth a solve."""
_TOKEN = 0.01
"""Over the root of the number of nodes, a token's price: about what it gains by fitting their accidents."""


class Descriptors:
    """A formula's descriptors: the mean over the nodes of each feature of its pick, and of the imitators' vote for it.

    The last entry is the cost of its features in milliseconds. A cost that is linear in the descriptors is a sum of one
    number for each pick, which is what the ensembles add up.
    """

    def __init__(self, nodes: Samples, features: Sequence[str], imitators: Sequence[Formula]) -> None:
        """`nodes` are scaled, and have all their candidates. Their labels are not used."""
        self._nodes = nodes = replace(nodes, scores=np.ones(len(nodes.scores)))
        self._ensemble = FusedEnsemble(nodes)
        scores = np.stack([evaluate(formula, nodes.column, len(nodes.scores)) for formula in imitators], axis=1)
        finite = np.nan_to_num(scores, posinf=0, neginf=0)
        vote = replace(nodes, features=tuple(map(str, imitators)), values=finite).scaled().values.mean(axis=1)
        self._table = np.column_stack([nodes.with_features(features).values, vote])
        self.size = self._table.shape[1] + 1

    def picks(self, formulas: Sequence[Formula]) -> np.ndarray:
        vocabulary = Vocabulary.of(formulas)
        return self._ensemble.picks(vocabulary, vocabulary.encode(formulas))

    def of(self, formulas: Sequence[Formula]) -> np.ndarray:
        picked = [self._table[self._nodes.offsets[:-1] + own].mean(axis=0) for own in self.picks(formulas)]
        return np.column_stack([picked, [feature_cost(formula.features) / 1000 for formula in formulas]])

    def labelled(self, weights: np.ndarray) -> tuple[Samples, RewardSettings]:
        """The nodes, with grades that fall from 1 as a pick's cost rises. An average candidate has a half.

        Also the reward to go with them, which charges for features in the same units.
        """
        nodes, costs = self._nodes, self._table @ weights[:-1]
        excess = costs - np.repeat(np.minimum.reduceat(costs, nodes.offsets[:-1]), nodes.sizes)
        unit = 2 * excess.mean() or 1
        reward = ReadableReward(
            length_penalty=_TOKEN / np.sqrt(len(nodes)), cost_penalty=max(weights[-1], 0) / 1000 / unit
        )
        return replace(nodes, scores=np.clip(1 - excess / unit, 0, 1) ** 2), reward

    def distinct(self, formulas: Sequence[Formula], count: int) -> list[Formula]:
        """The first so many, without those that pick much like an earlier one."""
        picks, kept = self.picks(formulas), [0]
        for at in range(1, len(formulas)):
            if len(kept) < count and (picks[kept] == picks[at]).mean(axis=1).max() <= _ALIKE:
                kept.append(at)
        return [formulas[at] for at in kept]

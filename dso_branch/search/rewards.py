"""Turns formulas into rewards while scoring as few of them, on as few samples, as it can."""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from dso_branch.data.samples import Samples
from dso_branch.formula.operators import OPERATORS
from dso_branch.formula.simplification import READABLE
from dso_branch.formula.vocabulary import PAD, Vocabulary, lengths
from dso_branch.native import helper, kernel
from dso_branch.search.ensemble.interface import GRADES, MakeEnsemble
from dso_branch.settings.schema import RewardSettings
from dso_branch.solver.features.catalogue import known_features

_CACHE_SLOTS = 2**18
_STAGES = (0.125, 0.375)
"""The shares of the samples after which hopeless formulas are dropped."""
_SMALLEST_STAGE = 64
_MARGIN = 0.25
"""After n samples, a formula is hopeless if it trails the last place that counts by this over sqrt(n): about one
standard error of the difference between two good formulas."""
_UNREADABLE = 0.01


class ReadableReward(RewardSettings):
    """With a further price for each token beyond what can be read."""

    def of(self, top1: Any, graded: Any, length: Any, cost: Any) -> Any:
        return super().of(top1, graded, length, cost) - _UNREADABLE * np.maximum(length - READABLE, 0)


class Scored(NamedTuple):
    """Formulas and their results, as parallel arrays."""

    rows: np.ndarray
    reward: np.ndarray
    top1: np.ndarray
    graded: np.ndarray

    def take(self, indices: np.ndarray | slice) -> "Scored":
        return Scored(*(field[indices] for field in self))

    def best(self, count: int, *others: "Scored") -> "Scored":
        """The best of these and `others`, best first. Of formulas that score alike, only the best rewarded stays."""
        merged = Scored(*map(np.concatenate, zip(self, *others, strict=True)))
        order = np.argsort(-merged.reward, kind="stable")
        firsts = np.unique(merged.graded[order] + 1j * merged.top1[order], return_index=True)[1]
        return merged.take(order[np.sort(firsts)[:count]])


class Rewards:
    """Rewards for formulas over one vocabulary, on one split."""

    def __init__(self, samples: Samples, vocabulary: Vocabulary, settings: RewardSettings, make: MakeEnsemble) -> None:
        self.vocabulary, self.settings, self.count = vocabulary, settings, len(samples)
        cuts = [cut for share in _STAGES if (cut := int(share * self.count)) >= _SMALLEST_STAGE]
        # Neighbouring samples come from one solve, so a stage takes its samples from all over.
        parts = np.split(np.random.default_rng(0).permutation(self.count), cuts)
        self._stages = [(make(samples.take(part)), end) for part, end in zip(parts, [*cuts, self.count], strict=True)]
        self._keys = np.zeros(_CACHE_SLOTS, np.uint64)
        self._cached = np.zeros((2, _CACHE_SLOTS), np.int64)
        self.evaluations = 0
        """Formulas times samples scored so far."""

    def __call__(self, rows: np.ndarray, keep: int | None = None) -> Scored:
        """With `keep`, repeats and formulas with no hope of a place that high may be left out of the results."""
        keys, costs = describe(self.vocabulary, rows)
        if keep is not None:
            distinct = np.sort(np.unique(keys, return_index=True)[1])
            rows, keys, costs = rows[distinct], keys[distinct], costs[distinct]
        slots = (keys % np.uint64(_CACHE_SLOTS)).astype(np.int64)
        known = self._keys[slots] == keys
        totals = self._cached[:, slots] * known
        sizes = lengths(rows)

        fresh = np.flatnonzero(~known)
        done = 0
        for ensemble, seen in self._stages:
            totals[:, fresh] += ensemble.totals(self.vocabulary, rows[fresh])
            self.evaluations, done = self.evaluations + len(fresh) * (seen - done), seen
            if keep is not None and seen < self.count and len(fresh) > keep:
                so_far = self.settings.of(*_shares(totals[:, fresh], seen), sizes[fresh], costs[fresh])
                # Formulas that pick alike share a place, as they do in `Scored.best`.
                places = np.sort(so_far[np.unique(totals[1, fresh], return_index=True)[1]])
                fresh = fresh[so_far >= places[-keep:][0] - _MARGIN / np.sqrt(seen)]
        stored = fresh[np.unique(slots[fresh], return_index=True)[1]]
        self._keys[slots[stored]], self._cached[:, slots[stored]] = keys[stored], totals[:, stored]
        known[fresh] = True
        return self._results(rows[known], totals[:, known], costs[known])

    def foreign(self, vocabulary: Vocabulary, rows: np.ndarray) -> Scored:
        """Results for all of some formulas over another vocabulary, such as those with fitted constants."""
        totals = np.sum([ensemble.totals(vocabulary, rows) for ensemble, _ in self._stages], axis=0)
        return self._results(rows, totals, describe(vocabulary, rows)[1])

    def picks(self, vocabulary: Vocabulary, rows: np.ndarray) -> np.ndarray:
        """Each formula's pick on every sample, the samples in a fixed but shuffled order."""
        return np.hstack([ensemble.picks(vocabulary, rows) for ensemble, _ in self._stages])

    def memory(self) -> list[np.ndarray]:
        """The cache, as slots, keys and totals. It decides which formulas rejection sees, so a resume needs it."""
        slots = np.flatnonzero(self._keys)
        return [slots.astype(np.int32), self._keys[slots].view(np.int64), self._cached[:, slots]]

    def remember(self, slots: np.ndarray, keys: np.ndarray, totals: np.ndarray) -> None:
        self._keys[:], self._cached[:] = 0, 0
        self._keys[slots], self._cached[:, slots] = keys.view(np.uint64), totals

    def _results(self, rows: np.ndarray, totals: np.ndarray, costs: np.ndarray) -> Scored:
        top1, graded = _shares(totals, self.count)
        return Scored(rows, self.settings.of(top1, graded, lengths(rows), costs), top1, graded)


def _shares(totals: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    return totals[0] / count, totals[1] / (GRADES * count)


def describe(vocabulary: Vocabulary, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each formula's 64-bit key, which ignores the order of commutative operands, and its features' cost."""
    keys, costs = np.empty(len(rows), np.uint64), np.empty(len(rows))
    _describe(np.ascontiguousarray(rows), *_token_tables(vocabulary), keys, costs)
    return keys, costs


@lru_cache(maxsize=8)
def _token_tables(vocabulary: Vocabulary) -> tuple[np.ndarray, ...]:
    tokens = vocabulary.tokens
    commutative = np.array([token in OPERATORS and OPERATORS[str(token)].commutative for token in tokens], np.bool_)
    known = known_features()
    costs = {group.name: group.cost for group in known.values()}
    groups = np.array([[*costs].index(known[str(token)].name) if token in known else -1 for token in tokens], np.int64)
    return vocabulary.arities, commutative, groups, np.array([*costs.values()], np.float64)


@helper
def _mix(key: np.uint64) -> np.uint64:
    """The finaliser of the SplitMix64 generator."""
    key = (key ^ (key >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    key = (key ^ (key >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return key ^ (key >> np.uint64(31))


@kernel
def _describe(
    rows: np.ndarray,
    arities: np.ndarray,
    commutative: np.ndarray,
    groups: np.ndarray,
    group_costs: np.ndarray,
    keys: np.ndarray,
    costs: np.ndarray,
) -> None:
    stack, paid_by = np.empty(rows.shape[1], np.uint64), np.zeros(len(group_costs), np.int64)
    for i in range(len(rows)):
        top, costs[i] = 0, 0.0
        for position in range(rows.shape[1] - 1, -1, -1):
            token = rows[i, position]
            if token == PAD:
                continue
            if groups[token] >= 0 and paid_by[groups[token]] != i + 1:
                paid_by[groups[token]] = i + 1
                costs[i] += group_costs[groups[token]]
            if commutative[token] and stack[top - 1] > stack[top - 2]:
                stack[top - 1], stack[top - 2] = stack[top - 2], stack[top - 1]
            key = _mix(np.uint64(token + 1))
            for _ in range(arities[token]):
                top -= 1
                key = _mix(_mix(key) + stack[top])
            stack[top] = key
            top += 1
        keys[i] = stack[0]

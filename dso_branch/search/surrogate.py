"""What the solves so far say about the cost of any formula: a Bayesian linear regression on its descriptors."""

from collections.abc import Sequence

import numpy as np

# The prior, in units of the spread of the costs within a case.
_VOTE, _VOTE_SPREAD = -2.0, 2.0
"""Agreeing with the imitation of strong branching is believed to pay, until solves show otherwise."""
_FEATURES_SPREAD = 5.0
"""Of all features together."""
_MILLISECOND, _MILLISECOND_SPREAD = 0.5, 0.7
_OWN_SPREAD = 0.3
"""Of the part of a formula's cost that its descriptors do not explain."""
_NOISE = 0.7
_SMALLEST_UNIT = 0.02
_ROUNDS = 6


class Surrogate:
    def __init__(self, descriptors: np.ndarray, cases: Sequence[tuple[Sequence[int], np.ndarray]]) -> None:
        """`descriptors` has a row for each formula. A case is its formulas' rows, and the logarithms of their costs."""
        count, size = descriptors.shape
        features = size - 2
        mean = np.r_[np.zeros(features), _VOTE, _MILLISECOND, np.zeros(count)]
        spread = np.full(size + count, _OWN_SPREAD)
        spread[:size] = [*[_FEATURES_SPREAD / np.sqrt(features)] * features, _VOTE_SPREAD, _MILLISECOND_SPREAD]
        terms = np.hstack([descriptors, np.eye(count)])
        # Only the differences within a case count, since each has an instance of its own.
        x = np.vstack([terms[:0], *(terms[list(rows)] - terms[list(rows)].mean(axis=0) for rows, _ in cases)])
        y = np.concatenate([[], *(costs - costs.mean() for _, costs in cases)])
        unit = max(np.sqrt(y @ y / max(len(y) - len(cases), 1)), _SMALLEST_UNIT)
        seen, shown, prior, variance = x.T @ x / _NOISE**2, x.T @ y / unit / _NOISE**2, mean, spread**2
        for _ in range(_ROUNDS):
            covariance = np.linalg.inv(np.diag(1 / variance) + seen)
            mean = covariance @ (prior / variance + shown)
            # The weights' prior has heavy tails, so that one feature can come to matter far more than the others.
            variance[:size] = ((spread**2 + (mean - prior) ** 2 + np.diag(covariance)) / 2)[:size]
        self.unit = float(unit)
        """Of the drawn weights, in logarithms of the cost."""
        self.costs: np.ndarray = unit * terms @ mean
        """Each formula's expected logarithm, up to a constant."""
        self._mean, self._root = mean[:size], np.linalg.cholesky(covariance[:size, :size])

    def draw(self, rng: np.random.Generator, boldness: float = 1.0) -> np.ndarray:
        """Weights of the descriptors that the solves leave plausible; with a `boldness` of 0, the likeliest."""
        return self._mean + boldness * self._root @ rng.standard_normal(len(self._mean))

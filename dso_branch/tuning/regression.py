"""A Gaussian process that predicts the logarithm of a solve's cost from its setting and its case.

So a solve that changes several switches tells something of each, and of how they act together.
"""

import math
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from dso_branch.tuning.switches import ON, SCREENED_HINTS, SWITCHES, Setting

_NOISE = 0.3
"""The standard deviation of a solve around its prediction, which comes mostly from the seed."""
_SETTINGS, _CASES = 0.7, 0.8
"""The same between unrelated settings, and between cases."""
_MAJOR = ("heuristics", "cuts", "cuts at the root", "presolving", "branching")
_LENGTH_OF_MAJOR, _LENGTH_OF_MINOR = 2.2, 5.5
"""The kernel's length scales: a major switch is presumed to change the time by half, and another by a sixth."""
_LENGTH_OF_HINT = _LENGTH_OF_MAJOR / math.sqrt(2)
"""A hint is a major switch with one column in place of two."""
_IMPUTATIONS = 4

_COLUMNS = [(switch, level) for switch, levels in SWITCHES.items() for level in (None, *levels)]
"""None stands for any level of a switch, since its levels tend to act alike."""


class Observation(NamedTuple):
    setting: Setting
    case: int
    cost: float
    """Its logarithm."""
    capped: bool
    """Whether the true cost is higher."""


class Regression:
    def __init__(self, observations: Sequence[Observation]) -> None:
        """A capped solve counts as what it is expected to have cost beyond its cap (Schmee and Hahn 1979)."""
        from scipy.stats import norm  # `status` reads a race's findings in an install without these
        from sklearn.gaussian_process import GaussianProcessRegressor, kernels

        lengths = [_LENGTH_OF_MAJOR if switch in _MAJOR else _LENGTH_OF_MINOR for switch, _ in _COLUMNS]
        lengths += [_LENGTH_OF_HINT] * len(SCREENED_HINTS)
        by_setting = _SETTINGS**2 * kernels.RBF([*lengths, math.inf])
        by_case = _CASES**2 * kernels.RBF([math.inf] * len(lengths) + [0.1])
        self._process = GaussianProcessRegressor(by_setting + by_case, alpha=_NOISE**2, optimizer=None)

        inputs = np.array([_inputs(each.setting, each.case) for each in observations])
        bounds = np.array([each.cost for each in observations])
        capped = np.array([each.capped for each in observations])
        self._mean = float(bounds.mean())
        bounds -= self._mean
        costs = bounds + 2 * _NOISE * capped
        for _ in range(_IMPUTATIONS * capped.any()):
            predicted = self._process.fit(inputs, costs).predict(inputs[capped])
            above = (bounds[capped] - predicted) / _NOISE
            costs[capped] = predicted + _NOISE * np.exp(norm.logpdf(above) - norm.logsf(above))
        self._process.fit(inputs, costs)

    def predict(self, settings: Sequence[Setting], case: int) -> tuple[np.ndarray, np.ndarray]:
        """The means and their standard deviations."""
        inputs = np.array([_inputs(setting, case) for setting in settings])
        means, deviations = self._process.predict(inputs, return_std=True)
        return means + self._mean, deviations


def _inputs(setting: Setting, case: int) -> tuple[float, ...]:
    return (*encoded(setting), *((hint, ON) in setting for hint in SCREENED_HINTS), case)


@cache
def encoded(setting: Setting) -> tuple[float, ...]:
    """Its parameters."""
    levels = dict(setting)
    return tuple(float(switch in levels and level in (None, levels[switch])) for switch, level in _COLUMNS)

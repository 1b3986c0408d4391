"""Which tokens a search may use, and what their features cost."""

from collections.abc import Iterable, Sequence

import numpy as np

from dso_branch.data.samples import Samples
from dso_branch.errors import UserError
from dso_branch.formula.expression import Formula, constant
from dso_branch.formula.vocabulary import Vocabulary
from dso_branch.settings.schema import LanguageSettings
from dso_branch.solver.features.catalogue import SYMB4CO, known_features

_ROUNDING = 1e-4
"""Scaled features that never differ by more than this differ only by float32 rounding."""


def feature_cost(features: Iterable[str]) -> float:
    """Microseconds a decision: the sum over the groups that the features belong to."""
    return sum({group.name: group.cost for group in map(known_features().__getitem__, features)}.values())


def choose_vocabulary(settings: LanguageSettings, train: Samples, start: Sequence[Formula] = ()) -> Vocabulary:
    """The operators, constants and features of the settings, and whatever else the `start` formulas use."""
    names = settings.features if isinstance(settings.features, list) else SYMB4CO
    if settings.features == "all":
        names = [name for name in train.features if name in known_features()]
    if not (names := _informative(names, train)):
        raise UserError("No allowed feature varies within a training sample. Widen language.features.")
    constants = [constant(value) for value in settings.constants]
    return Vocabulary([*settings.operators, *constants, *names, *Vocabulary.of(start).tokens])


def _informative(names: Sequence[str], train: Samples) -> list[str]:
    """Of features that scale to the same values, the cheapest; none that is 0 throughout."""
    kept = {"": np.zeros(len(train.values), np.float32)}
    for name in sorted(names, key=lambda name: feature_cost([name])):
        column = train.column(name)
        if not any(_alike(column[:500], other[:500]) and _alike(column, other) for other in kept.values()):
            kept[name] = column
    return [name for name in names if name in kept]


def _alike(a: np.ndarray, b: np.ndarray) -> bool:
    return bool(np.abs(a - b).max() < _ROUNDING)

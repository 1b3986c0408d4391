"""What every ensemble offers."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np

from dso_branch.data.samples import Samples
from dso_branch.formula.vocabulary import Vocabulary

GRADES = 2**16 - 1
"""The graded reward is counted in whole steps, so that its sum does not depend on the order of the samples."""


class Totals(NamedTuple):
    """For each formula, summed over the samples."""

    hits: np.ndarray
    grades: np.ndarray


class Ensemble(Protocol):
    """Evaluates many formulas, given as rows of token numbers, on scaled samples whose candidates are all scored."""

    def picks(self, vocabulary: Vocabulary, rows: np.ndarray) -> np.ndarray:
        """(formulas, samples): the candidate that each formula ranks first."""

    def totals(self, vocabulary: Vocabulary, rows: np.ndarray) -> Totals: ...


MakeEnsemble = Callable[[Samples], Ensemble]


def grades(samples: Samples) -> np.ndarray:
    """Each candidate's graded reward, sqrt(its score / the best score), out of GRADES."""
    return np.rint(GRADES * np.sqrt(samples.relative_scores)).astype(np.int32)

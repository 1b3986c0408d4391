"""The search's second phase: it proposes formulas for real solves, and learns from what those cost."""

import math
from collections.abc import Sequence

import numpy as np

from dso_branch.data.samples import Samples
from dso_branch.formula.expression import Formula
from dso_branch.search.cost_model import CostModel
from dso_branch.search.habits import Habits
from dso_branch.search.loop import Search

_BOLD, _PER_DRAW = 0.6, 3
_LEADERS = 0.25
"""The share of a field that goes to the best so far."""
_FINALS, _FINALISTS = (0.7, 1.0), (0.7, 0.35)
"""Between these shares of the practice, only the best are timed, and their share of a whole field falls so."""
_WORST = 1.0
"""A solve counts as at most this far behind, in logarithms, or a few hopeless formulas would decide the regression."""
_REMINDERS = 8
"""So many of the best in the solves join the population and the replay queue before each proposal."""


class Practice:
    def __init__(self, search: Search, nodes: Samples, imitators: Sequence[Formula]) -> None:
        """`imitators` are the first phase's best formulas, the best first."""
        self.search, self.habits = search, Habits(nodes, search.vocabulary.features, imitators)
        self.tried = {imitators[0]: self.habits.of(imitators[:1])[0]}
        """The habits of each formula that has been solved with, and first those of the best imitator."""
        self.heats: list[tuple[list[int], np.ndarray]] = []
        self.metrics: dict[str, float] = {}
        """Of the search's last iteration."""
        self._model: CostModel | None = None

    @property
    def model(self) -> CostModel:
        self._model = self._model or CostModel(np.array([*self.tried.values()]), self.heats)
        return self._model

    @property
    def speedups(self) -> dict[Formula, float]:
        """The model's estimates over the best imitator, the highest first."""
        gains = np.exp(self.model.costs[0] - self.model.costs).tolist()
        return dict(sorted(zip(self.tried, gains, strict=True), key=lambda pair: -pair[1]))

    def field(self, progress: float = 0.0) -> list[Formula]:
        """The leaders, the best first, and until the finals the best formulas under ever bolder draws."""
        search, ranked = self.search, [*self.speedups]
        settings = search.settings.practice
        if progress > _FINALS[0] and len(ranked) > 1:
            return self.habits.distinct(
                ranked, max(round(np.interp(progress, _FINALS, _FINALISTS) * settings.field), 2)
            )
        field = self.habits.distinct(ranked, int(_LEADERS * settings.field))
        draws = math.ceil((settings.field - len(field)) / _PER_DRAW)
        # Once the search has settled, cautious draws give too few formulas that differ, and bolder ones fill the field.
        for boldness in np.arange(2 * draws) * _BOLD / max(draws - 1, 1):
            if len(field) == settings.field:
                break
            labelled = self.habits.labelled(self.model.draw(search.rng, boldness))
            found, self.metrics = search.pursue(*labelled, ranked[:_REMINDERS], settings.iterations)
            field = self.habits.distinct([*field, *found], min(len(field) + _PER_DRAW, settings.field))
        return field

    def record(self, formulas: Sequence[Formula], costs: np.ndarray) -> None:
        self.tried |= dict(zip(formulas, self.habits.of(formulas), strict=True))
        rows = [[*self.tried].index(formula) for formula in formulas]
        self.heats.append((rows, np.minimum(costs, costs.min() + _WORST)))
        self._model = None

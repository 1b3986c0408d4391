"""A trial climbs rungs. Each is a job that takes its samples and state along, so any worker can run it."""

import traceback
from dataclasses import dataclass

from dso_branch.data.samples import Samples
from dso_branch.search.checkpoints import State
from dso_branch.search.search import Iteration, Search
from dso_branch.settings.schema import Settings

RUNGS = 4
"""The pruner looks at a trial after each."""


@dataclass(frozen=True)
class Rung:
    steps: list[Iteration]
    state: State | None
    number: int
    """From 1."""
    error: str | None = None
    """A traceback."""


def run_rung(samples: tuple[Samples, Samples], settings: Settings, state: State | None, warm: State | None) -> Rung:
    try:
        search = Search(*samples, settings.model_copy(update={"jobs": 1}), state=state, warm=warm)
        number, steps = int(RUNGS * search.progress) + 1, []
        while not search.stop_reason and (number >= RUNGS or RUNGS * search.progress < number):
            steps.append(search.step())
        return Rung(steps, search.state(), number)
    except Exception:
        return Rung([], None, 0, traceback.format_exc())

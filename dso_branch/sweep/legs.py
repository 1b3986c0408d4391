"""A trial runs in legs. Each is a job that takes its samples and state along, so any worker can run it."""

import traceback
from dataclasses import dataclass

from dso_branch.data.samples import Samples
from dso_branch.search.checkpoints import State
from dso_branch.search.loop import Search, Step
from dso_branch.settings.schema import Settings

LEGS = 4
"""The pruner looks at a trial after each."""


@dataclass(frozen=True)
class Leg:
    steps: list[Step]
    state: State | None
    number: int
    """From 1."""
    error: str | None = None
    """A traceback."""


def run_leg(samples: tuple[Samples, Samples], settings: Settings, state: State | None, warm: State | None) -> Leg:
    try:
        search = Search(*samples, settings.model_copy(update={"jobs": 1}))
        search.begin(state, None if state else warm)
        number, steps = int(LEGS * search.progress) + 1, []
        while not search.stop_reason and (number >= LEGS or LEGS * search.progress < number):
            steps.append(search.step())
        return Leg(steps, search.state(), number)
    except Exception:
        return Leg([], None, 0, traceback.format_exc())

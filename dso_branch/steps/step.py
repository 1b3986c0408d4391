"""What a step is. To add one, write its file and give it a row in `table.py`."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic

from dso_branch.runs.run import StepResult
from dso_branch.steps.job import Command, Job
from dso_branch.tuning.schedule import Claim


@dataclass(frozen=True)
class Step(Generic[StepResult]):
    """It is finished until a setting that it reads changes, or an earlier step gives another result."""

    name: str
    title: str
    result: type[StepResult]
    """Its fields become entries of the run's summary. Their defaults are the result where it is not wanted."""
    run: Callable[[Job], StepResult]
    claim: Callable[[Job], Claim] | None = None
    """None for a step that takes no time to speak of."""
    commands: tuple[Command, ...] = ("train", "tune", "renew")
    wanted: Callable[[Job], bool] = lambda job: True
    changes_plan: bool = False
    """Whether the later steps' claims go by its result."""
    reads: tuple[str, ...] = ()
    """The settings and sections that outdate it. One that no step lists cannot change within a training."""

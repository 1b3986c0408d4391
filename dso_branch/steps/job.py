"""What the steps of one `train` or `tune` share: its run, its models, its workers and its clock."""

import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel

from dso_branch.data.source import Source
from dso_branch.evaluation.cases import case_keys, race_cases
from dso_branch.evaluation.objective import OBJECTIVES
from dso_branch.evaluation.solving import load_native_code
from dso_branch.runs.run import Run
from dso_branch.settings.schema import Settings
from dso_branch.solver.memory.solves import MEMORY_FILE, Memory
from dso_branch.solver.rule import Rule, Safeguard
from dso_branch.solver.rule_files import memory_in
from dso_branch.tuning.history import History
from dso_branch.tuning.runner import Runner
from dso_branch.tuning.schedule import Schedule
from dso_branch.workers import core_count, open_pool
from dso_branch.workers.pool import Pool

Command = Literal["train", "tune", "renew"]
"""A renewal is a `tune` whose rule has to beat the one in use."""

NEXT_MEMORY = f"next-{MEMORY_FILE}"
"""A job's own, until it is promoted with the job's rule. Solves go on meanwhile with that of the rule in use."""
_SAVED_EVERY = 5.0


@dataclass(frozen=True)
class Order:
    """What a command asks of a job, beside its settings."""

    command: Command
    contenders: Callable[[], list[Rule]]
    """The rules that the race of rules begins with, the best first, as far as they are known."""
    as_is: bool = False
    records: Path | None = None
    """In a renewal, the run in which the solves of the rule in use are recorded."""
    pause_after: int | None = None
    """Iterations of the search."""
    checkpoint: int | None = None
    """The iteration that the search goes back to."""


class Job:
    def __init__(self, run: Run, settings: Settings, sources: Sequence[Source], order: Order) -> None:
        self.run = run
        self.settings = settings
        self.sources = sources
        self.order = order
        self.objective = OBJECTIVES[settings.objective]
        self.limit = settings.users_time_limit or math.inf
        self.memory = self._first_memory()
        if self.memory and self.is_rolling:  # only the check may see the test windows' solutions
            self.memory = self.memory.without(*sources[0].file_splits["test"].files)
        self.choose_cases()
        self.step = ""
        self.later: dict[str, type[BaseModel]] = {}
        """The steps after this one, each with the type of its result."""
        self.best = Rule()
        """For the progress lines."""
        self._pools = ExitStack()
        self._pool: Pool | None = None

    @property
    def races(self) -> bool:
        """Whether it has a race of rules."""
        return self.settings.tune.enabled if self.order.command == "train" else not self.order.as_is

    @property
    def is_series(self) -> bool:
        return len(self.sources) == 1 and self.sources[0].is_series

    @property
    def is_rolling(self) -> bool:
        return self.is_series and bool(self.memory and self.memory.window)

    def choose_cases(self) -> None:
        """For the races. On a rolling horizon they are the latest windows that follow one in the memory."""
        windows = [past.sha256 for past in self.memory.solves[:0:-1]] if self.memory and self.is_rolling else []
        self.cases = race_cases(self.sources, self.settings.tune.size, windows)
        vars(self).pop("history", None)

    def store(self, result: BaseModel) -> None:
        """The step's result, whole or so far. If it is a new one, the later steps have to be done again."""
        summary = self.run.summary
        if result != self.run.result_of(type(result)):
            self.run.note(result)
            summary.finished = [name for name in summary.finished if name not in self.later]
            for kind in self.later.values():
                self.run.note(kind())
            if self.order.command == "train":
                summary.last_tune = None

    def contenders(self) -> list[Rule]:
        return [replace(rule, memory=self.memory) for rule in self.order.contenders()]

    def rule(self, definition: Mapping[str, Any]) -> Rule:
        return replace(Rule.from_definition(definition), memory=self.memory)

    def raced(self, rule: Rule) -> Rule:
        """With a fresh safeguard, since what one knew of other parameters or models no longer holds."""
        limit = None if self.settings.objective == "time" else self.settings.users_time_limit
        return replace(rule, memory=self.memory, safeguard=rule.safeguard and Safeguard(tuned_time_limit=limit))

    def keep_memory(self, memory: Memory | None) -> None:
        self.memory = memory
        (memory or Memory.of([])).save(self.run.folder / NEXT_MEMORY)

    def drop_promoted_memory(self) -> None:
        """One that the rule in use has not got stays, for a renewal that is given more time."""
        in_use = self.run.policy()
        promoted = in_use.rule.memory if in_use else None
        if self.memory is None or (promoted and promoted.data == self.memory.data):
            (self.run.folder / NEXT_MEMORY).unlink(missing_ok=True)

    @property
    def schedule(self) -> Schedule:
        assert self.run.summary.plan
        return self.run.summary.plan

    @property
    def allotted(self) -> float:
        """The seconds that the step was given."""
        return self.schedule.given[self.step][1]

    @property
    def left(self) -> float:
        """The seconds that it still has."""
        return self.schedule.step_left(self.step, self.run.seconds)

    @property
    def left_in_all(self) -> float:
        return self.schedule.left(self.run.seconds)

    @property
    def pool(self) -> Pool:
        """Steps that follow each other share their workers."""
        if self._pool is None:
            load_native_code()
            self._pool = self._pools.enter_context(open_pool(self.settings.jobs, self.settings.ray))
        return self._pool

    @property
    def workers(self) -> int:
        """Their number. Asking starts none."""
        return len(self._pool) if self._pool else self.settings.jobs or core_count()

    def release_workers(self) -> None:
        self._pools.close()
        self._pool = None

    @cached_property
    def history(self) -> History:
        return History(self.run.folder / "history", case_keys(self.cases))

    def runner(self) -> Runner:
        return Runner(self.history, self.cases, self.pool, lambda: self.left, lambda: self.run.save(_SAVED_EVERY))

    def _first_memory(self) -> Memory | None:
        """That of a job that was stopped, or else the run's."""
        folder = self.run.folder
        if (folder / NEXT_MEMORY).exists():
            memory = memory_in(folder / NEXT_MEMORY)
        elif in_use := self.run.policy():
            memory = in_use.rule.memory
        else:
            memory = memory_in(folder / MEMORY_FILE) if (folder / MEMORY_FILE).exists() else None
        return memory if memory and memory.solves else None

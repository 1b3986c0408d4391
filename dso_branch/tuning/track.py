"""Runs a stage's heats on the workers, keeps their journal, and keeps the budget's clock."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from dso_branch.evaluation.solving import Case, Solve, Terms, solve_all
from dso_branch.runtime.progress import counted, progress_bar
from dso_branch.solver.rule import Rule
from dso_branch.tuning import journal
from dso_branch.tuning.journal import Heat
from dso_branch.workers.pool import Job, Pool


@dataclass(frozen=True)
class Entry:
    """A heat that is yet to be run."""

    case: int
    entrants: list[Rule]
    time_limit: float
    terms: Terms
    points: list[list[float]] = field(default_factory=list)
    solve: Callable[[Case, list[Rule], Terms], list[Solve]] = solve_all


class Track:
    """Stored heats are played back first, and their time counts as spent."""

    def __init__(self, folder: Path, cases: Callable[[int], Case], pool: Pool, budget: float) -> None:
        self.folder, self.cases, self.pool, self.budget = folder, cases, pool, budget
        self.stored = journal.read_heats(folder)
        self.heats: list[Heat] = []
        self._origin = time.monotonic() - max((heat.at for heat in self.stored), default=0.0)
        self._number = journal.next_number(folder)

    @property
    def now(self) -> float:
        return time.monotonic() - self._origin

    @property
    def spent(self) -> float:
        """When the last heat ended, which is the same after a resume."""
        return self.heats[-1].at if self.heats else 0.0

    def run(
        self,
        stage: str,
        later: Sequence[str],
        propose: Callable[[], Entry | None],
        take: Callable[[Heat], None],
        title: str = "",
    ) -> None:
        """`propose` gives an idle worker's heat, or None for now. The stage is over if a `later` one has begun."""

        def offer(machine: str) -> Job | None:
            if (entry := propose()) is None:
                return None
            case = replace(self.cases(entry.case), time_limit=entry.time_limit)
            return Job(case.instance.name, entry, entry.solve, (case, entry.entrants, entry.terms))

        for heat in (heat for heat in self.stored if heat.stage == stage):
            self.heats.append(heat)
            take(heat)
        if any(heat.stage in later for heat in self.stored):
            return
        with progress_bar(f"{title or 'Tuning: ' + stage}, in seconds", round(self.budget)) as update:
            for done in self.pool.run(offer):
                entry = done.job.key
                heat = Heat(stage, entry.case, done.job.name, entry.entrants, entry.points, done.result or [], self.now)
                journal.write_heat(self.folder, self._number, heat)
                self._number += 1
                self.heats.append(heat)
                take(heat)
                update(round(heat.at), f"{counted(len(self.heats), 'heat')}, {len(entry.entrants)} in the last")

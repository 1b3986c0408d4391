"""Solves every case with every policy, interleaved, and stores each solve as it ends."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from dso_branch.evaluation.outcome import Outcome
from dso_branch.evaluation.roles import Entrant, title
from dso_branch.evaluation.solving import Case, Terms, solve_all
from dso_branch.evaluation.stored_solves import StoredSolve, StoredSolves, key_of
from dso_branch.runtime.progress import log, progress_bar
from dso_branch.solver.scip import CRASHED
from dso_branch.workers.pool import Job, Pool


@dataclass(frozen=True)
class Row:
    """One case, with each policy's outcome on one and the same machine."""

    instance: str
    sha256: str
    seed: int
    outcomes: dict[str, Outcome]
    shortened: bool = False
    """Whether a budget gave its solves less time than the user would."""


class Footing(NamedTuple):
    """What all solves of a case have in common."""

    limit: float
    machine: str


Limiter = Callable[[int, Sequence[Row], float, int], float | None]
"""The time limit for all solves of a case that is to begin, or None for no such case yet.

It gets the case's number, the complete cases, the most seconds that begun ones still need, and the machine's workers.
"""


class Comparison:
    def __init__(self, folder: Path, entrants: Sequence[Entrant], cases: Sequence[Case]) -> None:
        self.folder = folder
        self.entrants = entrants
        self.cases = cases
        self.needed = [entrant.name for entrant in entrants]
        """The rows without which a case does not count."""
        self._rules = {entrant.name: entrant.rule for entrant in entrants}
        self._store = StoredSolves(folder / "solves")
        self._hashes: dict[int, str] = {}
        self._keys: dict[tuple[int, str], str] = {}
        self._complete: dict[int, Footing] = {}
        self._running: set[tuple[str, str]] = set()

    @property
    def longest_limit(self) -> float:
        return max((footing.limit for footing in self._complete.values()), default=0.0)

    def rows(self) -> list[Row]:
        """The cases that are complete."""
        return [self._row(at) for at in range(len(self.cases)) if self._is_complete(at)]

    def run(self, pool: Pool, limiter: Limiter | None = None) -> None:
        """Without a `limiter`, each case has its own limit. One that has begun is always finished."""
        begun: dict[int, Footing] = {}

        def offer(machine: str) -> Job | None:
            owed = 0.0
            for at in (at for at in range(len(self.cases)) if not self._is_complete(at)):
                if at not in begun or begun[at].machine not in pool.machines:
                    stored = [solve for solve in self._stored(at) if solve.machine in pool.machines]
                    if stored and all(solve.machine != machine for solve in stored):
                        continue
                    limit: float | None = self.cases[at].time_limit
                    if limiter:
                        limit = limiter(at, [*map(self._row, self._complete)], owed, pool.machines[machine])
                    if limit is None:
                        return None
                    earlier = [solve.time_limit for solve in stored if limit / 2 <= solve.time_limit <= limit]
                    begun[at] = Footing(max(earlier, default=limit) if limiter else limit, machine)
                if begun[at].machine != machine:
                    continue
                if job := self._next_solve(at, begun[at]):
                    return job
                owed += begun[at].limit * len(self._missing(at, begun[at], self.needed))
            return None

        self._solve(pool, offer, "Cases solved" + ", at most" * bool(limiter))

    def _next_solve(self, at: int, footing: Footing) -> Job | None:
        return self._job(at, self._missing(at, footing, self.needed), footing)

    def _job(
        self, at: int, names: Sequence[str], footing: Footing, cap: float = math.inf, allowance: float = math.inf
    ) -> Job | None:
        """For the first of these rows that is not being solved. A solve that outlasts its `allowance` is dropped."""
        for name in names:
            if (running := (self._key(at, name), footing.machine)) not in self._running:
                self._running.add(running)
                case = replace(self.cases[at], time_limit=min(footing.limit, cap))
                arguments = (case, [self._rules[name]], Terms(allowance=allowance))
                return Job(f"{case.instance.name} with {title(name)}", (at, name, footing, cap), solve_all, arguments)
        return None

    def _solve(self, pool: Pool, offer: Callable[[str], Job | None], heading: str) -> None:
        with progress_bar(heading, len(self.cases)) as update:
            for done in pool.run(offer):
                at, name, footing, cap = done.job.key
                if done.result == []:  # it was dropped, and is not offered again
                    continue
                self._running.discard((self._key(at, name), footing.machine))
                case = replace(self.cases[at], time_limit=footing.limit)
                outcome = done.result[0].outcome if done.result else Outcome(CRASHED)
                if self._store.add(case, self._rules[name], done.machine, cap, outcome).starved:
                    log.warning(
                        "%s hit its time limit after only %.0f s of processor time, which flatters that policy. The "
                        "machine was busy or asleep: `evaluate` repeats such a solve when it is run again. Or lower "
                        "--jobs.",
                        *(done.job.name, outcome.seconds),
                    )
                self._is_complete(at)
                update(len(self._complete), "")

    def _sha256(self, at: int) -> str:
        if at not in self._hashes:
            self._hashes[at] = self.cases[at].instance.sha256
        return self._hashes[at]

    def _key(self, at: int, name: str) -> str:
        if (at, name) not in self._keys:
            self._keys[at, name] = key_of(self.cases[at], self._sha256(at), self._rules[name])
        return self._keys[at, name]

    def _stored(self, at: int) -> list[StoredSolve]:
        return [solve for name in self.needed for solve in self._store.of(self._key(at, name))]

    def _solves(self, at: int, footing: Footing) -> dict[str, StoredSolve]:
        found: dict[str, StoredSolve] = {}
        for name in self._rules:
            for solve in self._store.of(self._key(at, name)):
                if solve.machine == footing.machine and solve.holds_under(footing.limit):
                    found.setdefault(name, solve)
        return {name: solve for name, solve in found.items() if self._counts(name, found)}

    def _counts(self, name: str, solves: dict[str, StoredSolve]) -> bool:
        return solves[name].cap is None

    def _missing(self, at: int, footing: Footing, names: Sequence[str]) -> list[str]:
        """Their order turns from case to case, so that no policy always has the same neighbour."""
        turn = at % max(len(names), 1)
        solved = self._solves(at, footing)
        return [name for name in (*names[turn:], *names[:turn]) if name not in solved]

    def _is_complete(self, at: int) -> bool:
        """Whether the needed solves are there, all from one machine and under one limit."""
        if at not in self._complete:
            for footing in sorted({Footing(each.time_limit, each.machine) for each in self._stored(at)}, reverse=True):
                if not self._missing(at, footing, self.needed):
                    self._complete[at] = footing
                    break
        return at in self._complete

    def _row(self, at: int) -> Row:
        case = self.cases[at]
        outcomes = {name: solve.outcome for name, solve in self._solves(at, self._complete[at]).items()}
        if len(outcomes) < len(self._rules):
            outcomes = {name: outcomes[name] for name in self.needed}
        shortened = self._complete[at].limit < min(case.limit, case.users_time_limit)
        return Row(case.instance.name, self._sha256(at), case.seed, outcomes, shortened)

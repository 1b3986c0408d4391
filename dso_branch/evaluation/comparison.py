"""Solves every case with every policy, interleaved, and stores each solve as it ends."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from dso_branch.evaluation.outcome import Outcome
from dso_branch.evaluation.roles import Entrant, is_baseline, title
from dso_branch.evaluation.solving import Case, solve_all
from dso_branch.runtime import storage
from dso_branch.runtime.progress import log, progress_bar
from dso_branch.solver import scip
from dso_branch.solver.rule import Rule, Safeguard
from dso_branch.solver.scip import CRASHED
from dso_branch.workers.pool import Job, Pool

_FAIR_SHARE = 0.8


@dataclass(frozen=True)
class Row:
    """One case, with each policy's outcome on one and the same machine."""

    instance: str
    sha256: str
    seed: int
    outcomes: dict[str, Outcome]


def versions() -> dict[str, str]:
    return {"dso_branch": version("dso-branch"), "scip": scip.version()}


Limiter = Callable[[int, Sequence[Row], float, int], float | None]
"""The time limit for all solves of a case that is to begin, or None for no such case yet.

It gets the case's number, the complete cases, the most seconds that begun ones still need, and the machine's workers.
"""


class _Stored(BaseModel):
    machine: str
    versions: dict[str, str]
    instance: str
    sha256: str
    seed: int
    scip: dict[str, Any]
    users_limit: float | None
    time_limit: float
    policy: dict[str, Any]
    outcome: Outcome

    @property
    def starved(self) -> bool:
        """SCIP's limit is on the wall clock. Going on after it is no cure: SCIP 10.0.2 can then miss the optimum."""
        limit = min(self.time_limit, self.scip.get("limits/time", math.inf))
        return self.outcome.status == "timelimit" and self.outcome.seconds < _FAIR_SHARE * limit - 1

    def holds_under(self, limit: float) -> bool:
        return limit == self.time_limit or (self.outcome.finished and self.outcome.seconds <= limit)


class Comparison:
    """A stored solve is reused only if its instance, seed, parameters, policy, versions and machine are the same."""

    def __init__(self, folder: Path, entrants: Sequence[Entrant], cases: Sequence[Case]) -> None:
        self.folder = folder / "solves"
        self.names = [entrant.name for entrant in entrants]
        self.rules = [entrant.rule for entrant in entrants]
        self.cases = cases
        self._policies = [_policy(rule) for rule in self.rules]
        self._versions = versions()
        other_versions = set()
        self._known: dict[str, list[_Stored]] = defaultdict(list)
        for solve in storage.read_records(self.folder, "solve", _Stored):
            if solve.versions != self._versions:
                other_versions.add(str(solve.versions))
            elif solve.outcome.status != CRASHED and not solve.starved:
                self._known[_key(solve.sha256, solve.seed, solve.scip, solve.users_limit, solve.policy)].append(solve)
        for other in sorted(other_versions):
            log.warning("The solves in %s that were made with %s are kept but not reused.", self.folder, other)
        self._hashes: dict[int, str] = {}
        self._rows: dict[int, Row] = {}
        self.longest_limit = 0.0

    def rows(self) -> list[Row]:
        """The cases that are complete."""
        return [row for at in range(len(self.cases)) if (row := self._row(at))]

    def run(self, pool: Pool, limiter: Limiter | None = None) -> None:
        """Without a `limiter`, each case has its own limit. One that has begun is always finished."""
        begun: dict[int, tuple[str, float]] = {}
        running: set[tuple[str, str]] = set()

        def offer(machine: str) -> Job | None:
            owed = 0.0
            for at in (at for at in range(len(self.cases)) if not self._row(at)):
                if at not in begun or begun[at][0] not in pool.machines:
                    stored = [solve for own in self._stored(at) for solve in own if solve.machine in pool.machines]
                    if stored and all(solve.machine != machine for solve in stored):
                        continue
                    rows, workers = [*self._rows.values()], pool.machines[machine]
                    if (limit := limiter(at, rows, owed, workers) if limiter else self.cases[at].time_limit) is None:
                        return None
                    earlier = [solve.time_limit for solve in stored if limit / 2 <= solve.time_limit <= limit]
                    begun[at] = machine, max(earlier, default=limit) if limiter else limit
                if begun[at][0] != machine:
                    continue
                keys, limit = self._keys(at), begun[at][1]
                missing = [which for which, found in enumerate(self._outcomes(at, *begun[at])) if found is None]
                # The order turns from case to case, so that no policy always has the same neighbour.
                for which in sorted(missing, key=lambda which: (which - at) % len(keys)):
                    if (keys[which], machine) not in running:
                        running.add((keys[which], machine))
                        case = replace(self.cases[at], time_limit=limit)
                        name = f"{case.instance.name} with {title(self.names[which])}"
                        return Job(name, (at, which, machine, limit), solve_all, (case, [self.rules[which]]))
                owed += limit * len(missing)
            return None

        with progress_bar("Cases solved" + ", at most" * bool(limiter), len(self.cases)) as update:
            for done in pool.run(offer):
                at, which, offered_to, limit = done.job.key
                self._store(at, which, done.machine, limit, done.result[0].outcome if done.result else Outcome(CRASHED))
                running.discard((self._keys(at)[which], offered_to))
                update(len(self._rows) + (at not in self._rows and bool(self._row(at))), "")

    def _keys(self, at: int) -> list[str]:
        case = self.cases[at]
        self._hashes[at] = sha256 = self._hashes.get(at) or case.instance.sha256
        return [_key(sha256, case.seed, dict(case.scip), case.users_limit, policy) for policy in self._policies]

    def _stored(self, at: int) -> list[list[_Stored]]:
        return [self._known.get(key, []) for key in self._keys(at)]

    def _outcomes(self, at: int, machine: str, limit: float) -> list[Outcome | None]:
        fitting = (
            (each for each in own if each.machine == machine and each.holds_under(limit)) for own in self._stored(at)
        )
        return [next((each.outcome for each in own), None) for own in fitting]

    def _row(self, at: int) -> Row | None:
        """All its solves are from one machine, and under one limit."""
        terms = (
            () if at in self._rows else {(each.time_limit, each.machine) for own in self._stored(at) for each in own}
        )
        for limit, machine in sorted(terms, reverse=True):
            if len(outcomes := [*filter(None, self._outcomes(at, machine, limit))]) == len(self.names):
                case, named = self.cases[at], dict(zip(self.names, outcomes, strict=True))
                self._rows[at] = Row(case.instance.name, self._hashes[at], case.seed, named)
                self.longest_limit = max(self.longest_limit, limit)
                break
        return self._rows.get(at)

    def _store(self, at: int, which: int, machine: str, limit: float, outcome: Outcome) -> None:
        case, key = self.cases[at], self._keys(at)[which]
        about: dict[str, Any] = {"instance": case.instance.name, "sha256": self._hashes[at], "seed": case.seed}
        about |= {"scip": case.scip, "users_limit": case.users_limit, "time_limit": limit, "versions": self._versions}
        solve = _Stored(**about, machine=machine, policy=self._policies[which], outcome=outcome)
        path = self.folder / f"{key}-{storage.key_of([machine, limit, self._versions])[:6]}.json"
        storage.write_document(path, "solve", solve.model_dump())
        self._known[key].append(solve)
        if solve.starved:
            log.warning(
                "%s with %s hit its time limit after only %.0f s of processor time, which flatters that policy. The "
                "machine was busy or asleep: `evaluate` repeats such a solve when it is run again. Or lower --jobs.",
                *(case.instance.name, title(self.names[which]), outcome.seconds),
            )


def _key(sha256: str, seed: int, scip: dict[str, Any], users_limit: float | None, policy: dict[str, Any]) -> str:
    return storage.key_of([sha256, seed, scip, users_limit and float(users_limit), policy])


def _policy(rule: Rule) -> dict[str, Any]:
    """A rule as stored solves and their keys have it."""
    branching = replace(rule, parameters={}, safeguard=Safeguard(), hints=()).definition if rule.formula else None
    found = {"rule": branching, "parameters": dict(rule.parameters)} | rule.own_code
    if rule.hints:
        found["hints"] = list(rule.hints)
    if not is_baseline(rule) and "safeguard" in rule.definition:
        found["safeguard"] = rule.definition["safeguard"]
    return found

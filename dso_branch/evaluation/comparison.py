"""Solves every case with every policy, interleaved, and stores each solve as it ends."""

import math
import time
from dataclasses import asdict, dataclass, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

from dso_branch.errors import NewerFormat, UserError
from dso_branch.evaluation.baselines import BASELINES, Rules
from dso_branch.evaluation.outcome import Outcome
from dso_branch.evaluation.solving import Case, solve_all
from dso_branch.runtime import storage
from dso_branch.runtime.progress import log, progress_bar
from dso_branch.solver import scip
from dso_branch.solver.presets import weakened_heuristics
from dso_branch.solver.rule import Rule, Safeguard
from dso_branch.solver.safeguard import TIME_SHARE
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


class Comparison:
    """A stored solve is reused only if its instance, seed, parameters, policy, versions and machine are the same."""

    def __init__(self, folder: Path, rules: Rules) -> None:
        self.folder, self.names, self.rules = folder / "solves", list(rules), list(rules.values())
        self._policies = [*map(_policy, self.rules)]
        self._cases: list[tuple[Case, str, list[str]]] = []
        self._known: dict[str, dict[str, Outcome]] = {}
        """By the key of a case and policy, then by machine."""
        self._versions, others = versions(), set()
        for path in sorted(self.folder.glob("*.json")):
            try:
                content = storage.read_document(path, "solve")
                if content["versions"] != self._versions:
                    others.add(str(content["versions"]))
                elif content["outcome"]["status"] != CRASHED and not _starved(content) and not _outdated(content):
                    self._known.setdefault(content["key"], {})[content["machine"]] = Outcome(**content["outcome"])
            except NewerFormat:
                raise
            except (UserError, KeyError, TypeError):
                log.warning("%s cannot be read, so that solve is done again.", path)
        for other in sorted(others):
            log.warning("The solves in %s that were made with %s are kept but not reused.", self.folder, other)

    def add(self, case: Case) -> None:
        sha256 = case.instance.sha256
        common = [sha256, case.seed, dict(case.scip), float(case.time_limit), self._versions]
        self._cases.append((case, sha256, [storage.key_of([*common, policy]) for policy in self._policies]))

    def rows(self) -> list[Row]:
        """The cases that are complete."""
        rows = []
        for at, (case, sha256, keys) in enumerate(self._cases):
            if (machine := self._completed_on(at)) is not None:
                outcomes = (self._known[key][machine] for key in keys)
                rows.append(Row(case.instance.name, sha256, case.seed, dict(zip(self.names, outcomes, strict=True))))
        return rows

    def run(self, pool: Pool, deadline: float = math.inf, fewest: int = 0) -> None:
        """Beyond the `fewest` first cases, none is begun that would likely end after the deadline."""
        owners: dict[int, str] = {}
        running: set[tuple[str, str]] = set()

        def case_seconds() -> float:
            """A case's longest solve cannot be shared between workers."""
            times = [[each.seconds for each in row.outcomes.values()] for row in self.rows()]
            return sum(max(*own, sum(own) / len(pool)) for own in times) / max(len(times), 1)

        def offer(machine: str) -> Job | None:
            for at, (case, _, keys) in enumerate(self._cases):
                if self._completed_on(at) is not None:
                    continue
                if (
                    at not in owners
                    and at >= fewest
                    and deadline < math.inf
                    and time.monotonic() + case_seconds() > deadline
                ):
                    return None
                if owners.get(at) not in pool.machines:
                    begun = (there for key in keys for there in self._known.get(key, ()) if there in pool.machines)
                    owners[at] = next(begun, machine)
                # The order turns from case to case, so that no policy always has the same neighbour.
                for which in ((at + turn) % len(keys) for turn in range(len(keys)) if owners[at] == machine):
                    if machine not in self._known.get(keys[which], ()) and (keys[which], machine) not in running:
                        running.add((keys[which], machine))
                        name = f"{case.instance.name} with {self.names[which]}"
                        return Job(name, (at, which, machine), solve_all, (case, [self.rules[which]]))
            return None

        with progress_bar("Solving", len(self._cases)) as update:
            for done in pool.run(offer):
                at, which, offered_to = done.job.key
                self._store(at, which, done.machine, done.result[0].outcome if done.result else Outcome(CRASHED))
                running.discard((self._cases[at][2][which], offered_to))
                update(sum(self._completed_on(at) is not None for at in range(len(self._cases))), done.job.name)

    def _completed_on(self, at: int) -> str | None:
        machines = [set(self._known.get(key, ())) for key in self._cases[at][2]]
        return min(set.intersection(*machines), default=None)

    def _store(self, at: int, which: int, machine: str, outcome: Outcome) -> None:
        case, sha256, keys = self._cases[at]
        content: dict[str, Any] = {
            "key": keys[which],
            "machine": machine,
            "versions": self._versions,
            "instance": case.instance.name,
        }
        content |= {"sha256": sha256, "seed": case.seed, "scip": dict(case.scip), "time_limit": case.time_limit}
        content |= {"policy": self._policies[which], "outcome": asdict(outcome), "safeguarded": True}
        path = self.folder / f"{keys[which]}-{storage.key_of(machine)[:6]}.json"
        storage.write_document(path, "solve", content)
        self._known.setdefault(keys[which], {})[machine] = outcome
        if _starved(content):
            log.warning(
                "%s with %s hit its time limit after only %.0f s of processor time, which flatters that policy. The "
                "machine was busy or asleep: run the same command again, which repeats that solve, or lower --jobs.",
                *(case.instance.name, self.names[which], outcome.seconds),
            )


def _policy(rule: Rule) -> dict[str, Any]:
    """A rule as stored solves and their keys have it."""
    branching = replace(rule, parameters={}, safeguard=Safeguard()).definition if rule.formula else None
    found = {"rule": branching, "parameters": dict(rule.parameters)} | rule.own_code
    if rule not in BASELINES.values() and "safeguard" in rule.definition:
        found["safeguard"] = rule.definition["safeguard"]
    return found


def _outdated(solve: dict[str, Any]) -> bool:
    """Whether it is of format version 1 or 2, which had no safeguard, and one might have acted."""
    policy = solve["policy"]
    if "safeguarded" in solve or policy in map(_policy, BASELINES.values()):
        return False
    return bool(weakened_heuristics(policy["parameters"]) or solve["outcome"]["seconds"] > TIME_SHARE * _limit(solve))


def _limit(solve: dict[str, Any]) -> float:
    return float(min(solve["time_limit"], solve["scip"].get("limits/time", math.inf)))


def _starved(solve: dict[str, Any]) -> bool:
    """SCIP's limit is on the wall clock. Going on after it is no cure: SCIP 10.0.2 can then miss the optimum."""
    outcome, limit = solve["outcome"], _limit(solve)
    return bool(outcome["status"] == "timelimit" and outcome["seconds"] < _FAIR_SHARE * limit - 1)

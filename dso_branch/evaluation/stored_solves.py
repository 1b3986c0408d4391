"""A comparison's solves on disk. One is reused only if its instance, seed, parameters, policy and versions agree."""

import math
from collections import defaultdict
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from dso_branch.evaluation.outcome import CAPPED, Outcome
from dso_branch.evaluation.roles import is_baseline
from dso_branch.evaluation.solving import Case
from dso_branch.runtime import storage
from dso_branch.runtime.progress import log
from dso_branch.solver import scip
from dso_branch.solver.rule import Rule, Safeguard
from dso_branch.solver.scip import CRASHED

_FAIR_SHARE = 0.8


def versions() -> dict[str, str]:
    return {"dso_branch": version("dso-branch"), "scip": scip.version()}


class StoredSolve(BaseModel):
    machine: str
    versions: dict[str, str]
    instance: str
    sha256: str
    seed: int
    scip: dict[str, Any]
    users_limit: float | None
    time_limit: float
    """Of its case."""
    cap: float | None = None
    """The seconds before that limit at which it was stopped."""
    policy: dict[str, Any]
    outcome: Outcome

    @property
    def key(self) -> str:
        return _key(self.sha256, self.seed, self.scip, self.users_limit, self.policy)

    @property
    def starved(self) -> bool:
        """SCIP's limit is on the wall clock. Going on after it is no cure: SCIP 10.0.2 can then miss the optimum."""
        limit = min(self.time_limit, self.scip.get("limits/time", math.inf))
        return self.outcome.status == "timelimit" and self.outcome.seconds < _FAIR_SHARE * limit - 1

    def holds_under(self, limit: float) -> bool:
        if self.cap is not None:
            return self.cap < limit
        return limit == self.time_limit or (self.outcome.finished and self.outcome.seconds <= limit)


class StoredSolves:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._versions = versions()
        self._known: dict[str, list[StoredSolve]] = defaultdict(list)
        other_versions = set()
        for solve in storage.read_records(folder, "solve", StoredSolve):
            if solve.versions != self._versions:
                other_versions.add(str(solve.versions))
            elif solve.outcome.status != CRASHED and not solve.starved:
                self._known[solve.key].append(solve)
        for other in sorted(other_versions):
            log.warning("The solves in %s that were made with %s are kept but not reused.", folder, other)

    def of(self, key: str) -> list[StoredSolve]:
        """Those that went furthest come first."""
        return sorted(self._known.get(key, []), key=lambda solve: -(solve.cap or math.inf))

    def add(self, case: Case, rule: Rule, machine: str, cap: float, outcome: Outcome) -> StoredSolve:
        """`cap` is the time that the solve had."""
        is_capped = outcome.status == "timelimit" and cap < case.limit
        solve = StoredSolve(
            machine=machine,
            versions=self._versions,
            instance=case.instance.name,
            sha256=case.instance.sha256,
            seed=case.seed,
            scip=dict(case.scip),
            users_limit=case.users_limit,
            time_limit=case.time_limit,
            cap=cap if is_capped else None,
            policy=_policy(rule),
            outcome=replace(outcome, status=CAPPED) if is_capped else outcome,
        )
        terms = storage.key_of([machine, case.time_limit, self._versions])
        storage.write_document(self.folder / f"{solve.key}-{terms[:6]}.json", "solve", solve.model_dump())
        self._known[solve.key].append(solve)
        return solve


def key_of(case: Case, sha256: str, rule: Rule) -> str:
    return _key(sha256, case.seed, dict(case.scip), case.users_limit, _policy(rule))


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

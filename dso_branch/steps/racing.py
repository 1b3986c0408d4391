"""A race on a job's validation and training models, in the time that its step has."""

from dataclasses import replace
from functools import partial

from dso_branch.runtime.progress import log
from dso_branch.runtime.tables import table
from dso_branch.solver.rule import Rule
from dso_branch.steps.job import Job
from dso_branch.tuning.changes import Scope, offered
from dso_branch.tuning.history import Batch
from dso_branch.tuning.race import Findings, Race
from dso_branch.tuning.runner import Request

_SOLVES = 12
"""One solve may take at most this part of a race's time, which leaves room for a challenger to win."""


def race(job: Job, start: Rule, scope: Scope, earlier: Findings | None = None) -> Findings:
    settings, pool = job.settings, job.pool
    by_time = settings.objective == "time"
    scope = replace(scope, fixed=settings.scip, space=settings.tune.space, at_limit=not by_time)
    seconds = job.allotted * len(pool)
    cap = min(job.limit, max(seconds / _SOLVES, 1)) if by_time else job.limit
    race = Race(start, [partial(offered, scope)], job.history, cap, job.objective, seconds)
    if earlier:
        race.learn_from(earlier)

    def ask(machine: str) -> Request | None:
        return race.ask(machine, pool.machines, job.left * len(pool))

    def tell(request: Request, batch: Batch) -> None:
        race.tell(request)
        job.best = race.incumbent

    job.runner().run(ask, tell)
    findings = race.findings()
    _log_table(findings)
    return findings


def _log_table(findings: Findings) -> None:
    if rows := [(f"{row.speedup:.2f}", row.cases, row.result, row.change) for row in findings.tried()]:
        log.info("The race tried these changes:\n%s", table(("speed-up", "cases", "result", "change"), rows, left=4))

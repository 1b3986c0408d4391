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
from dso_branch.tuning.screening import Screened

_SOLVES = 12
"""One solve may take at most this part of a race's time, which leaves room for a challenger to win."""


def solve_cap(job: Job) -> float:
    if job.settings.objective != "time":
        return job.limit
    return min(job.limit, max(job.allotted * len(job.pool) / _SOLVES, 1))


def race(
    job: Job, start: Rule, scope: Scope, earlier: Findings | None = None, screened: Screened | None = None
) -> Findings:
    settings, pool = job.settings, job.pool
    scope = replace(scope, fixed=settings.scip, space=settings.tune.space, at_limit=settings.objective != "time")
    seconds = job.allotted * len(pool)
    race = Race(start, [partial(offered, scope)], job.history, solve_cap(job), job.objective, seconds, screened)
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

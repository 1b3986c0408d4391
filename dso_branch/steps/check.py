"""The job's rule against SCIP's default on test models, and in a renewal also against the rule in use."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from pydantic import BaseModel

from dso_branch.evaluation.cases import case_stream
from dso_branch.evaluation.comparison import Row
from dso_branch.evaluation.results import compare
from dso_branch.evaluation.roles import DEFAULT, RULE_NAME, Entrant, Role, baseline, with_parts
from dso_branch.evaluation.statistics import FEWEST_CASES
from dso_branch.runs import recorded
from dso_branch.runtime import storage
from dso_branch.solver import stock
from dso_branch.solver.rule import Rule
from dso_branch.steps import tuning
from dso_branch.steps.job import Job
from dso_branch.steps.parameters import FirstRace
from dso_branch.steps.safeguard import Fitted
from dso_branch.steps.step import Step
from dso_branch.tuning import schedule

FOLDER = "check"
_MOST_CASES = 40
"""Unless there are more test files."""


class Checked(BaseModel):
    checked: str | None = None
    """The key of the figures in the check's folder."""
    baseline: dict[str, Any] | None = None
    """The SCIP parameters of the check, for a rule that was made to beat SCIP's own defaults."""


def check(job: Job) -> Checked:
    settings = job.settings
    rule = job.best = candidate(job)
    rows = entrants(job, rule)
    acts = any(entrant.rule.acts for entrant in rows)
    fewest = settings.trial_solves or FEWEST_CASES
    if not job.races:
        fewest *= len(job.sources)
    files = len(job.sources) * max(source.split("test").distinct for source in job.sources)
    most = max(fewest, files, _MOST_CASES if job.races else 0) if acts else fewest
    solves_per_case = len(rows) if acts else 1
    # A check that goes on after a stop has its overtime again, or it might never have a case.
    end = job.run.seconds + max(job.left, 0) + schedule.overtime(settings)

    def limiter(at: int, done: Sequence[Row], owed: float, workers: int) -> float | None:
        times = [[outcome.seconds for outcome in row.outcomes.values()] for row in done]
        case_seconds = np.mean([sum(seconds) for seconds in times] or 0.0) / len(job.pool)
        if at >= fewest and case_seconds >= job.left:
            return None
        usual = float(np.median([job.schedule.solve_seconds, *map(max, times)])) if at else 0.0
        fit = ((end - job.run.seconds) * workers - owed) / (solves_per_case + workers - 1)
        exact = settings.objective != "time" or end == math.inf
        return schedule.case_limit(fit, fewest - at, usual, job.limit, exact)

    stream = case_stream(job.sources, "test")
    cases = [stream(number) for number in range(most)]
    result = compare(job.run.folder / FOLDER, cases, rows, job.pool, "final check", job.objective, limiter)
    key = storage.key_of([result["policies"], result["solves"]])
    return Checked(checked=key, baseline=result["scip"] if rule.rivals_defaults else None)


def candidate(job: Job) -> Rule:
    """The rule that the earlier steps have made, with an origin that says how."""
    first = job.contenders()[0]
    rule = first
    if calibration := job.run.result_of(Fitted).calibration:
        rule = replace(job.rule(calibration.rule), origin=first.origin)
        rule = rule.noting(stock_parameters=calibration.stock_parameters)
    if race := job.run.result_of(tuning.Raced).tuning:
        rule = rule.noting(stock_rivals=tuning.stock_rivals(race))
        if first.formula and not rule.formula:
            rule = rule.noting(contenders=rule.origin.contenders or [str(first.formula)])
    if is_tuned(job):
        rule = rule.noting(tuned_on=(job.run.summary.last_tune or job.run.summary).instances)
    if not job.order.as_is:
        rule = rule.noting(tuned_scip=job.settings.tune.scip or first.rivals_defaults)
    return rule


def is_tuned(job: Job) -> bool:
    """Whether a race had the time to compare anything."""
    last = job.run.result_of(tuning.Raced).tuning
    first = job.run.result_of(FirstRace).parameter_race
    return last is not None and (last.compared or (first is not None and first.compared))


def entrants(job: Job, rule: Rule) -> list[Entrant]:
    if job.order.command == "renew":
        return [DEFAULT, Entrant("old rule", Role.IN_USE, _in_use(job)), Entrant("new rule", Role.CANDIDATE, rule)]
    rivals = (rule.origin.stock_rivals or [stock.PSCOST]) if rule.is_formula_alone else []
    baselines = [baseline(name) for name in stock.RULES if name == stock.DEFAULT or name in rivals]
    return [*baselines, *with_parts(RULE_NAME, rule)]


def _in_use(job: Job) -> Rule:
    """Where its solves are recorded, it gets the job's memory: the recorded one would hold the test models."""
    policy = job.run.policy()
    assert policy and job.order.records
    is_recorded = recorded.memory_file(job.order.records, policy.rule.memory).exists()
    return replace(policy.rule, memory=job.memory) if job.memory and is_recorded else policy.rule


def _claim(job: Job) -> schedule.Claim:
    seconds = schedule.check_seconds(
        job.left_in_all, job.schedule.solve_seconds, job.workers, job.settings, has_memory=job.is_series
    )
    return schedule.Claim(reserved=seconds)


STEP = Step(
    name="check",
    title="the final check",
    result=Checked,
    run=check,
    claim=_claim,
    wanted=lambda job: job.races or job.settings.trial_solves > 0,
    reads=(*tuning.SETTINGS, "trial_solves"),
)

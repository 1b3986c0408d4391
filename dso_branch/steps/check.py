"""The job's rule against SCIP's default on test models, and in a renewal also against the rule in use."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from pydantic import BaseModel

from dso_branch.evaluation.budgeted import BudgetedComparison
from dso_branch.evaluation.cases import case_stream
from dso_branch.evaluation.comparison import Limiter, Row
from dso_branch.evaluation.results import conclude
from dso_branch.evaluation.roles import DEFAULT, RULE_NAME, Entrant, Role, baseline, with_parts
from dso_branch.evaluation.solving import load_native_code
from dso_branch.instances.folders import FEWEST_CASES
from dso_branch.runs import recorded
from dso_branch.runtime import storage
from dso_branch.solver import stock
from dso_branch.solver.rule import Rule
from dso_branch.steps import tuning
from dso_branch.steps.job import Job
from dso_branch.steps.memory import record_test_windows
from dso_branch.steps.parameters import FirstRace
from dso_branch.steps.safeguard import Fitted
from dso_branch.steps.step import Step
from dso_branch.tuning import schedule

FOLDER = "check"
_MOST_CASES = 40
"""Unless there are more test files."""
_FIRST_CASES = 16
"""At most so many come before the parts of the gain, and may have a capped default."""
_FOR_RECORDING = 0.3
"""Of the step's time, on a rolling horizon."""


class Checked(BaseModel):
    checked: str | None = None
    """The key of the figures in the check's folder."""
    baseline: dict[str, Any] | None = None
    """The SCIP parameters of the check, for a rule that was made to beat SCIP's own defaults."""


def check(job: Job) -> Checked:
    """Further models and seeds come last, once the first cases are whole."""
    windows = record_test_windows(job, candidate(job), _FOR_RECORDING * job.left) if job.is_rolling else []
    rule = job.best = candidate(job)
    rows = entrants(job, rule)
    fewest = (job.settings.trial_solves or FEWEST_CASES) * (1 if job.races else len(job.sources))
    files = len(windows) or len(job.sources) * max(source.split("test").distinct for source in job.sources)
    most = max(fewest, files, _MOST_CASES if job.races else 0) if any(row.rule.acts for row in rows) else fewest
    first = max(fewest, min(files or most, most, _FIRST_CASES))

    def affordable(at: int) -> float:
        if at >= first or job.settings.objective != "time":
            return math.inf
        return job.left * len(job.pool) / (first - at) / len(rows)

    stream = case_stream(job.sources, "test", only=windows)
    comparison = BudgetedComparison(job.run.folder / FOLDER, rows, [*map(stream, range(most))], affordable)
    compile_seconds = load_native_code()
    # A check that goes on after a stop has its overtime again, or it might never have a case.
    end = job.run.seconds + max(job.left, 0) + schedule.overtime(job.settings)
    for count in dict.fromkeys([first, most]):
        comparison.run(job.pool, _limiter(job, comparison, fewest, count, end))
        comparison.divide_gain(job.pool, lambda at: end - job.run.seconds if at < fewest else job.left)
        comparison.lift_caps(job.pool, lambda: job.left)

    result = conclude(comparison, "final check", job.objective, compile_seconds)
    key = storage.key_of([result["policies"], result["solves"]])
    return Checked(checked=key, baseline=result["scip"] if rule.rivals_defaults else None)


def _limiter(job: Job, comparison: BudgetedComparison, fewest: int, most: int, end: float) -> Limiter:
    """The `fewest` cases may go on until the `end`, and further ones have only the step's own time."""
    exact = job.settings.objective != "time" or end == math.inf
    solves_per_case = len({row.rule for row in comparison.entrants if row.name in comparison.needed})

    def limiter(at: int, done: Sequence[Row], owed: float, workers: int) -> float | None:
        times = [[row.outcomes[name].seconds for name in comparison.needed] for row in done]
        case_seconds = np.mean([sum(seconds) for seconds in times] or 0.0) / len(job.pool)
        if at >= most or (at >= fewest and case_seconds + _for_parts(comparison, done) / len(job.pool) >= job.left):
            return None
        usual = float(np.median([job.schedule.solve_seconds, *map(max, times)])) if at else 0.0
        fit = ((end - job.run.seconds) * workers - owed) / (solves_per_case + workers - 1)
        return schedule.case_limit(fit, fewest - at, usual, job.limit, exact)

    return limiter


def _for_parts(comparison: BudgetedComparison, done: Sequence[Row]) -> float:
    """The seconds for dividing the gain on the cases that lack it, and on one more. They are 0 until any is divided."""
    divided = [row for row in done if len(row.outcomes) == len(comparison.entrants)]
    seconds = [sum(row.outcomes[name].seconds for name in comparison.parts) for row in divided]
    return float(np.mean(seconds or 0.0)) * (len(done) - len(divided) + 1)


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
    """Where its solves are or must be recorded, it gets the job's memory: the recorded one holds the test models."""
    policy = job.run.policy()
    assert policy and job.order.records
    is_recorded = recorded.memory_file(job.order.records, policy.rule.memory).exists()
    return replace(policy.rule, memory=job.memory) if job.memory and (is_recorded or job.is_rolling) else policy.rule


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

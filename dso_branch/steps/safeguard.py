"""Fits the winner's safeguard, and picks the parameters for a settings file, which has no formula or safeguard."""

from dataclasses import replace
from typing import Any

from pydantic import BaseModel

from dso_branch.solver import stock
from dso_branch.solver.rule import Rule
from dso_branch.steps import tuning
from dso_branch.steps.job import Job
from dso_branch.steps.parameters import FirstRace
from dso_branch.steps.step import Step
from dso_branch.tuning import calibration, schedule
from dso_branch.tuning.changes import Change
from dso_branch.tuning.evidence import FEWEST, Evidence
from dso_branch.tuning.schedule import Claim

_MOST = 0.1
"""Of the job's time."""


class Calibration(BaseModel):
    rule: dict[str, Any]
    """The winner's definition, with its safeguard's thresholds."""
    stock_parameters: dict[str, Any] | None = None


class Fitted(BaseModel):
    calibration: Calibration | None = None


def fit_safeguard(job: Job) -> Fitted:
    race = job.run.result_of(tuning.Raced).tuning
    rule = job.rule(race.rule) if race else job.raced(job.contenders()[0])
    job.best = rule
    safeguard = rule.safeguard
    if rule.acts and safeguard:
        overtime = schedule.overtime(job.settings) / 2
        safeguard = calibration.calibrate(job.runner(), rule, job.limit, overtime, job.settings.objective == "time")
    fitted = replace(rule, safeguard=safeguard)
    return Fitted(calibration=Calibration(rule=fitted.definition, stock_parameters=stock_parameters(job, rule)))


def stock_parameters(job: Job, rule: Rule) -> dict[str, Any] | None:
    """The best among the races' solves without formula or hints, since a rule's own parameters can lose there."""
    if not rule.parameters or not (rule.formula or rule.hints):
        return None
    candidates = [stock.with_rule(rule.parameters, name) for name in stock.RULES]
    candidates.append(job.run.result_of(FirstRace).winner.parameters)
    best = job.raced(Rule(parameters=rule.parameters))
    evidence = Evidence(job.history, best, job.limit if job.settings.objective != "time" else 0.0, job.objective)
    for parameters in filter(None, candidates):
        other = job.raced(Rule(parameters=parameters))
        standing = evidence.standing(Change.to(other, "the parameters for a settings file"), other, best)
        is_better = len(standing.gains) >= FEWEST and standing.mean_gain > 0
        is_better_known = len(evidence.known(best)) < FEWEST <= len(evidence.known(other))
        if (is_better or is_better_known) and other not in evidence.barred:
            best = other
    return dict(best.parameters)


STEP = Step(
    name="safeguard",
    title="fitting the safeguard",
    result=Fitted,
    run=fit_safeguard,
    claim=lambda job: Claim(weight=3, most=_MOST * job.left_in_all),
    wanted=lambda job: job.races or job.order.as_is or job.settings.trial_solves > 0,
    reads=(*tuning.SETTINGS, "trial_solves"),
)

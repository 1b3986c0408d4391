"""The steps that choose on validation models: SCIP's parameters, the rule, and its safeguard."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from dso_branch.evaluation.baselines import BASELINES, PSCOST
from dso_branch.jobs.job import Job
from dso_branch.solver.rule import Rule
from dso_branch.tuning import calibration, challengers
from dso_branch.tuning.history import Batch
from dso_branch.tuning.race import Challenger, Findings, Generator, Race
from dso_branch.tuning.runner import Request

_SOLVES = 12
"""One solve may take at most this part of a race's time, which leaves room for a challenger to win."""


def race_parameters(job: Job) -> None:
    """With SCIP's own branching. Samples are collected under the winner."""
    job.summary.parameter_race = found = _race(job, job.raced(Rule()), [_parameter_changes(job)])
    job.summary.collected_under = found.rule.get("parameters", {})


def race_rules(job: Job) -> None:
    rules = [*map(job.raced, job.contenders())]
    generators: list[Generator] = [partial(challengers.formulas, rules), challengers.deployments]
    if job.settings.tune.scip:
        generators += [challengers.no_formula, _parameter_changes(job)]
    job.summary.tuning = _race(job, rules[0], generators)


def chosen(job: Job) -> Rule:
    """The winner of the race of rules, or without one the best that there is."""
    first, race = job.contenders()[0], job.summary.tuning if "tuning" in job.summary.finished else None
    return replace(Rule.from_definition(race.rule), origin=first.origin) if race else job.raced(first)


def fit_safeguard(job: Job) -> None:
    """Also finds the parameters for a settings file, which has neither the formula nor the safeguard."""
    job.best = rule = chosen(job)
    safeguard, stock = rule.safeguard, None
    if rule.acts and safeguard:
        overtime = job.schedule.overtime(job.settings) / 2
        safeguard = calibration.calibrate(job.runner(), rule, job.limit, overtime, job.settings.objective == "time")
    if rule.formula and rule.parameters:
        others = {"pscost, for a settings file": {**rule.parameters, **BASELINES[PSCOST].parameters}}
        others["the first race's parameters, for a settings file"] = job.summary.collected_under or dict(
            rule.parameters
        )
        offered = [Challenger(name, Rule(parameters=own, safeguard=None), 0.3, True) for name, own in others.items()]
        stock = _race(job, Rule(parameters=rule.parameters, safeguard=None), [lambda *_: offered]).rule["parameters"]
    job.summary.calibration = {"rule": replace(rule, safeguard=safeguard).definition, "stock_parameters": stock}
    job.best = rule


def _parameter_changes(job: Job) -> Generator:
    return partial(challengers.parameter_changes, job.settings.scip, job.settings.objective != "time")


def _race(job: Job, start: Rule, generators: Sequence[Generator]) -> Findings:
    runner, pool = job.runner(), job.pool
    cap = min(job.limit, max(job.allotted * len(pool) / _SOLVES, 1)) if job.settings.objective == "time" else job.limit
    race = Race(start, generators, job.history, cap, job.objective)

    def tell(request: Request, batch: Batch) -> None:
        race.tell(request)
        job.best = race.incumbent

    runner.run(lambda machine: race.ask(machine, pool.machines, job.left * len(pool)), tell)
    return race.findings()

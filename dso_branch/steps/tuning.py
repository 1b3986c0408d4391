"""The race of rules: formulas, ways to deploy them and SCIP's own rules, and with `tune.scip` parameters and hints."""

from typing import Any

from pydantic import BaseModel

from dso_branch.evaluation.time_spent import branched_on, where_time_goes
from dso_branch.solver import stock
from dso_branch.solver.rule import Rule
from dso_branch.steps.job import Job
from dso_branch.steps.parameters import FirstRace
from dso_branch.steps.racing import race
from dso_branch.steps.step import Step
from dso_branch.tuning.changes import Scope, light_limits, with_shortlist
from dso_branch.tuning.evidence import FEWEST
from dso_branch.tuning.race import Findings, Measured
from dso_branch.tuning.schedule import Claim

SETTINGS = ("budget", "rule.", "tune.enabled", "tune.seconds", "tune.size", "tune.time_limit")
"""On which this step and those after it depend."""
_MOST_SOLVES = 400
_HOPELESS = 0.4
"""Of the best stock rule's speed."""


class Pair(BaseModel):
    """Where the time of one case went, with SCIP's default and with the rule."""

    instance: str
    default: dict[str, Any]
    rule: dict[str, Any]


class Raced(BaseModel):
    tuning: Findings | None = None
    branched_on: dict[str, dict[str, float]] = {}
    """For `default` and `rule`, the share of the branchings by group of variables."""
    time_spent: list[Pair] = []


def race_rules(job: Job) -> Raced:
    """With `tune.scip` a formula has to keep ahead of SCIP's own branching. Without, that has to prove its lead."""
    settings = job.settings.tune
    first_race = job.run.result_of(FirstRace)
    contenders = [job.raced(rule) for rule in job.contenders()]
    on_par = [stock.DEFAULT, stock.PSCOST, stock.selected(first_race.winner.parameters)] if settings.scip else []
    scope = Scope(settings.scip, contenders=contenders, stock_branching=settings.stock_branching, on_par=on_par)
    light = light_limits(settings.scip, job.settings.scip)
    start = with_shortlist(contenders[0].deployment.shortlist, light, contenders[0])
    found = race(job, start, scope, first_race.parameter_race)

    defaults, own = job.runner().solves(job.raced(Rule())), job.runner().solves(job.rule(found.rule))
    pairs = [
        Pair(
            instance=job.cases(case).instance.name,
            default=where_time_goes([defaults[case]]),
            rule=where_time_goes([own[case]]),
        )
        for case in sorted(defaults.keys() & own.keys())[:FEWEST]
    ]
    shares = {"default": branched_on(list(defaults.values())), "rule": branched_on(list(own.values()))}
    return Raced(tuning=found, branched_on=shares, time_spent=pairs)


def stock_rivals(race: Findings) -> list[str]:
    """The best of SCIP's own rules under the winner's parameters, and pscost unless it was far behind that.

    The check has a row for each, and a hopeless one would take the time that the verdict needs.
    """
    measured: dict[str, Measured] = {}
    for challenger in race.challengers:
        rule = challenger.rule
        if not rule or rule["formula"] or rule.get("hints") != race.rule.get("hints"):
            continue
        for name in reversed(stock.RULES):
            if rule.get("parameters", {}) == stock.with_rule(race.rule.get("parameters", {}), name):
                measured[name] = challenger
    speedups = {name: challenger.speedup for name, challenger in measured.items() if challenger.cases >= FEWEST}
    best = max(speedups, key=speedups.__getitem__, default=stock.PSCOST)
    pscost = measured.get(stock.PSCOST)
    is_hopeless = pscost and pscost.cases > 1 and pscost.speedup < _HOPELESS * speedups.get(best, 0)
    return [best] if is_hopeless or best == stock.PSCOST else [best, stock.PSCOST]


def _claim(job: Job) -> Claim:
    """Where the tree takes most of the time, it gets twice as much, as far as it could use that."""
    first_race = job.run.result_of(FirstRace)
    if not (first_race.is_mostly_tree and first_race.solve_seconds):
        return Claim(weight=22)
    return Claim(weight=45, most=max(_MOST_SOLVES * first_race.solve_seconds / job.workers, 0.1 * job.left_in_all))


STEP = Step(
    name="tuning",
    title="racing the best rules",
    result=Raced,
    run=race_rules,
    claim=_claim,
    wanted=lambda job: job.races,
    reads=SETTINGS,
)

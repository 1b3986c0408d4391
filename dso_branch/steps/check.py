"""The last step of `train` and `tune`: the rule against SCIP's default on test models, and its verdict."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from dso_branch.commands.evaluating import compare
from dso_branch.evaluation.baselines import BASELINES, DEFAULT, PSCOST, Rules, with_stock_rows
from dso_branch.evaluation.cases import case_stream
from dso_branch.evaluation.comparison import Row
from dso_branch.evaluation.statistics import FEWEST_CASES, Figures
from dso_branch.evaluation.verdict import deciding, factor_of
from dso_branch.runs.run import RULE_NAME
from dso_branch.solver.rule import Rule
from dso_branch.solver.stock import selected
from dso_branch.steps.job import Job
from dso_branch.steps.racing import stock_rivals
from dso_branch.tuning.schedule import case_limit

_MOST_CASES = 40
"""Unless there are more test files."""
_NOT_TUNED = (
    "Tuning could compare nothing, so the rule is not tuned. Either SCIP solves these models without branching, "
    "or the budget had room for too few solves: then give it more time. "
)


def check(job: Job, as_is: bool = False) -> None:
    """A rule that was not raced may go without, and one that is taken `as_is` then keeps its verdict."""
    summary, (rule, preface) = job.summary, final_rule(job, as_is)
    if summary.tuning or job.settings.trial_solves:
        rule = _checked(job, rule, preface)
    else:
        summary.check = summary.baseline = None
    summary.show(rule)
    job.run.save_rule(rule)


def final_rule(job: Job, as_is: bool = False) -> tuple[Rule, str]:
    """With what its verdict has to say first."""
    summary, preface = job.summary, ""
    rule = first = job.contenders()[0]
    if "safeguard" in summary.finished and summary.calibration:
        rule = replace(job.rule(summary.calibration["rule"]), origin=rule.origin)
        rule = rule.noting(stock_parameters=summary.calibration["stock_parameters"])
    summary.tuning = race = summary.tuning if "tuning" in summary.finished else None
    if race and (race.compared or (summary.parameter_race and summary.parameter_race.compared)):
        as_typed = dict(zip(summary.paths, summary.instances, strict=False))  # a resumed job has absolute paths
        rule = rule.noting(tuned_on=[as_typed.get(source.given, source.given) for source in job.sources])
    elif race:
        preface = _NOT_TUNED
    if race:
        rule = rule.noting(stock_rivals=stock_rivals(race))
        if race.compared and first.formula and not rule.formula:
            preface = f"No formula beat SCIP's own {selected(rule.parameters)} in the race, so that is the rule. "
            rule = rule.noting(contenders=rule.origin.contenders or [str(first.formula)])
    if not as_is:
        rule = rule.noting(tuned_scip=job.settings.tune.scip or first.rivals_defaults)
    job.best = rule
    return rule, preface


def judged(rule: Rule, own: Figures, preface: str = "") -> Rule:
    return rule.noting(verdict=preface + own["verdict"], recommended=own["recommended"], advice=own["advice"])


def _checked(job: Job, rule: Rule, preface: str) -> Rule:
    stock = (DEFAULT, *(rule.origin.stock_rivals or [PSCOST])) if rule.is_formula_alone else (DEFAULT,)
    rows = with_stock_rows({name: own for name, own in BASELINES.items() if name in stock} | {RULE_NAME: rule})
    result = compared(job, rows)
    rule = judged(rule, result["policies"][-1], preface)
    for row, policy in zip(rows.values(), result["policies"], strict=True):
        lost = (factor_of(deciding(policy)) or 1) < 1 or policy["lost_solutions"]
        if lost and not (row.formula or row.hints) and row.parameters == rule.origin.stock_parameters:
            rule = rule.noting(stock_parameters={})
    job.summary.check, job.summary.baseline = result, result["scip"] if rule.rivals_defaults else None
    return rule


def compared(job: Job, rows: Rules) -> Figures:
    """On test models, for as long as the schedule allows."""
    settings, tuned = job.settings, job.summary.tuning is not None
    count = len(rows) if (acts := any(rule.acts for rule in rows.values())) else 1
    fewest = (settings.trial_solves or FEWEST_CASES) * (1 if tuned else len(job.sources))
    files = len(job.sources) * max(source.split("test").distinct for source in job.sources)
    most = max(fewest, files, _MOST_CASES * tuned) if acts else fewest
    # A check that goes on after a stop has its overtime again, or it might never have a case.
    end = job.run.seconds + max(job.left, 0) + job.schedule.overtime(settings)

    def limiter(at: int, done: Sequence[Row], owed: float, workers: int) -> float | None:
        times = [[each.seconds for each in row.outcomes.values()] for row in done]
        usual = float(np.median([job.schedule.solve_seconds, *map(max, times)]))
        if at >= fewest and np.mean([*map(sum, times)] or 0.0) / len(job.pool) >= job.left:
            return None
        fit = ((end - job.run.seconds) * workers - owed) / (count + workers - 1)
        return case_limit(
            fit, fewest - at, usual * bool(at), job.limit, settings.objective != "time" or end == math.inf
        )

    cases = [*map(case_stream(job.sources, "test"), range(most))]
    return compare(job.run.folder / "check", cases, rows, job.pool, "final check", job.objective, limiter)

"""The steps that choose on validation models: SCIP's parameters, the rule, and its safeguard."""

import statistics
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from dso_branch.evaluation.time_spent import branched_on
from dso_branch.solver import stock
from dso_branch.solver.rule import Rule
from dso_branch.steps.job import Job
from dso_branch.tuning import calibration, challengers
from dso_branch.tuning.history import Batch
from dso_branch.tuning.race import FEWEST, Challenger, Findings, Generator, Race
from dso_branch.tuning.runner import Request

_SOLVES = 12
"""One solve may take at most this part of a race's time, which leaves room for a challenger to win."""
_HOPELESS = 0.4


def race_parameters(job: Job) -> None:
    """With SCIP's own branching. Samples are collected under the winner."""
    generators: list[Generator] = [
        *_parameter_changes(job),
        partial(challengers.stock_branching, job.settings.scip, ()),
    ]
    job.summary.parameter_race = found = _race(job, job.raced(Rule()), generators)
    job.summary.collected_under = dict(stock.with_rule(found.rule.get("parameters", {})))
    solves = job.runner().solves(job.rule(found.rule)).values()
    trees = [solve.outcome.seconds - solve.root.seconds for solve in solves if solve.root]
    total = sum(solve.outcome.seconds for solve in solves if solve.root or solve.outcome.finished)
    ended = sum(solve.outcome.finished and not solve.root for solve in solves)
    job.summary.ends_at_root = len(solves) >= FEWEST and 2 * ended > len(solves) and 2 * sum(trees) < total


def has_time_for_formulas(job: Job) -> bool:
    """Whether the race of rules can solve a formula, a stock rival and one more on the fewest cases."""
    if not (job.settings.budget and (race := job.summary.parameter_race) and "tuning" in job.schedule.planned):
        return True
    times = [solve.outcome.seconds for solve in job.runner().solves(job.rule(race.rule)).values()]
    return not times or 3 * FEWEST * statistics.mean(times) < job.schedule.planned["tuning"] * len(job.pool)


def race_rules(job: Job) -> None:
    """With `--tune-scip` a formula has to keep ahead of SCIP's own branching. Without, that has to prove its lead."""
    rules, summary, tunes_scip = [*map(job.raced, job.contenders())], job.summary, job.settings.tune.scip
    first = summary.parameter_race.rule.get("parameters", {}) if summary.parameter_race else {}
    on_par = (stock.DEFAULT, stock.PSCOST, stock.selected(first)) if tunes_scip else ()
    generators: list[Generator] = [partial(challengers.formulas, rules), challengers.shorter_formulas]
    generators.append(challengers.deployments)
    if job.settings.tune.stock_branching:
        generators.append(partial(challengers.stock_branching, job.settings.scip, on_par))
    summary.tuning = _race(job, rules[0], generators + _parameter_changes(job) * tunes_scip, summary.parameter_race)
    ends = {"default": job.raced(Rule()), "rule": job.rule(summary.tuning.rule)}
    summary.branched_on = {name: branched_on([*job.runner().solves(rule).values()]) for name, rule in ends.items()}


def stock_rivals(race: Findings) -> list[str]:
    """The best of SCIP's own rules under the winner's parameters, and pscost unless it was far behind that.

    The check has a row for each, and a hopeless one would take the time that the verdict needs.
    """
    own = race.rule.get("parameters", {})
    results = {
        name: each
        for each in race.challengers
        for name in reversed(stock.RULES)
        if "rule" in each
        and not each["rule"]["formula"]
        and each["rule"].get("hints") == race.rule.get("hints")
        and each["rule"].get("parameters", {}) == stock.with_rule(own, name)
    }
    known = {name: each["speedup"] for name, each in results.items() if each["cases"] >= FEWEST}
    best, pscost = max(known, key=known.__getitem__, default=stock.PSCOST), results.get(stock.PSCOST)
    hopeless = pscost and pscost["cases"] > 1 and pscost["speedup"] < _HOPELESS * known.get(best, 0)
    return [best] if hopeless or best == stock.PSCOST else [best, stock.PSCOST]


def chosen(job: Job) -> Rule:
    """The winner of the race of rules, or without one the best that there is."""
    first, race = job.contenders()[0], job.summary.tuning if "tuning" in job.summary.finished else None
    return replace(job.rule(race.rule), origin=first.origin) if race else job.raced(first)


def fit_safeguard(job: Job) -> None:
    """Also finds the parameters for a settings file, which has no formula, memory or safeguard.

    Those of a rule with hints have a row in the check.
    """
    job.best = rule = chosen(job)
    safeguard, best = rule.safeguard, dict(rule.parameters) if rule.hints and rule.parameters else None
    if rule.acts and safeguard:
        overtime = job.schedule.overtime(job.settings) / 2
        safeguard = calibration.calibrate(job.runner(), rule, job.limit, overtime, job.settings.objective == "time")
    if rule.formula and rule.parameters and not rule.hints:
        first, last = job.summary.parameter_race, job.summary.tuning
        others = {
            name: stock.with_rule(rule.parameters, name) for name in (stock_rivals(last) if last else [stock.PSCOST])
        }
        others["the first race's parameters"] = (first and first.rule.get("parameters")) or rule.parameters
        offered = [
            Challenger(f"{name}, for a settings file", Rule(parameters=own, safeguard=None), 0.3, True)
            for name, own in others.items()
        ]
        best = _race(job, Rule(parameters=rule.parameters, safeguard=None), [lambda *_: offered]).rule["parameters"]
    job.summary.calibration = {"rule": replace(rule, safeguard=safeguard).definition, "stock_parameters": best}
    job.best = rule


def _parameter_changes(job: Job) -> list[Generator]:
    ours = partial(challengers.parameter_changes, job.settings.scip, job.settings.objective != "time")
    return [partial(challengers.users_candidates, job.settings.tune.space), challengers.hints, ours]


def _race(job: Job, start: Rule, generators: Sequence[Generator], earlier: Findings | None = None) -> Findings:
    runner, pool = job.runner(), job.pool
    cap = min(job.limit, max(job.allotted * len(pool) / _SOLVES, 1)) if job.settings.objective == "time" else job.limit
    room = job.allotted * len(pool) / max(job.schedule.solve_seconds, 1e-9)
    race = Race(start, generators, job.history, cap, job.objective, room)
    if earlier:
        race.learn_from(earlier)

    def tell(request: Request, batch: Batch) -> None:
        race.tell(request)
        job.best = race.incumbent

    runner.run(lambda machine: race.ask(machine, pool.machines, job.left * len(pool)), tell)
    return race.findings()

"""The last steps of `train` and `tune`: fit the rule's safeguard on validation models, and check it on test models."""

import math
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from dso_branch.data.source import Source
from dso_branch.evaluation.baselines import BASELINES, DEFAULT, PSCOST, Rules, with_stock_rows
from dso_branch.evaluation.comparison import versions
from dso_branch.evaluation.objective import OBJECTIVES
from dso_branch.evaluation.solving import load_native_code
from dso_branch.evaluation.statistics import FEWEST_FOR_PROOF
from dso_branch.evaluation.verdict import factor_of, judged
from dso_branch.jobs.budget import Budget
from dso_branch.jobs.cases import case_stream
from dso_branch.jobs.evaluating import compare
from dso_branch.jobs.runs import RULE_NAME
from dso_branch.runtime import storage
from dso_branch.settings.schema import Settings
from dso_branch.solver.advice import NOT_PROVED, USE, advice_of
from dso_branch.solver.rule import RULE_FILE, Rule, Safeguard
from dso_branch.tuning import calibration
from dso_branch.tuning.track import Track
from dso_branch.workers import open_pool
from dso_branch.workers.pool import Pool

Entries = dict[str, Any]
"""Of a run's summary."""

CALIBRATION_SHARE = 0.12
"""Of the time for tuning."""
_MOST_CASES = 40
"""Of a check, unless there are more test files."""


def uncalibrated(rule: Rule, settings: Settings) -> Rule:
    """As it is raced. What its safeguard knew of other parameters or models no longer holds."""
    limit = None if settings.objective == "time" else settings.users_time_limit
    return replace(rule, safeguard=rule.safeguard and Safeguard(tuned_time_limit=limit))


def calibrated(
    rule: Rule,
    sources: Sequence[Source],
    budget: Budget,
    pool: Pool,
    race: Entries | None,
    limit: float,
    seconds: float,
) -> Rule:
    """`race` is the first race of parameters. `limit` is for one solve, and `seconds` for all."""
    settings = budget.settings
    if not rule.acts:
        return replace(rule, safeguard=Safeguard()).noting(stock_parameters=None)
    rule, objective = uncalibrated(rule, settings), OBJECTIVES[settings.objective]
    cases = case_stream(sources, "valid", limit, settings.tune.size)
    first = [(case.instance.sha256, case.seed, dict(case.scip)) for case in map(cases, range(len(sources)))]
    key = storage.key_of([rule.definition | rule.own_code, first, objective.name, settings.tune.time_limit, versions()])
    path = budget.run.folder / "calibration" / key[:8] / "choice.json"
    if not path.is_file():
        load_native_code()
        track, found = Track(path.parent, cases, pool, seconds), dict[str, Any]()
        if rule.safeguard:
            found["safeguard"] = calibration.calibrate(track, rule, limit, objective).model_dump(mode="json")
        if rule.formula and rule.parameters:
            tried = [rule.parameters, {**rule.parameters, **BASELINES[PSCOST].parameters}]
            tried += [race["parameters"]] if race and race.get("from_default") else []
            found["stock_parameters"] = calibration.best_without_formula(track, tried, limit, objective)
        storage.write_document(path, "tuning", found)
    found = storage.read_document(path, "tuning")
    safeguard = Safeguard.model_validate(found["safeguard"]) if rule.safeguard else None
    return replace(rule, safeguard=safeguard).noting(stock_parameters=found.get("stock_parameters"))


def try_out(
    rule: Rule, sources: Sequence[Source], budget: Budget, race: Entries | None, as_is: bool = False
) -> Entries:
    """In place of tuning. Without `trial_solves` there is no check, and a rule taken `as_is` keeps its verdict."""
    settings = budget.settings
    if not settings.trial_solves and not as_is:
        untried = {"verdict": "The rule was not tried on real solves.", "recommended": False, "advice": NOT_PROVED}
        return _described(rule) | untried | {"check": None, "tuning": None}
    usual_limit = settings.tune.time_limit or settings.tune.seconds / 4 if as_is else settings.trial_seconds
    seconds = CALIBRATION_SHARE * (budget.left if budget.total else settings.tune.seconds)
    with open_pool(settings.jobs, settings.ray) as pool:
        limit = budgets_limit(budget, rule, pool) or usual_limit
        rule = calibrated(rule, sources, budget, pool, race, limit, seconds)
        if not settings.trial_solves:
            budget.run.save_rule(rule)
            advice, verdict = advice_of(rule.origin) or NOT_PROVED, rule.origin.verdict or "The rule was not checked."
            earlier = {"verdict": verdict, "recommended": advice == USE, "advice": advice}
            return _described(rule) | earlier | {"check": None, "tuning": None}
        fewest = settings.trial_solves * len(sources)
        deadline = budget.deadline if budget.total else time.monotonic() + settings.tune.seconds
        counts = (fewest, max(fewest, _test_files(sources)))
        found = check(rule, sources, budget, pool, race, budget.run.folder / "trial", limit, counts, deadline)
    return found | {"tuning": None}


def most_cases(sources: Sequence[Source]) -> int:
    return max(_MOST_CASES, _test_files(sources))


def fewest_cases(settings: Settings) -> int:
    return settings.trial_solves or FEWEST_FOR_PROOF


def budgets_limit(budget: Budget, rule: Rule, pool: Pool) -> float | None:
    """For each solve of the final check, unless the user has named one."""
    return None if budget.settings.tune.time_limit else budget.check_limit(len(with_stock_rows(_rows(rule))), len(pool))


def check(
    rule: Rule,
    sources: Sequence[Source],
    budget: Budget,
    pool: Pool,
    race: Entries | None,
    folder: Path,
    limit: float,
    counts: tuple[int, int],
    deadline: float = math.inf,
    preface: str = "",
) -> Entries:
    """Solves the fewest of `counts` in any case, and more until the deadline. Writes the rule with its verdict."""
    cases = [*map(case_stream(sources, "test", limit), range(counts[1]))]
    objective, about = OBJECTIVES[budget.settings.objective], {"name": "final check"}
    result = compare(folder, cases, _rows(rule), pool, about, objective, deadline, counts[0])
    own = result["policies"][-1]
    advice = {"verdict": preface + own["verdict"], "recommended": own["recommended"], "advice": own["advice"]}
    rule = rule.noting(**advice, **{"tuned_scip": True} if race else {})
    for row, policy in zip(with_stock_rows(_rows(rule)).values(), result["policies"], strict=True):
        lost = (factor_of(judged(policy)) or 1) < 1 or policy["lost_solutions"]
        if lost and not row.formula and row.parameters == rule.origin.stock_parameters:
            rule = rule.noting(stock_parameters={})
    rule.save(folder / RULE_FILE)
    budget.run.save_rule(rule)
    against = {"baseline": result["scip"]} if rule.rivals_defaults else {}
    return _described(rule) | {"check": result} | advice | against | ({"parameter_race": race} if race else {})


def _rows(rule: Rule) -> Rules:
    return {DEFAULT: Rule(), **({PSCOST: BASELINES[PSCOST]} if rule.is_formula_alone else {}), RULE_NAME: rule}


def _test_files(sources: Sequence[Source]) -> int:
    """The cases that it takes to reach each, since the sources take turns."""
    return len(sources) * max(source.split("test").distinct for source in sources)


def _described(rule: Rule) -> Entries:
    formula, deployment = (str(rule.formula), rule.deployment.describe()) if rule.formula else (None, None)
    return {"formula": formula, "rule": rule.definition, "deployment": deployment}

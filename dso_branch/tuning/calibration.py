"""Measures a finished rule on validation models: how much work is too much, and what to set without its formula."""

import math
import statistics
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from dso_branch.evaluation.objective import TIME, Objective
from dso_branch.evaluation.outcome import Outcome
from dso_branch.evaluation.solving import Terms
from dso_branch.solver import scip
from dso_branch.solver.parameters import Parameters
from dso_branch.solver.rule import Rule, Safeguard
from dso_branch.solver.scip import CRASHED
from dso_branch.tuning.journal import Heat
from dso_branch.tuning.track import Entry, Track

CASES = (4, 16)
"""The fewest and the most. Between them, the time decides."""

_RULE, _DEFAULT, _STOCK = "usual work", "hard cases", "without the formula"
_CAP = 4.0
"""Times the rule's median time: a solve that is stopped there is known to be a hard one."""
_HARD = 2.0
"""Times the usual work: such a case is solved by SCIP's default too."""
_LEAST, _MOST = 3.0, 10.0
"""The limit on work is at least so many times the usual work, and at most so many times the most that was seen."""
_EARLY = 1 / (math.e - 1)
"""Of the break-even point: the mean of the best randomised threshold in the ski-rental problem."""


def calibrate(track: Track, rule: Rule, limit: float, objective: Objective) -> Safeguard:
    """For a rule whose safeguard knows no work yet. Under another objective than time, the limit bounds the work."""
    assert rule.safeguard
    own = _rules_solves(track, rule, limit) if objective == TIME else {}
    sizes = np.array([_size(track, case) for case in range(max(len(own), CASES[0]))])
    variables, constraints = ((int(column.min()), int(column.max())) for column in sizes.T)
    found = rule.safeguard.model_copy(update={"variables": variables, "constraints": constraints})
    if not own:
        return found
    usual = usual_work(own)
    hard = {case: own[case] for case in sorted(own) if own[case].work > _HARD * usual}
    caps = {case: each.seconds * (1 if each.finished else _MOST) + 1 for case, each in hard.items()}
    entries = (Entry(case, [Rule()], min(cap, limit), Terms()) for case, cap in caps.items())
    defaults = _outcomes(_run(track, _DEFAULT, entries))
    return found.model_copy(update={"usual_work": usual, "max_work": work_limit(own, defaults)})


def usual_work(own: Mapping[int, Outcome]) -> float:
    """Of the solves that finished, if any did."""
    finished = [outcome for outcome in own.values() if outcome.finished] or own.values()
    return float(max(statistics.median_low(outcome.work for outcome in finished), 1))


def work_limit(own: Mapping[int, Outcome], defaults: Mapping[int, Outcome]) -> float:
    """From the hard cases' break-even points: the work that the rule does in the time that the default needs."""
    points = [
        own[case].work * default.seconds / max(own[case].seconds, 1e-3) if default.finished else math.inf
        for case, default in defaults.items()
    ]
    most = _MOST * max(max(outcome.work for outcome in own.values()), 1)
    return float(round(min(max(_EARLY * statistics.median_low(points or [math.inf]), _LEAST * usual_work(own)), most)))


def best_without_formula(track: Track, tried: Sequence[Parameters], limit: float, objective: Objective) -> Parameters:
    """Of sets of parameters, solved as a settings file would be: with no safeguard. The first wins if nothing shows."""
    rules = list(dict.fromkeys(Rule(parameters=each, safeguard=None) for each in tried))
    terms = Terms(cap=1.5) if objective == TIME else Terms()
    entries = (Entry(case, rules, limit, terms) for case in _while_there_is_time(track, _STOCK, 1.0, 2))
    heats = [heat for heat in _run(track, _STOCK, entries) if len(heat.solves) == len(rules)]
    costs = sum((objective.costs(heat.outcomes) for heat in heats), np.zeros(len(rules)))
    return rules[int(np.argmin(costs))].parameters


def _rules_solves(track: Track, rule: Rule, limit: float) -> dict[int, Outcome]:
    def entry(case: int) -> Entry:
        times = [each.seconds for each in _outcomes(track.heats).values() if each.finished]
        return Entry(case, [rule], min(limit, _CAP * statistics.median(times) + 1) if times else limit, Terms())

    return _outcomes(_run(track, _RULE, map(entry, _while_there_is_time(track, _RULE, 0.5, CASES[0]))))


def _while_there_is_time(track: Track, stage: str, share: float, fewest: int) -> Iterator[int]:
    for case in range(CASES[1]):
        times = [sum(each.seconds for each in heat.outcomes) for heat in track.heats if heat.stage == stage]
        if case >= fewest and track.now + np.mean(times or 0.0) > share * track.budget:
            return
        yield case


def _run(track: Track, stage: str, entries: Iterator[Entry]) -> list[Heat]:
    done = {heat.case for heat in track.stored if heat.stage == stage}
    waiting = (entry for entry in entries if entry.case not in done)
    track.run(stage, (), lambda: next(waiting, None), lambda heat: None, f"Measuring the rule: {stage}")
    return [heat for heat in track.heats if heat.stage == stage]


def _outcomes(heats: Sequence[Heat]) -> dict[int, Outcome]:
    return {heat.case: heat.outcomes[0] for heat in heats if heat.solves and heat.outcomes[0].status != CRASHED}


def _size(track: Track, case: int) -> tuple[int, int]:
    model = track.cases(case).instance.load()
    try:
        return scip.size(scip.address(model))
    finally:
        scip.free(model)

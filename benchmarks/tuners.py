"""Ways to choose SCIP's parameters, on forests that have learnt the tables of `solve_tables`. It needs no solver.

Each way gets the same switches, and the same solver time, which is counted in solves of SCIP's default.
"""

import argparse
import logging
import math
from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np

from benchmarks.common import print_table
from benchmarks.formula_part import SERIES
from benchmarks.solve_tables import MODELS
from benchmarks.solve_time import Solve, cell, publish, published
from benchmarks.surrogate import Surrogate
from dso_branch.evaluation.outcome import Outcome
from dso_branch.evaluation.solving import SLACK
from dso_branch.solver.profile import Profile
from dso_branch.solver.rule import Rule
from dso_branch.steps.parameters import FOR_RACE
from dso_branch.tuning import changes
from dso_branch.tuning.history import History
from dso_branch.tuning.race import Race
from dso_branch.tuning.runner import Request
from dso_branch.tuning.screening import Screening
from dso_branch.tuning.switches import Setting, levels_in, setting_of

TABLE = Path(__file__).with_suffix(".csv")
BUDGETS = (6, 15, 40)
_SEEDS = range(100, 106)
_LIMIT = 30.0
_NEAR = 1.1


class Bench:
    """One tuner's solves, and the time that they took."""

    def __init__(self, surrogate: Surrogate, seed: int, budget: float) -> None:
        self.surrogate = surrogate
        self.seed = seed
        self.seconds = budget * surrogate.default_seconds
        self.left = self.seconds
        self.history = History(None, str)
        self._models = np.random.default_rng(seed).permutation(MODELS)

    def outcome(self, setting: Setting, model: int, seed: int, cap: float) -> Outcome:
        outcome = self.surrogate.solve(setting, self._models[model], seed, cap).outcome
        self.left -= outcome.seconds
        return outcome

    def answer(self, request: Request) -> None:
        model, seed, solves = self._models[request.case % MODELS], 100 * self.seed + request.case, []
        for rule in request.rules:
            cap = min(request.cap, request.terms.cap * (solves[0].outcome.seconds + SLACK) if solves else math.inf)
            solves.append(self.surrogate.solve(_setting(rule), model, seed, cap))
            self.left -= solves[-1].outcome.seconds
        self.history.add(request.case, "model", "here", request.rules, solves)


def ours(bench: Bench, for_race: float) -> Iterator[Setting]:
    """The best setting after each solve."""
    screening, screened = Screening(bench.history, Rule(), _LIMIT), None
    while bench.left > for_race * bench.seconds and (request := screening.ask()):
        bench.answer(request)
        screening.tell(request)
        screened = screening.winner()
        yield _setting(screened.rule if screened else Rule())
    race = Race(Rule(), [_changes_of_switches], bench.history, _LIMIT, seconds=bench.seconds, screened=screened)
    while request := race.ask("here", ["here"], bench.left):
        bench.answer(request)
        race.tell(request)
        yield _setting(race.incumbent)


def smac(bench: Bench) -> Iterator[Setting]:
    from benchmarks import smac3

    return smac3.incumbents(lambda *trial: smac3.penalised(bench.outcome(*trial, _LIMIT), _LIMIT), MODELS, bench.seed)


TUNERS: dict[str, Callable[[Bench], Iterator[Setting]]] = {
    "screening, then race": partial(ours, for_race=FOR_RACE),
    "race alone": partial(ours, for_race=1.0),
    "SMAC3": smac,
}


def _changes_of_switches(incumbent: Rule, profile: Profile) -> list[changes.Change]:
    offered = changes.offered(changes.Scope(parameters=True), incumbent, profile)
    return [change for change in offered if setting_of(change.apply(incumbent).parameters) is not None]


def _setting(rule: Rule) -> Setting:
    return levels_in(rule.parameters)


def measure(name: str) -> list[Solve]:
    """A row for each change of a tuner's best setting. SMAC3 does not plan by its budget, so one run serves for all."""
    surrogate, rows = Surrogate(name), []
    for tuner, seed in product(TUNERS, _SEEDS):
        for budget in BUDGETS[-1:] if tuner == "SMAC3" else BUDGETS:
            bench = Bench(surrogate, seed, budget)
            curve = [(0.0, surrogate.slowness(Setting()))]
            for setting in TUNERS[tuner](bench):
                if bench.left < 0:
                    break
                if surrogate.slowness(setting) != curve[-1][1]:
                    curve.append((budget * (1 - bench.left / bench.seconds), surrogate.slowness(setting)))
            about = {"run": name, "tuner": tuner, "seed": str(seed), "budget": str(budget)}
            rows += [about | {"spent": cell("", spent), "slowness": cell("", slowness)} for spent, slowness in curve]
    return rows


def _curve(rows: list[Solve], tuner: str, seed: int, budget: int) -> list[tuple[float, float]]:
    run = (tuner, str(seed), str(BUDGETS[-1] if tuner == "SMAC3" else budget))
    own = [row for row in rows if (row["tuner"], row["seed"], row["budget"]) == run]
    return [(float(row["spent"]), float(row["slowness"])) for row in own if float(row["spent"]) <= budget]


def table() -> tuple[list[str], list[list[str]]]:
    """The chosen setting's time over the best one's, as a geometric mean over the series and seeds."""
    runs, found = list(product(published(TABLE).values(), _SEEDS)), []
    for tuner in TUNERS:
        ends = [[_curve(rows, tuner, seed, budget)[-1][1] for rows, seed in runs] for budget in BUDGETS]
        near = sum(
            min(slowness for _, slowness in _curve(rows, tuner, seed, BUDGETS[-1])) <= _NEAR for rows, seed in runs
        )
        found.append([tuner, *(f"{np.exp(np.log(each).mean()):.2f}" for each in ends), f"{near} of {len(runs)}"])
    return ["Tuner", *(f"In the time of {budget} default solves" for budget in BUDGETS), "Came within 10%"], found


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", nargs="*", metavar="SERIES", help="without any, the table is only printed")
    logging.disable(logging.INFO)
    for name in parser.parse_args().runs:
        publish(name, measure(name), TABLE, SERIES)
    print_table(*table())

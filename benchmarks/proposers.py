"""The agent against genetic search alone and random search, with equal time in the solver.

Each search takes the samples and parameters of a finished run of `formula_part`, imitates, and then practises on whole
solves. Its best formula solves the series' last ten models with two seeds. A stopped run goes on.
"""

import argparse
import math
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np

from benchmarks import formula_part, rivals
from benchmarks.ablations import NO_GENETICS
from benchmarks.common import SEEDS, print_table
from benchmarks.solve_time import Solve, publish, published
from dso_branch.data.pooling import load_chosen, spread_of
from dso_branch.data.source import Source
from dso_branch.evaluation.cases import case_keys, case_stream
from dso_branch.evaluation.objective import TIME
from dso_branch.evaluation.practice_solves import solve_whole, whole_costs
from dso_branch.evaluation.roles import Entrant, Role
from dso_branch.evaluation.solving import Terms, load_native_code
from dso_branch.evaluation.statistics import shifted_mean, speedup_interval
from dso_branch.runs.run import Run
from dso_branch.runtime import storage
from dso_branch.search.practice import Practice, Trial
from dso_branch.search.search import Search
from dso_branch.settings.loading import Layer
from dso_branch.solver import stock
from dso_branch.solver.rule import Rule, parse
from dso_branch.steps.collection import Collected
from dso_branch.steps.parameters import FirstRace
from dso_branch.tuning.history import Batch, History
from dso_branch.tuning.runner import Request, Runner
from dso_branch.workers import open_pool

TABLE = Path(__file__).with_suffix(".csv")
PROPOSERS: dict[str, Layer] = {
    "agent": {},
    "genetic search": {"agent.kind": "random"},
    "random search": NO_GENETICS | {"agent.kind": "random"},
}
_SEARCH_SECONDS, _SOLVER_SECONDS = 8, 75


def practised(run: Run, plain: Rule, proposer: str, seed: int) -> str:
    """The best formula. All searches of one seed get the same cases."""
    layer = PROPOSERS[proposer] | {"seed": seed, "search.seconds": _SEARCH_SECONDS}
    samples = run.result_of(Collected).chosen_samples
    search = Search(*load_chosen(samples), run.settings(layer))
    for _ in search.run():
        pass
    imitators = [entry.formula for entry in search.finalists.ranked[:5]]
    seeds = [Trial(formula) for formula in (parse("ps_score"), *search.finalists.readable[:4])]
    learner = Practice(search, spread_of(samples, 100_000, 500), imitators, seeds)

    cases = case_stream([Source.load(run.summary.paths[0], run.config, {"seed": seed})], "train")
    history = History(None, case_keys(cases))

    def ask(machine: str) -> Request | None:
        spent = sum(solve.outcome.seconds for batch in history.batches for solve in batch.solves)
        if spent >= _SOLVER_SECONDS:
            return None
        rules = [replace(plain, formula=trial.formula) for trial in learner.propose(spent / _SOLVER_SECONDS)]
        leaders = [batch.solves[0].outcome.seconds for batch in history.batches]
        cap = 3 * np.median([run.result_of(FirstRace).solve_seconds, *leaders]) + 0.5
        return Request(len(history.batches), rules, float(cap), Terms(), solve=solve_whole)

    def tell(request: Request, batch: Batch) -> None:
        if (costs := whole_costs(batch.solves)) is not None:
            trials = [Trial(rule.formula) for rule in request.rules]
            learner.record(trials, costs)
            learner.reinforce(trials)

    with open_pool(1) as pool:
        Runner(history, cases, pool, lambda: math.inf).run(ask, tell)
    return str(learner.proven[0].formula)


def measure(name: str) -> list[Solve]:
    run = Run.open(formula_part.LOGS / name)
    plain = replace(run.result_of(FirstRace).for_collecting, memory=run.policy().rule.memory, safeguard=None)
    folder = run.folder / "proposers"
    entrants = [Entrant(stock.PSCOST, Role.BASELINE, formula_part.with_stock_branching(plain, stock.PSCOST))]
    load_native_code()
    for seed, proposer in product(SEEDS, PROPOSERS):
        if not (path := folder / f"{proposer} {seed}.txt").exists():
            storage.write_text(path, practised(run, plain, proposer, seed))
        entrants.append(Entrant(path.stem, Role.CANDIDATE, replace(plain, formula=parse(path.read_text()))))
    rows = rivals.solved(folder, entrants, formula_part.test_cases(run.summary.paths[0]))
    formulas = {entrant.name: str(entrant.rule.formula or "") for entrant in entrants}
    return [solve | {"formula": formulas[solve["policy"]]} for solve in rivals.as_solves(name, rows, plain)]


def table_rows(name: str, solves: list[Solve]) -> list[list[str]]:
    """The intervals cover the models, and not the luck of the three searches."""

    def seconds(*policies: str) -> np.ndarray:
        return np.array([float(each["seconds"]) for policy in policies for each in solves if each["policy"] == policy])

    def speedup(slower: np.ndarray, quicker: np.ndarray) -> str:
        return f"{shifted_mean(slower, TIME.shift) / shifted_mean(quicker, TIME.shift):.2f}"

    models = [each["instance"] for each in solves if each["policy"] == stock.PSCOST] * len(SEEDS)
    agents = seconds(*(f"agent {seed}" for seed in SEEDS))
    rows = []
    for proposer in PROPOSERS:
        policies = [f"{proposer} {seed}" for seed in SEEDS]
        by_seed = ", ".join(speedup(seconds(stock.PSCOST), seconds(policy)) for policy in policies)
        own = seconds(*policies)
        lead = "{} ({:.2f} to {:.2f})".format(speedup(own, agents), *speedup_interval(own, agents, models))
        rows.append([name, proposer, by_seed, "" if proposer == "agent" else lead])
    return rows


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", nargs="*", metavar="SERIES", help="without any, the table is only printed")
    for name in parser.parse_args().runs:
        publish(name, measure(name), TABLE, formula_part.SERIES)
    table = [row for name, solves in published(TABLE).items() for row in table_rows(name, solves)]
    print_table(["Series", "Search", "Over pscost, by seed", "The agent over it"], table)

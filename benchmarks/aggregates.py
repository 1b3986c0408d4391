"""Would sums over the graph, as in GS4CO (Kuang et al., ICML 2024), make better formulas? It uses no test instance.

The search runs with and without them on three quarters of the training samples, and chooses on the rest. Its formulas
are judged on the validation samples, and in solves of validation instances.
"""

import argparse
import itertools
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from benchmarks.common import SAMPLES, SEEDS, percent, print_table
from dso_branch import feature
from dso_branch.data import accuracy
from dso_branch.data.collection import collect
from dso_branch.data.planning import Plan, plan_splits
from dso_branch.data.samples import Samples
from dso_branch.data.source import Source
from dso_branch.evaluation.solving import solve_all
from dso_branch.evaluation.statistics import shifted_mean, speedup_interval
from dso_branch.jobs.cases import case_stream
from dso_branch.search.loop import Search
from dso_branch.settings.loading import load_settings, scip_layer
from dso_branch.solver import scip
from dso_branch.solver.features.catalogue import FEATURES
from dso_branch.solver.graph import ROW_FEATURES, VARIABLE_FEATURES, Graph, graph_of
from dso_branch.solver.rule import Deployment, Rule
from dso_branch.workers import open_pool
from dso_branch.workers.pool import Job

ROW_TERMS = ("one", *ROW_FEATURES)
VARIABLE_TERMS = ("sol_val", "spread", "reduced_cost", "coef_normalized", "avg_inc_val")
EDGES = ("plain", "signed", "squared")
NEAR = [*itertools.product(("sum", "mean", "max", "min"), EDGES, ROW_TERMS)]
"""Over a variable's rows: a function of the coefficient, times a feature of the row."""
FAR = [*itertools.product(["sum"], EDGES[:2], ("one", "is_tight", "dual_value"), ("sum", "max"), VARIABLE_TERMS)]
"""The same, times such an aggregate over the row's variables."""
AGGREGATES = {"_".join(parts): parts for parts in NEAR + FAR}


def aggregate(graph: Graph, parts: tuple[str, ...]) -> np.ndarray:
    """For each candidate."""
    how, edge, term, *inner = parts
    rows, a = np.repeat(np.arange(len(graph.sizes)), graph.sizes), graph.coefficients.astype(float)
    weights = {"plain": np.ones_like(a), "signed": a, "squared": a * a}[edge]
    of_rows = np.ones(len(graph.rows)) if term == "one" else graph.rows[:, ROW_FEATURES.index(term)]
    if inner:
        own = graph.variables[:, VARIABLE_FEATURES.index("sol_frac" if inner[1] == "spread" else inner[1])]
        own = own * (1 - own) if inner[1] == "spread" else own
        of_rows = of_rows * _reduced(inner[0], weights * own[graph.columns], rows, len(graph.rows))
    return _reduced(how, weights * of_rows[rows], graph.columns, len(graph.variables))[graph.candidates]


def _reduced(how: str, values: np.ndarray, groups: np.ndarray, count: int) -> np.ndarray:
    """An empty group gives 0."""
    if how in ("sum", "mean"):
        sums = np.bincount(groups, values, count)
        return sums if how == "sum" else sums / np.maximum(np.bincount(groups, minlength=count), 1)
    found = np.full(count, -np.inf if how == "max" else np.inf)
    (np.maximum if how == "max" else np.minimum).at(found, groups, values)
    return np.where(np.isfinite(found), found, 0)


def as_feature(name: str) -> Callable:
    def compute(model, variables):
        return aggregate(graph_of(scip.address(model), [each.ptr() for each in variables]), AGGREGATES[name])

    compute.__name__ = name
    return compute


def widened(plan: Plan) -> Samples:
    """The stored samples with all aggregates, scaled, and with the scored candidates only."""
    store, parts = plan.store, []
    for index, count in store.select(plan.wanted):
        own = store.read(index).take(range(count))
        graphs = map(partial(store.graph, index), range(count))
        more = np.vstack([np.stack([aggregate(graph, each) for each in AGGREGATES.values()], 1) for graph in graphs])
        wide = replace(own, features=(*own.features, *AGGREGATES), values=np.hstack([own.values, more]))
        parts.append(wide.scaled().scored())
    return Samples.join(parts)


def searched(train: Samples, features: list[str], seed: int, seconds: float) -> Rule:
    """The aggregates' native cost is not known, so no feature pays for its cost."""
    changes = {"seed": seed, "language.features": features, "reward.cost_penalty": 0, "search.seconds": seconds}
    first = 3 * len(train) // 4
    search = Search(train.take(range(first)), train.take(range(first, len(train))), load_settings(None, changes))
    for _ in search.run():
        pass
    print(search.finalists.ranked[0].formula, flush=True)
    return Rule(search.finalists.ranked[0].formula, deployment=Deployment(max_depth=-1))


def speedup(source: Source, pairs: list[tuple[Rule, Rule]], count: int) -> str:
    """Of the second of each pair, the pairs in turn. Without either formula's own time, so it flatters dear ones."""
    cases = case_stream([source], "valid", 300)
    jobs = (Job(f"case {at}", at, solve_all, (cases(at), pairs[at % len(pairs)])) for at in range(count))
    with open_pool(None) as pool:
        solved = [done.result for done in pool.run(lambda machine: next(jobs, None))]
    times = np.array([[solve.outcome.seconds - solve.formula_seconds for solve in pair] for pair in solved]).T
    low, high = speedup_interval(*times, range(count))
    return f"{shifted_mean(times[0], 1) / shifted_mean(times[1], 1):.2f} ({low:.2f} to {high:.2f})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("instance", help="a family or a folder")
    parser.add_argument("--scip", action="append", default=[], help="as for `dso-branch collect`")
    parser.add_argument("--seconds", type=float, default=15, help="of each search")
    parser.add_argument("--count", type=int, default=18, help="pairs of solves, at least 5")
    given = parser.parse_args()
    source = Source.load(given.instance, scip_layer(given.scip), {"collect.seed": 0, "collect.graphs": True})
    plans = list(plan_splits(source, SAMPLES, ["train", "valid"]).values())
    if not all(len(plan.store) for plan in plans):
        collect(plans, None, source.settings.collect.budget_seconds)
    train, valid = map(widened, plans)
    for name in AGGREGATES:
        feature(as_feature(name))
    languages = [list(FEATURES), [*FEATURES, *AGGREGATES]]
    pairs = [tuple(searched(train, names, seed, given.seconds) for names in languages) for seed in SEEDS]
    top1 = [
        percent([accuracy.of_formula(rule.formula, valid).top1 for rule in side]) for side in zip(*pairs, strict=True)
    ]
    header = ["Models", "Samples", "Top-1 without, %", "With", "Speed-up with them"]
    print_table(header, [[source.name, f"{len(train)}, {len(valid)}", *top1, speedup(source, pairs, given.count)]])


if __name__ == "__main__":
    main()

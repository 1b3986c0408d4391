"""Label nodes with ecole's Branching environment and StrongBranchingScores, into the store that `train` reads."""

import argparse
import logging
import sys
import time
from dataclasses import replace
from pathlib import Path

try:
    from dso_branch.ecole import Features, ecole
except (ImportError, ValueError) as error:
    print(
        f"Error: {error}" if isinstance(error, ValueError) else f"Error: {error}. Run `make conda-setup`.",
        file=sys.stderr,
    )
    sys.exit(2)

import numpy as np

from dso_branch.cli import options
from dso_branch.data import collection
from dso_branch.data.episode import FULL, OUT_OF_BUDGET, Episode, Labelled, Recipe
from dso_branch.data.graphs import Packer
from dso_branch.data.planning import plan_splits
from dso_branch.data.samples import Samples
from dso_branch.data.source import Source
from dso_branch.data.store import Store
from dso_branch.errors import UserError
from dso_branch.instances.families import SPLITS
from dso_branch.instances.sources import Instance
from dso_branch.reports import text
from dso_branch.solver import scip
from dso_branch.solver.features.catalogue import FEATURES
from dso_branch.solver.graph import graph_of


def run_episode(instance: Instance, index: int, recipe: Recipe, budget: float) -> Labelled:
    """The root and a share of the other nodes are labelled, while pseudocost branching moves the search on."""
    started, rng = time.process_time(), np.random.default_rng([recipe.seed, SPLITS.index(recipe.split), index])
    pseudo, limit = recipe.candidates == "pseudo", min(recipe.instance_seconds, recipe.scip.get("limits/time", np.inf))
    parameters = {"branching/pscost/priority": 50_000, **recipe.scip, "limits/time": min(limit, budget)}
    environment = ecole.environment.Branching(
        observation_function=None, scip_params=parameters | {"misc/catchctrlc": False}, pseudo_candidates=pseudo
    )
    environment.seed(int(rng.integers(1, 2**30)))
    features, expert = Features(FEATURES, recipe.candidates), ecole.observation.StrongBranchingScores(pseudo)
    nodes, graphs, dropped, at_root = [], Packer(), 0, True
    done = environment.reset(ecole.scip.Model.from_pyscipopt(instance.load()))[3]
    while not done and len(nodes) < recipe.per_instance:
        if at_root or rng.random() < recipe.node_probability:
            seen = features.extract(environment.model, done)
            if len(seen.actions) > 1:
                solver = environment.model.as_pyscipopt()
                graph = graph_of(scip.address(solver), [])._replace(candidates=seen.actions) if recipe.graphs else None
                scores = expert.extract(environment.model, done)[seen.actions]
                # ecole's scores are negative after an LP error or a limit.
                if (scores < 0).any() or np.isnan(scores).all() or solver.getSolvingTime() >= parameters["limits/time"]:
                    dropped += 1
                else:
                    nodes.append((seen.values, scores))
                    if graph:
                        graphs.add(graph)
        at_root, done = False, environment.step(ecole.Default)[3]
    ended = FULL if len(nodes) >= recipe.per_instance else environment.model.as_pyscipopt().getStatus()
    ended = OUT_OF_BUDGET if ended == "timelimit" and budget < limit else ended
    episode = Episode(instance.name, instance.sha256, len(nodes), dropped, ended, time.process_time() - started)
    return episode, Samples.from_nodes(FEATURES, nodes), graphs.arrays()


def collect(arguments: argparse.Namespace) -> None:
    whole_labels = {"collect.cap": None, "collect.test_cap": None}
    flags = {"collect.seed": arguments.seed, "jobs": arguments.jobs, "collect.source": "native"}
    layers = options.layers(arguments.config, arguments.set, flags, arguments.scip)
    source = Source.load(arguments.instance, *layers, whole_labels)
    settings, plans = source.settings, {}
    for split, plan in plan_splits(source, arguments.samples).items():
        store = Store.new(plan.store.folder.parent, plan.store.description | {"source": "ecole"}, FEATURES)
        plans[split] = replace(plan, store=store, labeller=run_episode)
    collection.collect(plans.values(), settings.jobs, settings.collect.budget_seconds)
    print(text.collected({"splits": {name: p.store.overview() | {"wanted": p.wanted} for name, p in plans.items()}}))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="The flags are those of `dso-branch collect`.")
    parser.add_argument("--instance", required=True)
    parser.add_argument("--samples", type=Path, default=options.SAMPLES)
    parser.add_argument("--scip", action="append")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--jobs", type=int)
    parser.add_argument("--config", type=Path)
    parser.add_argument("--set", action="append", metavar="KEY=VALUE")
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    try:
        collect(parser.parse_args())
    except UserError as error:
        parser.exit(2, f"Error: {error}\n")
    except KeyboardInterrupt:
        parser.exit(130, "Stopped. Finished work is kept.\n")


if __name__ == "__main__":
    main()

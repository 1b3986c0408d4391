"""One solve of one instance, labelling nodes on the way: the unit of work in collection."""

import time
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyscipopt

from dso_branch.data.graphs import Arrays, Packer
from dso_branch.data.samples import Samples
from dso_branch.instances.families import SPLITS
from dso_branch.instances.sources import Instance
from dso_branch.solver import labels, parameters, scip
from dso_branch.solver.calling import Caller, variables_at
from dso_branch.solver.extractor import Candidates, Extractor
from dso_branch.solver.features.catalogue import FEATURES, PAST
from dso_branch.solver.graph import graph_of
from dso_branch.solver.plugins.heuristic import Heuristic
from dso_branch.solver.plugins.watching import Watcher
from dso_branch.solver.rule import Rule

_PSEUDOCOST_PRIORITY = 50_000

FULL, OUT_OF_BUDGET, CONTINUOUS = "full", "budget", "continuous"
"""How an episode can end besides one of SCIP's statuses. One that ran out of budget is done again later."""


@dataclass(frozen=True)
class Recipe:
    """Everything that decides which samples a split holds, given the instances and the SCIP version."""

    split: str
    seed: int
    candidates: Candidates
    per_instance: int
    node_probability: float
    cap: int | None
    instance_seconds: float
    scip: dict[str, Any]
    graphs: bool = False
    own_features: dict[str, str] = field(default_factory=dict)
    """The digest of each."""
    thin_after: int | None = None
    memory: Rule | None = None
    """With its hints."""
    teacher: labels.Teacher | None = None
    """None for strong branching."""

    @property
    def features(self) -> tuple[str, ...]:
        return (*FEATURES, *(PAST if self.memory else ()), *self.own_features)

    @property
    def description(self) -> dict[str, Any]:
        """A store's key hashes it, so what the first release lacked is left out while it is not in use."""
        added = ("graphs", "own_features", "thin_after", "memory", "teacher")
        memory = self.memory and self.memory.memory and [self.memory.memory.digest, *self.memory.hints]
        return {name: value for name, value in (vars(self) | {"memory": memory}).items() if value or name not in added}

    def share_labelled(self, nodes: int) -> float:
        """After so many nodes. With thinning, each doubling of the tree gives as many samples as the last."""
        return self.node_probability * min(1.0, (self.thin_after or nodes) / nodes)


@dataclass(frozen=True)
class Episode:
    instance: str
    sha256: str
    samples: int
    dropped: int
    """Nodes whose strong branching failed or was cut short."""
    ended: str
    seconds: float
    """Processor time."""


Labelled = tuple[Episode, Samples, Arrays]
"""The last holds the samples' graphs, if the recipe asks for them."""


def without_samples(name: str, sha256: str, ended: str, recipe: Recipe) -> Labelled:
    return Episode(name, sha256, 0, 0, ended, 0.0), Samples.from_nodes(recipe.features, []), {}


class Recorder(Watcher):
    """Records the root and a share of the other nodes, and leaves the branching to the next rule."""

    def __init__(self, model: pyscipopt.Model, recipe: Recipe, rng: np.random.Generator) -> None:
        self.recipe = recipe
        self.node_rng, self.candidate_rng = rng.spawn(2)
        self.extractor = Extractor(recipe.features, recipe.candidates, Caller(model))
        self.nodes: list[tuple[np.ndarray, np.ndarray]] = []
        self.graphs = Packer()
        self.dropped = 0
        self.run_is_new = True
        self.heuristic: Heuristic | None = None

    def visit(self) -> None:
        # The first decision of a run fixes the root features, here as in the deployed rule.
        share = self.recipe.share_labelled(self.model.getNTotalNodes())
        if not self.done and (self.run_is_new or self.node_rng.random() < share):
            self.record()
        if self.done:
            self.model.interruptSolve()

    def branchexitsol(self) -> None:
        self.extractor.forget_root()
        self.run_is_new = True

    @property
    def done(self) -> bool:
        return len(self.nodes) >= self.recipe.per_instance

    def record(self) -> None:
        model, recipe = self.model, self.recipe
        addresses, values = self.extractor.extract(scip.address(model))
        self.run_is_new &= len(addresses) == 0
        if len(addresses) < 2:
            return
        graph = graph_of(scip.address(model), addresses.tolist()) if recipe.graphs else None
        chosen = labels.choose_scored(promise(values), recipe.cap, self.candidate_rng)
        found: np.ndarray | None = values[chosen, FEATURES.index("ps_score")]
        if recipe.teacher is None:
            variables = variables_at(model, addresses[chosen], recipe.candidates == "pseudo")
            found = labels.strong_branching_scores(model, variables)
        if found is None:
            self.dropped += 1
            return
        scores = np.full(len(addresses), np.nan)
        scores[chosen] = found
        self.nodes.append((values, scores))
        if graph:
            self.graphs.add(graph)


def promise(values: np.ndarray) -> list[np.ndarray]:
    """Three guesses, from unscaled features, at which candidates strong branching will favour."""
    column = dict(zip(FEATURES, values.T, strict=False))
    return [
        column["frac_product"] * column["acons_nb1"],
        column["basis_gain"] * column["stiffness"],
        column["ps_score"],
    ]


def run_episode(instance: Instance, index: int, recipe: Recipe, budget: float) -> Labelled:
    """Unless a time limit ends it, the result depends on the first three arguments alone."""
    started, processor_started = time.monotonic(), time.process_time()
    rng = np.random.default_rng([recipe.seed, SPLITS.index(recipe.split), index])
    model = instance.load()
    if model.getNVars() == model.getNContVars():
        return without_samples(instance.name, instance.sha256, CONTINUOUS, recipe)
    recorder = Recorder(model, recipe, rng)
    with scip.freeing(model), scip.Crash() as crash:
        parameters.vary(model, int(rng.integers(1, 2**30)))
        model.setParam("branching/pscost/priority", _PSEUDOCOST_PRIORITY)
        parameters.apply(model, recipe.scip)
        limit = min(recipe.instance_seconds, model.getParam("limits/time"))
        budget = max(budget - (time.monotonic() - started), 0.0)
        model.setParams({"limits/time": min(limit, budget), "misc/catchctrlc": False})
        if recipe.memory:
            recorder.heuristic = Heuristic(model, recipe.memory.timed_on(instance.sha256, *instance.twins))
        recorder.solve(model)
        ended = model.getStatus()
    if crash.error:
        ended = scip.CRASHED  # the nodes before it are sound
    if recorder.done:
        ended = FULL
    elif ended == "timelimit" and budget < limit:
        ended = OUT_OF_BUDGET
    seconds = time.process_time() - processor_started
    episode = Episode(instance.name, instance.sha256, len(recorder.nodes), recorder.dropped, ended, seconds)
    return episode, Samples.from_nodes(recipe.features, recorder.nodes), recorder.graphs.arrays()

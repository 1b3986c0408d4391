"""For ecole's `Branching` environment: our features as an observation function, and a rule as a policy."""

import os
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from dso_branch.data.samples import Samples
from dso_branch.errors import UserError
from dso_branch.formula.evaluation import choice
from dso_branch.formula.expression import Formula
from dso_branch.formula.parsing import unknown_feature
from dso_branch.runtime.progress import notice_once
from dso_branch.solver import scip
from dso_branch.solver.extractor import Candidates, Extractor
from dso_branch.solver.features.catalogue import FEATURES, known_features
from dso_branch.solver.rule_files import load_rule

try:
    import ecole
except ImportError:
    raise UserError(
        "This needs ecole, which comes from conda-forge and not from pip. In a checkout of dso-branch, run "
        "`make conda-setup`, which builds environment.yml with micromamba, and then use .conda/bin/python."
    ) from None

__all__ = ["Features", "Observation", "Policy"]


class Observation(NamedTuple):
    actions: np.ndarray
    """Each candidate's number in ecole's action set."""
    values: np.ndarray
    """A float32 row of unscaled features for each."""
    depth: int
    nodes: int


class Features:
    """An observation function. `candidates` must agree with the environment's `pseudo_candidates`."""

    def __init__(self, names: Sequence[str] = FEATURES, candidates: Candidates = "fractional") -> None:
        for name in set(names) - known_features().keys():
            raise unknown_feature(name, known_features())
        self.names, self._extractor, self._run = tuple(names), Extractor(names, candidates), 0

    def before_reset(self, model: Any) -> None:
        self._run = 0

    def extract(self, model: Any, done: bool) -> Observation | None:
        if done:
            return None
        self._extractor.caller.serve(solver := model.as_pyscipopt())
        if (run := scip.function("getNRuns")(scip.address(solver))) != self._run:
            self._extractor.forget_root()
            self._run = run
        variables, values = self._extractor.extract(scip.address(solver))
        actions = np.array([scip.function("varGetProbindex")(variable) for variable in variables.tolist()], np.int64)
        return Observation(actions, values, solver.getDepth(), solver.getNTotalNodes())


class Policy:
    """Give the environment its `observation_function`, and call it on each observation for the action.

    Beyond the rule's limits, and where its formula tells no candidates apart, the action is `ecole.Default`,
    which leaves the decision to SCIP.
    """

    def __init__(self, rule: str | os.PathLike[str] | Formula) -> None:
        loaded = load_rule(rule)
        self._formula, self._limits = loaded.required_formula("branch by"), loaded.deployment
        self.pseudo_candidates = loaded.candidates == "pseudo"
        self.observation_function = Features(self._formula.features, loaded.candidates)
        if self._limits.shortlist > 1 or self._limits.first_child != "auto":
            notice_once("An ecole action is only a variable, so the rule's shortlist and first child are left out.")
        if loaded.parameters:
            notice_once("A policy cannot set the rule's SCIP parameters. `export --format set` lists them.")

    def __call__(self, observation: Observation, action_set: Any = None) -> Any:
        limits, count, names = self._limits, len(observation.actions), self._formula.features
        if not count or 0 <= limits.max_depth < observation.depth or 0 <= limits.max_nodes < observation.nodes:
            return ecole.Default
        node = Samples.from_nodes(names, [(observation.values, np.zeros(count))]).scaled()
        chosen = choice(self._formula, {name: node.column(name) for name in names}, count)
        return ecole.Default if chosen is None else int(observation.actions[chosen])

"""Deep symbolic optimisation (DSO): the agent samples formulas, the ensemble scores them, and PPO trains on the best.

`search.py` runs this loop until a limit and validates its formulas, and `records.py` writes the best as text.
"""

from collections.abc import Mapping, Sequence

import numpy as np
import torch

from dso_branch.formula.expression import Formula
from dso_branch.formula.vocabulary import lengths
from dso_branch.search import genetic, ppo
from dso_branch.search.agents import make_agent
from dso_branch.search.grammar import make_grammar
from dso_branch.search.rewards import Rewards, Scored
from dso_branch.search.sampling import is_legal, sample
from dso_branch.settings.schema import Settings

_RESTART_AFTER = 40
"""Generations, after which the population starts again from the agent's formulas."""
_REPLAYED = 32
"""With genetic refinement, the agent is trained to imitate so many of the best formulas so far."""


class Loop:
    def __init__(self, rewards: Rewards, settings: Settings, start: Sequence[Formula]) -> None:
        """`rewards` scores batches of formulas with the ensemble. `start` are formulas of the user's."""
        self.rewards = rewards
        self.settings = settings
        self.vocabulary = rewards.vocabulary
        self.grammar = make_grammar(self.vocabulary, settings.language)
        self.rng = np.random.default_rng(settings.seed)

        self.agent = make_agent(len(self.vocabulary), self.grammar.max_length, settings.agent, settings.seed)
        self.agent.to(settings.device)
        self.optimiser = torch.optim.Adam(self.agent.parameters(), settings.agent.learning_rate, fused=True)

        self.population_size = max(settings.agent.batch_size // 4, 2)
        self.replay_size = _REPLAYED if settings.genetic.generations else 0
        self.start = rewards(self.vocabulary.encode(start, self.grammar.max_length))
        self.population = self.start.best(self.population_size)
        self.replay = self.start.best(self.replay_size)
        self.generation = 0

    def iterate(self) -> tuple[Scored, dict[str, float]]:
        """Returns the iteration's best formulas, the best first, and its metrics."""
        settings = self.settings.agent

        # The agent samples a batch of formulas.
        batch = sample(self.agent, self.grammar, settings.batch_size, self.rng)

        # The ensemble scores them against the labels, and the top k go on.
        scored = self.rewards(batch, keep=settings.top_k)
        top_k = scored.best(settings.top_k)

        # Genetic refinement breeds better ones from those, for the agent to imitate.
        best = self._refined(top_k) if self.settings.genetic.generations else top_k
        self.replay = self.replay.best(self.replay_size, best)

        # PPO trains the agent on its top k.
        losses = {}
        if settings.kind != "random":
            losses = ppo.update(self.agent, self.optimiser, self.grammar, top_k, self.replay.rows, settings)

        metrics = {
            "train_precision": float(best.top1[0]),
            "train_reward": float(best.reward[0]),
            "agent_precision": float(top_k.top1.mean()),
            "length": float(lengths(batch).mean()),
        }
        return best, metrics | losses

    def relabel(self, rewards: Rewards, reminders: Sequence[Formula]) -> Scored:
        """Goes on under other labels. The `reminders` that the language can spell join in, and are returned scored."""
        self.rewards = rewards
        reminded = rewards(self._rows(list(filter(self._can_spell, reminders))))
        self.start = rewards(self.start.rows)
        self.population = rewards(self.population.rows).best(self.population_size, reminded)
        self.replay = rewards(self.replay.rows).best(self.replay_size, reminded)
        return reminded

    def reinforce(self, returns: Mapping[Formula, float]) -> None:
        """PPO on formulas that were timed in SCIP. Those that the agent could not have written are left out."""
        formulas = list(filter(self._can_spell, returns))
        if self.settings.agent.kind == "random" or not formulas:
            return
        rows = self._rows(formulas)
        rewards = np.array([returns[formula] for formula in formulas])
        timed = Scored(rows, rewards, rewards, rewards).take(is_legal(self.agent, self.grammar, rows))
        if len(timed.rows) > 1:
            ppo.update(self.agent, self.optimiser, self.grammar, timed, rows[:0], self.settings.agent)

    def _can_spell(self, formula: Formula) -> bool:
        return len(formula) <= self.grammar.max_length and set(formula.tokens) <= set(self.vocabulary.tokens)

    def _rows(self, formulas: Sequence[Formula]) -> np.ndarray:
        return self.vocabulary.encode(formulas, self.population.rows.shape[1])

    def _refined(self, top_k: Scored) -> Scored:
        if self.generation >= _RESTART_AFTER:
            self.population = self.start
            self.generation = 0
        self.population = self.population.best(self.population_size, top_k)
        count = self.settings.agent.batch_size
        for _ in range(self.settings.genetic.generations):
            children = genetic.breed(self.vocabulary, self.population.rows, top_k.rows, count, self.rng)
            scored = self.rewards(children, keep=self.population_size // 2)
            self.population = self.population.best(self.population_size, scored)
            self.generation += 1
        return self.population

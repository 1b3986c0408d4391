"""Draws formulas from an agent, and gives the probabilities of formulas under it."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from dso_branch.formula.vocabulary import PAD, lengths
from dso_branch.search.agents import Agent, Memory
from dso_branch.search.grammar import FORBIDDEN, Grammar, observe


@torch.no_grad()
def sample(agent: Agent, grammar: Grammar, count: int, rng: np.random.Generator) -> np.ndarray:
    """`count` rows of token numbers: one call of the network a position, for all unfinished formulas at once."""
    uniforms = rng.random((count, grammar.max_length), np.float32)
    rows = np.full(uniforms.shape, PAD, np.int16)
    active = np.arange(len(rows))
    memory: Memory = []
    for position in range(grammar.max_length):
        context, bias, exists = observe(grammar, rows[active], position, position + 1)
        unfinished = np.flatnonzero(exists)
        if not len(unfinished):
            break
        if len(unfinished) < len(active):
            active, context, bias = active[unfinished], context[unfinished], bias[unfinished]
            memory = [part[torch.as_tensor(unfinished, device=agent.device)] for part in memory]
        logits, memory = agent(torch.as_tensor(context, device=agent.device), memory)
        cumulative = (logits[:, 0].cpu() + torch.as_tensor(bias[:, 0])).softmax(dim=1).numpy().cumsum(1, np.float64)
        rows[active, position] = (cumulative <= uniforms[active, position, None] * cumulative[:, -1:]).sum(axis=1)
    return rows


class Transcript(NamedTuple):
    """Finished formulas with all that the agent saw while writing them, so that one call replays every position."""

    tokens: Tensor
    context: Tensor
    bias: Tensor
    exists: Tensor

    @classmethod
    def of(cls, grammar: Grammar, rows: np.ndarray, device: torch.device) -> "Transcript":
        longest = int(lengths(rows).max())
        arrays = (rows[:, :longest].clip(min=0).astype(np.int64), *observe(grammar, rows, 0, longest))
        return cls(*(torch.as_tensor(array, device=device) for array in arrays))

    def replay(self, agent: Agent) -> tuple[Tensor, Tensor]:
        """Each formula's log-probability, and the entropy at each of its positions."""
        logs = (agent(self.context, [])[0] + self.bias).log_softmax(dim=2)
        chosen = logs.gather(2, self.tokens[..., None])[..., 0]
        # The floor keeps exp() out of the subnormal range, where processors are many times slower.
        entropy = -(logs.clamp(min=-50).exp() * logs.clamp(min=-50)).sum(dim=2)
        return (chosen * self.exists).sum(dim=1), entropy * self.exists


@torch.no_grad()
def is_legal(agent: Agent, grammar: Grammar, rows: np.ndarray) -> np.ndarray:
    """For each formula, whether the grammar's masks allow it."""
    log_probability, _ = Transcript.of(grammar, rows, agent.device).replay(agent)
    return (log_probability > FORBIDDEN / 2).cpu().numpy()

"""Trains the agent: PPO on its own best formulas, and imitation of the best that were found by any means."""

import numpy as np
import torch

from dso_branch.search.agents import Agent
from dso_branch.search.grammar import FORBIDDEN, Grammar
from dso_branch.search.rewards import Scored
from dso_branch.search.sampling import Transcript
from dso_branch.settings.schema import AgentSettings

METRICS = ("policy_loss", "entropy_loss", "replay_loss", "total_loss", "kl", "clip_fraction")
_CLIP, _REPLAY = 0.2, 0.05
_ENTROPY, _ENTROPY_DECAY = 0.05, 0.9
"""The weight of the entropy bonus at the first token, and the factor by which it falls at each further one."""


def advantages(rewards: np.ndarray) -> np.ndarray:
    """Min-max scaled; all 0 if the rewards are equal."""
    return (rewards - rewards.min()) / (np.ptp(rewards) or 1.0)


def update(
    agent: Agent,
    optimiser: torch.optim.Optimizer,
    grammar: Grammar,
    elite: Scored,
    replay: np.ndarray,
    settings: AgentSettings,
) -> dict[str, float]:
    """Run the epochs of one iteration, and return the last epoch's METRICS.

    `elite` was sampled from the agent as it is now. The `replay` rows were not, so they have no probability
    ratios: they enter through their log-likelihood alone.
    """
    own = len(elite.rows)
    transcript = Transcript.of(grammar, np.concatenate([elite.rows, replay]), agent.device)
    advantage = torch.as_tensor(advantages(elite.reward), dtype=torch.float32, device=agent.device)
    decay = _ENTROPY_DECAY ** torch.arange(transcript.tokens.shape[1], device=agent.device)
    before = None
    for _ in range(settings.epochs):
        log_probability, entropy = transcript.replay(agent)
        before = log_probability[:own].detach() if before is None else before
        log_ratio = (log_probability[:own] - before).clamp(max=20)
        ratio = log_ratio.exp()
        clipped = ratio.clamp(1 - _CLIP, 1 + _CLIP)
        policy_loss = -torch.minimum(ratio * advantage, clipped * advantage).mean()
        entropy_loss = -_ENTROPY * (entropy[:own] @ decay).mean()
        # A user's starting formula may break the masks; the agent cannot learn to write that one.
        legal = log_probability[own:] > FORBIDDEN / 2
        replay_loss = -_REPLAY * (log_probability[own:] * legal).sum() / max(len(replay), 1)
        loss = policy_loss + entropy_loss + replay_loss
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
    kl, clip_fraction = (ratio - 1 - log_ratio).mean(), (ratio != clipped).float().mean()
    values = torch.stack([policy_loss, entropy_loss, replay_loss, loss, kl, clip_fraction]).tolist()
    return dict(zip(METRICS, values, strict=True))

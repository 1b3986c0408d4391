"""The networks that propose formulas, token by token."""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from dso_branch.errors import UserError
from dso_branch.formula.expression import Token
from dso_branch.settings.schema import AgentSettings

Memory = list[Tensor]
"""What an agent remembers of earlier positions. Every tensor has a row for each formula."""

NETWORK = ("kind", "layers", "units")
"""The settings that give an agent its shape."""

_EMBEDDING = 16
_HEADS = 4


class Agent(nn.Module):
    """The interface. A new agent defines `encode`, and gets its place in `make_agent`."""

    def __init__(self, tokens: int, settings: AgentSettings) -> None:
        super().__init__()
        self.mixed_precision = settings.mixed_precision
        self.head = nn.Linear(settings.units, tokens)
        # Sampling starts from the prior alone.
        nn.init.zeros_(self.head.weight)
        nn.init.zeros_(self.head.bias)

    @property
    def device(self) -> torch.device:
        return self.head.weight.device

    def forward(self, context: Tensor, memory: Memory) -> tuple[Tensor, Memory]:
        """Logits for (formulas, positions) slots, each given as parent, left sibling and preceding token.

        `memory` is empty to start at the first position, or else comes from the call for the position before.
        """
        # bfloat16 has the range of float32, so the loss needs no scaling. Probabilities are taken in full precision.
        with torch.autocast(self.device.type, torch.bfloat16, enabled=self.mixed_precision):
            hidden, memory = self.encode(context, memory)
            logits = self.head(hidden)
        return logits.float(), memory

    def encode(self, context: Tensor, memory: Memory) -> tuple[Tensor, Memory]:
        raise NotImplementedError


class LstmAgent(Agent):
    """Sees the parent and the left sibling."""

    def __init__(self, tokens: int, settings: AgentSettings) -> None:
        super().__init__(tokens, settings)
        self.parents, self.siblings = nn.Embedding(tokens + 1, _EMBEDDING), nn.Embedding(tokens + 1, _EMBEDDING)
        self.lstm = nn.LSTM(2 * _EMBEDDING, settings.units, settings.layers, batch_first=True)

    def encode(self, context: Tensor, memory: Memory) -> tuple[Tensor, Memory]:
        inputs = torch.cat([self.parents(context[..., 0]), self.siblings(context[..., 1])], dim=-1)
        hidden, state = self.lstm(inputs, tuple(part.transpose(0, 1).contiguous() for part in memory) or None)
        return hidden, [part.transpose(0, 1) for part in state]


class _Block(nn.Module):
    """Causal self-attention and a feed-forward layer, each normalised first."""

    def __init__(self, units: int) -> None:
        super().__init__()
        self.attend = nn.Sequential(nn.LayerNorm(units), nn.Linear(units, 3 * units))
        self.merge = nn.Linear(units, units)
        self.feed = nn.Sequential(
            nn.LayerNorm(units), nn.Linear(units, 2 * units), nn.GELU(), nn.Linear(2 * units, units)
        )

    def forward(self, hidden: Tensor, past: Tensor | None) -> tuple[Tensor, Tensor]:
        """`past` holds the keys and values of earlier positions: (formulas, 2, heads, positions, width)."""
        parts = self.attend(hidden).unflatten(-1, (3, _HEADS, -1)).permute(0, 2, 3, 1, 4)
        seen = parts[:, 1:] if past is None else torch.cat([past, parts[:, 1:]], dim=3)
        mixed = functional.scaled_dot_product_attention(parts[:, 0], seen[:, 0], seen[:, 1], is_causal=past is None)
        hidden = hidden + self.merge(mixed.transpose(1, 2).flatten(2))
        return hidden + self.feed(hidden), seen


class TransformerAgent(Agent):
    """Sees every earlier token, each with its position, parent and left sibling."""

    def __init__(self, tokens: int, settings: AgentSettings, max_length: int) -> None:
        super().__init__(tokens, settings)
        self.roles = nn.ModuleList(nn.Embedding(tokens + 1, settings.units) for _ in range(3))
        self.positions = nn.Embedding(max_length, settings.units)
        self.blocks = nn.ModuleList(_Block(settings.units) for _ in range(settings.layers))
        self.norm = nn.LayerNorm(settings.units)

    def encode(self, context: Tensor, memory: Memory) -> tuple[Tensor, Memory]:
        first = memory[0].shape[3] if memory else 0
        hidden = self.positions.weight[first : first + context.shape[1]]
        for role, embedding in enumerate(self.roles):
            hidden = hidden + embedding(context[..., role])
        remembered = []
        for layer, block in enumerate(self.blocks):
            hidden, seen = block(hidden, memory[layer] if memory else None)
            remembered.append(seen)
        return self.norm(hidden), remembered


def make_agent(tokens: int, max_length: int, settings: AgentSettings, seed: int) -> Agent:
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        if settings.kind == "transformer":
            return TransformerAgent(tokens, settings, max_length)
        if settings.kind == "random":  # its output layer stays zero, so the smallest network will do
            settings = settings.model_copy(update={"layers": 1, "units": 4})
        return LstmAgent(tokens, settings)


def check_fit(network: Mapping[str, object], settings: AgentSettings) -> None:
    if wrong := [f"agent.{name}={network[name]}" for name in NETWORK if network[name] != getattr(settings, name)]:
        raise UserError(f"The agent to start from has another shape. Add --set {' --set '.join(wrong)}.")


@torch.no_grad()
def adopt(agent: Agent, tokens: Sequence[Token], weights: Mapping[str, Tensor], their_tokens: Sequence[Token]) -> None:
    """Take over another agent's weights. Tokens are matched by name, and new ones keep their fresh weights."""
    ours = [i for i, token in enumerate(tokens) if token in their_tokens]
    theirs = [their_tokens.index(tokens[i]) for i in ours]
    for name, own in agent.named_parameters():
        other, module = weights[name].to(own.device), agent.get_submodule(name.rpartition(".")[0])
        if module is agent.head:
            own[ours] = other[theirs]
        elif name.startswith("positions."):
            own[: len(other)] = other[: len(own)]
        elif isinstance(module, nn.Embedding):  # its last row stands for no token
            own[[*ours, -1]] = other[[*theirs, -1]]
        else:
            own.copy_(other)

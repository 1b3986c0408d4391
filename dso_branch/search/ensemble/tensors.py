"""The ensemble for `--device cuda`: torch operations that are vectorised across formulas, in chunks of bounded size."""

from collections.abc import Callable, Iterator
from types import SimpleNamespace

import numpy as np
import torch

from dso_branch.data.samples import Samples
from dso_branch.formula import program
from dso_branch.formula.operators import OPERATORS
from dso_branch.formula.vocabulary import Vocabulary
from dso_branch.search.ensemble.interface import Totals, grades

try:
    import torch_scatter
except (ImportError, OSError):  # OSError: it was built for another torch
    torch_scatter = None

CHUNK_VALUES = 2**26
"""The most floats in the accumulators and stacks of one chunk, unless a single formula needs more."""


def _in_float64(function: Callable[..., torch.Tensor]) -> Callable[..., torch.Tensor]:
    return lambda *operands: function(*(operand.double() for operand in operands)).float()


_TORCH = SimpleNamespace(
    where=torch.where,
    sqrt=_in_float64(torch.sqrt),  # torch's float32 square root is not always correctly rounded
    exp=_in_float64(torch.exp),
    log=_in_float64(torch.log),
    pow=_in_float64(torch.pow),
)
_OPERATORS = list(OPERATORS.values())


def _ordered(scores: torch.Tensor) -> torch.Tensor:
    """Integers in the order of the floats, with NaN last. torch-scatter's maximum of floats is never -inf."""
    bits = scores.view(torch.int32)
    return torch.where(bits < 0, -(bits & 0x7FFFFFFF), bits).masked_fill_(scores.isnan(), -0x7FFFFFFF)


class TorchEnsemble:
    def __init__(self, samples: Samples, device: str, chunk_values: int = CHUNK_VALUES) -> None:
        self._features, self._device, self._chunk_values = samples.features, device, chunk_values
        self._columns = self._tensor(samples.values.T)
        self._offsets = self._tensor(samples.offsets)
        self._nodes = self._tensor(np.repeat(np.arange(len(samples)), samples.sizes))
        self._rewards = self._tensor(np.stack([samples.is_best, grades(samples)]).astype(np.int64))

    def picks(self, vocabulary: Vocabulary, rows: np.ndarray) -> np.ndarray:
        picks = np.empty((len(rows), len(self._offsets) - 1), np.int32)
        for chunk, winners in self._winners(vocabulary, rows):
            picks[chunk] = (winners - self._offsets[:-1]).cpu().numpy()
        return picks

    def totals(self, vocabulary: Vocabulary, rows: np.ndarray) -> Totals:
        sums = np.empty((2, len(rows)), np.int64)
        for chunk, winners in self._winners(vocabulary, rows):
            sums[:, chunk] = self._rewards[:, winners].sum(dim=2).cpu().numpy()
        return Totals(*sums)

    def _tensor(self, array: np.ndarray) -> torch.Tensor:
        return torch.as_tensor(np.ascontiguousarray(array), device=self._device)

    def _winners(self, vocabulary: Vocabulary, rows: np.ndarray) -> Iterator[tuple[slice, torch.Tensor]]:
        """For each chunk of formulas, the row of the top candidate at every node."""
        code, starts, depth = program.compiler_for(vocabulary, self._features)(rows)
        height = len(self._nodes)
        size = max(1, self._chunk_values // (height * (depth + 1)))
        positions = torch.arange(height, device=self._device, dtype=torch.int32)
        for first in range(0, len(rows), size):
            ranks = _ordered(self._evaluate(code, starts[first : first + size], depth))
            on_top = ranks == self._by_node(ranks, "max")[:, self._nodes]
            yield slice(first, first + size), self._by_node(torch.where(on_top, positions, height), "min").long()

    def _by_node(self, values: torch.Tensor, reduce: str) -> torch.Tensor:
        if torch_scatter is not None:
            return torch_scatter.segment_csr(values, self._offsets[None], reduce=reduce)
        out = values.new_empty((len(values), len(self._offsets) - 1))
        return out.scatter_reduce_(1, self._nodes.expand_as(values), values, "a" + reduce, include_self=False)

    def _evaluate(self, code: np.ndarray, starts: np.ndarray, depth: int) -> torch.Tensor:
        """All programs advance together. Those whose next opcode is the same share one torch operation."""
        count, height = len(starts), len(self._nodes)
        accumulators = torch.empty((count, height), device=self._device)
        stack = torch.empty((count * depth, height), device=self._device)
        counters, tops = starts.copy(), np.arange(count) * depth
        while (opcodes := code[counters, 0]).any():
            for opcode in np.unique(opcodes[opcodes != program.END]).tolist():
                members = np.flatnonzero(opcodes == opcode)
                chosen, arguments = self._tensor(members), code[counters[members], 1]
                if opcode < program.FIRST_OPERATOR:
                    if opcode >= program.PUSH_AND_LOAD:
                        stack[self._tensor(tops[members])] = accumulators[chosen]
                        tops[members] += 1
                    accumulators[chosen] = self._leaves((opcode - program.LOAD) % 2, arguments)
                    continue
                number, form = divmod(opcode - program.FIRST_OPERATOR, program.FORMS)
                operands = [accumulators[chosen]]
                if form == program.STACK_ON_RIGHT:
                    tops[members] -= 1
                    operands.append(stack[self._tensor(tops[members])])
                elif _OPERATORS[number].arity == 2:
                    operands.insert(int(form < program.LEAF_ON_LEFT), self._leaves(form % 2, arguments))
                accumulators[chosen] = _OPERATORS[number].apply(_TORCH, *operands)
            counters += opcodes != program.END
        return accumulators

    def _leaves(self, kind: int, arguments: np.ndarray) -> torch.Tensor:
        if kind == program.CONSTANT:
            return self._tensor(arguments.view(np.float32))[:, None].expand(-1, len(self._nodes))
        return self._columns[self._tensor(arguments).long()]

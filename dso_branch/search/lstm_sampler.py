"""The LSTM agent's forward pass, the grammar and the random draw in one kernel, with no Python between tokens."""

from typing import Any, NamedTuple

import numpy as np
import torch
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from dso_branch.formula import vectors
from dso_branch.formula.vectors import FLOAT, LANES, REGISTERS
from dso_branch.formula.vocabulary import PAD
from dso_branch.native import Pointer, floats, helper, loose_kernel
from dso_branch.search.agents import LstmAgent
from dso_branch.search.fused_scorer import aligned
from dso_branch.search.grammar import Grammar, next_slot
from dso_branch.search.threads import in_threads

_ROWS = 4
_WIDTH = LANES * REGISTERS // _ROWS
"""A matrix product is built from blocks of _ROWS by _WIDTH sums that stay in registers."""
_BATCH = 32
"""Formulas written side by side. When one ends, the next takes its place."""


class _Weights(NamedTuple):
    by_parent: np.ndarray
    """What each parent token adds to the first layer's gates."""
    by_sibling: np.ndarray
    biases: np.ndarray
    recurrent: np.ndarray
    """(layers, panels, units, _WIDTH): matrices are cut into panels of columns, each contiguous."""
    upward: np.ndarray
    """The same for the input from the layer below; the first layer's is not used."""
    head: np.ndarray
    head_bias: np.ndarray


def sample_lstm(agent: LstmAgent, grammar: Grammar, uniforms: np.ndarray, threads: int) -> np.ndarray:
    """A formula for each row of `uniforms`, whose numbers choose its tokens by inverse transform sampling."""
    weights, rows = _pack(agent), np.full(uniforms.shape, PAD, np.int16)
    cuts = np.linspace(0, len(rows), threads + 1).astype(int)
    in_threads(
        lambda i: _sample(weights, grammar, uniforms[cuts[i] : cuts[i + 1]], rows[cuts[i] : cuts[i + 1]]), threads
    )
    return rows


@torch.no_grad()
def _pack(agent: LstmAgent) -> _Weights:
    def panels(*matrices: torch.Tensor) -> np.ndarray:
        outputs, inputs = matrices[0].shape
        padded = np.zeros((len(matrices), -(-outputs // _WIDTH) * _WIDTH, inputs), np.float32)
        padded[:, :outputs] = [matrix.detach().numpy() for matrix in matrices]
        packed = aligned((len(matrices), padded.shape[1] // _WIDTH, inputs, _WIDTH), np.float32)
        packed[:] = padded.reshape(len(matrices), -1, _WIDTH, inputs).transpose(0, 1, 3, 2)
        return packed

    upward, recurrent, input_biases, biases = zip(*agent.lstm.all_weights, strict=True)
    for_parent, for_sibling = upward[0].chunk(2, dim=1)
    return _Weights(
        (agent.parents.weight @ for_parent.T).numpy(),
        (agent.siblings.weight @ for_sibling.T).numpy(),
        (torch.stack(input_biases) + torch.stack(biases)).numpy(),
        panels(*recurrent),
        panels(recurrent[0], *upward[1:]),
        panels(agent.head.weight)[0],
        agent.head.bias.detach().numpy(),
    )


@intrinsic
def _add_block(typing: Any, out: Any, out_stride: Any, inputs: Any, depth: Any, panel: Any) -> Any:
    """out[:_ROWS, :_WIDTH] += inputs[:_ROWS, :depth] @ panel, for arrays given by address."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        out, out_stride, inputs, depth, panel = args
        word = depth.type
        places = [builder.add(out, builder.mul(out_stride, word(row))) for row in range(_ROWS)]
        sums = [cgutils.alloca_once_value(builder, vectors.load(builder, place, FLOAT, _WIDTH)) for place in places]
        with cgutils.for_range(builder, depth) as loop:
            weights = vectors.load(
                builder, builder.add(panel, builder.mul(loop.index, word(4 * _WIDTH))), FLOAT, _WIDTH
            )
            for row, total in enumerate(sums):
                index = builder.add(builder.mul(depth, word(row)), loop.index)
                value = builder.load(builder.gep(builder.inttoptr(inputs, ir.PointerType(FLOAT)), [index]))
                product = builder.fmul(weights, vectors.splat(builder, value, _WIDTH), flags=["contract"])
                builder.store(builder.fadd(builder.load(total), product, flags=["contract"]), total)
        for place, total in zip(places, sums, strict=True):
            vectors.store(builder, place, builder.load(total))
        return context.get_dummy_value()

    return types.none(*[types.intp] * 5), emit


@helper
def _add_product(out: np.ndarray, inputs: np.ndarray, panels: np.ndarray, count: int) -> None:
    for panel in range(len(panels)):
        for row in range(0, count, _ROWS):
            corner = out.ctypes.data + row * out.strides[0] + 4 * _WIDTH * panel
            source = inputs.ctypes.data + row * inputs.strides[0]
            _add_block(corner, out.strides[0], source, inputs.shape[1], panels.ctypes.data + panel * panels.strides[0])


@helper
def _exp(x: np.float32) -> np.float32:
    """exp(x / 128) by its series, squared seven times: good to 1e-4 on [-30, 30], and unlike libm's it vectorises."""
    y, one = min(max(x, np.float32(-30)), np.float32(30)) * np.float32(1 / 128), np.float32(1)
    power = np.float32(1 / 24) + y * np.float32(1 / 120)
    power = one + y * (one + y * (np.float32(1 / 2) + y * (np.float32(1 / 6) + y * power)))
    for _ in range(7):
        power *= power
    return power


@helper
def _sigmoid(x: np.float32) -> np.float32:
    return np.float32(1) / (np.float32(1) + _exp(-x))


@helper
def _tanh(x: np.float32) -> np.float32:
    return np.float32(2) * _sigmoid(x + x) - np.float32(1)


@helper
def _cell(gates: Pointer, cell: Pointer, hidden: Pointer, units: int) -> None:
    """torch orders the gates input, forget, candidate, output."""
    for u in range(units):
        cell[u] = _sigmoid(gates[units + u]) * cell[u] + _sigmoid(gates[u]) * _tanh(gates[2 * units + u])
    for u in range(units):
        hidden[u] = _sigmoid(gates[3 * units + u]) * _tanh(cell[u])


@helper
def _draw(logits: Pointer, tokens: int, uniform: float) -> int:
    top = logits[0]
    for token in range(tokens):
        top = max(top, logits[token])
    total = np.float32(0)
    for token in range(tokens):
        logits[token] = _exp(logits[token] - top) if logits[token] - top > np.float32(-30) else np.float32(0)
        total += logits[token]
    left, chosen = uniform * total, 0
    for token in range(tokens):
        if logits[token] > 0:
            left, chosen = left - logits[token], token
            if left < 0:
                break
    return chosen


@loose_kernel
def _sample(weights: _Weights, grammar: Grammar, uniforms: np.ndarray, rows: np.ndarray) -> None:
    layers, panels, units, _ = weights.recurrent.shape
    tokens = len(grammar.arities)
    hidden, cells = np.zeros((layers, _BATCH, units), np.float32), np.zeros((layers, _BATCH, units), np.float32)
    gates, logits = (
        np.zeros((_BATCH, panels * _WIDTH), np.float32),
        np.zeros((_BATCH, len(weights.head) * _WIDTH), np.float32),
    )
    formulas, lengths = np.zeros(_BATCH, np.int64) - 1, np.zeros(_BATCH, np.int64)
    started = 0
    while True:
        count = 0
        for seat in range(_BATCH):
            parent = sibling = PAD
            if formulas[seat] >= 0:
                parent, sibling = next_slot(grammar, rows[formulas[seat]], lengths[seat], logits[seat])
            if parent == PAD:
                if started == len(rows):
                    formulas[seat] = -1
                    continue
                formulas[seat], lengths[seat], started = started, 0, started + 1
                for layer in range(layers):
                    for u in range(units):
                        hidden[layer, seat, u] = cells[layer, seat, u] = 0
                parent, sibling = next_slot(grammar, rows[formulas[seat]], lengths[seat], logits[seat])
            count = seat + 1
            for g in range(4 * units):
                gates[seat, g] = weights.biases[0, g] + weights.by_parent[parent, g] + weights.by_sibling[sibling, g]
            for token in range(tokens):
                logits[seat, token] += weights.head_bias[token]
        if count == 0:
            return

        for layer in range(layers):
            if layer:
                for seat in range(count):
                    for g in range(4 * units):
                        gates[seat, g] = weights.biases[layer, g]
                _add_product(gates, hidden[layer - 1], weights.upward[layer], count)
            _add_product(gates, hidden[layer], weights.recurrent[layer], count)
            for seat in range(count):
                at = 4 * units * (layer * _BATCH + seat)
                state, output = floats(cells.ctypes.data + at), floats(hidden.ctypes.data + at)
                _cell(floats(gates.ctypes.data + seat * gates.strides[0]), state, output, units)
        _add_product(logits, hidden[layers - 1], weights.head, count)

        for seat in range(count):
            if formulas[seat] >= 0:
                uniform = uniforms[formulas[seat], lengths[seat]]
                token = _draw(floats(logits.ctypes.data + seat * logits.strides[0]), tokens, uniform)
                rows[formulas[seat], lengths[seat]] = token
                lengths[seat] += 1

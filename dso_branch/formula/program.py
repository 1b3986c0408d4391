"""Formulas as flat programs for a machine with one accumulator and a stack.

An instruction is two int32 words: an opcode, and a feature's column or a constant's bits. An operator reads a
leaf operand in place, so only a node with two compound operands touches the stack.
"""

from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from dso_branch.errors import UserError
from dso_branch.formula.operators import OPERATORS
from dso_branch.formula.vocabulary import PAD, Vocabulary
from dso_branch.native import kernel

FEATURE, CONSTANT = 0, 1
"""Added to an opcode that reads a leaf, to say which kind it reads."""

END = 0
LOAD = 1
PUSH_AND_LOAD = 3
FIRST_OPERATOR = 5

# The forms of an operator, added to its first opcode. A unary operator has the first only.
LEAF_ON_RIGHT = 0
LEAF_ON_LEFT = 2
STACK_ON_RIGHT = 4
FORMS = 5

OPCODES = {name: FIRST_OPERATOR + FORMS * i for i, name in enumerate(OPERATORS)}
_COMPUTED = -1


class Programs(NamedTuple):
    code: np.ndarray
    """(instructions, 2) int32. Each program closes with END."""
    starts: np.ndarray
    """Each program's first instruction."""
    stack_depth: int


class Compiler:
    """Compiles rows of token numbers for data in which each feature has the given column."""

    def __init__(self, vocabulary: Vocabulary, columns: Mapping[str, int]) -> None:
        self._table = np.zeros((len(vocabulary), 3), np.int32)
        for entry, token in zip(self._table, vocabulary.tokens, strict=True):
            if not isinstance(token, str):
                entry[:] = 0, CONSTANT, np.float32(token).view(np.int32)
            elif token in OPERATORS:
                entry[:] = OPERATORS[token].arity, OPCODES[token], 0
            else:
                entry[:] = 0, FEATURE, columns[token]

    def __call__(self, rows: np.ndarray) -> Programs:
        code = np.empty((rows.size + len(rows), 2), np.int32)
        starts = np.empty(len(rows), np.int64)
        run = _compile.py_func if len(rows) == 1 else _compile  # so that a solve needs no numba
        used, depth = run(np.ascontiguousarray(rows), self._table, code, starts, np.empty(rows.shape[1], np.int64))
        return Programs(code[:used], starts, depth)


@kernel
def _compile(
    rows: np.ndarray, table: np.ndarray, code: np.ndarray, starts: np.ndarray, pending: np.ndarray
) -> tuple[int, int]:
    """Read each row backwards. A leaf waits in `pending`, unloaded, until its operator says where it goes."""
    at = deepest = 0
    for i in range(len(rows)):
        starts[i] = at
        top = live = 0
        for position in range(rows.shape[1] - 1, -1, -1):
            token = rows[i, position]
            if token == PAD:
                continue
            operands, opcode = table[token, 0], table[token, 1]
            if operands == 0:
                pending[top] = token
                top += 1
                continue
            left = pending[top - 1]
            right = pending[top - 2] if operands == 2 else PAD
            if left != _COMPUTED and (operands == 1 or right != _COMPUTED):
                code[at, 0], code[at, 1] = (PUSH_AND_LOAD if live else LOAD) + table[left, 1], table[left, 2]
                at += 1
                deepest = max(deepest, live)
                live += 1
                left = _COMPUTED
            if operands == 1:
                code[at, 0], code[at, 1] = opcode, 0
            elif right != _COMPUTED:
                code[at, 0], code[at, 1] = opcode + LEAF_ON_RIGHT + table[right, 1], table[right, 2]
            elif left != _COMPUTED:
                code[at, 0], code[at, 1] = opcode + LEAF_ON_LEFT + table[left, 1], table[left, 2]
            else:
                code[at, 0], code[at, 1] = opcode + STACK_ON_RIGHT, 0
                live -= 1
            at += 1
            top -= operands - 1
            pending[top - 1] = _COMPUTED
        if live == 0:  # the formula is a single leaf
            code[at, 0], code[at, 1] = LOAD + table[pending[0], 1], table[pending[0], 2]
            at += 1
        code[at, 0], code[at, 1] = END, 0
        at += 1
    return at, deepest


@lru_cache(maxsize=8)
def compiler_for(vocabulary: Vocabulary, features: tuple[str, ...], columns: tuple[int, ...] = ()) -> Compiler:
    """The compiler for data with these features, in these columns or else in this order."""
    if missing := [token for token in vocabulary.features if token not in features]:
        raise UserError(f"These samples lack the feature {missing[0]!r}. Collect new ones with `dso-branch collect`.")
    return Compiler(vocabulary, dict(zip(features, columns or range(len(features)), strict=True)))

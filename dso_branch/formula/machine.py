"""The native evaluator, shared by the trainer's ensemble and the rule inside SCIP.

It runs a program on a tile of values at a time. The tile stays in vector registers from the first instruction
to the last, so an instruction costs one jump and one pass over its operand, and stores nothing.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np
from llvmlite import ir

from dso_branch.formula import program, vectors
from dso_branch.formula.operators import OPERATORS
from dso_branch.formula.vectors import FLOAT, INT, LANES, REGISTERS, Namespace, Vector, advance
from dso_branch.native import Pointer, cgutils, helper, intrinsic, types

TILE = LANES * REGISTERS

MASKED_OPERATORS = ("add", "sub", "mul") if LANES == 16 else ()
"""In unrelated formulas a processor cannot foresee which of these comes next, and a missed jump costs more than the
arithmetic. Where lanes can be masked for free (AVX-512), an optional path does all three and masks out two."""
_MASKED = {
    program.OPCODES[name] + form: (name, form)
    for name in MASKED_OPERATORS
    for form in (program.LEAF_ON_RIGHT, program.STACK_ON_RIGHT, program.LEAF_ON_LEFT)
    if form != program.LEAF_ON_LEFT or OPERATORS[name].commutative
}


@intrinsic
def run_tile(typing: Any, code: Any, features: Any, stride: Any, stack: Any, out: Any, masked: Any) -> Any:
    """Run the program at address `code` and write TILE scores to address `out`.

    Column c's TILE values start at `features` + c * `stride` bytes. `stack` has room for `stack_depth` tiles.
    `masked` chooses the path for MASKED_OPERATORS, which changes the speed and never the result.
    """

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        _Interpreter(builder, *args[:5]).emit(args[5])
        return context.get_dummy_value()

    return types.none(*[types.intp] * 5, types.boolean), emit


def _among(builder: Any, opcode: Any, opcodes: Iterable[int]) -> Any:
    """A test by one shift, for `opcodes` below 31."""
    place = builder.select(builder.icmp_unsigned("<", opcode, INT(31)), opcode, INT(31))
    return builder.trunc(builder.lshr(INT(sum(1 << code for code in opcodes)), place), ir.IntType(1))


class _Interpreter:
    """Emits a loop around one switch, with a case for every form of every operator."""

    def __init__(self, builder: Any, code: Any, features: Any, stride: Any, stack: Any, out: Any) -> None:
        self.builder, self.features, self.stride, self.out = builder, features, stride, out
        self.counter = cgutils.alloca_once_value(builder, code)
        self.top = cgutils.alloca_once_value(builder, stack)
        self.accumulator = cgutils.alloca_once(builder, ir.VectorType(FLOAT, TILE))

    def emit(self, masked: Any) -> None:
        builder = self.builder
        self.fetch, end = builder.append_basic_block("fetch"), builder.append_basic_block("end")
        builder.branch(self.fetch)
        builder.position_at_end(self.fetch)
        at = builder.load(self.counter)
        opcode = builder.load(builder.inttoptr(at, INT.as_pointer()))
        self.argument = builder.load(builder.inttoptr(advance(builder, at, 1), INT.as_pointer()))
        builder.store(advance(builder, at, 2), self.counter)
        if _MASKED:
            with builder.if_then(builder.and_(masked, _among(builder, opcode, _MASKED))):
                self.masked(opcode)
        self.switch = builder.switch(opcode, end)

        for kind in (program.FEATURE, program.CONSTANT):
            self.begin(program.LOAD + kind)
            self.finish(self.leaf(kind))
            self.push(self.begin(program.PUSH_AND_LOAD + kind))
            self.finish(self.leaf(kind))
        for name, operator in OPERATORS.items():
            first = program.OPCODES[name]
            if operator.arity == 1:
                self.finish(operator.apply(Namespace, self.begin(first)))
                continue
            for kind in (program.FEATURE, program.CONSTANT):
                left = self.begin(first + program.LEAF_ON_RIGHT + kind)
                self.finish(operator.apply(Namespace, left, self.leaf(kind)))
                right = self.begin(first + program.LEAF_ON_LEFT + kind)
                self.finish(operator.apply(Namespace, self.leaf(kind), right))
            left = self.begin(first + program.STACK_ON_RIGHT)
            self.finish(operator.apply(Namespace, left, self.pop()))

        builder.position_at_end(end)
        # Register by register, so that LLVM can hand the registers straight to the code that reads them next.
        result = builder.load(self.accumulator)
        for first in range(0, TILE, LANES):
            lanes = ir.Constant(ir.VectorType(INT, LANES), list(range(first, first + LANES)))
            vectors.store(builder, advance(builder, self.out, first), builder.shuffle_vector(result, result, lanes))

    def masked(self, opcode: Any) -> None:
        builder, word = self.builder, self.stride.type
        popping = [code for code, (_, form) in _MASKED.items() if form == program.STACK_ON_RIGHT]
        pops = builder.zext(_among(builder, opcode, popping), word)
        top, column = builder.sub(builder.load(self.top), builder.mul(pops, word(4 * TILE))), self.column()
        builder.store(top, self.top)
        address = builder.add(column, builder.and_(builder.sub(top, column), builder.neg(pops)))
        operand = Vector(builder, vectors.load(builder, address, FLOAT, TILE))

        result = Vector(builder, builder.load(self.accumulator))
        for name in MASKED_OPERATORS:
            chosen = [code in _MASKED and _MASKED[code][0] == name for code in range(max(_MASKED) + 1)]
            mask = vectors.mask_from_table(builder, f"is_{name}", chosen, opcode, TILE)
            result = Namespace.where(mask, OPERATORS[name].apply(Namespace, result, operand), result)
        self.finish(result)

    def column(self) -> Any:
        """The address of the feature that the instruction names."""
        offset = self.builder.mul(self.builder.sext(self.argument, self.stride.type), self.stride)
        return self.builder.add(self.features, offset)

    def begin(self, opcode: int) -> Vector:
        """Open the case for `opcode`, and return the accumulator."""
        block = self.builder.append_basic_block(f"opcode{opcode}")
        self.switch.add_case(INT(opcode), block)
        self.builder.position_at_end(block)
        return Vector(self.builder, self.builder.load(self.accumulator))

    def finish(self, result: Vector) -> None:
        self.builder.store(result.value, self.accumulator)
        self.builder.branch(self.fetch)

    def leaf(self, kind: int) -> Vector:
        builder = self.builder
        if kind == program.CONSTANT:
            return Vector(builder, vectors.splat(builder, builder.bitcast(self.argument, FLOAT), TILE))
        return Vector(builder, vectors.load(builder, self.column(), FLOAT, TILE))

    def push(self, tile: Vector) -> None:
        top = self.builder.load(self.top)
        vectors.store(self.builder, top, tile.value)
        self.builder.store(advance(self.builder, top, TILE), self.top)

    def pop(self) -> Vector:
        top = advance(self.builder, self.builder.load(self.top), -TILE)
        self.builder.store(top, self.top)
        return Vector(self.builder, vectors.load(self.builder, top, FLOAT, TILE))


@helper
def best_candidate(scores: Pointer, count: int) -> int:
    """The index of the first maximum. NaN never wins; if every score is NaN, the first candidate is taken."""
    best, top = 0, scores[0]
    for k in range(1, count):
        if scores[k] > top or (np.isnan(top) and not np.isnan(scores[k])):
            best, top = k, scores[k]
    return best


@helper
def all_alike(scores: Pointer, count: int) -> bool:
    """Whether there are several candidates and all have one score, which may be NaN."""
    for k in range(1, count):
        if scores[k] != scores[0] and not (np.isnan(scores[k]) and np.isnan(scores[0])):
            return False
    return count > 1


@helper
def scale(values: Pointer, count: int, step: int) -> None:
    """Min-max scale, in place and in float32, one feature's values at one node. A constant feature becomes 0."""
    low = high = values[0]
    for k in range(1, count):
        low, high = min(low, values[k * step]), max(high, values[k * step])
    span = high - low if high > low else np.float32(1)
    for k in range(count):
        values[k * step] = (values[k * step] - low) / span

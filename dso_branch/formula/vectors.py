"""LLVM vectors of float32 with Python's operators: the array namespace of the native evaluator."""

from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import binding, ir

from dso_branch.native import cgutils

FLOAT, INT = ir.FloatType(), ir.IntType(32)


def _tile_shape() -> tuple[int, int]:
    features = binding.get_host_cpu_features().flatten()
    if "+avx512f" in features:
        return 16, 16
    return (8, 8) if "+avx" in features else (4, 16 if "+neon" in features else 8)


LANES, REGISTERS = _tile_shape()
"""Floats in one of this processor's vector registers, and half the number of those registers."""


def splat(builder: Any, scalar: Any, count: int) -> Any:
    single = builder.insert_element(ir.Constant(ir.VectorType(scalar.type, 1), ir.Undefined), scalar, INT(0))
    return builder.shuffle_vector(single, single, ir.Constant(ir.VectorType(INT, count), None))


def load(builder: Any, address: Any, element: Any, count: int) -> Any:
    return builder.load(builder.inttoptr(address, ir.VectorType(element, count).as_pointer()), align=4)


def store(builder: Any, address: Any, value: Any) -> None:
    builder.store(value, builder.inttoptr(address, value.type.as_pointer()), align=4)


def advance(builder: Any, address: Any, words: int) -> Any:
    return builder.add(address, address.type(4 * words))


def mask_from_table(builder: Any, name: str, table: Sequence[bool], index: Any, count: int) -> Any:
    """`table[index]` in each of `count` lanes. Read from memory, so that LLVM cannot turn its use into a jump."""
    rows = ir.Constant.literal_array([ir.Constant(ir.VectorType(INT, LANES), [-int(flag)] * LANES) for flag in table])
    row = builder.load(builder.gep(cgutils.global_constant(builder.module, name, rows), [INT(0), index]))
    lanes = ir.Constant(ir.VectorType(INT, count), [lane % LANES for lane in range(count)])
    return builder.icmp_signed("<", builder.shuffle_vector(row, row, lanes), ir.Constant(lanes.type, None))


class Vector:
    """Arithmetic on it emits instructions. None carries a fast-math flag, so LLVM cannot fuse or reorder them."""

    def __init__(self, builder: Any, value: Any) -> None:
        self.builder, self.value = builder, value

    def operand(self, other: "Vector | float") -> Any:
        return other.value if isinstance(other, Vector) else splat(self.builder, FLOAT(other), self.value.type.count)

    def __add__(self, other: "Vector | float") -> "Vector":
        return Vector(self.builder, self.builder.fadd(self.value, self.operand(other)))

    def __sub__(self, other: "Vector | float") -> "Vector":
        return Vector(self.builder, self.builder.fsub(self.value, self.operand(other)))

    def __mul__(self, other: "Vector | float") -> "Vector":
        return Vector(self.builder, self.builder.fmul(self.value, self.operand(other)))

    def __truediv__(self, other: "Vector | float") -> "Vector":
        return Vector(self.builder, self.builder.fdiv(self.value, self.operand(other)))

    def __lt__(self, other: "Vector | float") -> Any:
        return self.builder.fcmp_ordered("<", self.value, self.operand(other))

    def __abs__(self) -> "Vector":
        return self.instruction("fabs")

    def instruction(self, name: str) -> "Vector":
        kind = self.value.type
        function = cgutils.get_or_insert_function(
            self.builder.module, ir.FunctionType(kind, [kind]), f"llvm.{name}.v{kind.count}f32"
        )
        return Vector(self.builder, self.builder.call(function, [self.value]))


def _lane_by_lane(name: str) -> Callable[..., Vector]:
    """A function of the C maths library, which has no vector form, applied in a loop in float64."""

    def apply(*operands: Vector) -> Vector:
        builder, kind, double = operands[0].builder, operands[0].value.type, ir.DoubleType()
        function = builder.module.declare_intrinsic(f"llvm.{name}", [double])
        buffers = [cgutils.alloca_once(builder, FLOAT, size=kind.count) for _ in operands]
        places = [builder.ptrtoint(buffer, cgutils.intp_t) for buffer in buffers]
        for place, operand in zip(places, operands, strict=True):
            store(builder, place, operand.value)
        with cgutils.for_range(builder, cgutils.intp_t(kind.count)) as loop:
            lanes = [builder.gep(buffer, [loop.index]) for buffer in buffers]
            result = builder.call(function, [builder.fpext(builder.load(lane), double) for lane in lanes])
            builder.store(builder.fptrunc(result, FLOAT), lanes[0])
        return Vector(builder, load(builder, places[0], FLOAT, kind.count))

    return apply


class Namespace:
    exp = staticmethod(_lane_by_lane("exp"))
    log = staticmethod(_lane_by_lane("log"))
    pow = staticmethod(_lane_by_lane("pow"))

    @staticmethod
    def sqrt(a: Vector) -> Vector:
        return a.instruction("sqrt")

    @staticmethod
    def where(test: Any, a: Vector | float, b: Vector) -> Vector:
        return Vector(b.builder, b.builder.select(test, b.operand(a), b.value))

"""Vectors that kernels hold in registers, as portable LLVM IR.

Arithmetic works lane by lane, and a number stands for itself in every lane, so one formula serves numbers
and vectors. A comparison gives an integer with a bit for each lane.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import config, types
from numba.extending import lower_builtin, models, register_model, type_callable

from lately.kernels.machine import INT, address, call_llvm, intrinsic

_FEATURES = binding.get_host_cpu_features().flatten() if config.CPU_FEATURES is None else config.CPU_FEATURES
WIDE_REGISTERS = "+avx512f" in _FEATURES
"""Whether the registers hold 512 float32 in all. Other processors' hold 128."""
EXACT_LANES = 8
"""Of float64: a cache line."""


def aligned(size: int, dtype: type) -> np.ndarray:
    """An empty array that starts a cache line, so that no vector straddles more lines than it must."""
    room = np.empty(size * np.dtype(dtype).itemsize + 64, np.uint8)
    skip = -room.ctypes.data % 64
    return room[skip : skip - 64].view(dtype)


class Vector(types.Type):  # type: ignore[misc]
    def __init__(self, dtype: Any, lanes: int) -> None:
        self.dtype = dtype
        self.lanes = lanes
        super().__init__(f"vector({dtype}, {lanes})")


@register_model(Vector)
class _Model(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: Vector) -> None:
        element = manager.lookup(kind.dtype).get_value_type()
        super().__init__(manager, kind, ir.VectorType(element, kind.lanes))


def _widest(*kinds: Any) -> Any:
    return next((kind for kind in kinds if isinstance(kind, Vector)), types.float64)


def pick(builder: Any, first: Any, second: Any, lanes: Any) -> Any:
    """A vector of these lanes, counted through `first` and on through `second`."""
    return builder.shuffle_vector(first, second, ir.Constant(ir.VectorType(INT, len(lanes)), list(lanes)))


def _as(context: Any, builder: Any, value: Any, kind: Any, wanted: Any) -> Any:
    if kind == wanted or not isinstance(wanted, Vector):
        return context.cast(builder, value, kind, wanted)
    number = context.cast(builder, value, kind, wanted.dtype)
    first = builder.insert_element(context.get_value_type(wanted)(ir.Undefined), number, INT(0))
    return pick(builder, first, first, [0] * wanted.lanes)


def _lanewise(build: Callable[..., Any]) -> Callable[..., Any]:
    """The code of `build`, with its arguments made alike."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        wanted = _widest(*signature.args)
        typed_args = zip(args, signature.args, strict=True)
        return build(builder, *(_as(context, builder, arg, kind, wanted) for arg, kind in typed_args))

    return generate


def _llvm(name: str) -> Callable[..., Any]:
    def build(builder: Any, *args: Any) -> Any:
        kind = args[0].type
        suffix = f"v{kind.count}{kind.element.intrinsic_name}" if isinstance(kind, ir.VectorType) else "f64"
        return call_llvm(builder, f"{name}.{suffix}", kind, *args)

    return build


def _comparison(sign: str) -> Callable[..., Any]:
    def build(builder: Any, a: Any, b: Any) -> Any:
        bits = builder.bitcast(builder.fcmp_ordered(sign, a, b), ir.IntType(a.type.count))
        return builder.zext(bits, ir.IntType(64))

    return build


def _define_unary(function: Any, build: Callable[..., Any]) -> None:
    type_callable(function)(lambda context: lambda a: a if isinstance(a, Vector) else None)
    lower_builtin(function, Vector)(_lanewise(build))


def _define_binary(function: Any, build: Callable[..., Any], result: Any = None) -> None:
    def typer(a: Any, b: Any) -> Any:
        widest = _widest(a, b)
        return (result or widest) if isinstance(widest, Vector) else None

    type_callable(function)(lambda context: typer)
    for kinds in (Vector, Vector), (Vector, types.Number), (types.Number, Vector):
        lower_builtin(function, *kinds)(_lanewise(build))


_define_unary(abs, _llvm("fabs"))
_define_unary(math.sqrt, _llvm("sqrt"))
_define_binary(operator.add, ir.IRBuilder.fadd)
_define_binary(operator.sub, ir.IRBuilder.fsub)
_define_binary(operator.mul, ir.IRBuilder.fmul)
_define_binary(operator.truediv, ir.IRBuilder.fdiv)
_define_binary(operator.gt, _comparison(">"), types.int64)
_define_binary(operator.ge, _comparison(">="), types.int64)


def zeros_of(dtype: Any, lanes: int) -> Callable[[], Any]:
    """A function for kernels that gives such a vector of zeros."""
    kind = Vector(dtype, lanes)

    @intrinsic
    def zeros(typing: Any) -> Any:
        return kind(), lambda context, *_: context.get_constant_null(kind)

    return zeros


exact_zeros = zeros_of(types.float64, EXACT_LANES)


@intrinsic
def zeros_for(typing: Any, array: Any, lanes: Any) -> Any:
    """A vector of zeros of the array's type. The number of lanes must be a constant."""
    if not isinstance(lanes, types.IntegerLiteral):
        return None
    kind = Vector(array.dtype, lanes.literal_value)
    return kind(array, lanes), lambda context, *_: context.get_constant_null(kind)


@intrinsic
def like(typing: Any, model: Any, value: Any) -> Any:
    """`value`, in every lane where `model` is a vector."""
    return _widest(model)(model, value), _lanewise(lambda builder, model, value: value)


@intrinsic
def fma(typing: Any, a: Any, b: Any, c: Any) -> Any:
    """`a * b + c`, rounded alike for numbers and for vectors."""
    return _widest(a, b, c)(a, b, c), _lanewise(_llvm("fmuladd"))


@intrinsic
def smaller(typing: Any, a: Any, b: Any) -> Any:
    """`min(a, b)`."""
    return _widest(a, b)(a, b), _lanewise(
        lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), a, b)
    )


@intrinsic
def larger(typing: Any, a: Any, b: Any) -> Any:
    """`max(a, b)`."""
    return _widest(a, b)(a, b), _lanewise(
        lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b)
    )


@intrinsic
def where_known(typing: Any, value: Any, then: Any, otherwise: Any) -> Any:
    """`then`, but `otherwise` where `value` is NaN."""
    return _widest(value)(value, then, otherwise), _lanewise(
        lambda builder, value, *choices: builder.select(builder.fcmp_ordered("ord", value, value), *choices)
    )


@intrinsic
def lane(typing: Any, vector: Any, which: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return context.cast(builder, builder.extract_element(*args), vector.dtype, types.float64)

    return types.float64(vector, types.int64), generate


@intrinsic
def sum_lanes(typing: Any, vector: Any) -> Any:
    """Halves are added until one lane is left, so the number of lanes must be a power of 2."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        [sums] = args
        while half := sums.type.count // 2:
            halves = (pick(builder, sums, sums, range(start, start + half)) for start in (0, half))
            sums = builder.fadd(*halves)
        return builder.extract_element(sums, INT(0))

    return vector.dtype(vector), generate


def _load(context: Any, builder: Any, signature: Any, args: Any, lanes: int) -> tuple[Any, Any]:
    """The place and the content of so many elements."""
    kind = ir.VectorType(context.get_value_type(signature.args[0].dtype), lanes)
    place = address(context, builder, signature, args, kind.as_pointer())
    return place, builder.load(place, align=1)


@intrinsic
def load(typing: Any, array: Any, at: Any, model: Any) -> Any:
    """The elements from `at`, in a vector like `model`."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        _, vector = _load(context, builder, signature, args, model.lanes)
        convert = builder.sitofp if isinstance(array.dtype, types.Integer) else builder.fpext
        return convert(vector, args[2].type)

    return model(array, at, model), generate


@intrinsic
def store(typing: Any, array: Any, at: Any, vector: Any) -> Any:
    """Write a vector from `at`. An array of integers gets its lanes without their fractions."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        kind = ir.VectorType(context.get_value_type(array.dtype), vector.lanes)
        place = address(context, builder, signature, args, kind.as_pointer())
        builder.store(builder.fptosi(args[2], kind), place, align=1)  # no cast, where the types agree

    return types.void(array, at, vector), generate


@intrinsic
def load_fours(typing: Any, array: Any, at: Any) -> Any:
    """Records of four float64 from `at`, as a vector for each field."""
    result = types.UniTuple(Vector(types.float64, EXACT_LANES), 4)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        _, records = _load(context, builder, signature, args, 4 * EXACT_LANES)
        fields = [pick(builder, records, records, range(field, 4 * EXACT_LANES, 4)) for field in range(4)]
        return context.make_tuple(builder, result, fields)

    return result(array, at), generate


@intrinsic
def add_products(typing: Any, array: Any, at: Any, a: Any, b: Any) -> Any:
    """`array[at : at + 4] += 1, a * b, a * a, b * b`, in one `fma`."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        place, sums = _load(context, builder, signature, args, 4)
        ones = sums.type([1.0] * 4)
        mine = pick(builder, builder.insert_element(ones, args[2], INT(1)), ones, [0, 1, 1, 1])  # 1 a a a
        theirs = pick(builder, builder.insert_element(ones, args[3], INT(1)), ones, [1] * 4)  # b b b b
        left = pick(builder, mine, theirs, [0, 1, 2, 7])  # 1 a a b
        right = pick(builder, mine, theirs, [0, 5, 2, 7])  # 1 b a b
        builder.store(_llvm("fmuladd")(builder, left, right, sums), place, align=8)

    return types.void(array, at, types.float64, types.float64), generate

"""What numba has no words for: vectors in registers, prefetching and a lock. All is portable LLVM IR."""

from collections.abc import Callable
from typing import Any

from llvmlite import binding, ir
from numba import config, types
from numba.core import cgutils
from numba.extending import intrinsic as _intrinsic
from numba.extending import models, register_model

intrinsic: Callable[[Callable[..., Any]], Callable[..., Any]] = _intrinsic

_FEATURES = binding.get_host_cpu_features().flatten() if config.CPU_FEATURES is None else config.CPU_FEATURES
LANES = 32 if "+avx512f" in _FEATURES else 8
"""The float64 in a vector: as many as let four vectors stay in this processor's registers."""

_INT = ir.IntType(32)
_VECTOR = ir.VectorType(ir.DoubleType(), LANES)


class _Vector(types.Type):  # type: ignore[misc]
    pass


_vector = _Vector("vector")
register_model(_Vector)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def _spread(builder: Any, value: Any) -> Any:
    if value.type == _VECTOR:
        return value
    first = builder.insert_element(ir.Constant(_VECTOR, ir.Undefined), value, _INT(0))
    return builder.shuffle_vector(first, first, ir.Constant(ir.VectorType(_INT, LANES), None))


def _call(builder: Any, name: str, *args: Any) -> Any:
    kind = args[0].type
    name += f".v{kind.count}f64" if isinstance(kind, ir.VectorType) else ".f64"
    shape = ir.FunctionType(kind, [kind] * len(args))
    return builder.call(cgutils.get_or_insert_function(builder.module, shape, name), args)


def _lanewise(kinds: tuple[Any, ...], build: Callable[..., Any]) -> Any:
    """The signature and code of an operation on numbers, or on vectors where any argument is one."""
    wide = _vector in kinds

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return build(builder, *(_spread(builder, arg) if wide else arg for arg in args))

    result = _vector if wide else types.float64
    return result(*(kind if kind == _vector else types.float64 for kind in kinds)), generate


@intrinsic
def like(typing: Any, model: Any, value: Any) -> Any:
    """`value`, in every lane where `model` is a vector."""
    return _lanewise((model, value), lambda builder, model, value: value)


@intrinsic
def times(typing: Any, a: Any, b: Any) -> Any:
    return _lanewise((a, b), ir.IRBuilder.fmul)


@intrinsic
def fma(typing: Any, a: Any, b: Any, c: Any) -> Any:
    """`a * b + c`, rounded alike for numbers and for vectors."""
    return _lanewise((a, b, c), lambda builder, *args: _call(builder, "llvm.fmuladd", *args))


@intrinsic
def distance(typing: Any, a: Any, b: Any) -> Any:
    return _lanewise((a, b), lambda builder, a, b: _call(builder, "llvm.fabs", builder.fsub(a, b)))


@intrinsic
def where_above(typing: Any, value: Any, limit: Any, then: Any, otherwise: Any) -> Any:
    """`then if value > limit else otherwise`."""
    return _lanewise(
        (value, limit, then, otherwise),
        lambda builder, value, limit, *choices: builder.select(
            builder.fcmp_ordered(">", value, limit), *choices
        ),
    )


@intrinsic
def spread(typing: Any, value: Any) -> Any:
    return _vector(types.float64), lambda context, builder, signature, args: _spread(builder, args[0])


def _address(context: Any, builder: Any, signature: Any, args: Any, pointer: Any = None) -> Any:
    """Where element `args[1]` of the flat array `args[0]` lies."""
    array = context.make_array(signature.args[0])(context, builder, args[0])
    place = builder.gep(array.data, [context.cast(builder, args[1], signature.args[1], types.intp)])
    return builder.bitcast(place, pointer or place.type)


@intrinsic
def load(typing: Any, array: Any, at: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, signature, args, _VECTOR.as_pointer()), align=8)

    return _vector(array, at), generate


@intrinsic
def store(typing: Any, array: Any, at: Any, vector: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _address(context, builder, signature, args, _VECTOR.as_pointer()), align=8)

    return types.void(array, at, _vector), generate


@intrinsic
def store_fma(typing: Any, array: Any, at: Any, x: Any, y: Any, z: Any) -> Any:
    """`array[at : at + 4] = x * y + z` for tuples of four numbers, as one short vector."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        quads = [ir.Constant(ir.VectorType(ir.DoubleType(), 4), ir.Undefined)] * 3
        for lane in range(4):
            numbers = [builder.extract_value(four, lane) for four in args[2:]]
            quads = [builder.insert_element(*pair, _INT(lane)) for pair in zip(quads, numbers, strict=True)]
        place = _address(context, builder, signature, args, quads[0].type.as_pointer())
        builder.store(_call(builder, "llvm.fmuladd", *quads), place, align=8)

    return types.void(array, at, x, y, z), generate


@intrinsic
def prefetch(typing: Any, array: Any, at: Any) -> Any:
    """Start loading `array[at]` into the cache. It may lie past the end."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        shape = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, _INT, _INT, _INT])
        call = cgutils.get_or_insert_function(builder.module, shape, "llvm.prefetch.p0")
        builder.call(
            call, [_address(context, builder, signature, args, cgutils.voidptr_t), *map(_INT, (0, 3, 1))]
        )

    return types.void(array, at), generate


@intrinsic
def swap(typing: Any, array: Any, at: Any, value: Any) -> Any:
    """Store `value` and return what was there, atomically."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.atomic_rmw("xchg", _address(context, builder, signature, args), args[2], "acq_rel")

    return array.dtype(array, at, array.dtype), generate


@intrinsic
def float32_bits(typing: Any, value: Any) -> Any:
    """The bits of `value` rounded to float32, as an int32."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.bitcast(builder.fptrunc(args[0], ir.FloatType()), _INT)

    return types.int32(types.float64), generate


@intrinsic
def lowest_bit(typing: Any, word: Any) -> Any:
    """The place of the lowest bit that is set."""
    return types.int64(types.uint64), lambda context, builder, _, args: builder.cttz(
        args[0], cgutils.true_bit
    )

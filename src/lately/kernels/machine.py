"""What numba has no words for: prefetching, atomic steps and bits. All is portable LLVM IR."""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic as _intrinsic

from lately.kernels.jit import inlined

intrinsic: Callable[[Callable[..., Any]], Callable[..., Any]] = _intrinsic

signed: Any = np.int64
unsigned: Any = np.uint64  # an index that numba need not test for counting from the end

_LINE_BITS = 512  # of the cache

INT = ir.IntType(32)
_BYTE_POINTER = ir.IntType(8).as_pointer()
_PREFETCH_MODE = INT(0), INT(3), INT(1)  # for reading; into the nearest cache; as data


def address(context: Any, builder: Any, signature: Any, args: Any, pointer: Any = None) -> Any:
    """Where element `args[1]` of the flat array `args[0]` lies."""
    array = context.make_array(signature.args[0])(context, builder, args[0])
    index = context.cast(builder, args[1], signature.args[1], types.intp)
    place = builder.gep(array.data, [index])
    return builder.bitcast(place, pointer or place.type)


def call_llvm(builder: Any, name: str, result: Any, *args: Any) -> Any:
    """Call one of LLVM's own functions, whose result has the type `result`."""
    shape = ir.FunctionType(result, [arg.type for arg in args])
    return builder.call(builder.module.declare_intrinsic(f"llvm.{name}", fnty=shape), args)


@intrinsic
def prefetch(typing: Any, array: Any, at: Any) -> Any:
    """Start loading `array[at]` into the cache. It may lie past the end."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        place = address(context, builder, signature, args, _BYTE_POINTER)
        call_llvm(builder, "prefetch.p0", ir.VoidType(), place, *_PREFETCH_MODE)

    return types.void(array, at), generate


@intrinsic
def _per_line(typing: Any, array: Any) -> Any:
    """The array's elements in a cache line. Unlike `itemsize`, the compiler knows it."""
    n_elements = _LINE_BITS // array.dtype.bitwidth
    return types.int64(array), lambda context, *_: context.get_constant(types.int64, n_elements)


@inlined
def prefetch_span(array: np.ndarray, start: int, stop: int) -> None:
    """`prefetch` for each cache line of `array[start:stop]`."""
    at = signed(start)
    while at < stop:
        prefetch(array, at)
        at += _per_line(array)
    prefetch(array, stop - 1)


def _atomic(operation: str) -> Callable[..., Any]:
    """A step on `array[at]` that no other thread can interrupt. It returns what was there."""

    def step(typing: Any, array: Any, at: Any, value: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            place = address(context, builder, signature, args)
            return builder.atomic_rmw(operation, place, args[2], "acq_rel")

        return array.dtype(array, at, array.dtype), generate

    return intrinsic(step)


swap = _atomic("xchg")
fetch_add = _atomic("add")


@intrinsic
def release(typing: Any, locks: Any, at: Any) -> Any:
    """Set a lock to 0, after all that was written under it."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store_atomic(INT(0), address(context, builder, signature, args), "release", 4)

    return types.void(locks, at), generate


@intrinsic
def float32_bits(typing: Any, value: Any) -> Any:
    """The bits of `value` rounded to float32, as an int32."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.bitcast(builder.fptrunc(args[0], ir.FloatType()), INT)

    return types.int32(types.float64), generate


@intrinsic
def lowest_bit(typing: Any, word: Any) -> Any:
    """The place of the lowest bit that is set. There must be one."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        never_zero = ir.IntType(1)(1)
        return builder.cttz(args[0], never_zero)

    return types.int64(types.int64), generate

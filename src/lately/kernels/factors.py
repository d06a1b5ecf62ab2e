"""Biased matrix factorization: steps of gradient descent, and scores.

A row of factors is float32, padded with zeros to whole vectors. Every product of two rows is summed in one
fixed order, so a score does not depend on the batch, as it would with BLAS.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from lately.kernels.jit import kernel
from lately.kernels.machine import intrinsic, prefetch

_LANES = 16
_VECTOR = ir.VectorType(ir.FloatType(), _LANES)
_AHEAD = 8  # ratings; in a random order, every row comes from far memory
_TILE = 32  # items, whose rows stay in the L1 cache while the users pass


class Side(NamedTuple):
    """The users, or the items."""

    factors: np.ndarray
    biases: np.ndarray

    @classmethod
    def of(cls, factors: np.ndarray, biases: np.ndarray | None = None) -> "Side":
        rows, width = len(factors), -(-factors.shape[1] // _LANES) * _LANES
        room = np.zeros(rows * width + _LANES, np.float32)
        skip = -room.ctypes.data % 64 // 4  # so that no vector straddles two cache lines
        padded = room[skip : skip + rows * width].reshape(rows, width)
        padded[:, : factors.shape[1]] = factors
        return cls(padded, np.zeros(rows, np.float32) if biases is None else biases)


def _vectors(context: Any, builder: Any, signature: Any, args: Any) -> Iterator[list[Any]]:
    """Emit a loop along two rows, given as table, row, table, row. Yield where their vectors lie."""
    tables = [context.make_array(signature.args[at])(context, builder, args[at]) for at in (0, 2)]
    width = builder.extract_value(tables[0].shape, 1)
    with cgutils.for_range_slice(builder, width.type(0), width, width.type(_LANES)) as (column, _):
        yield [
            builder.bitcast(
                builder.gep(table.data, [builder.add(builder.mul(row, width), column)]), _VECTOR.as_pointer()
            )
            for table, row in zip(tables, (args[1], args[3]), strict=True)
        ]


def _lanes(builder: Any, vector: Any, lanes: Any) -> Any:
    return builder.shuffle_vector(vector, vector, ir.VectorType(ir.IntType(32), len(lanes))(list(lanes)))


@intrinsic
def _dot(typing: Any, left: Any, a: Any, right: Any, b: Any) -> Any:
    """`left[a] @ right[b]`."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        sums = cgutils.alloca_once_value(builder, _VECTOR(None))
        for places in _vectors(context, builder, signature, args):
            product = builder.fmul(*(builder.load(place, align=4) for place in places))
            builder.store(builder.fadd(builder.load(sums), product), sums)
        total = builder.load(sums)
        while half := total.type.count // 2:
            total = builder.fadd(*(_lanes(builder, total, range(at, at + half)) for at in (0, half)))
        return builder.extract_element(total, ir.IntType(32)(0))

    return types.float32(left, types.intp, right, types.intp), generate


@intrinsic
def _pull(typing: Any, left: Any, a: Any, right: Any, b: Any, keep: Any, gain: Any) -> Any:
    """Make each of the two rows `keep` times itself plus `gain` times the other."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        keep, gain = (
            _lanes(builder, builder.insert_element(_VECTOR(None), arg, ir.IntType(32)(0)), [0] * _LANES)
            for arg in args[4:]
        )
        for places in _vectors(context, builder, signature, args):
            both = [builder.load(place, align=4) for place in places]
            for place, own, other in zip(places, both, reversed(both), strict=True):
                builder.store(builder.fadd(builder.fmul(keep, own), builder.fmul(gain, other)), place, 4)

    return types.void(left, types.intp, right, types.intp, types.float32, types.float32), generate


@kernel
def descend(
    users: Side, items: Side, ratings: tuple[np.ndarray, np.ndarray, np.ndarray], rate: float, penalty: float
) -> None:
    """One epoch over ratings given as users, items and float32 deviations from the mean."""
    raters, rated, targets = ratings
    p, q, width = users.factors, items.factors, users.factors.shape[1]
    keep, step = np.float32(1 - rate * penalty), np.float32(rate)
    for at in range(len(targets)):
        later = min(at + _AHEAD, len(targets) - 1)
        for line in range(0, width, _LANES):
            prefetch(p, raters[later] * width + line)
            prefetch(q, rated[later] * width + line)
        user, item = np.uint32(raters[at]), np.uint32(rated[at])
        gain = step * (targets[at] - users.biases[user] - items.biases[item] - _dot(p, user, q, item))
        users.biases[user] = keep * users.biases[user] + gain
        items.biases[item] = keep * items.biases[item] + gain
        _pull(p, user, q, item, keep, gain)


@kernel
def fold_in(
    users: Side,
    items: Side,
    ratings: tuple[np.ndarray, np.ndarray, np.ndarray],
    rate: float,
    penalty: float,
    epochs: int,
) -> None:
    """`descend` for the users alone: the items stay as they are."""
    raters, rated, targets = ratings
    p, q = users.factors, items.factors
    keep, step = np.float32(1 - rate * penalty), np.float32(rate)
    for _ in range(epochs):
        for at in range(len(targets)):
            user, item = np.uint32(raters[at]), np.uint32(rated[at])
            gain = step * (targets[at] - users.biases[user] - items.biases[item] - _dot(p, user, q, item))
            users.biases[user] = keep * users.biases[user] + gain
            for factor in range(p.shape[1]):
                p[user, factor] = keep * p[user, factor] + gain * q[item, factor]


@kernel
def score_all(users: Side, items: Side, rated: np.ndarray, mean: float, unit: float, out: np.ndarray) -> None:
    """The rating of each of the items `rated` by each user."""
    for first in range(0, len(rated), _TILE):
        for user in range(len(out)):
            start = mean + unit * users.biases[user]
            for at in range(np.uint64(first), np.uint64(min(first + _TILE, len(rated)))):
                item = np.uint32(rated[at])
                taste = _dot(users.factors, user, items.factors, item)
                out[user, at] = start + unit * (items.biases[item] + taste)


@kernel
def products(
    left: np.ndarray, rows: np.ndarray, right: np.ndarray, others: np.ndarray, out: np.ndarray
) -> None:
    for at in range(len(out)):
        out[at] = _dot(left, rows[at], right, others[at])

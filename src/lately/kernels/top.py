"""The best few of many, under the one rule for ties: by value rounded to float32, then by lowest row.

That order is packed into an int64 key, so a comparison is one instruction.
"""

import numpy as np

from lately.kernels.jit import inlined
from lately.kernels.machine import float32_bits, unsigned

EMPTY = np.iinfo(np.int64).min
_LAST_ROW = 2**31 - 1
_ALL_BUT_SIGN = 0x7FFFFFFF


@inlined
def key_of(value: float, row: int) -> int:
    bits = int(float32_bits(value + 0.0))  # adding 0 turns -0 into 0
    rising = bits if bits >= 0 else bits ^ _ALL_BUT_SIGN  # a negative float's bits rise as it falls
    return (rising << 32) | (_LAST_ROW - row)


@inlined
def row_of(key: int) -> int:
    return _LAST_ROW - (key & _LAST_ROW)


def rows_of(keys: np.ndarray) -> np.ndarray:
    """The row in each key, or -1 where it is empty."""
    return np.where(keys == EMPTY, -1, _LAST_ROW - (keys & _LAST_ROW)).astype(np.int32)


@inlined
def replace_worst(keys: np.ndarray, values: np.ndarray, size: int, key: int, value: float) -> None:
    """Put an entry in the place of the root of a heap, which is its worst entry. Heaps start all EMPTY."""
    sift_down(keys, values, size, 0, key, value)


@inlined
def sift_down(keys: np.ndarray, values: np.ndarray, size: int, at: int, key: int, value: float) -> None:
    """Put an entry in the place of the one at `at`, which is no better."""
    while 2 * at + 1 < size:
        child = 2 * at + 1
        if child + 1 < size:  # take the worse of the two, without a branch to mispredict
            child += keys[unsigned(child + 1)] < keys[unsigned(child)]
        if keys[unsigned(child)] >= key:
            break
        keys[unsigned(at)] = keys[unsigned(child)]
        values[unsigned(at)] = values[unsigned(child)]
        at = child
    keys[unsigned(at)] = key
    values[unsigned(at)] = value


@inlined
def sort_heap(keys: np.ndarray, values: np.ndarray) -> None:
    """Turn a heap into a list, best first."""
    for size in range(len(keys) - 1, 0, -1):
        key = keys[size]
        value = values[size]
        keys[size] = keys[0]
        values[size] = values[0]
        replace_worst(keys, values, size, key, value)


def best_first(values: np.ndarray, rows: np.ndarray | None = None) -> np.ndarray:
    """The order of `values` along their last axis. Ties go to the lowest of `rows`, or else of places."""
    rounded = -values.astype(np.float32)
    return np.argsort(rounded, kind="stable") if rows is None else np.lexsort((rows, rounded))

"""Sorting millions of events by row and item, in steps that each stay within the cache."""

from collections.abc import Mapping
from typing import Protocol

import numpy as np

from lately.kernels.jit import kernel
from lately.kernels.rows import count, pointers
from lately.kernels.threads import run_blocks

_BUCKET, _BLOCK = 1 << 16, 1 << 18  # events
_DIGIT = 12  # bits


class Column(Protocol):
    """An array, or anything that gives arrays a slice at a time."""

    def __len__(self) -> int: ...
    def __getitem__(self, span: slice, /) -> np.ndarray: ...


def sort_events(
    n_rows: int, rows: Column, columns: Mapping[str, Column]
) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """The rows' pointers, and new columns in order of row and then of `items`. It is stable."""
    if len(rows) <= _BUCKET:
        order = (rows[:].astype(np.int64) << 32 | columns["items"][:]).argsort(kind="stable")
        return pointers(count(rows[:], n_rows)), {name: values[:][order] for name, values in columns.items()}
    shift = min((n_rows * _BUCKET // len(rows)).bit_length(), 16)  # a bucket holds 2^shift rows
    edges, low_bits, dealt = _deal(n_rows, rows, shift, columns)
    sizes = np.zeros(n_rows, np.int64)

    def sort(bucket: int, _: int) -> None:
        events = slice(edges[bucket], edges[bucket + 1])
        items = dealt["items"][events]
        keys, item_bits = np.empty(len(items), np.int64), int(items.max(initial=0)).bit_length()
        if not _make_keys(low_bits[events], items, item_bits, keys, sizes[bucket << shift :]):
            order, spare = np.arange(len(keys)), np.empty_like(keys)
            for bit in range(0, shift + item_bits, _DIGIT):
                _sort_by_digit(keys, bit, order, np.zeros(1 << _DIGIT, np.int64), spare)
                order, spare = spare, order
            for values in dealt.values():  # the copy brings them into the cache in one sweep
                values[events].copy().take(order, out=values[events], mode="clip")

    run_blocks(sort, len(edges) - 1, 1)
    return pointers(sizes), dealt


def _deal(
    n_rows: int, rows: Column, shift: int, columns: Mapping[str, Column]
) -> tuple[np.ndarray, np.ndarray, dict[str, np.ndarray]]:
    """The buckets' pointers and, bucket by bucket, each event's row within its bucket and its columns."""
    n_buckets = (n_rows >> shift) + 1
    counts = np.array(run_blocks(lambda a, b: count(rows[a:b] >> shift, n_buckets), len(rows), _BLOCK))
    edges = pointers(counts.sum(axis=0))
    cursors = edges[:-1] + counts.cumsum(axis=0) - counts
    low_bits = np.empty(len(rows), np.uint16)
    dealt = {name: np.empty(len(rows), values[:0].dtype) for name, values in columns.items()}

    def deal(start: int, stop: int) -> None:
        places = np.empty(stop - start, np.int64)
        _find_places(rows[start:stop], shift, cursors[start // _BLOCK], places, low_bits)
        for name, values in columns.items():
            dealt[name][places] = values[start:stop]

    run_blocks(deal, len(rows), _BLOCK)
    return edges, low_bits, dealt


@kernel
def _find_places(
    rows: np.ndarray, shift: int, cursors: np.ndarray, places: np.ndarray, low_bits: np.ndarray
) -> None:
    for at in range(len(rows)):
        bucket = np.uint64(rows[at] >> shift)
        places[at] = place = cursors[bucket]
        low_bits[np.uint64(place)] = rows[at] & ((1 << shift) - 1)
        cursors[bucket] = place + 1


@kernel
def _make_keys(
    rows: np.ndarray, items: np.ndarray, item_bits: int, keys: np.ndarray, sizes: np.ndarray
) -> bool:
    """Join each row and item in one number, and count the rows' events. True if they are in order."""
    in_order, last = True, 0
    for at in range(len(rows)):
        sizes[rows[at]] += 1
        keys[at] = key = np.int64(rows[at]) << item_bits | items[at]
        in_order &= last <= key
        last = key
    return in_order


@kernel
def _sort_by_digit(
    keys: np.ndarray, bit: int, order: np.ndarray, cursors: np.ndarray, out: np.ndarray
) -> None:
    """One pass of a radix sort."""
    mask, start = len(cursors) - 1, 0
    for at in range(len(keys)):
        cursors[np.uint64(keys[at] >> bit & mask)] += 1
    for value in range(len(cursors)):
        cursors[value], start = start, start + cursors[value]
    for at in range(len(keys)):
        digit = np.uint64(keys[np.uint64(order[at])] >> bit & mask)
        out[np.uint64(cursors[digit])] = order[at]
        cursors[digit] += 1

"""Tables that lead from an item to other items: counting them from sequences, and following them."""

from typing import NamedTuple

import numpy as np

from lately.kernels.auto.sequences import Latest, Sequences
from lately.kernels.auto.sums import LANES, Scratch, Sums, end_row, reach
from lately.kernels.jit import inlined, kernel, lean_kernel
from lately.kernels.machine import prefetch, prefetch_span, signed, unsigned
from lately.kernels.top import EMPTY, key_of, replace_worst, row_of
from lately.kernels.vectors import fma, load, store, zeros_for

_MOST_OCCURRENCES = 600  # of one item; an even sample stands for more
_AHEAD = 8  # events whose rows are being fetched
_SWEEP = 2  # from so many links for each target, it is quicker to look at all targets than to mark them


class ItemTable(NamedTuple):
    """A sparse row for each item that has one. Row 0 is empty, and stands for all the others."""

    rows: np.ndarray  # int32, of each item
    indptr: np.ndarray  # int64
    items: np.ndarray  # int32
    values: np.ndarray  # float32, above 0
    targets: np.ndarray  # the distinct `items`


class Occurrences(NamedTuple):
    """Where each item stands in some sequences."""

    indptr: np.ndarray  # int64, by item
    events: np.ndarray  # int32
    users: np.ndarray  # int32


class Window(NamedTuple):
    """What an event adds to the count of an earlier or later one's item."""

    after: np.ndarray  # float32, by steps from 1
    before: np.ndarray  # as long as `after`
    pause: float  # microseconds between two events that halve it; infinite where time plays no part


@kernel
def count_rules(
    sequences: Sequences,
    occurrences: Occurrences,
    window: Window,
    scales: np.ndarray,
    sources: np.ndarray,
    out_items: np.ndarray,
    out_values: np.ndarray,
) -> None:
    """For each source, the others with the highest counts, times both items' `scales`; else -1."""
    counts = np.zeros(len(scales), np.float32)
    reached = np.empty(len(scales) + 1, np.int32)
    keys = np.empty(out_items.shape[1], np.int64)
    best = np.zeros(len(keys))
    for row, item in enumerate(sources):
        start = occurrences.indptr[item]
        stop = occurrences.indptr[item + 1]
        stride = 1 + (stop - start) // _MOST_OCCURRENCES
        n_reached = 0
        for at in range(start, stop, stride):
            ahead = occurrences.events[min(at + 4 * stride, stop - 1)]
            prefetch(sequences.items, ahead)
            prefetch(sequences.times, ahead)
            prefetch(sequences.strengths, ahead)
            event = occurrences.events[at]
            n_reached = _count_around(
                sequences, occurrences.users[at], event, window, counts, reached, n_reached
            )
        for place in range(len(keys)):
            keys[place] = EMPTY
        for other in reached[:n_reached]:
            value = np.float64(counts[other] * stride * scales[item] * scales[other])
            counts[other] = 0
            key = key_of(value, other)
            if key > keys[0]:
                replace_worst(keys, best, len(keys), key, value)
        for place in range(len(keys)):
            out_items[row, place] = -1 if keys[place] == EMPTY else row_of(keys[place])
            out_values[row, place] = best[place]


@inlined
def _count_around(
    sequences: Sequences,
    user: int,
    event: int,
    window: Window,
    counts: np.ndarray,
    reached: np.ndarray,
    n_reached: int,
) -> int:
    time = sequences.times[event]
    per_microsecond = np.float32(1 / window.pause)
    start = max(sequences.indptr[user], event - len(window.after))
    stop = min(sequences.indptr[user + 1], event + len(window.after) + 1)
    for other in range(start, stop):
        if other == event:
            continue
        step = unsigned(abs(other - event) - 1)
        gap = sequences.times[unsigned(other)] - time
        amount = window.after[step] if gap > 0 else window.before[step]
        if gap == 0:  # either could have come first
            amount = (window.after[step] + window.before[step]) * np.float32(0.5)
        amount *= sequences.strengths[event] * sequences.strengths[unsigned(other)]
        amount /= np.float32(1) + np.float32(abs(gap)) * per_microsecond
        if amount > 0:
            item = unsigned(sequences.items[unsigned(other)])
            reached[unsigned(n_reached)] = item
            n_reached += 1 if counts[item] == 0 else 0
            counts[item] += amount
    return n_reached


@lean_kernel
def follow(
    table: ItemTable, longest_row: int, latest: Latest, depth: int, scratch: Scratch, out: Sums
) -> None:
    """Add up the rows of each query's `depth` latest items, under each of their four weights."""
    lanes = zeros_for(scratch.sums, LANES)
    size = 0
    for query in range(len(latest.indptr) - 1):
        start = latest.indptr[query]
        stop = min(latest.indptr[query + 1], start + depth)
        will_sweep = (stop - start) * longest_row > _SWEEP * len(table.targets)
        for event in range(start, stop):  # in a loop of their own, these wait for memory side by side
            prefetch(table.indptr, table.rows[unsigned(latest.items[unsigned(event)])])
        for event in range(start - _AHEAD, stop):
            if event + _AHEAD < stop:
                ahead = table.rows[latest.items[event + _AHEAD]]
                prefetch_span(table.items, table.indptr[ahead], table.indptr[ahead + 1])
                prefetch_span(table.values, table.indptr[ahead], table.indptr[ahead + 1])
            if event < start or latest.weights[event, LANES - 1] == 0:  # a low rating endorses nothing
                continue
            weights = load(latest.weights[event], 0, lanes)
            row = table.rows[latest.items[event]]
            entries = range(table.indptr[row], table.indptr[row + 1])
            for entry in entries:
                at = LANES * signed(table.items[unsigned(entry)])
                sums = fma(weights, table.values[unsigned(entry)], load(scratch.sums, at, lanes))
                store(scratch.sums, at, sums)
            if not will_sweep:
                for entry in entries:
                    size = reach(table.items[unsigned(entry)], scratch, out.items, size)
        if will_sweep:
            size = _sweep(table.targets, scratch, out.items, size)
        end_row(query, scratch, out, size)


@inlined
def _sweep(targets: np.ndarray, scratch: Scratch, items: np.ndarray, size: int) -> int:
    """`reach` those that have a sum. The last lane has the highest weights."""
    for item in targets:
        has_sum = 1 if scratch.sums[unsigned(LANES * item + LANES - 1)] > 0 else 0
        items[unsigned(size)] = item
        scratch.marks[unsigned(item)] = has_sum
        size += has_sum
    return size

"""Histories in order of time, and how much each of a history's events counts."""

from typing import NamedTuple

import numpy as np

from lately.kernels.jit import inlined, kernel, lean_kernel
from lately.kernels.machine import unsigned
from lately.kernels.threads import run_blocks

_BLOCK = 1 << 18  # events
_RUN = 64  # events that are sorted by comparing all with all, which takes no branches
_MULTIPLIER = np.uint64(6364136223846793005)  # of Knuth's linear congruential generator


class Sequences(NamedTuple):
    """A row a user, earliest event first."""

    indptr: np.ndarray  # int64
    items: np.ndarray  # int32
    times: np.ndarray  # int64
    strengths: np.ndarray  # float32: how much the event endorses its item


class Latest(NamedTuple):
    """The latest events of each history, latest first."""

    indptr: np.ndarray  # int64
    items: np.ndarray  # int32
    times: np.ndarray  # int64
    weights: np.ndarray  # float32, events × decays


def time_order(indptr: np.ndarray, times: np.ndarray) -> np.ndarray:
    """The entries that put each row in order of time.

    Events at one time are shuffled, since their order by id means nothing. The shuffle depends on the
    row alone, so a history gets the same order in any batch.
    """
    order = np.empty(len(times), np.int32)
    spare = np.empty(len(times), np.int32)
    n_rows = len(indptr) - 1

    def sort(start: int, stop: int) -> None:
        _sort_rows(indptr[start : stop + 1], times, order, spare)

    run_blocks(sort, n_rows, 1 + n_rows * _BLOCK // max(len(times), 1))
    return order


@lean_kernel
def _sort_rows(indptr: np.ndarray, times: np.ndarray, order: np.ndarray, spare: np.ndarray) -> None:
    for row in range(len(indptr) - 1):
        start = indptr[row]
        stop = indptr[row + 1]
        for first in range(start, stop, _RUN):
            _sort_run(times[first : min(first + _RUN, stop)], first, order)
        width = _RUN
        while width < stop - start:  # a merge sort, from the bottom up
            _merge_runs(times, order, spare, start, stop, width)
            _merge_runs(times, spare, order, start, stop, 2 * width)
            width *= 4
        _shuffle_ties(times, order, start, stop)


@inlined
def _sort_run(times: np.ndarray, first: int, order: np.ndarray) -> None:
    for own in range(len(times)):
        n_before = 0
        for other in range(len(times)):
            n_before += (times[other] < times[own]) | ((times[other] == times[own]) & (other < own))
        order[unsigned(first + n_before)] = first + own


@inlined
def _merge_runs(
    times: np.ndarray, source: np.ndarray, target: np.ndarray, start: int, stop: int, width: int
) -> None:
    for left in range(start, stop, 2 * width):
        middle = min(left + width, stop)
        end = min(middle + width, stop)
        right = middle
        at = left
        while left < middle and right < end:
            first = source[unsigned(left)]
            second = source[unsigned(right)]
            second_leads = times[unsigned(second)] < times[unsigned(first)]
            target[unsigned(at)] = second if second_leads else first
            right += 1 if second_leads else 0
            left += 0 if second_leads else 1
            at += 1
        rest = left if left < middle else right
        for step in range(end - at):
            target[unsigned(at + step)] = source[unsigned(rest + step)]


@inlined
def _shuffle_ties(times: np.ndarray, order: np.ndarray, start: int, stop: int) -> None:
    first_tied = start
    state = unsigned(stop - start)
    for at in range(start + 1, stop):
        time = times[order[at]]
        if time != times[order[at - 1]]:
            first_tied = at
            continue
        state = state * _MULTIPLIER + unsigned(time) + unsigned(1)
        other = first_tied + np.int64(state >> unsigned(33)) % (at - first_tied + 1)
        order[at], order[other] = order[other], order[at]


@kernel
def weigh_latest(histories: Sequences, order: np.ndarray, decays: np.ndarray, out: Latest) -> None:
    """Fill `out`, whose pointers are set, from unsorted histories and their `time_order`.

    `decays` is places × decays, where place 0 is the latest event's. Events at one time have no order, so
    they share the weight of their places.
    """
    shared = np.empty(decays.shape[1], np.float32)
    for row in range(len(out.indptr) - 1):
        last = histories.indptr[row + 1] - 1
        first_out = out.indptr[row]
        size = out.indptr[row + 1] - first_out
        place = 0
        while place < size:
            time = histories.times[order[last - place]]
            n_tied = 1
            while place + n_tied < size and histories.times[order[last - place - n_tied]] == time:
                n_tied += 1
            for decay in range(len(shared)):
                total = 0.0
                for tied in range(place, place + n_tied):
                    total += decays[tied, decay]
                shared[decay] = total / n_tied
            for tied in range(place, place + n_tied):
                event = order[last - tied]
                out.items[first_out + tied] = histories.items[event]
                out.times[first_out + tied] = time
                for decay in range(len(shared)):
                    out.weights[first_out + tied, decay] = shared[decay] * histories.strengths[event]
            place += n_tied

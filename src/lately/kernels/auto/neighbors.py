"""The users whose recent history is most like a query's, and what they took around the shared items."""

from typing import NamedTuple

import numpy as np

from lately.kernels.auto.rules import Occurrences
from lately.kernels.auto.sequences import Latest, Sequences
from lately.kernels.auto.sums import LANES, Scratch, Sums, end_row, reach
from lately.kernels.jit import inlined, kernel
from lately.kernels.machine import float32_bits, prefetch, prefetch_span, signed, unsigned
from lately.kernels.top import EMPTY, key_of, replace_worst, row_of
from lately.kernels.vectors import fma, like, load, store, zeros_for

AROUND, AFTER, BEFORE, SAME_VISIT = range(4)
"""The lanes: what a neighbor took near the shared item, after it, before it, and within minutes of it."""

_PAUSE = 600e6  # microseconds between two events that halve their count as one visit
_FADING = np.array([(lane == SAME_VISIT) / _PAUSE for lane in range(LANES)], np.float32)
_FAR_MATCH = np.float32(0.3)  # what is left of a shared item that lies far from the anchor
_NEAR_STEPS = np.float32(10)
_TIED = np.float32(0.15)  # an event at the anchor's own time counts so much as after it, and as before

_BAND_BITS = 20  # weights that agree in all higher bits of a float32 lie within an eighth of each other
_BANDS = 1 << (31 - _BAND_BITS)
_AHEAD = 3  # neighbors whose events are being fetched


class Search(NamedTuple):
    decay: int  # which of the query's weights to use
    depth: int  # the query's latest so many items
    breadth: int  # the latest so many users of each of them
    k: int  # neighbors
    steps: int  # how far from the anchor a neighbor's events count


def amounts_by_steps(steps: int) -> np.ndarray:
    """What a neighbor's event adds to the lanes, for each place from `steps` before the anchor on.

    The same follows for events at the anchor's own time, which are neither before nor after it.
    """
    amounts = np.zeros((2, 2 * steps + 1, LANES), np.float32)
    apart, tied = amounts
    distances = np.arange(1, steps + 1)
    amounts[:, :, AROUND] = 1
    amounts[:, :steps, SAME_VISIT] = distances[::-1] ** -0.5
    amounts[:, steps + 1 :, SAME_VISIT] = distances**-0.5
    apart[:steps, BEFORE] = 1 / distances[::-1]
    apart[steps + 1 :, AFTER] = 1 / distances
    tied[:, [BEFORE, AFTER]] = _TIED
    return amounts.ravel()


@kernel
def add_neighbors(
    sequences: Sequences,
    occurrences: Occurrences,
    discounts: np.ndarray,
    search: Search,
    amounts: np.ndarray,
    latest: Latest,
    scratch: Scratch,
    out: Sums,
) -> None:
    """A neighbor's anchor is their event on the query's latest shared item.

    `occurrences` are earliest first, and `discounts` says how much a user counts with each as the anchor.
    `scratch` must have room for each user too.
    """
    room = search.depth * search.breadth + 1
    met = np.empty(room, np.int32)
    weights = np.empty(room, np.float32)
    chosen = np.empty(room, np.int32)
    bands = np.zeros(_BANDS, np.int32)
    keys = np.empty(search.k, np.int64)
    best = np.empty(search.k)
    size = 0
    for query in range(len(latest.indptr) - 1):
        n_met = _meet(occurrences, discounts, search, latest, query, scratch, met)
        for at in range(n_met):
            anchor = unsigned(met[at])
            user = unsigned(occurrences.users[anchor])
            weights[at] = scratch.sums[user] * (scratch.sums[user] * discounts[anchor])
            scratch.sums[user] = 0
            scratch.marks[user] = 0
        n_chosen = _choose(weights[:n_met], bands, keys, best, chosen)
        for at in chosen[:n_chosen]:
            prefetch(sequences.indptr, occurrences.users[met[at]])
        for at in range(-_AHEAD, n_chosen):
            if at + _AHEAD < n_chosen:
                event = occurrences.events[met[chosen[at + _AHEAD]]]
                prefetch_span(sequences.items, event - search.steps, event + search.steps + 1)
                prefetch_span(sequences.times, event - search.steps, event + search.steps + 1)
                prefetch_span(sequences.strengths, event - search.steps, event + search.steps + 1)
            if at >= 0:
                user = occurrences.users[met[chosen[at]]]
                event = occurrences.events[met[chosen[at]]]
                weight = weights[chosen[at]]
                size = _add_around(sequences, user, event, weight, search.steps, amounts, scratch, out, size)
        end_row(query, scratch, out, size)


@inlined
def _meet(
    occurrences: Occurrences,
    discounts: np.ndarray,
    search: Search,
    latest: Latest,
    query: int,
    scratch: Scratch,
    met: np.ndarray,
) -> int:
    """Fill `met` with the occurrence that anchors each user who shares an item. Return how many there are.

    The scratch gets each one's similarity, and as their mark the anchor's event plus 1.
    """
    first = latest.indptr[query]
    events = range(first, min(latest.indptr[query + 1], first + search.depth))
    for event in events:
        start, stop = _latest_users(occurrences, latest.items[event], search.breadth)
        prefetch_span(occurrences.users, start, stop)
        prefetch_span(occurrences.events, start, stop)
        prefetch_span(discounts, start, stop)
    n_met = 0
    for event in events:
        item = latest.items[event]
        n_users = occurrences.indptr[item + 1] - occurrences.indptr[item]
        # A rare item says more of taste than one that everybody has.
        weight = latest.weights[event, search.decay] / np.float32(np.log(3.0 + n_users))
        if weight == 0:
            continue
        start, stop = _latest_users(occurrences, item, search.breadth)
        for at in range(stop - 1, start - 1, -1):
            user = unsigned(occurrences.users[unsigned(at)])
            shared = signed(occurrences.events[unsigned(at)]) + 1
            # Everybody is written down as new, and only a new one kept: a branch would be mispredicted.
            mark = signed(scratch.marks[user])
            is_new = (mark - 1) >> 63  # all bits, or none
            met[unsigned(n_met)] = at
            n_met -= is_new
            mark |= shared & is_new
            scratch.marks[user] = mark
            steps = np.float32(abs(shared - mark))
            nearness = _FAR_MATCH + (np.float32(1) - _FAR_MATCH) * _NEAR_STEPS / (_NEAR_STEPS + steps)
            scratch.sums[user] += weight * nearness
    return n_met


@inlined
def _latest_users(occurrences: Occurrences, item: int, breadth: int) -> tuple[int, int]:
    stop = occurrences.indptr[item + 1]
    return max(occurrences.indptr[item], stop - breadth), stop


@inlined
def _choose(
    values: np.ndarray, bands: np.ndarray, keys: np.ndarray, best: np.ndarray, chosen: np.ndarray
) -> int:
    """Fill `chosen` with the places of the highest values, as many as the heap holds. Return how many.

    Counting them by size shows the band where the chosen ones end. Only that band's need the heap.
    """
    top = 0
    for value in values:
        bands[unsigned(_band(value))] += 1
        top = max(top, _band(value))
    last = top
    n_open = min(len(keys), len(values))
    while bands[last] < n_open:
        n_open -= bands[last]
        last -= 1
    for band in range(top + 1):
        bands[band] = 0

    n_close = 0
    for at, value in enumerate(values):
        chosen[unsigned(n_close)] = at
        n_close += 1 if _band(value) >= last else 0
    for place in range(n_open):
        keys[place] = EMPTY
    size = 0
    for at in chosen[:n_close]:
        value = np.float64(values[at])
        if _band(values[at]) > last:
            chosen[size] = at
            size += 1
        elif key_of(value, at) > keys[0]:
            replace_worst(keys, best, n_open, key_of(value, at), value)
    for place in range(n_open):
        chosen[size + place] = row_of(keys[place])
    return size + n_open


@inlined
def _band(value: np.float32) -> int:
    return int(float32_bits(value) >> _BAND_BITS)


@inlined
def _add_around(
    sequences: Sequences,
    user: int,
    anchor: int,
    weight: np.float32,
    steps: int,
    amounts: np.ndarray,
    scratch: Scratch,
    out: Sums,
    size: int,
) -> int:
    lanes = zeros_for(amounts, LANES)
    fading = load(_FADING, 0, lanes)
    time = sequences.times[anchor]
    start = max(sequences.indptr[user], anchor - steps)
    stop = min(sequences.indptr[user + 1], anchor + steps + 1)
    items = sequences.items[start:stop]
    times = sequences.times[start:stop]
    strengths = sequences.strengths[start:stop]
    from_start = amounts[LANES * (start - anchor + steps) :]
    tied = len(amounts) // 2
    for event in range(len(items)):
        gap = times[event] - time
        shares = load(from_start, LANES * event + (0 if gap else tied), lanes)
        amount = weight * strengths[event] / fma(abs(like(lanes, gap)), fading, 1)
        at = LANES * signed(items[event])
        store(scratch.sums, at, fma(shares, amount, load(scratch.sums, at, lanes)))
    for item in items:
        size = reach(item, scratch, out.items, size)
    return size

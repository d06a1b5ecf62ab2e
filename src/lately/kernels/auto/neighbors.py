"""The users whose recent history is most like a query's, and what they took around the shared items."""

from typing import NamedTuple

import numpy as np

from lately.kernels.auto.rules import Occurrences
from lately.kernels.auto.sequences import Latest, Sequences
from lately.kernels.auto.sums import LANES, Scratch, Sums, end_row, reach
from lately.kernels.jit import inlined, kernel
from lately.kernels.machine import float32_bits, prefetch, signed, unsigned
from lately.kernels.top import EMPTY, key_of, replace_worst, row_of
from lately.kernels.vectors import fma, load, store, zeros_for

AROUND, AFTER, BEFORE, SAME_VISIT = range(4)
"""The lanes: what a neighbor took near the shared item, after it, before it, and within minutes of it."""

_PAUSE = np.float32(600e6)  # microseconds between two events that halve their count as one visit
_FAR_MATCH = np.float32(0.3)  # what is left of a shared item that lies far from the anchor
_NEAR_STEPS = np.float32(10)
_TIED = np.float32(0.15)  # an event at the anchor's own time counts so much as after it, and as before

_BAND_BITS = 20  # weights that agree in all higher bits of a float32 lie within an eighth of each other
_BANDS = 1 << (31 - _BAND_BITS)
_IN_TIME = 3  # an event comes before the anchor, at its time, or after it


class Search(NamedTuple):
    decay: int  # which of the query's weights to use
    depth: int  # the query's latest so many items
    breadth: int  # the latest so many users of each of them
    k: int  # neighbors
    steps: int  # how far from the anchor a neighbor's events count


class _Met(NamedTuple):
    """The users who share an item with the query, in the order that they were met."""

    places: np.ndarray  # of each user among them, plus 1; else 0
    anchors: np.ndarray  # occurrences
    events: np.ndarray  # the same, as events of the sequences
    similarities: np.ndarray


def amounts_by_steps(steps: int) -> np.ndarray:
    """What a neighbor's event adds to the lanes, by whether it precedes the anchor, and by its steps from it.

    Each case has two rows of lanes. The second fades with the time between the event and the anchor.
    """
    amounts = np.zeros((_IN_TIME, steps + 1, 2, LANES), np.float32)
    distances = np.arange(1, steps + 1)
    amounts[:, :, 0, AROUND] = 1
    amounts[0, 1:, 0, BEFORE] = 1 / distances
    amounts[1, :, 0, [BEFORE, AFTER]] = _TIED
    amounts[2, 1:, 0, AFTER] = 1 / distances
    amounts[:, 1:, 1, SAME_VISIT] = distances**-0.5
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
    """
    room = search.depth * search.breadth + 1
    places = np.zeros(len(sequences.indptr), np.int32)
    met = _Met(places, np.empty(room, np.int32), np.empty(room, np.int32), np.empty(room, np.float32))
    bands = np.empty(_BANDS, np.int32)
    keys = np.empty(search.k, np.int64)
    weights = np.empty(search.k)
    size = 0
    for query in range(len(latest.indptr) - 1):
        n_met = _meet(occurrences, search, latest, query, met)
        for at in range(n_met):
            anchor = unsigned(met.anchors[at])
            places[unsigned(occurrences.users[anchor])] = 0
            met.similarities[at] *= met.similarities[at] * discounts[anchor]
        _choose(met.similarities[:n_met], bands, keys, weights)
        for place in range(search.k):
            if keys[place] != EMPTY:
                event = met.events[row_of(keys[place])]
                prefetch(sequences.items, event)
                prefetch(sequences.times, event)
                prefetch(sequences.strengths, event)
        for place in range(search.k):
            if keys[place] != EMPTY:
                user = occurrences.users[met.anchors[row_of(keys[place])]]
                event = met.events[row_of(keys[place])]
                weight = np.float32(weights[place])
                size = _add_around(sequences, user, event, weight, search.steps, amounts, scratch, out, size)
        end_row(query, scratch, out, size)


@inlined
def _meet(occurrences: Occurrences, search: Search, latest: Latest, query: int, met: _Met) -> int:
    """Note the anchor and the similarity of each user who shares an item. Return how many there are."""
    n_met = 0
    first = latest.indptr[query]
    for event in range(first, min(latest.indptr[query + 1], first + search.depth)):
        start = occurrences.indptr[latest.items[event]]
        stop = occurrences.indptr[latest.items[event] + 1]
        # A rare item says more of taste than one that everybody has.
        weight = latest.weights[event, search.decay] / np.float32(np.log(3.0 + stop - start))
        if weight == 0:
            continue
        for at in range(stop - 1, max(start, stop - search.breadth) - 1, -1):
            user = unsigned(occurrences.users[unsigned(at)])
            shared = occurrences.events[unsigned(at)]
            # Everybody is written down as new, and only a new one kept: a branch would be mispredicted.
            met.anchors[unsigned(n_met)] = at
            met.events[unsigned(n_met)] = shared
            met.similarities[unsigned(n_met)] = 0
            known = signed(met.places[user])
            n_met += 1 if known == 0 else 0
            place = n_met if known == 0 else known
            met.places[user] = place
            steps = np.float32(abs(shared - met.events[unsigned(place - 1)]))
            nearness = _FAR_MATCH + (np.float32(1) - _FAR_MATCH) * _NEAR_STEPS / (_NEAR_STEPS + steps)
            met.similarities[unsigned(place - 1)] += weight * nearness
    return n_met


@inlined
def _choose(values: np.ndarray, bands: np.ndarray, keys: np.ndarray, best: np.ndarray) -> None:
    """Fill the heap with the highest values. Counting them by size first spares it most offers."""
    for band in range(_BANDS):
        bands[band] = 0
    top = 0
    for value in values:
        band = _band(value)
        bands[unsigned(band)] += 1
        top = max(top, band)
    lowest = top
    n_above = bands[top]
    while lowest > 0 and n_above < min(len(keys), len(values)):
        lowest -= 1
        n_above += bands[lowest]
    for place in range(len(keys)):
        keys[place] = EMPTY
    for at, value in enumerate(values):
        if _band(value) >= lowest:
            key = key_of(np.float64(value), at)
            if key > keys[0]:
                replace_worst(keys, best, len(keys), key, np.float64(value))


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
    time = sequences.times[anchor]
    start = max(sequences.indptr[user], anchor - steps)
    for event in range(start, min(sequences.indptr[user + 1], anchor + steps + 1)):
        item = signed(sequences.items[unsigned(event)])
        gap = sequences.times[unsigned(event)] - time
        in_time = (1 if gap >= 0 else 0) + (1 if gap > 0 else 0)
        at = 2 * LANES * (in_time * (steps + 1) + abs(event - anchor))
        amount = weight * sequences.strengths[unsigned(event)]
        in_one_visit = amount * _PAUSE / (_PAUSE + np.float32(abs(gap)))
        sums = fma(load(amounts, at, lanes), amount, load(scratch.sums, LANES * item, lanes))
        store(scratch.sums, LANES * item, fma(load(amounts, at + LANES, lanes), in_one_visit, sums))
        size = reach(item, scratch, out.items, size)
    return size

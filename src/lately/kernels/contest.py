"""From a query's finished sums with a range of candidates to the heaps of the best."""

from typing import Any, NamedTuple

import numpy as np

from lately.kernels.formulas import Sums, ratio, relation, totals
from lately.kernels.jit import inlined
from lately.kernels.machine import LANES, lowest_bit, swap
from lately.kernels.tiles import Tiles
from lately.kernels.top import EMPTY, key_of, replace_worst

BEST, BOTH_WAYS, EVERY = range(3)
"""Keep each query's best; offer each pair to both its users; or write down every candidate's value."""

signed: Any = np.int64
unsigned: Any = np.uint64  # an index that numba need not test for counting from the end


class Block(NamedTuple):
    """Queries as sparse rows, and how to compare them."""

    indptr: np.ndarray
    items: np.ndarray
    values: np.ndarray
    item_weights: np.ndarray  # of each entry, for the TIMED formulas
    own: np.ndarray  # each query's position among the tiles' users, or -1
    mode: int
    alpha: float
    min_shared: float


class Heaps(NamedTuple):
    """One heap a query; with BOTH_WAYS, one for each position, shared between threads."""

    keys: np.ndarray
    values: np.ndarray
    floors: np.ndarray  # just under the square of each heap's worst value
    locks: np.ndarray


class Slots(NamedTuple):
    """A thread's room for one tile's candidates."""

    sums: np.ndarray  # four a candidate
    marks: np.ndarray  # one byte a candidate
    words: np.ndarray  # the same memory, eight candidates at a time


@inlined
def sums_at(sums: np.ndarray, slot: int, swept: bool) -> Sums:
    """The sweep leaves one vector for each sum; the walk keeps a candidate's sums side by side."""
    at, gap = (slot, LANES) if swept else (4 * slot, 1)
    return (
        sums[unsigned(at)],
        sums[unsigned(at + gap)],
        sums[unsigned(at + 2 * gap)],
        sums[unsigned(at + 3 * gap)],
    )


@inlined
def mark_promising(
    formula: int,
    tiles: Tiles,
    block: Block,
    heaps: Heaps,
    slots: Slots,
    query: int,
    base: int,
    width: int,
    swept: bool,
) -> None:
    """Mark the candidates from position `base` that may beat a heap's worst. This is vector code."""
    both_ways = block.mode == BOTH_WAYS
    mine = float(block.indptr[query + 1] - block.indptr[query])
    floor = heaps.floors[block.own[query] if both_ways else query]
    their_floors = heaps.floors if both_ways else tiles.sizes  # else unused, but it must be as long
    for slot in range(width):
        n, ab, aa, bb = totals(formula, sums_at(slots.sums, slot, swept))
        other = unsigned(base + slot)
        top, bottom = ratio(formula, n, ab, aa, bb, mine, tiles.sizes[other], True)
        promising = (top > 0) & (top * top >= floor * bottom)
        top, bottom = ratio(formula, n, ab, bb, aa, tiles.sizes[other], mine, True)
        promising |= both_ways & (top > 0) & (top * top >= their_floors[other] * bottom)
        slots.marks[slot] = promising & (n >= block.min_shared)


@inlined
def offer_marked(
    formula: int,
    tiles: Tiles,
    block: Block,
    heaps: Heaps,
    slots: Slots,
    query: int,
    base: int,
    width: int,
    swept: bool,
) -> None:
    """Work out the exact value of each marked candidate, offer it, and clear the marks."""
    own, both_ways = block.own[query], block.mode == BOTH_WAYS
    mine = float(block.indptr[query + 1] - block.indptr[query])
    for word in range((width + 7) // 8):
        while slots.words[word]:
            slot = 8 * word + lowest_bit(slots.words[word]) // 8
            slots.marks[slot] = 0
            n, ab, aa, bb = totals(formula, sums_at(slots.sums, slot, swept))
            other = base + slot
            if other == own or (both_ways and other > own) or n < block.min_shared:
                continue
            value = relation(formula, n, ab, aa, bb, mine, tiles.sizes[other])
            if block.mode == EVERY:
                heaps.values[query, tiles.users[other]] = value
                continue
            _offer(heaps, own if both_ways else query, tiles.users[other], value)
            if both_ways:
                _offer(
                    heaps, other, tiles.users[own], relation(formula, n, ab, bb, aa, tiles.sizes[other], mine)
                )


@inlined
def _offer(heaps: Heaps, heap: int, user: int, value: float) -> None:
    key = key_of(value, user)
    if value * value <= heaps.floors[heap] or key <= heaps.keys[heap, 0]:
        return
    while swap(heaps.locks, heap, np.int32(1)):
        pass
    keys, values = heaps.keys[heap], heaps.values[heap]
    if key > keys[0]:
        replace_worst(keys, values, len(keys), key, value)
        if keys[0] != EMPTY:
            heaps.floors[heap] = values[0] ** 2 * (1 - 1e-6)  # room for all that round to the same float32
    swap(heaps.locks, heap, np.int32(0))

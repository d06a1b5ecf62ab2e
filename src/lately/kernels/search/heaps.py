"""The heaps that keep each user's best candidates, and how finished sums are offered to them."""

import math
from typing import NamedTuple

import numpy as np

from lately.kernels.jit import inlined, kernel
from lately.kernels.machine import lowest_bit, prefetch, release, swap, unsigned
from lately.kernels.search.formulas import OFTEN_ONE, Sums, from_their_side, may_reach, relation
from lately.kernels.search.tiles import PADDING, Tiles
from lately.kernels.top import EMPTY, key_of, row_of, sift_down
from lately.kernels.vectors import lane, like, load

BEST, BOTH_WAYS, EVERY = range(3)
"""The modes: keep each query's best; offer each pair to both its users; write down every value."""

_JUST_UNDER = 1 - 1e-5  # leaves room for float32's rounding
_JUST_OVER = 1 + 1e-12  # and for float64's
_UPPER_LEVELS = 128  # entries of a heap that most offers pass through
_A_LINE = 8  # entries in a cache line


class Block(NamedTuple):
    """Queries as sparse rows, and how to compare them."""

    indptr: np.ndarray
    items: np.ndarray
    values: np.ndarray
    own: np.ndarray  # each query's position among the tiles' users, or -1
    item_weights: np.ndarray  # for the TIMED formulas, as is alpha
    alpha: float
    min_shared: float


class Heaps(NamedTuple):
    """One heap a query; with BOTH_WAYS, one for each position. Threads may share them."""

    keys: np.ndarray
    values: np.ndarray
    vacancies: np.ndarray  # how many of each heap's places, from the first, are still EMPTY
    floors: np.ndarray  # just under the square of each heap's worst value
    last_rows: np.ndarray  # once a heap is full of ones, no higher row can enter
    locks: np.ndarray


def empty_heaps(n_heaps: int, k: int) -> Heaps:
    return Heaps(
        keys=np.full((n_heaps, k), EMPTY),
        values=np.zeros((n_heaps, k)),
        vacancies=np.full(n_heaps, k, np.int32),
        floors=np.zeros(n_heaps + PADDING, np.float32),
        last_rows=np.full(n_heaps + PADDING, np.iinfo(np.int32).max, np.int32),
        locks=np.zeros(n_heaps, np.int32),
    )


def list_heaps(
    keys: np.ndarray, values: np.ndarray, places: np.ndarray, out_rows: np.ndarray, out_values: np.ndarray
) -> None:
    """Write each heap's rows and values, best first, at its place in the results."""
    # numpy sorts with vectors, several times quicker than a heap sorts itself.
    _write_lists(keys, values, keys.argsort(), places, out_rows, out_values)


@kernel
def _write_lists(
    keys: np.ndarray,
    values: np.ndarray,
    worst_first: np.ndarray,
    places: np.ndarray,
    out_rows: np.ndarray,
    out_values: np.ndarray,
) -> None:
    k = keys.shape[1]
    for heap, place in enumerate(places):
        for rank in range(k):
            at = unsigned(worst_first[heap, k - 1 - rank])
            out_rows[place, rank] = -1 if keys[heap, at] == EMPTY else row_of(keys[heap, at])
            out_values[place, rank] = values[heap, at]


@inlined
def offer_vector(
    formula: int, mode: int, tiles: Tiles, block: Block, heaps: Heaps, query: int, base: int, sums: Sums
) -> None:
    """Offer a vector of candidates, from position `base`. Vector code rules out nearly all of them."""
    n, ab, aa, bb = sums
    own = block.own[query]
    heap = own if mode == BOTH_WAYS else query
    size = float(block.indptr[query + 1] - block.indptr[query])
    mine = like(n, size)
    theirs = load(tiles.sizes, base, n)

    # Each of these has a bit for each lane.
    for_me = may_reach(formula, sums, mine, theirs, heaps.floors[heap])
    if formula in OFTEN_ONE:
        for_me &= heaps.last_rows[heap] >= load(tiles.users, base, n)
    for_them = 0
    if mode == BOTH_WAYS:
        for_them = may_reach(formula, from_their_side(sums), theirs, mine, load(heaps.floors, base, n))
        if formula in OFTEN_ONE:
            for_them &= load(heaps.last_rows, base, n) >= tiles.users[own]
    waiting = (for_me | for_them) & (n >= block.min_shared)

    while waiting:
        at = lowest_bit(waiting)
        waiting &= waiting - 1
        other = base + at
        if other == own or (mode == BOTH_WAYS and other > own):
            continue
        if for_them >> at & 1:
            fetch_heap(heaps, other)
        pair = lane(n, at), lane(ab, at), lane(aa, at), lane(bb, at)
        other_size = float(tiles.sizes[other])
        if for_me >> at & 1:
            value = relation(formula, pair, size, other_size)
            if mode == EVERY:
                heaps.values[query, tiles.users[other]] = value
            else:
                offer(formula, heaps, heap, tiles.users[other], value)
        if for_them >> at & 1:
            value = relation(formula, from_their_side(pair), other_size, size)
            offer(formula, heaps, other, tiles.users[own], value)


@inlined
def too_small(tiles: Tiles, heaps: Heaps, query: int, size: float, base: int) -> bool:
    """Whether all users of the tile from position `base` have too few items to enter a heap of PRE."""
    first_size = tiles.sizes[base]
    last_size = tiles.sizes[min(base + tiles.width[0], len(tiles.positions)) - 1]
    largest = float(max(first_size, last_size))
    # At best they share all their items but one, and agree in full. Users of one size are in order of rows.
    best_value = (largest - 1) / size * math.exp(-1 / largest) * _JUST_OVER
    lowest_row = tiles.users[base] if first_size == last_size else 0
    return bool(largest <= 1 or key_of(best_value, lowest_row) <= heaps.keys[query, 0])


@inlined
def fetch_heap(heaps: Heaps, heap: int) -> None:
    """Start loading a heap's upper levels, so that an offer does not wait for one after the other."""
    k = heaps.keys.shape[1]
    for at in range(heap * k, heap * k + min(k, _UPPER_LEVELS), _A_LINE):
        prefetch(heaps.keys, at)
        prefetch(heaps.values, at)


@inlined
def offer(formula: int, heaps: Heaps, heap: int, user: int, value: float) -> None:
    """Let a user into a heap, if they beat its worst."""
    key = key_of(value, user)
    if value * value <= heaps.floors[heap] or key <= heaps.keys[heap, 0]:
        return
    while swap(heaps.locks, heap, np.int32(1)):
        pass
    keys = heaps.keys[heap]
    values = heaps.values[heap]
    if key > keys[0]:
        # A heap fills from its leaves, where an entry has the shortest way down. Then its root gives way.
        place = max(heaps.vacancies[heap] - 1, 0)
        heaps.vacancies[heap] = place
        sift_down(keys, values, len(keys), place, key, value)
        heaps.floors[heap] = values[0] ** 2 * _JUST_UNDER
        if formula in OFTEN_ONE and np.float32(values[0]) == 1:
            heaps.last_rows[heap] = row_of(keys[0])
    release(heaps.locks, heap)

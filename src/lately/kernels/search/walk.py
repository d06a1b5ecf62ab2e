"""The exact sums of a few queries with everyone, for dense data.

For each tile and query, walk the runs of the query's items and add into the sums of the users met.
"""

from collections.abc import Callable
from functools import cache

import numpy as np

from lately.kernels.jit import inlined, kernel
from lately.kernels.machine import prefetch, signed, unsigned
from lately.kernels.search.formulas import COUNTS, PRE, SINGLE, TIMED, Sums, closeness, value_at, weight_of
from lately.kernels.search.heaps import BEST, BOTH_WAYS, Block, Heaps, offer_vector, too_small
from lately.kernels.search.spans import Spans, add_item, claim_tile, empty_spans, empty_sums, fetch_span
from lately.kernels.search.tiles import Tiles
from lately.kernels.vectors import EXACT_LANES as LANES
from lately.kernels.vectors import exact_zeros, lane, load, load_fours, store

_ENTRIES_AHEAD = 256  # that are on their way from memory
_SPANS_AHEAD = 2


def walk(formula: int, tiles: Tiles, block: Block, heaps: Heaps, mode: int, next_tile: np.ndarray) -> None:
    """Compare the block with each tile that no other thread has drawn from `next_tile`."""
    spans = empty_spans(tiles, block)
    sums = empty_sums(formula, tiles.width[0])
    _walker(formula)(tiles, block, heaps, mode, spans, sums, next_tile)


@cache
def _walker(formula: int) -> Callable[..., None]:
    """Compiled with `formula` as a constant, so that no inner loop tests it."""

    @kernel
    def walk_tiles(
        tiles: Tiles,
        block: Block,
        heaps: Heaps,
        mode: int,
        spans: Spans,
        sums: np.ndarray,
        next_tile: np.ndarray,
    ) -> None:
        while True:
            base = claim_tile(tiles, block, spans, next_tile)
            if base < 0:
                return
            for query in range(len(block.own)):
                # Both ways, each pair is taken once, from its less active user.
                end = block.own[query] if mode == BOTH_WAYS else len(tiles.positions)
                if end <= base or spans.indptr[query] == spans.indptr[query + 1]:
                    continue
                size = float(block.indptr[query + 1] - block.indptr[query])
                if formula == PRE and mode == BEST and too_small(tiles, heaps, query, size, base):
                    continue
                for span in range(spans.indptr[query], spans.indptr[query + 1]):
                    _fetch_ahead(formula, tiles, spans, span)
                    _add_span(formula, tiles, block, spans, span, sums, end - base)
                for slot in range(0, min(tiles.width[0], len(tiles.positions) - base), LANES):
                    taken = _take(formula, sums, slot)
                    if base + slot < end:
                        offer_vector(formula, mode, tiles, block, heaps, query, base + slot, taken)

    return walk_tiles


@inlined
def _fetch_ahead(formula: int, tiles: Tiles, spans: Spans, span: int) -> None:
    later = min(span + _SPANS_AHEAD, len(spans.starts) - 1)
    length = signed(spans.stops[later]) - signed(spans.starts[later])
    fetch_span(tiles, spans, later, min(length, _ENTRIES_AHEAD), formula not in COUNTS)


@inlined
def _add_span(
    formula: int, tiles: Tiles, block: Block, spans: Spans, span: int, sums: np.ndarray, end: int
) -> None:
    """Add one item for its users in the tile. Those from slot `end` may be left out."""
    entry = spans.entries[span]
    at = signed(spans.starts[span])
    stop = signed(spans.stops[span])
    a = value_at(formula, block.values, entry)
    weight = weight_of(formula, block.item_weights, block.items[entry])
    while at + LANES <= stop:
        if tiles.slots[unsigned(at)] >= end:
            return
        prefetch(tiles.slots, at + _ENTRIES_AHEAD)
        if formula not in COUNTS:
            prefetch(tiles.values, at + _ENTRIES_AHEAD)
        if formula in TIMED:  # a vector divides as quickly as a number
            terms = closeness(a, load(tiles.values, at, exact_zeros()), weight, block.alpha)
            for which in range(LANES):
                add_item(formula, sums, tiles.slots[unsigned(at + which)], 1.0, lane(terms, which))
        else:
            for which in range(LANES):
                b = value_at(formula, tiles.values, at + which)
                add_item(formula, sums, tiles.slots[unsigned(at + which)], a, b)
        at += LANES
    for last in range(at, stop):
        b = value_at(formula, tiles.values, last)
        if formula in TIMED:
            add_item(formula, sums, tiles.slots[unsigned(last)], 1.0, closeness(a, b, weight, block.alpha))
        else:
            add_item(formula, sums, tiles.slots[unsigned(last)], a, b)


@inlined
def _take(formula: int, sums: np.ndarray, slot: int) -> Sums:
    """The sums of a vector of users, which are cleared."""
    zeros = exact_zeros()
    if formula in SINGLE:
        only = load(sums, slot, zeros)
        store(sums, slot, zeros)
        return only, only, only, only
    fields: Sums = load_fours(sums, 4 * slot)
    for line in range(4):
        store(sums, 4 * slot + line * LANES, zeros)
    return fields

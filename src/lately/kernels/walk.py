"""The sums of the neighbor search, taken sparsely: for few queries, or where few users share an item.

For each tile and query, walk the runs of the query's items and add into the sums of the users met.
"""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np

from lately.kernels.contest import (
    BOTH_WAYS,
    PLANE,
    Block,
    Heaps,
    Slots,
    mark_promising,
    offer_marked,
    sums_at,
    unsigned,
)
from lately.kernels.formulas import Sums, add_item, keep_in_range, no_sums
from lately.kernels.jit import inlined, kernel
from lately.kernels.machine import prefetch
from lately.kernels.tiles import TILE, Tiles

_FEW_STEPS = 64  # up to here, revisiting the users met is cheaper than scanning the tile


class Cursors(NamedTuple):
    """Where each entry of the block stands in its item's runs."""

    run: np.ndarray
    tile: np.ndarray  # of that run
    due: np.ndarray  # the entries of one query with a run in the tile at hand


@cache
def walker(formula: int) -> Callable[[Tiles, Block, Heaps, Slots, Cursors], None]:
    """Compiled with `formula` as a constant, so that no inner loop tests it."""

    @kernel
    def walk(tiles: Tiles, block: Block, heaps: Heaps, slots: Slots, cursors: Cursors) -> None:
        for slot in range(TILE):
            _put(slots.sums, slot, no_sums(formula))
        for base in range(0, len(tiles.users), TILE):
            width = min(TILE, len(tiles.users) - base)
            for query in range(len(block.own)):
                if block.mode == BOTH_WAYS and block.own[query] <= base:
                    continue  # each pair once, from its less active user
                n_due, steps = _advance(tiles, block, cursors, query, base // TILE)
                if steps == 0:
                    continue
                for entry in cursors.due[:n_due]:
                    _add_run(formula, tiles, block, slots.sums, entry, _span(tiles, cursors, entry))
                if steps > _FEW_STEPS:
                    mark_promising(formula, tiles, block, heaps, slots, query, base, width)
                    offer_marked(formula, tiles, block, heaps, slots, query, base, width)
                    for slot in range(width):
                        _put(slots.sums, slot, no_sums(formula))
                    continue
                for entry in cursors.due[:n_due]:
                    for at in range(*_span(tiles, cursors, entry)):
                        slots.marks[tiles.slots[at]] = 1
                offer_marked(formula, tiles, block, heaps, slots, query, base, width)
                for entry in cursors.due[:n_due]:
                    for at in range(*_span(tiles, cursors, entry)):
                        _put(slots.sums, tiles.slots[at], no_sums(formula))

    return walk


@inlined
def _advance(tiles: Tiles, block: Block, cursors: Cursors, query: int, tile: int) -> tuple[int, int]:
    """Step over the query's runs in this tile. Return how many there are, and how many users in them."""
    n_due = steps = 0
    for entry in range(unsigned(block.indptr[query]), unsigned(block.indptr[query + 1])):
        cursors.due[unsigned(n_due)] = entry
        n_due += cursors.tile[entry] == tile
    for entry in cursors.due[:n_due]:
        cursors.run[entry] += 1
        cursors.tile[entry] = tiles.run_tiles[cursors.run[entry]]
        start, stop = _span(tiles, cursors, entry)
        steps += np.int64(stop - start)
        prefetch(tiles.slots, start)
        prefetch(tiles.values, start)
    return n_due, steps


@inlined
def _span(tiles: Tiles, cursors: Cursors, entry: int) -> tuple[int, int]:
    """The run that an entry has just stepped over."""
    return unsigned(tiles.run_starts[cursors.run[entry] - 1]), unsigned(tiles.run_starts[cursors.run[entry]])


@inlined
def _add_run(
    formula: int, tiles: Tiles, block: Block, sums: np.ndarray, entry: int, span: tuple[int, int]
) -> None:
    a, weight = block.values[entry], block.item_weights[entry]
    for at in range(*span):
        slot = tiles.slots[at]
        added = add_item(formula, sums_at(sums, slot), a, tiles.values[at], weight, block.alpha)
        _put(sums, slot, keep_in_range(formula, added))


@inlined
def _put(sums: np.ndarray, slot: int, values: Sums) -> None:
    sums[slot], sums[slot + PLANE], sums[slot + 2 * PLANE], sums[slot + 3 * PLANE] = values

"""The sums of the neighbor search, taken sparsely: for few queries, or where few users share an item.

For each tile and query, walk the runs of the query's items and add into the sums of the users met.
"""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np

from lately.kernels.contest import (
    BEST,
    BOTH_WAYS,
    Block,
    Heaps,
    Slots,
    mark_promising,
    offer_marked,
    signed,
    sums_at,
    unsigned,
)
from lately.kernels.formulas import PRE, Sums, keep_in_range, no_sums, out_of_range, step
from lately.kernels.jit import inlined, kernel
from lately.kernels.machine import prefetch, store_fma
from lately.kernels.tiles import TILE, Tiles

_FEW_STEPS = 64  # up to here, revisiting the users met is cheaper than scanning the tile


class Cursors(NamedTuple):
    """Where each entry of the block stands in its item's runs."""

    run: np.ndarray
    tile: np.ndarray  # of that run
    due: np.ndarray  # the entries of one query with a run in the tile at hand


@cache
def walker(formula: int) -> Callable[[Tiles, Block, Heaps, Slots, Cursors, int, int], None]:
    """Compiled with `formula` as a constant, so that no inner loop tests it."""

    @kernel
    def walk(
        tiles: Tiles, block: Block, heaps: Heaps, slots: Slots, cursors: Cursors, first: int, last: int
    ) -> None:
        """Compare the block with the users of the tiles from `first` up to `last`."""
        for entry in range(len(cursors.run)):
            while 0 <= tiles.run_tiles[cursors.run[entry]] < first:
                cursors.run[entry] += 1
            cursors.tile[entry] = tiles.run_tiles[cursors.run[entry]]
        for slot in range(TILE):
            _put(slots.sums, slot, no_sums(formula))
        for base in range(first * TILE, min(last * TILE, len(tiles.users)), TILE):
            width = min(TILE, len(tiles.users) - base)
            for query in range(len(block.own)):
                if block.mode == BOTH_WAYS and block.own[query] <= base:
                    continue  # each pair once, from its less active user
                if formula == PRE and block.mode == BEST and _too_small(tiles, block, heaps, query, base):
                    continue
                n_due, steps = _advance(tiles, block, cursors, query, base // TILE)
                if steps == 0:
                    continue
                for entry in cursors.due[:n_due]:
                    _add_run(formula, tiles, block, slots.sums, entry, _span(tiles, cursors, entry))
                if steps > _FEW_STEPS:
                    mark_promising(formula, tiles, block, heaps, slots, query, base, width, False)
                    offer_marked(formula, tiles, block, heaps, slots, query, base, width, False)
                    for slot in range(width):
                        _put(slots.sums, slot, no_sums(formula))
                    continue
                for entry in cursors.due[:n_due]:
                    for at in range(*_span(tiles, cursors, entry)):
                        slots.marks[tiles.slots[at]] = 1
                offer_marked(formula, tiles, block, heaps, slots, query, base, width, False)
                for entry in cursors.due[:n_due]:
                    for at in range(*_span(tiles, cursors, entry)):
                        _put(slots.sums, tiles.slots[at], no_sums(formula))

    return walk


@inlined
def _too_small(tiles: Tiles, block: Block, heaps: Heaps, query: int, base: int) -> bool:
    """`pre` is at most their size over the query's. Once that is too low, it is for every later tile too."""
    return bool(
        (tiles.sizes[base] / (block.indptr[query + 1] - block.indptr[query])) ** 2 < heaps.floors[query]
    )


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
        steps += signed(stop - start)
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
    # The item's next run is due in the next tile, and is about as long. Fetch it meanwhile.
    for at in range(signed(span[1]), 2 * signed(span[1]) - signed(span[0]), 8):
        prefetch(tiles.values, at)
        prefetch(tiles.slots, at)
    for at in range(*span):
        slot = signed(tiles.slots[at])
        x, y, z = step(formula, sums_at(sums, slot, False), a, tiles.values[at], weight, block.alpha)
        store_fma(sums, 4 * slot, x, y, z)
        if out_of_range(formula, x):
            _put(sums, slot, keep_in_range(formula, sums_at(sums, slot, False)))


@inlined
def _put(sums: np.ndarray, slot: int, values: Sums) -> None:
    sums[4 * slot], sums[4 * slot + 1], sums[4 * slot + 2], sums[4 * slot + 3] = values

"""The sums of the neighbor search, taken densely: for all users at once, where many share an item.

A strip of candidates is laid out as one vector an item, NaN where a candidate lacks it. A query's sums
with the whole strip then stay in registers. The additions and their order are those of the sparse walk,
so both give the same bits.
"""

from collections.abc import Callable
from functools import cache

import numpy as np

from lately.kernels.contest import Block, Heaps, Slots, mark_promising, offer_marked, unsigned
from lately.kernels.formulas import keep_in_range, no_sums, step
from lately.kernels.jit import inlined, kernel
from lately.kernels.machine import LANES, fma, load, prefetch, spread, store, where_above
from lately.kernels.tiles import TILE, Tiles

_AHEAD = 10  # items; the busiest users' strips outgrow the L2 cache


@cache
def sweeper(formula: int) -> Callable[..., None]:
    """Compiled with `formula` as a constant, so that no inner loop tests it."""

    @kernel
    def sweep(
        tiles: Tiles,
        block: Block,
        heaps: Heaps,
        slots: Slots,
        start: int,
        stop: int,
        runs: np.ndarray,
        strip: np.ndarray,
        places: np.ndarray,
    ) -> None:
        """Compare the block's users with the busier ones from `start` to `stop`, within one tile."""
        for base in range(start, stop, LANES):
            _lay_out(tiles, runs, base % TILE, strip, places)
            width = min(LANES, len(tiles.users) - base)
            for query in range(max(0, base + 1 - block.own[0]), len(block.own)):
                _add_up(formula, block, query, strip, places, slots.sums)
                mark_promising(formula, tiles, block, heaps, slots, query, base, width, True)
                offer_marked(formula, tiles, block, heaps, slots, query, base, width, True)

    return sweep


@inlined
def _lay_out(tiles: Tiles, runs: np.ndarray, first_slot: int, strip: np.ndarray, places: np.ndarray) -> None:
    """Move the strip's entries off the front of the runs. Items that it lacks share the vector at 0."""
    store(strip, 0, spread(np.nan))
    used = LANES
    for run in range(len(runs)):
        item, at, stop = runs[run, 0], runs[run, 1], runs[run, 2]
        places[item] = 0
        while at < stop and tiles.slots[at] < first_slot + LANES:
            if places[item] == 0:
                places[item] = used
                store(strip, used, spread(np.nan))
                used += LANES
            strip[places[item] + tiles.slots[at] - first_slot] = tiles.values[at]
            at += 1
        runs[run, 1] = at


@inlined
def _add_up(
    formula: int, block: Block, query: int, strip: np.ndarray, places: np.ndarray, out: np.ndarray
) -> None:
    empty = no_sums(formula)
    sums = spread(empty[0]), spread(empty[1]), spread(empty[2]), spread(empty[3])
    start = block.indptr[query]
    for done in range(block.indptr[query + 1] - start):
        entry = unsigned(start + done)
        ahead = places[unsigned(block.items[unsigned(min(start + done + _AHEAD, len(block.items) - 1))])]
        for line in range(0, LANES, 8):
            prefetch(strip, ahead + line)
        b = load(strip, places[unsigned(block.items[entry])])
        x, y, z = step(formula, sums, block.values[entry], b, block.item_weights[entry], block.alpha)
        sums = (
            where_above(b, -np.inf, fma(x[0], y[0], z[0]), sums[0]),
            where_above(b, -np.inf, fma(x[1], y[1], z[1]), sums[1]),
            where_above(b, -np.inf, fma(x[2], y[2], z[2]), sums[2]),
            where_above(b, -np.inf, fma(x[3], y[3], z[3]), sums[3]),
        )
        if done % 8 == 7:
            sums = keep_in_range(formula, sums)
    for which in range(4):
        store(out, which * LANES, sums[which])

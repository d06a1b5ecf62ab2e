"""What the walk and the sieve share: finding a block's runs in the next tile, and adding to exact sums."""

from typing import NamedTuple

import numpy as np

from lately.kernels.jit import inlined
from lately.kernels.machine import fetch_add, prefetch, signed, unsigned
from lately.kernels.search.formulas import SINGLE
from lately.kernels.search.heaps import Block
from lately.kernels.search.tiles import Tiles
from lately.kernels.vectors import EXACT_LANES, add_products, aligned

_ENTRIES_AHEAD = 24  # whose runs are on their way from memory


class Spans(NamedTuple):
    """The runs that a block's items have in the tile at hand, query by query."""

    indptr: np.ndarray  # of each query's spans
    entries: np.ndarray  # the entry of the block that each span is for
    starts: np.ndarray  # among the tiles' entries
    stops: np.ndarray
    next_runs: np.ndarray  # for each entry of the block, the run of its item that is due next


def empty_spans(tiles: Tiles, block: Block) -> Spans:
    room = len(block.items) + 1
    return Spans(
        indptr=np.zeros(len(block.own) + 1, np.int64),
        entries=np.zeros(room, np.uint32),
        starts=np.zeros(room, np.uint32),
        stops=np.zeros(room, np.uint32),
        next_runs=tiles.first_run[block.items],  # also checks the items, which no kernel does
    )


def empty_sums(formula: int, n_users: int) -> np.ndarray:
    """The sums of so many users, side by side. They are all 0 again after each query."""
    sums = aligned(n_users * (1 if formula in SINGLE else 4), np.float64)
    sums[:] = 0
    return sums


@inlined
def claim_tile(tiles: Tiles, block: Block, spans: Spans, next_tile: np.ndarray) -> int:
    """Draw a tile that no other thread has, and find the block's spans in it.

    It returns the position of the tile's first user, or -1 when no tile is left.
    """
    tile = fetch_add(next_tile, 0, 1)
    base: int = tile * tiles.width[0]
    if base >= len(tiles.positions):
        return -1
    _find_spans(tiles, block, spans, tile)
    return base


@inlined
def _find_spans(tiles: Tiles, block: Block, spans: Spans, tile: int) -> None:
    """Tiles must come in rising order."""
    found = unsigned(0)
    last_entry = unsigned(len(spans.next_runs) - 1)
    for query in range(len(block.own)):
        for entry in range(unsigned(block.indptr[query]), unsigned(block.indptr[query + 1])):
            later_run = spans.next_runs[min(entry + unsigned(_ENTRIES_AHEAD), last_entry)]
            prefetch(tiles.run_tiles, later_run)
            prefetch(tiles.run_starts, later_run)
            run = unsigned(spans.next_runs[entry])
            while tiles.run_tiles[run] < tile:  # another thread took that tile
                run += unsigned(1)
            # Written in any case, and overwritten if it is not due: a branch here cannot be predicted.
            spans.entries[found] = entry
            spans.starts[found] = tiles.run_starts[run]
            spans.stops[found] = tiles.run_starts[run + unsigned(1)]
            due = unsigned(tiles.run_tiles[run] == tile)
            spans.next_runs[entry] = run + due
            found += due
        spans.indptr[query + 1] = found


@inlined
def fetch_span(tiles: Tiles, spans: Spans, span: int, length: int, with_values: bool) -> None:
    """Start loading the first `length` entries of a span, which may lie past the last."""
    start = signed(spans.starts[min(unsigned(span), unsigned(len(spans.starts) - 1))])
    for at in range(0, length, 4 * EXACT_LANES):
        prefetch(tiles.slots, start + at)
        if with_values:
            for line in range(4):
                prefetch(tiles.values, start + at + line * EXACT_LANES)


@inlined
def add_item(formula: int, sums: np.ndarray, slot: int, a: float, b: float) -> None:
    """For a TIMED formula, `a` is 1 and `b` is the closeness."""
    if formula in SINGLE:
        sums[slot] += b
    else:
        add_products(sums, 4 * signed(slot), a, b)

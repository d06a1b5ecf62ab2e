"""The index of the neighbor search: each item's users, cut into tiles whose sums fit the cache."""

import math
from typing import NamedTuple

import numpy as np

from lately.kernels.jit import kernel
from lately.kernels.machine import prefetch, unsigned
from lately.kernels.rows import Rows, count, first_at_least, pointers
from lately.kernels.threads import run_blocks, thread_count

DENSE_TILE = 4096
"""Users in a tile of dense data. Their sums, one or four float64 each, take 32 or 128 KB."""
PADDING = 64
"""Spare elements at the end of an array, so that a vector can be loaded from any place in it."""

_NO_TILE = np.iinfo(np.uint16).max  # that many tiles would hold over 250 million users
_DENSE = 0.5  # the items that two users share on average, from which the data is dense
_NARROWEST_SPARSE_TILE = 16384  # its tallies, a uint16 each, take 32 KB
_WIDEST_TILE = 2**16 - PADDING  # a slot is a uint16
_MEETINGS_A_TILE = 500  # with fewer, a query spends its time on finding its runs
_ENTRIES_FOR_THREADS = 1 << 16  # fewer are filled in before threads would have started
_AHEAD = 16  # entries whose items are on their way from memory


class Tiles(NamedTuple):
    """Users stand in order of activity: the busiest first in dense data, and last in sparse data.

    A user's place in that order is their position. A run is one item's users within one tile.
    """

    width: np.ndarray  # one number: the users in a tile. DENSE_TILE for dense data, and more for sparse
    positions: np.ndarray  # the position of each row
    users: np.ndarray  # the row at each position, padded
    sizes: np.ndarray  # how many items the user at each position has, padded
    audiences: np.ndarray  # how many users each item has
    first_run: np.ndarray  # of each item; its runs end with at least one that is empty, and in no tile
    run_tiles: np.ndarray
    run_starts: np.ndarray
    slots: np.ndarray  # each entry's position within its tile, padded
    values: np.ndarray  # of each entry, padded; empty where the rows have none


# What `_fill` knows of each item. They lie side by side, so that an item costs one wait for memory.
_LAST_TILE, _NEXT_RUN, _NEXT_ENTRY = range(3)


def build_tiles(indptr: np.ndarray, items: np.ndarray, values: np.ndarray, n_items: int) -> Tiles:
    """The index of these sparse rows, one a user. `values` may be empty."""
    sizes = np.diff(indptr).astype(np.int32)
    audiences = count(items, n_items)
    width = _tile_width(audiences, len(sizes))
    users = np.argsort(-sizes if width == DENSE_TILE else sizes, kind="stable").astype(np.int32)
    positions = np.empty_like(users)
    positions[users] = np.arange(len(users))

    most_runs = np.minimum(audiences, math.ceil(len(users) / width)) + 1
    first_run = pointers(most_runs)
    first_entry = pointers(audiences)
    item_ends = np.repeat(first_entry[1:].astype(np.uint32), most_runs)  # where a run lies until it is filled
    tiles = Tiles(
        width=np.array([width]),
        positions=positions,
        users=np.pad(users, (0, PADDING)),
        sizes=np.pad(sizes[users], (0, PADDING)),
        audiences=audiences,
        first_run=first_run,
        run_tiles=np.full(first_run[-1], _NO_TILE, np.uint16),
        run_starts=np.pad(item_ends, (0, 1)),
        slots=np.zeros(len(items) + PADDING, np.uint16),
        values=np.zeros(len(values) + PADDING if len(values) else 0),
    )
    cursors = np.empty((n_items, 3), np.int32)
    cursors[:, _LAST_TILE] = -1
    cursors[:, _NEXT_RUN] = first_run[:-1]
    cursors[:, _NEXT_ENTRY] = first_entry[:-1]

    def fill(start: int, stop: int) -> None:
        """The items that start between these entries. No two items share a place, so threads never meet."""
        _fill(indptr, items, values, tiles, cursors, *first_entry.searchsorted([start, stop]))

    run_blocks(fill, len(items), max(math.ceil(len(items) / thread_count()), _ENTRIES_FOR_THREADS))
    return tiles


def _tile_width(audiences: np.ndarray, n_users: int) -> int:
    meetings = float(np.square(audiences, dtype=float).sum())  # of two users at one item
    if meetings >= _DENSE * n_users**2:
        return DENSE_TILE
    enough = int(_MEETINGS_A_TILE * n_users**2 / max(meetings, 1)) // PADDING * PADDING
    return min(max(enough, _NARROWEST_SPARSE_TILE), _WIDEST_TILE)


def indexed_rows(tiles: Tiles, places: np.ndarray) -> Rows:
    """What the tiles were built from, with the user at each position in the row that `places` gives."""
    sizes = np.empty(len(places), np.int64)
    sizes[places] = tiles.sizes[: len(places)]
    indptr = pointers(sizes)
    items = np.empty(indptr[-1], np.int32)
    values = np.empty(indptr[-1] if len(tiles.values) else 0)
    _empty_out(tiles, indptr[places], items, values)
    return indptr, items, values


@kernel
def _fill(
    indptr: np.ndarray,
    items: np.ndarray,
    values: np.ndarray,
    tiles: Tiles,
    cursors: np.ndarray,
    first_item: int,
    stop_item: int,
) -> None:
    for position in range(len(tiles.positions)):
        user = tiles.users[position]
        tile, slot = divmod(position, tiles.width[0])
        for at in range(first_at_least(items, indptr[user], indptr[user + 1], first_item), indptr[user + 1]):
            item = items[at]
            if item >= stop_item:
                break
            prefetch(cursors, 3 * items[min(at + _AHEAD, len(items) - 1)])
            entry = cursors[item, _NEXT_ENTRY]
            cursors[item, _NEXT_ENTRY] += 1
            tiles.slots[entry] = slot
            if len(values):
                tiles.values[entry] = values[at]
            if cursors[item, _LAST_TILE] != tile:
                cursors[item, _LAST_TILE] = tile
                run = cursors[item, _NEXT_RUN]
                cursors[item, _NEXT_RUN] += 1
                tiles.run_tiles[run] = tile
                tiles.run_starts[run] = entry


@kernel
def _empty_out(tiles: Tiles, next_entry: np.ndarray, items: np.ndarray, values: np.ndarray) -> None:
    for item in range(len(tiles.audiences)):
        for run in range(tiles.first_run[item], tiles.first_run[item + 1] - 1):
            base = tiles.run_tiles[run] * tiles.width[0]
            for at in range(unsigned(tiles.run_starts[run]), unsigned(tiles.run_starts[run + 1])):
                position = unsigned(base + tiles.slots[at])
                entry = unsigned(next_entry[position])
                next_entry[position] += 1
                items[entry] = item
                if len(values):
                    values[entry] = tiles.values[at]

"""The index that the neighbor search walks: each item's users, cut into tiles that fit the L1 cache."""

from typing import NamedTuple

import numpy as np

from lately.kernels.jit import kernel
from lately.kernels.rows import count, first_at_least, pointers

TILE = 1024
"""Users in a tile. Their sums, four float64 each, take 32 KB."""


class Tiles(NamedTuple):
    """Users stand in order of activity, the busiest first. A run is one item's users within one tile."""

    users: np.ndarray  # the row at each position
    positions: np.ndarray  # the position of each row
    sizes: np.ndarray  # how many items the user at each position has, as float64
    first_run: np.ndarray  # of each item; its last run is an empty one in tile -1
    run_tiles: np.ndarray
    run_starts: np.ndarray
    slots: np.ndarray  # each entry's position within its tile
    values: np.ndarray


def build_tiles(indptr: np.ndarray, items: np.ndarray, values: np.ndarray, n_items: int) -> Tiles:
    sizes = np.diff(indptr)
    users = np.argsort(-sizes, kind="stable").astype(np.int32)
    run_counts = np.ones(n_items, np.int64)
    _count_runs(indptr, items, users, np.full(n_items, -1, np.int32), run_counts)
    first_run, first_entry = pointers(run_counts), pointers(count(items, n_items))
    tiles = Tiles(
        users,
        np.argsort(users).astype(np.int32),
        sizes[users].astype(np.float64),
        first_run,
        np.full(first_run[-1], -1, np.int32),
        np.empty(first_run[-1], np.uint32),
        np.empty(len(items), np.uint16),
        np.empty(len(items)),
    )
    tiles.run_starts[first_run[1:] - 1] = first_entry[1:]
    _fill(indptr, items, values, tiles, np.full(n_items, -1, np.int32), first_run.copy(), first_entry)
    return tiles


@kernel
def _count_runs(
    indptr: np.ndarray, items: np.ndarray, users: np.ndarray, last_tile: np.ndarray, counts: np.ndarray
) -> None:
    for position in range(len(users)):
        for at in range(indptr[users[position]], indptr[users[position] + 1]):
            counts[items[at]] += last_tile[items[at]] != position // TILE
            last_tile[items[at]] = position // TILE


@kernel
def _fill(
    indptr: np.ndarray,
    items: np.ndarray,
    values: np.ndarray,
    tiles: Tiles,
    last_tile: np.ndarray,
    next_run: np.ndarray,
    next_entry: np.ndarray,
) -> None:
    for position in range(len(tiles.users)):
        user, tile = tiles.users[position], position // TILE
        for at in range(indptr[user], indptr[user + 1]):
            item = items[at]
            entry = next_entry[item]
            if last_tile[item] != tile:
                last_tile[item] = tiles.run_tiles[next_run[item]] = tile
                tiles.run_starts[next_run[item]] = entry
                next_run[item] += 1
            tiles.slots[entry], tiles.values[entry] = position % TILE, values[at]
            next_entry[item] += 1


@kernel
def runs_from(tiles: Tiles, position: int) -> np.ndarray:
    """The item, start and stop of each run in the tile of `position`, less the users before it."""
    runs, found = np.empty((len(tiles.first_run), 3), np.uint32), 0
    for item in range(len(tiles.first_run) - 1):
        run = first_at_least(
            tiles.run_tiles, tiles.first_run[item], tiles.first_run[item + 1] - 1, position // TILE
        )
        if tiles.run_tiles[run] == position // TILE:
            start, stop = np.int64(tiles.run_starts[run]), np.int64(tiles.run_starts[run + 1])
            start = first_at_least(tiles.slots, start, stop, position % TILE)
            runs[found, 0], runs[found, 1], runs[found, 2] = item, start, stop
            found += start < stop
    return runs[:found]

"""The one neighbor search. Every memory-based method puts its values in front and its formula behind."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import pairwise

import numpy as np

from lately import progress
from lately.kernels.contest import BEST, BOTH_WAYS, EVERY, Block, Heaps, Slots
from lately.kernels.machine import LANES
from lately.kernels.sweep import sweeper
from lately.kernels.threads import run_at_once, run_blocks, thread_count
from lately.kernels.tiles import TILE, Tiles, runs_from
from lately.kernels.top import EMPTY, rows_of, sort_heaps
from lately.kernels.walk import Cursors, walker

Rows = tuple[np.ndarray, np.ndarray, np.ndarray]
"""Sparse rows: pointers, items in rising order, and values."""

_STEPS_FOR_THREADS = 400_000  # fewer are done before threads would have started
_STEPS_A_VECTOR = 2.5  # what adding one item for a strip costs the sweep, in steps of the walk


@dataclass(frozen=True, eq=False)
class Search:
    """Results are the rows and values of the `k` most related users, best first, padded with -1 and 0."""

    tiles: Tiles
    formula: int
    min_shared: int = 1
    alpha: float = 0.0
    item_weights: np.ndarray | None = None

    def best(self, queries: Rows, users: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
        """For a block of queries. `users` holds each one's own row, which it must not find, or -1."""
        heaps = self._heaps(len(users), k)
        self._walk(self._block(queries, users, BEST), heaps)
        sort_heaps(heaps.keys, heaps.values)
        return rows_of(heaps.keys), heaps.values

    def every(self, queries: Rows, users: np.ndarray) -> np.ndarray:
        """Each query's relation to every user, 0 where there is none. Keep the block small."""
        values: np.ndarray = np.zeros((len(users), len(self.tiles.users)))
        self._walk(self._block(queries, users, EVERY), self._heaps(len(users), 1)._replace(values=values))
        return values

    def best_for_all(
        self, rows_for: Callable[[np.ndarray], Rows], k: int, label: str = "Finding neighbors"
    ) -> tuple[np.ndarray, np.ndarray]:
        """For every indexed user. Each pair's sums are taken once, and serve both its users."""
        users = self.tiles.users
        heaps = self._heaps(len(users), k)

        def block(start: int, stop: int) -> Block:
            return self._block(rows_for(users[start:stop]), users[start:stop], BOTH_WAYS)

        if self._sweep_steps.sum() < self._walk_steps / 2:
            with progress.task(label, self._sweep_steps.sum()) as advance:
                for start, stop in self._ranges(1 << 21):
                    run_blocks(partial(self._sweep, block(start, stop), heaps), stop, TILE // 8)
                    advance(self._sweep_steps[start:stop].sum())
        else:
            ranges = self._ranges(1 << 14)
            run_blocks(lambda at, _: self._walk(block(*ranges[at]), heaps), len(ranges), 1, label)
        run_blocks(lambda a, b: sort_heaps(heaps.keys[a:b], heaps.values[a:b]), len(users), 4096)
        return rows_of(heaps.keys)[self.tiles.positions], heaps.values[self.tiles.positions]

    def break_even(self) -> float:
        """The share of all users above which `best_for_all` is quicker than asking for just those."""
        return min(0.5, float(self._sweep_steps.sum() / self._walk_steps))

    @cached_property
    def _audiences(self) -> np.ndarray:
        ends: np.ndarray = self.tiles.run_starts[self.tiles.first_run[1:] - 1].astype(float)
        return np.asarray(np.diff(ends, prepend=0))

    @cached_property
    def _tile_work(self) -> np.ndarray:
        """A running total of roughly what each tile costs a query. Busy users' long tails cost it little."""
        return np.sqrt(self.tiles.sizes[::TILE]).cumsum()  # type: ignore[no-any-return]

    @cached_property
    def _walk_steps(self) -> float:
        """What it costs to walk for every user."""
        return float(np.square(self._audiences).sum())

    @cached_property
    def _sweep_steps(self) -> np.ndarray:
        """What it costs to sweep the busier users for the user at each position."""
        sizes = self.tiles.sizes
        steps: np.ndarray = (sizes + 8) * np.arange(len(sizes)) / LANES * _STEPS_A_VECTOR
        return steps

    def _ranges(self, entries: int) -> list[tuple[int, int]]:
        """All positions, in ranges of about so many entries."""
        ends = self.tiles.sizes.cumsum()
        return list(pairwise(sorted({0, *ends.searchsorted(np.arange(0, ends[-1], entries)), len(ends)})))

    def _heaps(self, n_heaps: int, k: int) -> Heaps:
        shape = n_heaps, max(1, min(k, len(self.tiles.users)))
        return Heaps(np.full(shape, EMPTY), np.zeros(shape), np.zeros(n_heaps), np.zeros(n_heaps, np.int32))

    def _block(self, queries: Rows, users: np.ndarray, mode: int) -> Block:
        indptr, items, values = queries
        weights = values if self.item_weights is None else self.item_weights[items]
        own = np.where(users < 0, np.int32(-1), self.tiles.positions[users])
        return Block(indptr, items, values, weights, own, mode, float(self.alpha), float(self.min_shared))

    def _walk(self, block: Block, heaps: Heaps) -> None:
        def walk(first: int, last: int) -> None:
            runs = self.tiles.first_run[block.items]  # also checks the items, which the kernel does not
            cursors = Cursors(runs, np.empty(len(runs), np.int32), np.empty(len(runs) + 1, np.uint32))
            walker(self.formula)(self.tiles, block, heaps, _slots(), cursors, first, last)

        n_tiles = -(-len(self.tiles.users) // TILE)
        if len(block.own) > 1 or n_tiles < 8 or self._audiences[block.items].sum() < _STEPS_FOR_THREADS:
            walk(0, n_tiles)
        else:  # one long query: share out the tiles
            threads, work = min(thread_count(), 8), self._tile_work
            edges = [0, *work.searchsorted(work[-1] * np.arange(1, threads) / threads).tolist(), n_tiles]
            run_at_once([partial(walk, first, last) for first, last in pairwise(edges)])

    def _sweep(self, block: Block, heaps: Heaps, start: int, stop: int) -> None:
        runs = runs_from(self.tiles, start)
        places = np.zeros(len(self.tiles.first_run), np.uint32)
        strip = _aligned((len(runs) + 1) * LANES)
        sweeper(self.formula)(self.tiles, block, heaps, _slots(), start, stop, runs, strip, places)


def _slots() -> Slots:
    marks = np.zeros(TILE, np.uint8)
    return Slots(_aligned(4 * TILE), marks, marks.view(np.uint64))


def _aligned(size: int) -> np.ndarray:
    """So that no vector straddles more cache lines than it must."""
    room = np.empty(size + 8)
    skip = -room.ctypes.data % 64 // 8
    return room[skip : skip + size]

"""Events by row number: one sparse row a user. Training data and queries have this same shape."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from lately.kernels.rows import entries_of, gather, pointers, undo_returns
from lately.kernels.sorting import Column, sort_events
from lately.kernels.threads import run_blocks

SECOND = 1_000_000
DAY = 86_400 * SECOND
_BLOCK = 1 << 18  # events

ABSENT = {"ratings": np.nan, "weights": 1.0, "quantities": np.nan}
"""The optional columns, and what an event has where one is missing."""


@dataclass(frozen=True, eq=False)
class Histories:
    """Each row is sorted by item, time and rating, so nothing depends on the order that events came in."""

    indptr: np.ndarray  # int64
    items: np.ndarray  # int32
    times: np.ndarray  # int64 microseconds since 1970, UTC; all 0 in data without times
    ratings: np.ndarray | None = None  # float64 like the next two; NaN where an event has none
    weights: np.ndarray | None = None
    quantities: np.ndarray | None = None  # below 0 for a return

    @classmethod
    def build(cls, n_rows: int, rows: Column, items: Column, **others: Column) -> "Histories":
        """Sort events, given as one int32 row and item each, `times`, and any optional columns."""
        indptr, columns = sort_events(n_rows, rows, {"items": items, **others})
        histories = cls(indptr, **columns)
        block = 1 + n_rows * _BLOCK // max(len(rows), 1)
        run_blocks(lambda start, stop: histories.between(start, stop)._sort_pairs(), n_rows, block)
        return histories

    def _sort_pairs(self) -> None:
        """Put each pair's events in order, in place. From a log in time order, most already are."""
        repeat = _repeats(self.indptr, self.items)
        if not repeat.any():
            return
        pairs = np.cumsum(~repeat)
        unsure = np.zeros(pairs[-1] + 1, bool)
        unsure[pairs[1:][repeat[1:] & (self.times[1:] <= self.times[:-1])]] = True
        places, columns = np.flatnonzero(unsure[pairs]), self.columns()
        keys = [np.nan_to_num(columns[name][places], nan=-np.inf) for name in ABSENT if name in columns]
        order = places[np.lexsort([*reversed(keys), self.times[places], pairs[places]])]
        for values in columns.values():
            values[places] = values[order]

    def __len__(self) -> int:
        return len(self.indptr) - 1

    @cached_property
    def sizes(self) -> np.ndarray:
        sizes: np.ndarray = self.indptr[1:] - self.indptr[:-1]
        return sizes

    def rows(self) -> np.ndarray:
        """The row of each event."""
        return np.repeat(np.arange(len(self), dtype=np.int32), self.sizes)

    def columns(self) -> dict[str, np.ndarray]:
        found = {name: getattr(self, name) for name in ("items", "times", *ABSENT)}
        return {name: values for name, values in found.items() if values is not None}

    def column(self, name: str) -> np.ndarray:
        """A column, filled in where it is missing."""
        values: np.ndarray | None = getattr(self, name)
        return np.full(len(self.items), ABSENT[name]) if values is None else values

    def between(self, start: int, stop: int) -> "Histories":
        """Rows `start` to `stop`, without a copy."""
        indptr = self.indptr[start : stop + 1]
        return self._at(indptr - indptr[0], slice(indptr[0], indptr[-1]))

    def take(self, rows: np.ndarray) -> "Histories":
        """The given rows. Row -1 is an empty history."""
        if len(rows) == 1 and rows[0] >= 0:
            return self.between(rows[0], rows[0] + 1)
        return self._at(*entries_of(self.indptr, rows))

    def select(self, keep: np.ndarray) -> "Histories":
        """The same rows with only the events where `keep` holds."""
        if keep.all():
            return self
        kept = np.flatnonzero(keep)
        return self._at(kept.searchsorted(self.indptr), kept)

    def plus(self, other: "Histories") -> "Histories":
        """Each row together with the same row of `other`."""
        if not len(other.items):
            return self
        names = {*self.columns(), *other.columns()}
        columns = {name: np.concatenate([self.column(name), other.column(name)]) for name in names}
        return Histories.build(len(self), np.concatenate([self.rows(), other.rows()]), **columns)

    def relabel(self, n_rows: int, new_rows: np.ndarray, new_items: np.ndarray) -> "Histories":
        """The same events under other row numbers. Only what has no events may map to -1."""
        columns = self.columns() | {"items": gather(new_items, self.items)}
        if any((np.diff(new[new >= 0]) < 0).any() for new in (new_rows, new_items)):
            return Histories.build(n_rows, np.repeat(new_rows, self.sizes), **columns)
        sizes = np.zeros(n_rows, np.int64)
        sizes[new_rows[new_rows >= 0]] = self.sizes[new_rows >= 0]
        return Histories(pointers(sizes), **columns)

    def pair_pointers(self) -> np.ndarray:
        """Pointers to the events of each pair of user and item."""
        return np.flatnonzero(np.append(~_repeats(self.indptr, self.items), True))

    def latest(self) -> "Histories":
        """One event a pair: the latest, and at equal times the higher rating, with the pair's top weight."""
        repeat = _repeats(self.indptr, self.items)
        if not repeat.any():
            return self
        pairs = self.select(~np.roll(repeat, -1))
        if self.weights is None:
            return pairs
        return replace(pairs, weights=np.maximum.reduceat(self.weights, np.flatnonzero(~repeat)))

    def net(self) -> "Histories":
        """Without returns, and without the purchases that they undo."""
        if self.quantities is None or not (self.quantities < 0).any():
            return self
        # Each pair's events are in time order, which is what decides the purchase that a return undoes.
        left = self.quantities.copy()
        undo_returns(self.pair_pointers(), left)
        return replace(self, quantities=left).select(~(left <= 0))

    def _at(self, indptr: np.ndarray, entries: np.ndarray | slice) -> "Histories":
        return Histories(indptr, **{name: values[entries] for name, values in self.columns().items()})


def _repeats(indptr: np.ndarray, items: np.ndarray) -> np.ndarray:
    """Whether each event is on the same pair as the one before it."""
    repeat = np.zeros(len(items) + 1, bool)
    np.equal(items[1:], items[:-1], out=repeat[1:-1])
    repeat[indptr] = False
    return repeat[:-1]

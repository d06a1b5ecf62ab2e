"""Events by row number: one sparse row a user. Training data and queries have this same shape."""

from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from lately.events.rules import Kind
from lately.kernels.rows import entries_of, gather, group, pointers, undo_returns
from lately.kernels.sorting import Column, sort_events
from lately.kernels.threads import run_blocks

SECOND = 1_000_000
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_BLOCK = 1 << 18  # events
_FEW = 1024  # events, for which one plain sort is quickest


class OptionalColumn(NamedTuple):
    in_frames: str
    """Its name in frames of events."""
    absent: Any
    """What an event has where the column is missing, in the column's type."""


OPTIONAL = {
    "ratings": OptionalColumn("rating", np.float64(np.nan)),
    "weights": OptionalColumn("weight", np.float64(1)),
    "quantities": OptionalColumn("quantity", np.float64(np.nan)),
    "kinds": OptionalColumn("kind", np.int8(Kind.UNTYPED)),
    "values": OptionalColumn("value", np.float64(np.nan)),
}
"""By field of `Histories`. A pair's events of one time are sorted by these, in this order."""


class ByItem(NamedTuple):
    """Histories the other way round: a sparse row an item, with its users in rising order."""

    indptr: np.ndarray
    users: np.ndarray
    entries: np.ndarray
    """Each event's place in the columns of the histories."""


@dataclass(frozen=True, eq=False)
class Histories:
    """Each row is sorted by item, time and rating, so nothing depends on the order that events came in."""

    indptr: np.ndarray  # int64
    items: np.ndarray  # int32
    times: np.ndarray  # int64 microseconds since 1970, UTC; all 0 in data without times
    ratings: np.ndarray | None = None  # NaN where an event has none
    weights: np.ndarray | None = None
    quantities: np.ndarray | None = None  # below 0 for a return
    kinds: np.ndarray | None = None  # each event's `Kind`
    values: np.ndarray | None = None  # money, for the whole line

    @classmethod
    def empty(cls, n_rows: int) -> "Histories":
        return cls(np.zeros(n_rows + 1, np.int64), np.empty(0, np.int32), np.empty(0, np.int64))

    @classmethod
    def build(cls, n_rows: int, rows: Column, items: Column, **others: Column) -> "Histories":
        """Sort events, given as one int32 row and item each, `times`, and any optional columns."""
        if len(rows) <= _FEW:
            return cls._of_few(n_rows, rows[:], {"items": items[:]} | {k: v[:] for k, v in others.items()})
        indptr, columns = sort_events(n_rows, rows, {"items": items, **others})
        histories = cls(indptr, **columns)
        block = 1 + n_rows * _BLOCK // max(len(rows), 1)
        run_blocks(lambda start, stop: histories.between(start, stop)._sort_pairs(), n_rows, block)
        return histories

    @classmethod
    def of_known(cls, n_rows: int, rows: np.ndarray, columns: dict[str, np.ndarray]) -> "Histories":
        """`build`, without the events whose item is -1."""
        known = columns["items"] >= 0
        if known.all():
            return cls.build(n_rows, rows, **columns)
        return cls.build(n_rows, rows[known], **{name: values[known] for name, values in columns.items()})

    @classmethod
    def _of_few(cls, n_rows: int, rows: np.ndarray, columns: dict[str, np.ndarray]) -> "Histories":
        order = np.lexsort([*_tie_breakers(columns), columns["times"], columns["items"], rows])
        indptr = rows[order].searchsorted(np.arange(n_rows + 1))
        return cls(indptr, **{name: values[order] for name, values in columns.items()})

    def _sort_pairs(self) -> None:
        """Put each pair's events in order, in place. From a log in time order, most already are."""
        repeat = _repeats(self.indptr, self.items)
        if not repeat.any():
            return
        pairs = np.cumsum(~repeat)
        unsure = np.zeros(pairs[-1] + 1, bool)
        unsure[pairs[1:][repeat[1:] & (self.times[1:] <= self.times[:-1])]] = True
        places = np.flatnonzero(unsure[pairs])
        columns = self.columns()
        keys = _tie_breakers({name: values[places] for name, values in columns.items()})
        order = places[np.lexsort([*keys, self.times[places], pairs[places]])]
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
        found = {name: getattr(self, name) for name in ("items", "times", *OPTIONAL)}
        return {name: values for name, values in found.items() if values is not None}

    def column(self, name: str) -> np.ndarray:
        """A column, filled in where it is missing."""
        values: np.ndarray | None = getattr(self, name)
        return np.full(len(self.items), OPTIONAL[name].absent) if values is None else values

    def by_item(self, n_items: int) -> ByItem:
        indptr, entries = group(self.items, n_items)
        return ByItem(indptr, gather(self.rows(), entries), entries)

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
        if not len(self.items):
            return other
        names = {*self.columns(), *other.columns()}
        columns = {name: np.concatenate([self.column(name), other.column(name)]) for name in names}
        return Histories.build(len(self), np.concatenate([self.rows(), other.rows()]), **columns)

    def above(self, other: "Histories") -> "Histories":
        """These rows, and then those of `other`."""
        names = {*self.columns(), *other.columns()}
        columns = {name: np.concatenate([self.column(name), other.column(name)]) for name in names}
        return Histories(np.append(self.indptr, self.indptr[-1] + other.indptr[1:]), **columns)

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
        """What speaks for an item: no cancelled rows, and no returns or dislikes, nor what those undo."""
        log = self
        if self.kinds is not None and (self.kinds >= Kind.CANCELLED).any():
            log = self.select((self.kinds != Kind.CANCELLED) & ~self._until_dislike())
        if log.quantities is None or not (log.quantities < 0).any():
            return log
        # Each pair's events are in time order, which is what decides the purchase that a return undoes.
        is_one = log._orders_without_quantity()
        left = np.where(is_one, 1, log.quantities)
        undo_returns(log.pair_pointers(), left)
        left[is_one & (left > 0)] = np.nan
        values = log.values
        if values is not None:
            values = values.copy()
            is_reduced = (left > 0) & (left < log.quantities)
            values[is_reduced] *= left[is_reduced] / log.quantities[is_reduced]
        return replace(log, quantities=left, values=values).select(~(left <= 0))

    def dislikes(self) -> "Histories | None":
        """The dislikes after which the user has not come back to the item, if there are any."""
        if self.kinds is None or not (self.kinds == Kind.DISLIKE).any():
            return None
        came_back = ~self._until_dislike() & (self.kinds < Kind.RETURN)
        return self.select((self.kinds == Kind.DISLIKE) & ~self._pair_maximum(came_back))

    def _orders_without_quantity(self) -> np.ndarray:
        """Flags an export's bare rows, which are all that a return can undo where a pair has no purchase."""
        quantities = self.column("quantities")
        if self.kinds is None:
            return np.zeros(len(quantities), bool)
        is_bare: np.ndarray = (self.kinds == Kind.UNTYPED) & np.isnan(quantities)
        if is_bare.any():
            is_bare &= np.isnan(self.column("ratings")) & ~self._pair_maximum(quantities > 0)
        return is_bare

    def _until_dislike(self) -> np.ndarray:
        """Whether each event is no later than a dislike of its pair."""
        never = np.iinfo(np.int64).min
        return self.times <= self._pair_maximum(np.where(self.kinds == Kind.DISLIKE, self.times, never))

    def _pair_maximum(self, values: np.ndarray) -> np.ndarray:
        """For each event, the greatest of its pair's values."""
        starts = self.pair_pointers()
        return np.repeat(np.maximum.reduceat(values, starts[:-1]), np.diff(starts))

    def _at(self, indptr: np.ndarray, entries: np.ndarray | slice) -> "Histories":
        return Histories(indptr, **{name: values[entries] for name, values in self.columns().items()})


def moment(time: int | np.integer[Any]) -> datetime:
    return _EPOCH + timedelta(microseconds=int(time))


def microseconds(time: datetime) -> int:
    """The reverse of `moment`. A time without a zone is in UTC."""
    return (time.replace(tzinfo=time.tzinfo or UTC) - _EPOCH) // timedelta(microseconds=1)


def _tie_breakers(columns: dict[str, np.ndarray]) -> list[np.ndarray]:
    """Keys for `np.lexsort`, which takes the last one first. NaN is below any number."""
    return [np.fmax(columns[name], -np.inf) for name in reversed(OPTIONAL) if name in columns]


def _repeats(indptr: np.ndarray, items: np.ndarray) -> np.ndarray:
    """Whether each event is on the same pair as the one before it."""
    repeat = np.zeros(len(items) + 1, bool)
    np.equal(items[1:], items[:-1], out=repeat[1:-1])
    repeat[indptr] = False
    return repeat[:-1]

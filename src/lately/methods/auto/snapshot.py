"""The events up to some moment, in the forms that signals are built from."""

import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, TypeVar, cast

import numpy as np

from lately.events.histories import Histories
from lately.kernels.auto.rules import Occurrences
from lately.kernels.auto.sequences import Sequences, time_order
from lately.kernels.rows import count, gather, pointers
from lately.model.data import Data, Stats

T = TypeVar("T")

MOST_RECENT_EVENTS = 1_000_000
"""Neighbors and vectors come from the latest so many events, which bounds the cost of an update."""

_MEAN_WEIGHT = "mean weight"
_OLDEST = 1.5  # in spans; it keeps a stray early date from mattering
_LIKED_STRENGTH = 0.85  # of the lowest liked rating
_STRENGTH_RANGE = 2  # from the lowest rating to the highest, were there no floor at 0


@dataclass(frozen=True, eq=False)
class Snapshot:
    """Items keep their row numbers at every moment, so some may have no events."""

    data: Data
    """All that the model holds. An earlier snapshot may take only the catalog from it."""
    log: Histories
    pairs: Histories
    """The latest event of each pair."""
    stats: Stats
    """Its span is 0 in data without times."""
    _shared: dict[tuple[Any, ...], Any] = field(default_factory=dict)

    @classmethod
    def of(cls, data: Data) -> "Snapshot":
        return cls(data, data.log, data.pairs, data.stats)

    def earlier(self, log: Histories) -> "Snapshot":
        """As things stood at the end of `log`."""
        now = int(log.times.max())
        span = max(self.stats.span - (self.stats.now - now), 0)
        return Snapshot(self.data, log, log.latest(), replace(self.stats, now=now, span=span))

    def derive(self, name: str, build: Callable[[], Sequence[np.ndarray]]) -> Sequence[np.ndarray]:
        """`Data.derive` for the present. An earlier snapshot keeps the arrays to itself."""
        if self.pairs is self.data.pairs:
            return self.data.derive(name, build)
        if (name,) not in self._shared:
            self._shared[(name,)] = build()
        return cast(Sequence[np.ndarray], self._shared[(name,)])

    def shared(self, build: Callable[..., T], *arguments: Hashable) -> T:
        """`build(self, *arguments)`, worked out once for all the signals that learn from it."""
        key = build, *arguments
        if key not in self._shared:
            self._shared[key] = build(self, *arguments)
        return cast(T, self._shared[key])

    @property
    def n_items(self) -> int:
        return self.data.n_items

    @cached_property
    def counts(self) -> np.ndarray:
        """How many users have each item."""
        return self.derive("audiences", lambda: [count(self.pairs.items, self.n_items)])[0]

    @cached_property
    def discoveries(self) -> Histories:
        """The pairs, each at the time of its first event.

        Lists are of items that are new to the user, so trends and order go by when people first take
        an item. An old article that its readers come back to is not rising.
        """
        if self.pairs is self.log:
            return self.pairs
        return replace(self.pairs, times=self.log.times[self.log.pair_pointers()[:-1]])

    def ages(self, times: np.ndarray) -> np.ndarray:
        """In spans."""
        ages = self.stats.ages(times).astype(np.float32)
        ages /= np.float32(self.stats.span or np.inf)
        return np.asarray(np.minimum(ages, _OLDEST, out=ages))

    def weights(self, histories: Histories) -> np.ndarray:
        """Each event's weight by its type, about 1 for the mean event.

        It is the root of the given weight: a purchase is worth five views, but tells less than five do.
        """
        if histories.weights is None:
            return np.ones(len(histories.items), np.float32)
        return np.asarray(np.sqrt(histories.weights / self._mean_weight), np.float32)

    def strengths(self, histories: Histories) -> np.ndarray:
        """How much each event endorses its item: about 1 for four stars of five, and 0 for one or two."""
        strengths = self.weights(histories)
        if histories.ratings is not None and self.stats.range:
            above_liked = (histories.ratings - self.stats.liked) / self.stats.range
            by_rating = np.maximum(_LIKED_STRENGTH + _STRENGTH_RANGE * above_liked, 0)
            np.multiply(strengths, by_rating, out=strengths, where=~np.isnan(by_rating))
        return strengths

    @cached_property
    def sequences(self) -> tuple[Sequences, Occurrences]:
        """All histories in order of time."""
        if len(self.pairs.items) <= MOST_RECENT_EVENTS:
            return self.recent_sequences
        return self._in_time_order(self.discoveries)

    @cached_property
    def recent_sequences(self) -> tuple[Sequences, Occurrences]:
        """The latest events alone, with each item's occurrences in order of time too."""

        def build() -> list[np.ndarray]:
            sequences, occurrences = self._in_time_order(self.recent_pairs)
            order = time_order(occurrences.indptr, gather(sequences.times, occurrences.events))
            events = gather(occurrences.events, order)
            return [*sequences, occurrences.indptr, events, gather(occurrences.users, order)]

        arrays = self.derive("recent sequences", build)
        n_fields = len(Sequences._fields)
        return Sequences(*arrays[:n_fields]), Occurrences(*arrays[n_fields:])

    @cached_property
    def recent_pairs(self) -> Histories:
        """The latest `discoveries`, with a row for each user who has any."""
        pairs = self.discoveries
        if len(pairs.items) > MOST_RECENT_EVENTS:
            times = pairs.times[:: 1 + len(pairs.times) // 100_000]  # a sample finds the moment well enough
            start = np.quantile(times, 1 - MOST_RECENT_EVENTS / len(pairs.items), method="lower")
            # With many events at one time, or no times, that still leaves too many.
            pairs = sample_of(pairs.select(pairs.times >= start), 2 * MOST_RECENT_EVENTS)
        return replace(pairs, indptr=pointers(pairs.sizes[pairs.sizes > 0]))

    def _in_time_order(self, pairs: Histories) -> tuple[Sequences, Occurrences]:
        order = time_order(pairs.indptr, pairs.times)
        ordered = Histories(pairs.indptr, gather(pairs.items, order), gather(pairs.times, order))
        # An item that others took and disliked still shows what is in their way, so the floor is above 0.
        strengths = np.sqrt((gather(self.strengths(pairs), order) + 0.25) / 1.25)
        by_item = ordered.by_item(self.n_items)
        return (
            Sequences(ordered.indptr, ordered.items, ordered.times, strengths),
            Occurrences(by_item.indptr, by_item.entries, by_item.users),
        )

    @cached_property
    def _mean_weight(self) -> float:
        weights = self.pairs.weights
        [mean] = self.derive(_MEAN_WEIGHT, lambda: [np.array([1.0 if weights is None else weights.mean()])])
        return float(mean[0])


def set_mean_weight(data: Data, mean: float) -> None:
    """Give data that holds only some of the users the mean weight of all events."""
    data.derived[_MEAN_WEIGHT] = [np.array([mean])]


def sample_of(histories: Histories, most_events: int) -> Histories:
    """The whole histories of evenly spread users; of all, unless they have more events than that."""
    every = math.ceil(len(histories.items) / most_events)
    return histories if every <= 1 else histories.take(np.flatnonzero(histories.sizes)[::every])

"""The events up to some moment, and what they say about each item, whoever is asking."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from lately.events.histories import Histories
from lately.kernels.blend import describe
from lately.kernels.rows import count, row_sums
from lately.kernels.sorting import sort_events
from lately.model.data import Stats

_SAMPLE = 6_000_000  # events; what is learned about leading items gains little from more
_INSTANT = 0.003  # of the span; ages well below this are all alike


@dataclass(frozen=True, eq=False)
class Past:
    """Items keep their row numbers at every cut in time, so some may have no events."""

    pairs: Histories
    n_items: int
    stats: Stats  # its span is 0 in data without times

    @cached_property
    def counts(self) -> np.ndarray:
        return count(self.pairs.items, self.n_items)

    def ages(self, histories: Histories) -> np.ndarray:
        """In spans. The cap keeps a stray early date from mattering."""
        ages: np.ndarray = np.minimum(self.stats.ages(histories.times) / (self.stats.span or np.inf), 1.5)
        return ages

    def strengths(self, histories: Histories) -> np.ndarray:
        """How much each event endorses its item: about 1 for four stars of five, and 0 for one or two."""
        if histories.ratings is None or not self.stats.range:
            strengths = np.ones(len(histories.items), np.float32)
        else:
            strengths = (0.85 + (histories.ratings - self.stats.liked) * (2 / self.stats.range)).astype(
                np.float32
            )
            strengths[np.isnan(strengths)] = 1
            np.maximum(strengths, 0, out=strengths)
        if histories.weights is not None:
            strengths *= histories.weights / self._mean_weight
        return strengths

    def describe(self, histories: Histories) -> tuple[np.ndarray, np.ndarray]:
        """The recency of each event within its history, and the context of each history."""
        recency, contexts = np.empty(len(histories.items), np.float32), np.empty((len(histories), 3))
        describe(
            histories.indptr,
            histories.times,
            self.stats.now,
            float(self.stats.span or np.inf),
            recency,
            contexts,
        )
        return recency, contexts

    def item_signals(self) -> np.ndarray:
        """One row a signal, in the order of `signals.PRIOR`. Each is 0 for the item of the average event."""
        sums, oldest = np.zeros((9, self.n_items)), np.zeros(self.n_items)
        edges = self.pairs.indptr.searchsorted(np.arange(0, len(self.pairs.items), 1 << 18))
        for start, stop in pairwise(sorted({*edges, len(self.pairs)})):
            part = self.pairs.between(start, stop)
            ages, weights = self.ages(part), part.column("weights") / self._mean_weight
            np.maximum.at(oldest, part.items, ages)
            for total, values in zip(sums, self._event_values(part, ages), strict=True):
                total += np.bincount(part.items, weights * values, self.n_items)
        n, pace, burst, plain_burst, age, log_age, liked, above_own_mean, activity = sums

        def mean(total: np.ndarray, doubt: float) -> np.ndarray:
            """Drawn toward the mean of all events where an item has few."""
            return np.asarray((total + doubt * total.sum() / n.sum()) / (n + doubt))

        popularity, timed = np.log(n + 1), self.stats.span > 0
        signals = np.array(
            [
                popularity,
                timed * (np.log(pace + 0.5) - popularity),
                timed * (np.log(burst * plain_burst.sum() / burst.sum() + 0.5) - popularity),
                timed * np.log(mean(age, 0.1) + _INSTANT),
                timed * mean(log_age, 1),
                timed * np.log(oldest + _INSTANT),
                timed * 2 * np.exp2(-16 * oldest),
                2 * np.log(mean(liked, 5) + 0.01),
                8 * above_own_mean / (n + 8),
                mean(activity, 3),
            ]
        )
        return np.asarray(signals - (signals * n).sum(1, keepdims=True) / n.sum())

    def _event_values(self, part: Histories, ages: np.ndarray) -> list[np.ndarray | float]:
        def by_user(values: np.ndarray) -> np.ndarray:
            return np.repeat(values, part.sizes)

        above = np.nan_to_num(part.column("ratings") - self.stats.liked) / (self.stats.range or 1)
        sizes, burst = np.maximum(part.sizes, 1), np.exp2(-64 * ages)
        return [
            1.0,
            np.exp2(-16 * ages),
            burst * by_user((1 + row_sums(part.indptr, burst)) ** -0.5),  # one user's spree is no trend
            burst,
            ages,
            np.log(ages + _INSTANT),
            self.stats.likes(part),
            above - by_user(row_sums(part.indptr, above) / sizes),
            by_user(np.log(sizes)),
        ]

    @cached_property
    def _mean_weight(self) -> float:
        return 1.0 if self.pairs.weights is None else float(self.pairs.weights.mean())


def sample_of(histories: Histories) -> Histories:
    """The whole histories of evenly spread users; of all, unless the data is large."""
    every = 1 + len(histories.items) // _SAMPLE
    return histories if every == 1 else histories.take(np.flatnonzero(histories.sizes)[::every])


def in_time_order(histories: Histories) -> np.ndarray:
    """The order that sorts each row by time, and events at one time at random rather than by id."""
    order, times, rows = np.arange(len(histories.items), dtype=np.int32), histories.times, histories.rows()
    if len(order):
        chance = np.random.default_rng(0).integers(1 << 15, size=len(order), dtype=np.int32)
        ticks = ((times - times.min()) // (1 + (np.ptp(times) >> 31))).astype(np.int32)
        for key in (chance, ticks):
            order = sort_events(len(histories), rows, {"items": key[order], "order": order})[1]["order"]
    return order

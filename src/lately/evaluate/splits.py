"""Parting events into those to learn from and those to be judged on."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from lately.errors import InputError
from lately.evaluate.past_catalog import PastCatalog, with_own_items_only
from lately.events.histories import Histories
from lately.events.table import Events

FOLD_TENTHS = (6, 7, 8, 9)
"""How far through the events each fold is cut."""


class Split(NamedTuple):
    train: Events
    test: Events


class Period(NamedTuple):
    """The times later than `start`, up to and including `end`, in microseconds."""

    start: int
    end: int


class Fold(NamedTuple):
    train: Events
    test: Events
    period: Period
    """Of `test`. It starts at the cut, the last moment of `train`."""


def by_time(events: Events, tenths: int = 7) -> Split:
    """Cut at the time of row `rows · tenths // 10`, and test on everything later."""
    if not in_order(events):
        raise InputError("These events have no times, or all the same one, so they cannot be split by time.")
    [cut] = _cuts(events.log.times, (tenths,))
    return Split(events.until(cut), events.select(events.log.times > cut))


def at_random(events: Events, tenths: int = 7, seed: int = 0) -> Split:
    """Train on a seeded choice of so many tenths of the pairs, each with all its events."""
    places = _shuffled(events.log, seed)
    early = places <= places.max() * tenths // 10
    return Split(events.select(early), events.select(~early))


class Folds:
    """Rolling folds: each trains on all up to its cut, and tests on what follows, up to the next cut.

    Only each pair's first event counts, unless `repeats`. Without times, a seeded order stands in for them.
    A fold is built when asked for, so only one is in memory.
    """

    def __init__(self, events: Events, *, repeats: bool = False, tests_repeats: bool = False) -> None:
        """Periods go by the tested events, so a log has the same ones with and without its repeats."""
        self._repeats = repeats
        self.catalog = PastCatalog(events)
        counted = self._counted(events)
        self.timed = in_order(counted)
        # A later return or a weightier repeat changes a pair, so such events are worked out anew at each cut.
        self._pairs_change = self.timed and (events.has_returns or events.log.weights is not None)
        self._events = events if self._pairs_change else counted
        self._times = counted.log.times if self.timed else _shuffled(counted.log, seed=0)
        self._tested_times = self._times if tests_repeats else self._times[is_first(counted.log)]
        if not len(counted) or self._tested_times.min() == self._tested_times.max():
            raise InputError("There are too few events to learn from some and test on others. Give more.")
        last = int(events.log.times.max()) if self.timed else len(self._times)
        self.periods = _periods([*_cuts(self._tested_times, FOLD_TENTHS), last])

    def __len__(self) -> int:
        return len(self.periods)

    def __iter__(self) -> Iterator[Fold]:
        for period in self.periods:
            yield Fold(self.until(period.start), self.during(period), period)

    def until(self, cut: int) -> Events:
        """The events and the catalog as they stood then: a later return has not yet undone its purchase."""
        if not self.timed:
            return with_own_items_only(self._events.select(self._times <= cut))
        return self.catalog.added_to(self._counted(self._events.until(cut)), until=cut)

    def during(self, period: Period) -> Events:
        """The events of a period as they stood at its end, and the items that joined in it."""
        if not self.timed:
            return self._events.select((self._times > period.start) & (self._times <= period.end))
        known = self._counted(self._events.until(period.end)) if self._pairs_change else self._events
        events = replace(known, before_netting=None).during(*period)
        return self.catalog.added_to(events, after=period.start, until=period.end)

    def steps(self, period: Period, count: int) -> list[Period]:
        """The period in `count` parts of about as many events each, or fewer where times are equal."""
        times = self._tested_times
        times = times[(times > period.start) & (times <= period.end)]
        inner = np.quantile(times, np.arange(1, count) / count, method="lower")
        return _periods(sorted({period.start, *inner.tolist(), period.end}))

    def _counted(self, events: Events) -> Events:
        return events if self._repeats else first_events(events)


def is_first(log: Histories) -> np.ndarray:
    """Whether each event is its user's first on its item."""
    first = np.zeros(len(log.items), bool)
    first[log.pair_pointers()[:-1]] = True
    return first


def first_events(events: Events) -> Events:
    """Each pair's first event, with the pair's top weight. Dislikes still keep items off lists."""
    log = events.log
    first = is_first(log)
    if first.all():
        return events
    pairs = log.select(first)
    if log.weights is not None:
        pairs = replace(pairs, weights=np.maximum.reduceat(log.weights, np.flatnonzero(first)))
    firsts = replace(events, log=pairs, notes=(), before_netting=None)
    rows = events.with_returns
    dislikes = rows.log.dislikes()
    return firsts if dislikes is None else firsts.plus(Events(rows.users, rows.items, dislikes, events.timed))


def in_order(events: Events) -> bool:
    """Whether some event is later than another."""
    return len(events) > 0 and bool(events.log.times.min() < events.log.times.max())


def _periods(edges: list[int]) -> list[Period]:
    return [Period(start, end) for start, end in pairwise(edges)]


def _cuts(times: np.ndarray, tenths: tuple[int, ...]) -> list[int]:
    """Distinct, and each before the last time, so that something is left to test on."""
    rows = [len(times) * tenth // 10 for tenth in tenths]
    at_rows = np.partition(times, rows)[rows]
    last_but_one = times.max(where=times < times.max(), initial=times.min())
    return sorted(set(np.minimum(at_rows, last_but_one).tolist()))


def _shuffled(log: Histories, seed: int) -> np.ndarray:
    """The place of each event's pair in a seeded order."""
    sizes = np.diff(log.pair_pointers())
    return np.repeat(np.random.default_rng(seed).permutation(len(sizes)), sizes)

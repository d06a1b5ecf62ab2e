"""Earlier moments of a log, and what users took after each: next, and in the weeks that followed."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from lately.events.histories import Histories
from lately.methods.auto.snapshot import Snapshot, sample_of

_MOST_EVENTS = 3_000_000  # a larger log is replayed for a sample of its users

# As shares of the events:
_CUT_SPACING = 0.05
_LATER = 0.1  # how far a cut looks ahead for what users like later
_NEXT = 0.005  # how far a step looks ahead for next events
_LEAST_PAST = 0.55  # an earlier cut is too unlike the present

_BUDGET = 6_000_000  # events times cuts, and events times steps: large data needs fewer of both
_LEAST_CUTS = 2
_LEAST_STEPS = 2  # of one cut
_MOST_STEPS = 6
_LEAST_STEP = 100  # events
_LARGEST_PART = 8  # of a basket, as a history
_MOST_REPLAYED = 50_000  # events in the histories of one user's cases, in one step


class Cases(NamedTuple):
    histories: Histories
    targets: Histories  # a row for each history
    users: np.ndarray  # whose each history is


class Replay:
    """A cut is where a fit could have been made. Its steps are where updates could have followed."""

    def __init__(self, present: Snapshot, most_cuts: int) -> None:
        self._present = present
        self._log = sample_of(present.data.log, _MOST_EVENTS)
        self._moments = self._log.times
        self._timeline = np.sort(self._moments)
        if self._cut_before(self._timeline[-1]) is None:  # there is no order in time, so any will do
            self._moments = np.random.default_rng(0).permutation(len(self._moments))
            self._timeline = np.arange(len(self._moments))
        most_cuts = min(most_cuts, max(_LEAST_CUTS, _BUDGET // len(self._moments)))
        self.cuts: list[int] = []
        """The latest first."""
        cut = self._cut_before(self._timeline[-1])
        while cut is not None and len(self.cuts) < most_cuts:
            self.cuts.append(cut)
            cut = self._cut_before(cut)

    def snapshot(self, moment: int) -> Snapshot:
        return self._present.earlier(self._log.select(self._moments <= moment))

    def future(self, cut: int) -> Histories:
        """Each user's pairs of the weeks after the cut."""
        return self._log.select(self._is_within(cut, _LATER)).latest()

    def steps(self, cut: int) -> Iterator[int]:
        """The cut, and evenly spread moments from there to the next one."""
        n_events = len(self._moments)
        affordable = max(_LEAST_STEPS, _BUDGET // (n_events * len(self.cuts)))
        n_steps = min(_MOST_STEPS, affordable, math.ceil(n_events * _CUT_SPACING / _LEAST_STEP))
        end = min((later for later in self.cuts if later > cut), default=self._timeline[-1])
        step = cut
        for _ in range(n_steps):
            if step < end:
                yield step
            step = self._after(step, _CUT_SPACING / n_steps)

    def next_cases(self, snapshot: Snapshot, step: int, most: int) -> Cases:
        """Liked events soon after the step, each with all of its user's events before it."""
        log = self._log
        share = max(_NEXT, min(_LEAST_STEP / len(self._moments), _CUT_SPACING))
        events = np.flatnonzero(self._is_within(step, share))
        users = (log.indptr.searchsorted(events, side="right") - 1).astype(np.int32)
        columns = {name: values[events] for name, values in log.columns().items()}
        targets = Histories(np.arange(len(events) + 1), **columns)

        is_case = snapshot.stats.likes(targets) & (snapshot.counts[targets.items] > 0)
        is_case &= self._moments[events] > self._first_moments[users]
        # A repeat is no case, since lists leave out what the user has had. A pair's events stand together.
        is_case &= (events == log.indptr[users]) | (log.items[events] != log.items[events - 1])
        is_case &= is_affordable(users, log.sizes)
        chosen = _some(np.flatnonzero(is_case), most)

        histories = log.take(users[chosen])
        moments = replace(log, times=self._moments).take(users[chosen]).times
        is_earlier = moments < np.repeat(self._moments[events[chosen]], histories.sizes)
        is_known = snapshot.counts[histories.items] > 0
        return Cases(histories.select(is_earlier & is_known).latest(), targets.take(chosen), users[chosen])

    @cached_property
    def _first_moments(self) -> np.ndarray:
        """Of each user."""
        has_events = self._log.sizes > 0
        first = np.zeros(len(has_events), np.int64)
        first[has_events] = np.minimum.reduceat(self._moments, self._log.indptr[:-1][has_events])
        return first

    def _is_within(self, moment: int, share: float) -> np.ndarray:
        """Flags the events that follow the moment, up to so many."""
        return np.asarray((self._moments > moment) & (self._moments <= self._after(moment, share)))

    def _cut_before(self, moment: int) -> int | None:
        """The latest moment with enough events between it and this one, unless that is too early."""
        place = self._events_until(moment) - math.ceil(_CUT_SPACING * len(self._timeline))
        n_earlier = int(self._timeline.searchsorted(self._timeline[max(place, 0)]))
        return int(self._timeline[n_earlier - 1]) if n_earlier >= _LEAST_PAST * len(self._timeline) else None

    def _after(self, moment: int, share: float) -> int:
        """The moment by which so many more events have come."""
        place = self._events_until(moment) + math.ceil(share * len(self._timeline))
        return int(self._timeline[min(place, len(self._timeline)) - 1])

    def _events_until(self, moment: int) -> int:
        return int(self._timeline.searchsorted(moment, side="right"))


def basket_cases(snapshot: Snapshot, future: Histories, most: int) -> Cases:
    """Parts of baskets, each with the rest of it.

    An order's lines share one time, so next events never show what a visitor with a few items goes on to.
    """
    future = future.select(snapshot.stats.likes(future) & (snapshot.counts[future.items] > 0))
    users = np.flatnonzero(future.sizes)
    future = future.take(users)
    first_times = np.minimum.reduceat(future.times, future.indptr[:-1])
    baskets = future.select(future.times == np.repeat(first_times, future.sizes))
    chosen = _some(np.flatnonzero(baskets.sizes > 1), most)
    baskets = baskets.take(chosen)
    random = np.random.default_rng(0)
    sizes = np.floor(np.minimum(baskets.sizes, _LARGEST_PART) ** random.random(len(baskets)))
    shuffled = np.lexsort((random.random(len(baskets.items)), baskets.rows()))
    is_given = np.empty(len(shuffled), bool)
    is_given[shuffled] = np.arange(len(shuffled)) < np.repeat(baskets.indptr[:-1] + sizes, baskets.sizes)
    return Cases(baskets.select(is_given), baskets.select(~is_given), users[chosen])


def later_cases(snapshot: Snapshot, future: Histories, most: int) -> Cases:
    """Known users, each with all that they like in the future."""
    liked = future.select(snapshot.stats.likes(future))
    users = _some(np.flatnonzero((liked.sizes > 0) & (snapshot.pairs.sizes > 0)), most)
    return Cases(snapshot.pairs.take(users), liked.take(users), users)


def is_affordable(users: np.ndarray, history_sizes: np.ndarray) -> np.ndarray:
    """Flags the cases to keep. Each copies its user's history, so a very busy user gets only some."""
    replayed = history_sizes[users] * np.bincount(users)[users]
    return np.asarray(np.random.default_rng(0).random(len(users)) * replayed < _MOST_REPLAYED)


def _some(rows: np.ndarray, most: int) -> np.ndarray:
    return np.sort(np.random.default_rng(0).permutation(rows)[:most])

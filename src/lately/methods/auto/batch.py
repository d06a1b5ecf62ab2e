"""Histories as signals see them: the latest events with their weights, and the situation of each user."""

import threading
from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from lately.events.histories import SECOND, Histories
from lately.kernels.auto.sequences import Latest, Sequences, time_order, weigh_latest
from lately.kernels.auto.sums import LANES, Scratch, Sums
from lately.kernels.rows import pointers
from lately.methods.auto.snapshot import Snapshot

MOST_EVENTS = 2048
"""Earlier events of a history than its latest so many add to no signal."""


class Decay(IntEnum):
    """How quickly an event's weight falls with the number of later events in its history."""

    LAST = 0
    SHORT = 1
    MEDIUM = 2
    ALL = 3


_HALF_LIVES = np.array([0.01, 2, 10, np.inf])  # in events, for each decay
_DECAYS = np.exp2(-np.arange(MOST_EVENTS)[:, None] / _HALF_LIVES).astype(np.float32)
_DECAYS[_DECAYS < 1e-4] = 0

CONTEXTS = ("constant", "activity", "absence", "pause")
"""What a signal's weight depends on: 1, the length of the history, whether its user has left since its last
event, and the time between its last two. Each is scaled to lie between 0 and `CONTEXT_LIMIT`."""
CONTEXT_LIMIT = 2.5

_VISIT = 1800 * SECOND  # after so long without an event, a user has half left
_SHORT_PAUSE = 10 * SECOND
_USUAL_PAUSE = 1 / 100  # in spans, for a history of one event

_thread = threading.local()


def scratch_for(size: int) -> Scratch:
    """The thread's own, with room for so many items or users. Making it anew could cost more than a list."""
    scratch: Scratch | None = getattr(_thread, "scratch", None)
    if scratch is None or len(scratch.marks) < size:
        scratch = Scratch(np.zeros(size, np.int32), np.zeros(LANES * size, np.float32))
        _thread.scratch = scratch
    return scratch


@dataclass(frozen=True, eq=False)
class Batch:
    """One thread's queries."""

    pairs: Histories
    latest: Latest
    """Its weights have a column for each `Decay`."""
    contexts: np.ndarray
    """Queries × `CONTEXTS`."""
    absence: np.ndarray
    """Of each query: the microseconds from its last event to now."""
    n_items: int

    @classmethod
    def of(cls, snapshot: Snapshot, pairs: Histories) -> "Batch":
        indptr = pointers(np.minimum(pairs.sizes, MOST_EVENTS))
        latest = Latest(
            indptr, np.empty(indptr[-1], np.int32), np.empty((indptr[-1], len(Decay)), np.float32)
        )
        stats = snapshot.stats
        last_times = np.full((len(pairs), 2), stats.now)
        unsorted = Sequences(pairs.indptr, pairs.items, pairs.times, snapshot.strengths(pairs))
        weigh_latest(unsorted, time_order(pairs.indptr, pairs.times), _DECAYS, latest, last_times)

        last, before_last = last_times.T
        absence = stats.ages(last)
        pause = np.where(pairs.sizes > 1, last - before_last, _USUAL_PAUSE * stats.span)
        contexts = np.ones((len(pairs), len(CONTEXTS)), np.float32)
        contexts[:, 1] = np.log1p(pairs.sizes) / 3
        contexts[:, 2] = CONTEXT_LIMIT * absence / (absence + _VISIT)
        contexts[:, 3] = np.log1p(pause / _SHORT_PAUSE) / 8
        np.minimum(contexts, CONTEXT_LIMIT, out=contexts)
        return cls(pairs, latest, contexts, absence, snapshot.n_items)

    def __len__(self) -> int:
        return len(self.absence)

    @property
    def scratch(self) -> Scratch:
        return scratch_for(self.n_items)

    def empty_sums(self, room: int) -> Sums:
        """For a kernel that reaches at most so many items over all queries."""
        return Sums(
            indptr=np.zeros(len(self) + 1, np.int64),
            items=np.empty(room + 1, np.int32),  # `reach` writes one entry ahead
            values=np.empty(LANES * room, np.float32),
            best=np.empty(LANES * len(self), np.float32),
            had_indptr=self.pairs.indptr,
            had=self.pairs.items,
        )

    def each_alone(self, depth: int) -> "Batch":
        """For one history: a query for each of its latest events, with the weights that it has there."""
        items = self.latest.items[:depth]
        indptr = np.arange(len(items) + 1)
        alone = Latest(indptr, items, self.latest.weights[:depth])
        pairs = Histories(indptr, items, np.zeros(len(items), np.int64))
        contexts = self.contexts.repeat(len(items), axis=0)
        return Batch(pairs, alone, contexts, self.absence.repeat(len(items)), self.n_items)

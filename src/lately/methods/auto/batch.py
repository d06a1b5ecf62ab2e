"""Histories as signals see them: the latest events with their weights, and the situation of each user."""

import threading
from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from lately.events.histories import Histories
from lately.kernels.auto.contexts import N_CONTEXTS, Present, fill_contexts
from lately.kernels.auto.sequences import Latest, Sequences, time_order, weigh_latest
from lately.kernels.auto.sums import LANES, Scratch, Sums
from lately.kernels.rows import pointers
from lately.methods.auto.item_stats import ItemStats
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
    """Queries × the contexts that `kernels.auto.contexts` names."""
    n_items: int

    @classmethod
    def of(cls, snapshot: Snapshot, pairs: Histories) -> "Batch":
        indptr = pointers(np.minimum(pairs.sizes, MOST_EVENTS))
        n_events = indptr[-1]
        latest = Latest(
            indptr,
            items=np.empty(n_events, np.int32),
            times=np.empty(n_events, np.int64),
            weights=np.empty((n_events, len(Decay)), np.float32),
        )
        unsorted = Sequences(pairs.indptr, pairs.items, pairs.times, snapshot.strengths(pairs))
        weigh_latest(unsorted, time_order(pairs.indptr, pairs.times), _DECAYS, latest)
        contexts = np.empty((len(pairs), N_CONTEXTS), np.float32)
        fill_contexts(latest, int(Decay.SHORT), snapshot.shared(_present), contexts)
        return cls(pairs, latest, contexts, snapshot.n_items)

    def __len__(self) -> int:
        return len(self.contexts)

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
        alone = Latest(indptr, items, self.latest.times[:depth], self.latest.weights[:depth])
        pairs = Histories(indptr, items, np.zeros(len(items), np.int64))
        contexts = self.contexts.repeat(len(items), axis=0)
        return Batch(pairs, alone, contexts, self.n_items)


def _present(snapshot: Snapshot) -> Present:
    items = ItemStats.of(snapshot)
    return Present(int(snapshot.stats.now), int(snapshot.stats.span), items.fame, items.age)

"""How each item is doing, added up over its users."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from lately.kernels.auto import item_sums as columns
from lately.kernels.threads import run_blocks
from lately.methods.auto.snapshot import Snapshot
from lately.model.data import ZERO, Data
from lately.model.signals import Signal

INSTANT = 0.003
"""Of the span. Ages well below this are all alike."""

_KEY = "item stats"
_HALF_LIVES = (1 / 16, 1 / 64, 1 / 512, 1 / 4096)  # in spans
_MOST_ACTIVE = 16_000
_LEAST_ACTIVE_SHARE = 1e-5
_PART = 1 << 16  # events, so that their values stay in the cache
_BLOCK = 1 << 21  # events


@dataclass(frozen=True, eq=False)
class ItemStats:
    """Sums over each item's users. Ages are in spans, and all 0 in data without times."""

    sums: np.ndarray
    """Items × the columns that `kernels.auto.item_sums` names."""
    age: np.ndarray
    """Of each item's first event."""

    @classmethod
    def of(cls, snapshot: Snapshot) -> "ItemStats":
        return snapshot.shared(_item_stats)

    def set_in(self, data: Data) -> None:
        """Give data that holds only some of the users these, of all users."""
        data.derived[_KEY] = [self.sums, self.age]

    def plus(self, other: "ItemStats") -> "ItemStats":
        """Of two groups of users together."""
        return ItemStats(self.sums + other.sums, np.maximum(self.age, other.age))

    @property
    def events(self) -> np.ndarray:
        """Each item's users, weighted by their type of event."""
        return self.sums[:, columns.EVENTS]

    def centered(self, signals: Sequence[Signal["ItemStats"]]) -> np.ndarray:
        """Items × signals, each 0 for the item of the average event."""
        values = np.zeros((len(self.events), len(signals)), np.float32)
        for column, signal in enumerate(signals):
            found = signal.values(self)
            if np.ptp(found[self.events > 0]) > 1e-9:
                values[:, column] = found - np.average(found, weights=self.events)
        return values

    def most_active(self, most: int, least_share: float = 0) -> np.ndarray:
        """At most so many items, by the mean of their share of all events and of the recent ones."""
        recent = self.decayed(_HALF_LIVES[0])
        shares = (self.events / self.events.sum() + recent / recent.sum()) / 2
        enough = np.flatnonzero(shares > least_share).astype(np.int32)
        return enough[np.argsort(-shares[enough], kind="stable")[:most]]

    @cached_property
    def active(self) -> np.ndarray:
        """In order, the items that could well be listed. Dense signals cover only these."""
        return np.sort(self.most_active(_MOST_ACTIVE, _LEAST_ACTIVE_SHARE))

    @cached_property
    def is_active(self) -> np.ndarray:
        flags = np.zeros(len(self.age), bool)
        flags[self.active] = True
        return flags

    @cached_property
    def fame(self) -> np.ndarray:
        """The log of each item's users, less that of the average event's item."""
        logs = np.log1p(self.events)
        return np.asarray(logs - np.average(logs, weights=self.events), np.float32)

    def decayed(self, half_life: float) -> np.ndarray:
        return self.sums[:, columns.DECAYED + _HALF_LIVES.index(half_life)]

    def mean(self, column: int, prior_count: float) -> np.ndarray:
        """Over the item's events, and so many imagined ones at the mean of all."""
        totals = self.sums[:, column]
        overall = totals.sum() / self.events.sum()
        return np.asarray((totals + prior_count * overall) / (self.events + prior_count))


def _item_stats(snapshot: Snapshot) -> ItemStats:
    def build() -> list[np.ndarray]:
        pairs = snapshot.pairs
        block = math.ceil(len(pairs) * max(_BLOCK, 16 * snapshot.n_items) / len(pairs.items))
        total, *others = run_blocks(lambda a, b: _add_up(snapshot, a, b), len(pairs), block)
        for other in others:
            total = total.plus(other)
        return [total.sums, total.age]

    return ItemStats(*snapshot.derive(_KEY, build))


def _add_up(snapshot: Snapshot, first_user: int, stop_user: int) -> ItemStats:
    stats = snapshot.stats
    total = ItemStats(np.zeros((snapshot.n_items, columns.N_COLUMNS)), np.zeros(snapshot.n_items, np.float32))
    rates = np.array([-1 / half_life for half_life in _HALF_LIVES], np.float32)[:, None]
    pairs = snapshot.discoveries.between(first_user, stop_user)
    users = math.ceil(len(pairs) * _PART / max(len(pairs.items), 1))
    for start in range(0, len(pairs), users):
        part = pairs.between(start, min(start + users, len(pairs)))
        ages = snapshot.ages(part.times)
        above_liked = np.zeros(len(ages))
        if part.ratings is not None:
            distances = (part.ratings - stats.liked) / (stats.range or 1) + ZERO
            np.copyto(above_liked, distances, where=~np.isnan(distances))
        decayed = np.exp2(np.maximum(rates * ages, -60))  # tinier numbers would be slow to add
        values = columns.EventValues(
            ages=ages,
            log_ages=np.log(ages + np.float32(INSTANT)),
            weights=snapshot.weights(part),
            above_liked=above_liked,
            decayed=decayed,
        )
        columns.add_item_sums(part.indptr, part.items, values, total.sums, total.age)
    return total

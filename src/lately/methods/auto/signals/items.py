"""Signals that are the same for every user: how an item is doing."""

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

_KEY = "item stats"
_HALF_LIVES = (1 / 16, 1 / 64, 1 / 512, 1 / 4096)  # in spans
_ARRIVAL_HALF_LIFE = 1 / 16
_INSTANT = 0.003  # of the span; ages well below this are all alike
_QUIET = 0.3  # recent events; fewer are all much alike
_RATING_SCALE = 8  # it brings shares of the scale of ratings to about the spread of other signals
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
            log_ages=np.log(ages + np.float32(_INSTANT)),
            weights=snapshot.weights(part),
            above_liked=above_liked,
            decayed=decayed,
        )
        columns.add_item_sums(part.indptr, part.items, values, total.sums, total.age)
    return total


def popularity(items: ItemStats) -> np.ndarray:
    return np.asarray(np.log(items.events + 1))


def trend(items: ItemStats, half_life: float) -> np.ndarray:
    """Recent popularity against all-time popularity."""
    if not items.age.any():
        return np.zeros(len(items.age))
    return np.asarray(np.log(items.decayed(half_life) + _QUIET) - popularity(items))


def just_arrived(items: ItemStats) -> np.ndarray:
    """2 for an item first seen now, and half as much for each sixteenth of the data's span since."""
    return np.asarray(2 * 0.5 ** (items.age / _ARRIVAL_HALF_LIFE))


def mean_age(items: ItemStats) -> np.ndarray:
    """The log of the mean age of the item's events."""
    return np.asarray(np.log(items.mean(columns.AGE, prior_count=0.1) + _INSTANT))


def light_users(items: ItemStats) -> np.ndarray:
    """High where the item's users have few other items."""
    return np.asarray(-items.mean(columns.ACTIVITY, prior_count=3))


def liked_share(items: ItemStats) -> np.ndarray:
    """The log of the share of its users who liked it, twice over."""
    return np.asarray(2 * np.log(items.mean(columns.LIKED, prior_count=5) + 0.01))


def above_own_mean(items: ItemStats) -> np.ndarray:
    """How far above their own means its users rated it."""
    return np.asarray(_RATING_SCALE * items.mean(columns.ABOVE_OWN_MEAN, prior_count=8))


ITEM_SIGNALS: tuple[Signal[ItemStats], ...] = (
    Signal("popularity", "popularity", 0.4, popularity),
    Signal("trend_64", "trend", 0.2, lambda items: trend(items, 1 / 64)),
    Signal("trend_16", "trend", -0.05, lambda items: trend(items, 1 / 16)),
    Signal("trend_512", "trend", 0.1, lambda items: trend(items, 1 / 512)),
    Signal("trend_4096", "trend", 0.1, lambda items: trend(items, 1 / 4096)),
    Signal("mean_age", "trend", 0.05, mean_age),
    Signal("mean_log_age", "trend", -0.5, lambda items: items.mean(columns.LOG_AGE, 1)),
    Signal("just_arrived", "item's age", 0.35, just_arrived),
    Signal("age", "item's age", 0.0, lambda items: np.log(items.age + _INSTANT)),
    Signal("liked_share", "ratings", 0.1, liked_share),
    Signal("above_own_mean", "ratings", 0.15, above_own_mean),
    Signal("light_users", "audience", 0.05, light_users),
)
"""The first signal of a reason says which way an item points: above 0, it is rising, new, and so on."""

"""Events as a method sees them, and the few numbers that describe them."""

import logging
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from lately.errors import InputError
from lately.events.catalog import Catalog
from lately.events.histories import Histories
from lately.events.ids import Ids
from lately.events.rules import Kind
from lately.events.table import Events
from lately.kernels.rows import count, row_sums
from lately.kernels.threads import run_blocks
from lately.wording import counted

_LIKED_FROM = 0.7
"""How far up the scale a rating is liked, unless the user says."""
EARLY_SHARE = 100
"""The span leaves out the oldest one in so many pairs, so that a stray early date changes nothing."""
_PAIRS_A_BLOCK = 1 << 17
_PAIRS_AN_ITEM = 8
"""A block that adds up by item has at least so many pairs for each, or its sums would cost more than it."""

OF_CATALOG = "catalog "
"""Starts the name of a derived array that must follow the catalog's items and text at once."""

ZERO = 1e-6
"""A difference of ratings up to this share of the scale is no difference."""


@dataclass(frozen=True)
class FitConfig:
    """What the caller fixed at `fit`. It holds through updates."""

    now: int | None = None
    scale: tuple[float, float] | None = None
    liked: float | None = None
    deny: Sequence[str] = ()


@dataclass(frozen=True)
class Stats:
    now: int
    span: int
    """Up to now, from where the pairs begin."""
    low: float
    high: float
    mean: float
    """The scale and the mean rating. All are 0 without ratings."""
    liked: float

    @property
    def range(self) -> float:
        return self.high - self.low

    @property
    def has_scale(self) -> bool:
        """Whether there are ratings, or a scale was given for those to come."""
        return bool(self.low or self.high)

    @classmethod
    def of(cls, pairs: Histories, config: FitConfig) -> "Stats":
        now = int(pairs.times.max()) if config.now is None else config.now
        early = len(pairs.times) // EARLY_SHARE
        start = int(np.partition(pairs.times, early)[early])
        ratings = np.empty(0) if pairs.ratings is None else pairs.ratings
        if np.isnan(ratings).any():
            ratings = ratings[~np.isnan(ratings)]
        if not len(ratings):
            return cls.given(config, now, start, low=0, high=0, mean=0)
        return cls.given(config, now, start, ratings.min(), ratings.max(), ratings.mean())

    @classmethod
    def given(cls, config: FitConfig, now: int, start: int, low: float, high: float, mean: float) -> "Stats":
        low, high = config.scale or (low, high)
        liked = low + _LIKED_FROM * (high - low) if config.liked is None else config.liked
        return cls(now, now - start, float(low), float(high), float(mean), float(liked))

    def check(self, ratings: np.ndarray) -> None:
        """Refuse a history's ratings where they are off the scale."""
        if self.range:
            check_scale(ratings, self.low, self.high)

    def ages(self, times: np.ndarray) -> np.ndarray:
        """In microseconds. An event since the fit is as new as can be."""
        ages: np.ndarray = np.maximum(self.now - times, 0)
        return ages

    def likes(self, events: Histories) -> np.ndarray:
        """Whether each event is liked. One without a rating is."""
        if events.ratings is None:
            return np.ones(len(events.items), bool)
        return ~(events.ratings < self.liked - ZERO * self.range)


@dataclass(frozen=True, eq=False)
class Data:
    """It has the model's one numbering of items: those of the events and of the catalog, in order of id."""

    events: Events
    """With every repeat; for a method that needs ratings, only the rated ones. Its items are all items."""
    pairs: Histories
    """One value a pair."""
    stats: Stats
    derived: dict[str, Sequence[np.ndarray]] = field(default_factory=dict)

    @classmethod
    def of(cls, events: Events, config: FitConfig, *, rated_only: bool = False) -> "Data":
        if not len(events):
            raise InputError("No events are left to learn from. Give data with at least one event.")
        if rated_only:
            events = _only_rated(events)
        if config.scale and events.log.ratings is not None:
            check_scale(events.log.ratings, *config.scale)
        if events.catalog is not None:
            items, rows, _ = events.items.union(events.catalog.items)
            if items is not events.items:
                log = events.log.relabel(
                    len(events.users), np.arange(len(events.users), dtype=np.int32), rows
                )
                events = replace(events, items=items, log=log)
        pairs = events.log.latest()
        return cls(events, pairs, Stats.of(pairs, config))

    def with_catalog(self, catalog: Catalog | None) -> "Data":
        """The same items, and all that was derived, with other attributes."""
        old = self.events.catalog
        derived = self.derived
        if catalog is None or old is None or not catalog.describes_like(old):
            derived = {name: part for name, part in derived.copy().items() if not name.startswith(OF_CATALOG)}
        return Data(replace(self.events, catalog=catalog), self.pairs, self.stats, derived)

    @property
    def log(self) -> Histories:
        return self.events.log

    @property
    def users(self) -> Ids:
        return self.events.users

    @property
    def items(self) -> Ids:
        return self.events.items

    @cached_property
    def n_users(self) -> int:
        return len(self.users)

    @cached_property
    def n_items(self) -> int:
        return len(self.items)

    @cached_property
    def has_events(self) -> np.ndarray:
        """A flag an item."""
        return self.audiences > 0

    @cached_property
    def has_new_items(self) -> bool:
        """Whether any item is without events."""
        return not self.has_events.all()

    @cached_property
    def catalog(self) -> Catalog:
        """With a row for each item. It has no columns where none was given."""
        given = self.events.catalog
        if given is None:
            return Catalog.bare(self.items)
        [rows] = self.derive(OF_CATALOG + "rows", lambda: [given.rows(self.items)])
        return given.at(self.items, rows)

    @cached_property
    def disliking(self) -> Events | None:
        """The dislikes that stand, if any do. Its ids include those of users who have nothing else."""
        raw = self.events.with_returns
        if not self.events.has_returns:
            return None

        def build() -> list[np.ndarray]:
            found = raw.log.dislikes()
            return [] if found is None else [found.indptr, found.items, found.times]

        arrays = self.derive("dislikes", build)
        if not arrays:
            return None
        indptr, items, times = arrays
        log = Histories(indptr, items, times, kinds=np.full(len(items), Kind.DISLIKE, np.int8))
        return Events(raw.users, raw.items, log, self.events.timed)

    @cached_property
    def dislikes(self) -> Histories | None:
        """The same, a row for each user."""
        raw = self.disliking
        return None if raw is None else self._at_rows(raw, raw.users.rows_of(self.users))

    @cached_property
    def guest_orders(self) -> Histories | None:
        """As `pairs`, with a row for each order that has no user. They count where no one is named."""
        guests = self.events.guests
        if guests is None:
            return None
        return self._at_rows(guests, np.arange(len(guests.users), dtype=np.int32)).latest()

    def histories_in(self, events: Events, users: Sequence[Any]) -> Histories:
        """A row for each of `users` with theirs of `events`, returns too. Items that have no row drop out."""
        events = events.with_returns
        return self._at_rows(events, events.users.rows(users))

    def _at_rows(self, events: Events, rows: np.ndarray) -> Histories:
        log = events.log.take(rows)
        used, places = np.unique(log.items, return_inverse=True)
        columns = log.columns() | {"items": self.items.rows(events.items.tolist(used))[places]}
        if not (events.timed and self.events.timed):
            columns["times"] = np.full(len(log.items), self.stats.now)
        return Histories.of_known(len(rows), log.rows(), columns)

    def derive(self, name: str, build: Callable[[], Sequence[np.ndarray]]) -> Sequence[np.ndarray]:
        """Arrays that follow from the events: built once, kept in the model file, built anew on update."""
        if name not in self.derived:
            self.derived[name] = tuple(build())
        return self.derived[name]

    def per_pair(self, name: str, value: Callable[[Histories], np.ndarray]) -> np.ndarray:
        """`derive` for one value a pair. It works on a few users at a time, to spare memory."""

        def build() -> list[np.ndarray]:
            indptr = self.pairs.indptr
            values = np.empty(indptr[-1], value(self.pairs.between(0, 1)).dtype)

            def fill(start: int, stop: int) -> None:
                values[indptr[start] : indptr[stop]] = value(self.pairs.between(start, stop))

            run_blocks(fill, self.n_users, math.ceil(self.n_users * _PAIRS_A_BLOCK / len(values)))
            return [values]

        return self.derive(name, build)[0]

    @property
    def audiences(self) -> np.ndarray:
        """How many users have each item. It is 0 for an item that only the catalog has."""
        return self.derive("audiences", lambda: [count(self.pairs.items, self.n_items)])[0]

    @property
    def item_means(self) -> np.ndarray:
        """Each item's mean rating, or NaN."""

        def build() -> list[np.ndarray]:
            totals = self.item_sums(lambda pairs: np.nan_to_num(pairs.column("ratings")))
            raters = self.item_sums(lambda pairs: ~np.isnan(pairs.column("ratings")))
            return [totals / np.where(raters > 0, raters, np.nan)]

        return self.derive("item means", build)[0]

    def item_sums(self, value: Callable[[Histories], np.ndarray]) -> np.ndarray:
        """The sum of `value` over each item's pairs."""

        def add(start: int, stop: int) -> np.ndarray:
            pairs = self.pairs.between(start, stop)
            return np.bincount(pairs.items, value(pairs), self.n_items)

        pairs_a_block = max(2 * _PAIRS_A_BLOCK, _PAIRS_AN_ITEM * self.n_items)
        block = math.ceil(self.n_users * pairs_a_block / len(self.pairs.items))
        return np.asarray(np.sum(run_blocks(add, self.n_users, block), axis=0))


def _only_rated(events: Events) -> Events:
    unrated = np.isnan(events.log.column("ratings"))
    if not unrated.any():
        return events
    logging.getLogger("lately").warning(f"Left out {counted(unrated.sum(), 'event')} without a rating.")
    return replace(events.select(~unrated), before_netting=events.before_netting)


def mean_ratings(pairs: Histories) -> np.ndarray:
    """Each row's mean rating, or NaN."""
    pairs = pairs.select(~np.isnan(pairs.column("ratings")))
    return row_means(pairs.indptr, pairs.column("ratings"))


def row_means(indptr: np.ndarray, values: np.ndarray) -> np.ndarray:
    sizes = indptr[1:] - indptr[:-1]
    means: np.ndarray = row_sums(indptr, values) / np.where(sizes, sizes, np.nan)
    return means


def check_scale(ratings: np.ndarray, low: float, high: float) -> None:
    outside = ratings[(ratings < low) | (ratings > high)]
    if len(outside):
        raise InputError(
            f"The rating {outside[0]:g} is outside the scale {low:g} to {high:g}. "
            "Correct it, or widen the scale."
        )

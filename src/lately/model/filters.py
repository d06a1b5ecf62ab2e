"""Which items a list may show, and the options that change their order."""

import logging
import math
import os
import re
import time
from collections.abc import Iterable, Mapping, Sequence
from datetime import timedelta
from difflib import get_close_matches
from functools import cached_property
from numbers import Integral, Real
from typing import Any, NamedTuple, TypedDict

import numpy as np

from lately.errors import InputError, option
from lately.events.attributes import Flags, Labels
from lately.events.histories import DAY, SECOND
from lately.events.ids import Id, Ids, id_list
from lately.kernels.lists import NO_ITEMS, Rules
from lately.model.conditions import matching
from lately.model.data import OF_CATALOG, Data
from lately.model.groups import product_groups
from lately.model.options import CALL_NOTES
from lately.model.trend import Trend
from lately.reading import read_ids

IdsOrFile = Id | Iterable[Id] | os.PathLike[str]
"""One id, many, or the path of a file with one a line."""

RECENTLY = 30 * DAY
"""An item without events is on offer if it was published this close to the model's now, or later."""

_SECONDS = {"s": 1, "min": 60, "h": 3_600, "d": 86_400, "w": 604_800, "y": 31_557_600}
_PERIOD = re.compile(r"(\d+\.?\d*) ?(s|min|h|d|w|y)(?:ec|econd|ute|our|ay|eek|ear)?s?")
_BOOSTS = 1e-6, 1e6
_MOST_BOOSTS = 50  # so that their product stays finite
_REMEMBERED_BOOSTS = 8

logger = logging.getLogger(CALL_NOTES)


class Filters(TypedDict, total=False):
    """The options that every list takes. `options.HELP` has a line on each."""

    allow: IdsOrFile | None
    deny: IdsOrFile | None
    category: str | Sequence[str] | None
    active_within: str | timedelta | None
    max_per_category: int | None
    where: str | Sequence[str] | None
    boost: Mapping[str, float] | None
    pin: IdsOrFile | None
    offset: int | None


class Offer(NamedTuple):
    """What can be listed at present."""

    available: np.ndarray
    """Flags the items that are neither denied, out of stock nor still to be published."""
    rules: Rules
    """Of a list without options. Its eligible items also have events, or are known to be new."""
    until: float
    """When the next item is published, in seconds of the clock."""


class _Boosted(NamedTuple):
    factors: np.ndarray
    fill: np.ndarray
    """In its new order."""


class ItemFilter:
    """A model's items, with what lists need to know of them."""

    def __init__(self, data: Data, denied: Sequence[str], trend: Trend, ids_of_events: Ids) -> None:
        self.data = data
        self.trend = trend
        self.denied = self._flags(data.items.rows(denied))
        self.titled = "title" in data.catalog.columns
        [self.last_event] = data.derive("last event", lambda: [_last_events(data)])
        self._ids_of_events = ids_of_events
        self._offer = self._offer_now()
        self._boosts: dict[str, _Boosted] = {}

    @property
    def offer(self) -> Offer:
        if time.time() >= self._offer.until:
            self._offer = self._offer_now()
        return self._offer

    def rules(self, filters: Filters, *, fill: bool = True) -> Rules:
        """The options of one call, checked. Without `fill`, a list ends where its scores do."""
        offer = self.offer
        rules = offer.rules if fill else offer.rules._replace(fill=NO_ITEMS)
        if not filters:
            return rules
        check_names(filters, list(Filters.__annotations__))
        given: dict[str, Any] = {name: value for name, value in filters.items() if value is not None}
        denied = self._named(given["deny"]) if "deny" in given else None
        wanted = self.wanted(filters)
        eligible = offer.available if "allow" in given else rules.eligible
        if wanted is not None:
            eligible = eligible & wanted
        if denied is not None:
            eligible = eligible & ~denied
        rules = rules._replace(eligible=eligible, offset=whole_number(given.get("offset", 0), "offset", 0))
        if "pin" in given:
            pins = self._pins(given["pin"], offer.available)
            rules = rules._replace(pins=pins if denied is None else pins[~denied[pins]])
        if "boost" in given:
            rules = self._with_boost(rules, given["boost"])
        if "max_per_category" in given:
            rules = self._capped(rules, given["max_per_category"])
        return rules

    def wanted(self, filters: Filters) -> np.ndarray | None:
        """Flags the items that pass `allow`, `where`, `category` and `active_within`, if any is given."""
        allow = filters.get("allow")
        where = filters.get("where")
        category = filters.get("category")
        period = filters.get("active_within")
        conditions = () if where is None else id_list(where)
        flags = [matching(self.data.catalog, condition, "where") for condition in conditions]
        if allow is not None:
            flags.append(self._named(allow))
        if category is not None:
            flags.append(self._in_categories([str(name) for name in id_list(category)]))
        if period is not None:
            flags.append(self._active_within(period))
        return np.logical_and.reduce(flags) if flags else None

    def boosts(self, boost: Mapping[str, float]) -> list[tuple[str, float, np.ndarray]]:
        """Each condition, with its factor and flags for the items that it holds for."""
        low, high = _BOOSTS
        if not isinstance(boost, Mapping) or not all(
            isinstance(factor, Real) and low <= float(factor) <= high for factor in boost.values()
        ):
            raise InputError(
                f"A boost is a condition and a factor from {low:f} to {high:,.0f}, as in "
                f"{option('boost', {'brand=Acme': 2})}. To leave items out, use {option('where')}.",
                field="boost",
            )
        if len(boost) > _MOST_BOOSTS:
            raise InputError(f"One list takes {_MOST_BOOSTS} boosts at most. Give fewer.", field="boost")
        catalog = self.data.catalog
        return [(text, float(factor), matching(catalog, text, "boost")) for text, factor in boost.items()]

    def titles(self, items: np.ndarray) -> list[str | None] | None:
        """The title of each item, or nothing where the model knows none at all."""
        return [title or None for title in self.data.catalog.texts("title", items)] if self.titled else None

    @cached_property
    def id_type(self) -> Ids:
        """Ids whose type results have: the events' own, unless an item on offer does not fit it."""
        items = self.data.items
        events = self._ids_of_events
        if items.dtype == events.dtype:
            return items
        new = np.flatnonzero(self.offer.rules.eligible & ~self.data.has_events)
        return events if events.like(items.tolist(new)).dtype == events.dtype else items

    @cached_property
    def namesakes(self) -> np.ndarray:
        """For each item, the first with the same title."""
        first: dict[str | int, int] = {}
        titles = self.data.catalog.texts("title")
        return np.array([first.setdefault(title or row, row) for row, title in enumerate(titles)])

    def _offer_now(self) -> Offer:
        data = self.data
        catalog = data.catalog
        available = ~self.denied
        until = math.inf
        stock = catalog.columns.get("available")
        if isinstance(stock, Flags):
            available &= stock.values != 0
        if catalog.published is not None:
            # The clock decides, so that a launch is not held back by a model from the night before.
            clock = int(time.time() * SECOND)
            upcoming = catalog.published > max(clock, data.stats.now)
            available &= ~upcoming
            if upcoming.any():
                until = catalog.published[upcoming].min() / SECOND
        rules = Rules.plain(available & (data.has_events | announced(data)), self.trend.order)
        [groups] = data.derive(OF_CATALOG + "groups", lambda: [product_groups(catalog)])
        return Offer(available, rules._replace(groups=groups), until)

    def _flags(self, rows: np.ndarray) -> np.ndarray:
        flags = np.zeros(self.data.n_items, bool)
        flags[rows[rows >= 0]] = True
        return flags

    def _rows(self, ids: IdsOrFile) -> np.ndarray:
        return self.data.items.rows(listed_ids(ids, self.data.items))

    def _named(self, ids: IdsOrFile) -> np.ndarray:
        rows = self._rows(ids)
        if len(rows) and rows.max() < 0:
            logger.warning("The model knows none of the items in an allow or deny list.")
        return self._flags(rows)

    def _pins(self, ids: IdsOrFile, showable: np.ndarray) -> np.ndarray:
        rows = self._rows(ids)
        if (rows < 0).any():
            logger.warning("Left out a pinned item that the model does not know.")
        return np.array([row for row in dict.fromkeys(rows.tolist()) if row >= 0 and showable[row]], np.int32)

    def _with_boost(self, rules: Rules, boost: Mapping[str, float]) -> Rules:
        if isinstance(boost, Mapping) and not boost:
            return rules
        key = repr(boost)  # pages keep asking for the same ones, and each takes a sort of all items
        found = self._boosts.get(key)
        if found is None:
            if len(self._boosts) >= _REMEMBERED_BOOSTS:
                self._boosts.clear()
            found = self._boosts.setdefault(key, self._boosted(boost))
        return rules._replace(boost=found.factors, fill=found.fill if len(rules.fill) else NO_ITEMS)

    def _boosted(self, boost: Mapping[str, float]) -> _Boosted:
        factors = np.ones(self.data.n_items)
        for _, factor, matches in self.boosts(boost):
            factors[matches] *= factor
        scores = (self.trend.scores * factors).astype(np.float32)
        fill = np.lexsort((-factors, -scores, ~self.data.has_events))
        return _Boosted(factors, fill.astype(np.int32))

    def _active_within(self, period: str | timedelta) -> np.ndarray:
        if not self.data.events.timed:
            raise InputError(
                f"These events have no times, so no item is more recent. Drop {option('active_within')}.",
                field="active_within",
            )
        since = self.data.stats.now - period_in_microseconds(period)
        return np.asarray(self.data.has_events & (self.last_event >= since))

    def _categories(self, field: str) -> Labels:
        categories = self.data.catalog.labels("category")
        if categories is None:
            raise InputError(
                f"The model knows no categories. Fit it with {option('items')} and a file that has them.",
                field=field,
            )
        return categories

    def _in_categories(self, wanted: Sequence[str]) -> np.ndarray:
        categories = self._categories("category")
        for name in wanted:
            if name.casefold() not in categories.rows_by_name:
                nearest = ", ".join(get_close_matches(name, categories.names.tolist(), n=5, cutoff=0))
                raise InputError(
                    f"There is no category {name!r}. The nearest are: {nearest}.", field="category"
                )
        return categories.has_any(wanted)

    def _capped(self, rules: Rules, cap: int) -> Rules:
        cap = whole_number(cap, "max_per_category", 1)
        categories = self._categories("max_per_category")
        return rules._replace(
            category_indptr=categories.indptr,
            categories=categories.members,
            n_categories=len(categories.names),
            cap=min(cap, self.data.n_items),
        )


def announced(data: Data) -> np.ndarray:
    """Flags the items that need no events to be on offer: those posted, in stock, or recently published."""
    catalog = data.catalog
    flags = catalog.posted
    stock = catalog.columns.get("available")
    if isinstance(stock, Flags):
        flags = flags | (stock.values == 1)
    if catalog.published is not None:
        now = data.stats.now if data.events.timed else int(time.time() * SECOND)
        flags = flags | (catalog.published >= now - RECENTLY)
    return flags


def check_names(filters: Mapping[str, Any], known: Sequence[str]) -> None:
    for name in sorted(filters.keys() - known):
        if name in ("user", "item"):
            raise InputError(f"Pass the {name} as the first argument, or as `{name}s=`.", field=name)
        raise InputError(f"There is no filter {name!r}. Use {', '.join(known)}.", field=name)


def whole_number(value: object, field: str, lowest: int) -> int:
    """A count that an option gives. Beyond the most items that a model can hold, all are alike."""
    if not isinstance(value, Integral) or value < lowest:
        raise InputError(f"{option(field, value)} must be a whole number from {lowest}.", field=field)
    return min(int(value), np.iinfo(np.int32).max)


def listed_ids(given: IdsOrFile, known: Ids) -> Sequence[Any]:
    """One id, many, or those of a file. A lone string names a file only if there is one, and no such id."""
    if isinstance(given, os.PathLike):
        return read_ids(given)
    if isinstance(given, str) and known.rows([given])[0] < 0 and os.path.isfile(given):  # noqa: PTH113
        return read_ids(given)
    return id_list(given)


def _last_events(data: Data) -> np.ndarray:
    latest = np.full(data.n_items, np.iinfo(np.int64).min)
    np.maximum.at(latest, data.pairs.items, data.pairs.times)
    return latest


def period_in_microseconds(period: str | timedelta) -> float:
    if isinstance(period, timedelta) and period >= timedelta(0):
        return period.total_seconds() * SECOND
    parts = _PERIOD.fullmatch(str(period).strip().lower())
    if parts is None:
        raise InputError(
            f"Cannot read {period!r} as a period. Write one like 30d, 12h, 2w or 1y.", field="active_within"
        )
    return float(parts[1]) * _SECONDS[parts[2]] * SECOND

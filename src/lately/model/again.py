"""Buy again: how likely a user is to take next an item that they have had.

A logistic regression on `SIGNALS`. It learns by standing at earlier moments, and seeing which of
their items the users who came back took again.

Ages and gaps are in spans, the time that the data covers, so the same constants suit a week and a decade.
"""

import math
from collections import defaultdict
from functools import cached_property
from typing import NamedTuple

import numpy as np

from lately.events.histories import Histories
from lately.events.rules import Kind
from lately.kernels.rows import row_sums
from lately.kernels.threads import run_blocks
from lately.model.data import Data
from lately.model.queries import Queries
from lately.model.regression import fit_chances, logistic
from lately.model.scorer import Reason, Scores, Tables
from lately.model.signals import Signal, SignalSet
from lately.model.words import ago, duration, in_the_last
from lately.wording import counted

SLOW = 1 / 4  # the half-lives at which orders are counted
MEDIUM = 1 / 16
FAST = 1 / 64
MOMENT = 1 / 128  # ages much shorter than this are all alike

_MOST_EVENTS = 500_000  # to learn from
_CUTS = 3  # earlier moments to learn at
_HORIZON = 1 / 16  # how far each of them looks ahead
_PENALTY = 10.0  # on the squared distance of the weights from their priors
_PRIOR_COUNT = 5  # an item's rates start from this many imagined cases at the rate of all items
_PRIOR_ITEMS = 10  # a user's habit starts from one repeat among this many imagined items
_LEAST_DEMAND = 0.02  # of the average item's; it keeps the logarithm finite
_BLOCK = 1 << 18  # events that a thread adds up at a time


class Purchases:
    """Users' orders up to `now`, with one value for each pair of user and item."""

    def __init__(self, data: Data, log: Histories, now: int, span: int) -> None:
        self.data = data
        self.log = log
        self._pointers = log.pair_pointers()
        self._ages = np.maximum(now - log.times, 0) / span
        self.first_events = self._pointers[:-1]
        self.last_events = self._pointers[1:] - 1

        self.indptr = self.first_events.searchsorted(log.indptr)  # to each user's pairs
        self.items = log.items[self.first_events]
        self.orders = np.diff(self._pointers)
        self.first_age = self._ages[self.first_events]
        self.last_age = self._ages[self.last_events]

    def recent_orders(self, half_life: float) -> np.ndarray:
        return row_sums(self._pointers, np.exp2(-self._ages / half_life))

    def over_user(self, operation: np.ufunc, values: np.ndarray) -> np.ndarray:
        """For each pair, the sum (`np.add`) or the least (`np.minimum`) of `values` over its user's pairs."""
        sizes = np.diff(self.indptr)
        has_pairs = sizes > 0
        by_user: np.ndarray = operation.reduceat(values, self.indptr[:-1][has_pairs])
        return np.repeat(by_user, sizes[has_pairs])

    @cached_property
    def user_items(self) -> np.ndarray:
        """How many different items the pair's user has had."""
        sizes = np.diff(self.indptr)
        return np.asarray(sizes.repeat(sizes))

    @cached_property
    def absence(self) -> np.ndarray:
        """The age of the user's latest order of anything."""
        return self.over_user(np.minimum, self.last_age)

    @property
    def disliked(self) -> np.ndarray:
        return np.asarray(~self.data.stats.likes(self.log)[self.last_events])

    def item_totals(self) -> "ItemTotals":
        def total(values: np.ndarray) -> np.ndarray:
            return np.bincount(self.items, values, self.data.n_items).astype(np.float64)

        return ItemTotals(
            slow_orders=total(self.recent_orders(SLOW)),
            medium_orders=total(self.recent_orders(MEDIUM)),
            fast_orders=total(self.recent_orders(FAST)),
            buyers=total(np.ones(len(self.items))),
            repeaters=total(self.orders > 1),
            repeats=total(self.orders - 1),
            tenure=total(self.first_age),
            gaps=total(self.first_age - self.last_age),
        )


class ItemTotals(NamedTuple):
    """Sums over each item's buyers."""

    slow_orders: np.ndarray
    medium_orders: np.ndarray
    fast_orders: np.ndarray
    buyers: np.ndarray
    repeaters: np.ndarray
    repeats: np.ndarray
    tenure: np.ndarray  # from the first order to now
    gaps: np.ndarray  # from the first order to the last


class Market:
    """Each item set against all items, so that what was learned from a sample holds for the whole.

    All but `usual_gap` are logs of ratios: 0 for the average item.
    """

    def __init__(self, data: Data, totals: ItemTotals) -> None:
        n_items = int(np.count_nonzero(data.audiences))  # a catalog's other items must not move the average
        self.slow_demand = _log_demand(totals.slow_orders, n_items)
        self.medium_demand = _log_demand(totals.medium_orders, n_items)
        self.fast_demand = _log_demand(totals.fast_orders, n_items)
        self.repeat_rate = np.log(_lift(totals.repeats, totals.tenure))
        self.repeater_share = np.log(_lift(totals.repeaters, totals.buyers))
        mean_gap = totals.gaps.sum() / max(totals.repeats.sum(), 1)
        self.usual_gap = _lift(totals.gaps, totals.repeats) * mean_gap


class PairFacts(Purchases):
    """What the signals know: users' own orders, and the market for their items."""

    def __init__(self, data: Data, log: Histories, now: int, span: int, market: Market) -> None:
        super().__init__(data, log, now, span)
        self.market = market


def log_age(ages: np.ndarray) -> np.ndarray:
    return np.asarray(np.log1p(ages / MOMENT))


def habit(pairs: PairFacts) -> np.ndarray:
    """The log of the user's repeat orders per item."""
    repeats = pairs.over_user(np.add, pairs.orders - 1)
    return np.asarray(np.log((repeats + 1) / (pairs.user_items + _PRIOR_ITEMS)))


def overdue(pairs: PairFacts) -> np.ndarray:
    """Above 0 where the wait since the last order is longer than the usual gap.

    The usual gap is the mean of the user's own gaps and one more, that of the item's other buyers.
    """
    own_gaps = pairs.first_age - pairs.last_age
    expected_gap = (own_gaps + pairs.market.usual_gap[pairs.items]) / pairs.orders
    return np.asarray(np.log((pairs.last_age + MOMENT) / (expected_gap + MOMENT)))


SIGNALS = SignalSet[PairFacts](
    "again",
    Signal("constant", "coming back", -2.5, lambda pairs: np.ones(len(pairs.items))),
    Signal("variety", "coming back", 0.0, lambda pairs: np.log(pairs.user_items)),
    Signal("habit", "coming back", 0.0, habit),
    Signal("absence", "coming back", 0.0, lambda pairs: log_age(pairs.absence)),
    Signal("orders", "had before", 0.5, lambda pairs: np.log(pairs.orders)),
    Signal("slow_orders", "had before", 1.0, lambda pairs: np.log1p(pairs.recent_orders(SLOW))),
    Signal("medium_orders", "had before", 0.0, lambda pairs: np.log1p(pairs.recent_orders(MEDIUM))),
    Signal("fast_orders", "had before", 0.0, lambda pairs: np.log1p(pairs.recent_orders(FAST))),
    Signal("since_last", "timing", -0.1, lambda pairs: log_age(pairs.last_age)),
    Signal("since_first", "timing", 0.0, lambda pairs: log_age(pairs.first_age)),
    Signal("passed_over", "timing", 0.0, lambda pairs: log_age(pairs.last_age - pairs.absence)),
    Signal("overdue", "timing", 0.0, overdue),
    Signal("off_schedule", "timing", 0.0, lambda pairs: np.abs(overdue(pairs))),
    Signal("slow_demand", "in demand", 0.0, lambda pairs: pairs.market.slow_demand[pairs.items]),
    Signal("medium_demand", "in demand", 0.1, lambda pairs: pairs.market.medium_demand[pairs.items]),
    Signal("fast_demand", "in demand", 0.1, lambda pairs: pairs.market.fast_demand[pairs.items]),
    Signal("repeat_rate", "others repeat it", 0.1, lambda pairs: pairs.market.repeat_rate[pairs.items]),
    Signal("repeaters", "others repeat it", 0.0, lambda pairs: pairs.market.repeater_share[pairs.items]),
    Signal("disliked", "your rating", -3.0, lambda pairs: pairs.disliked),
)


class Again:
    """The scorer behind `again=True`. A score is the chance that the user's next visit holds the item."""

    sparse = True

    def __init__(self, data: Data, tables: Tables) -> None:
        self.data = data
        self.weights = SIGNALS.weights(tables)
        self.span = int(tables["again_span"][0]) if "again_span" in tables else max(data.stats.span, 1)
        self.totals = ItemTotals(*data.derive("again totals", self._add_up_items))
        self.market = Market(data, self.totals)

    def score(self, queries: Queries, eligible: np.ndarray) -> Scores:
        pairs = self._pairs(queries)
        return Scores(pairs.indptr, pairs.items, self._running_chances(pairs)[-1])

    def explain(self, query: Queries, item: int) -> list[Reason]:
        """Each signal's part is how far it moves the chance from where those before it left it."""
        pairs = self._pairs(query)
        pair = int(pairs.items.searchsorted(item))
        moves = np.diff(self._running_chances(pairs)[:, pair], prepend=0)
        parts: dict[str, float] = defaultdict(float)
        for signal, move in zip(SIGNALS, moves.tolist(), strict=True):
            parts[signal.reason] += move
        details = self._details(pairs, pair)
        return [Reason(reason, details[reason], part) for reason, part in parts.items() if part]

    def _details(self, pairs: PairFacts, pair: int) -> dict[str, str]:
        """A sentence for each reason."""
        item = pairs.items[pair]
        had = counted(len(pairs.items), "item")
        repeated = np.count_nonzero(pairs.orders > 1)
        buyers = counted(int(self.totals.buyers[item]), "user")
        rating = pairs.log.column("ratings")[pairs.last_events[pair]]
        return {
            "coming back": f"You have had {had}, and {repeated:,} more than once.",
            "had before": f"You have had it {counted(int(pairs.orders[pair]), 'time')}.",
            "timing": self._timing(pairs.log.times[pairs.log.items == item]),
            "in demand": self._recent_demand(item),
            "others repeat it": f"{self.totals.repeaters[item]:,.0f} of its {buyers} had it again.",
            "your rating": f"You gave it a {rating:g}.",
        }

    def _timing(self, times: np.ndarray) -> str:
        if not self.data.events.timed:
            return "There are no times."
        rhythm = f", and on average every {duration(np.diff(times).mean())}" if np.ptp(times) else ""
        return f"You last had it{ago(self.data, times[-1])}{rhythm}."

    def _recent_demand(self, item: int) -> str:
        data = self.data
        window = self.span * _HORIZON
        orders = _orders(data, data.log.select(data.log.items == item))
        recent = int(np.count_nonzero(data.stats.ages(orders.times) <= window))
        return f"It was chosen {counted(recent, 'time')}{in_the_last(data, window)}."

    def _pairs(self, queries: Queries) -> PairFacts:
        return PairFacts(
            self.data, _orders(self.data, queries.log), self.data.stats.now, self.span, self.market
        )

    def _running_chances(self, pairs: PairFacts) -> np.ndarray:
        """The chance after each signal. A running sum, unlike BLAS, gives the same bits in any batch."""
        return logistic(np.cumsum(self.weights[:, None] * SIGNALS.values(pairs), axis=0))

    def _add_up_items(self) -> list[np.ndarray]:
        data = self.data

        def add_up(start: int, stop: int) -> ItemTotals:
            orders = _orders(data, data.log.between(start, stop))
            return Purchases(data, orders, data.stats.now, self.span).item_totals()

        events_per_block = max(_BLOCK, len(ItemTotals._fields) * data.n_items)
        users_per_block = math.ceil(data.n_users * events_per_block / len(data.log.items))
        return list(np.sum(run_blocks(add_up, data.n_users, users_per_block), axis=0))


class _TrainingSet(NamedTuple):
    values: np.ndarray  # signals × pairs
    taken_again: np.ndarray


def learn_again(data: Data) -> dict[str, np.ndarray]:
    """Tables that a model of any method carries for `Again`. Data without repeats needs none."""
    if len(data.pairs.items) == len(data.log.items) or not data.events.timed:
        return {}
    every = math.ceil(len(data.log.items) / _MOST_EVENTS)
    log = _orders(data, data.log.take(np.arange(0, data.n_users, every)))
    n_pairs = len(log.pair_pointers()) - 1
    if n_pairs == len(log.items):
        return {}

    # Not the data's span, which counts only each pair's latest event.
    span = max(data.stats.now - int(np.quantile(log.times, 0.01, method="lower")), 1)
    horizon = math.ceil(span * _HORIZON)
    cuts = [data.stats.now - back * horizon for back in range(1, _CUTS + 1)]
    sets = [_training_set(data, log, cut, horizon, span) for cut in cuts]
    values = np.concatenate([each.values for each in sets], axis=1)
    taken_again = np.concatenate([each.taken_again for each in sets])
    weights = fit_chances(values, taken_again, SIGNALS.prior, _PENALTY)
    return SIGNALS.to_tables(weights) | {"again_span": np.array([span])}


def _training_set(data: Data, log: Histories, cut: int, horizon: int, span: int) -> _TrainingSet:
    """The pairs at `cut` of the users who came back within `horizon`."""
    before = log.select(log.times <= cut)
    after = log.select((log.times > cut) & (log.times <= cut + horizon))
    market = Market(data, Purchases(data, before, cut, span).item_totals())
    returning = np.flatnonzero(after.sizes)
    pairs = PairFacts(data, before.take(returning), cut, span, market)
    had = _pair_keys(pairs.log)[pairs.first_events]
    return _TrainingSet(SIGNALS.values(pairs), np.isin(had, _pair_keys(after.take(returning))))


def _orders(data: Data, log: Histories) -> Histories:
    """Without views and the like, and with one line an order."""
    if data.log.quantities is not None and (data.log.weights is not None or log.kinds is not None):
        is_order = log.column("quantities") > 0  # among typed events, only a purchase has a quantity
        if (
            not data.events.rules.has_types
        ):  # the export's rows still count once typed events have joined them
            is_order |= log.column("kinds") == Kind.UNTYPED
        log = log.select(is_order)
    if not data.events.timed:
        return log
    ends_order = np.diff(log.times, append=0) != 0
    ends_order[log.pair_pointers()[1:] - 1] = True
    return log.select(ends_order)


def _pair_keys(log: Histories) -> np.ndarray:
    """One number for each event's user and item."""
    return np.asarray(log.rows().astype(np.int64) << 32 | log.items)


def _log_demand(orders: np.ndarray, n_items: int) -> np.ndarray:
    """The log of each item's orders over those of the average item."""
    average = orders.sum() / n_items or 1.0
    return np.asarray(np.log(orders / average + _LEAST_DEMAND))


def _lift(amounts: np.ndarray, bases: np.ndarray) -> np.ndarray:
    """Each item's amount per base over that of all items, drawn toward 1 where its base is small."""
    if not amounts.any():
        return np.ones(len(amounts))
    return np.asarray((amounts * bases.sum() / amounts.sum() + _PRIOR_COUNT) / (bases + _PRIOR_COUNT))

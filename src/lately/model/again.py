"""Buy again: how likely a user is to take next an item that they have had.

A logistic regression on a few signals. It learns by standing at earlier moments, and seeing which of
their items the users who came back took again.
"""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np

from lately.events.histories import Histories
from lately.kernels.rows import row_sums
from lately.kernels.threads import run_blocks
from lately.model.data import Data
from lately.model.queries import Queries
from lately.model.scorer import Reason, Scores, Tables
from lately.model.words import ago, duration
from lately.wording import counted

_SAMPLE = 500_000  # events to learn from
_CUTS, _HORIZON = 3, 1 / 16  # how many earlier moments, and how far each looks ahead, in spans
_RATES = 4, 16, 64  # halvings in a span
_MOMENT = 1 / 128  # ages much shorter than this, in spans, are all alike
_PENALTY = 10.0

_START = {
    "coming back": (-2.5, 0, 0, 0),
    "had before": (0.5, 1, 0, 0),
    "timing": (-0.1, 0, 0, 0, 0),
    "in demand": (0, 0.1, 0.1),
    "others repeat it": (0.1, 0),
    "your rating": (-3,),
}
"""Each reason's weights, one a signal, before any learning. Data with few repeats stays close to them."""
_PRIOR = np.concatenate(list(_START.values()))


class _Past:
    """Purchases up to `now`, pair by pair. Ages are in spans."""

    def __init__(self, data: Data, log: Histories, now: int, span: int) -> None:
        self.data, self.log = data, log
        self.pointers = log.pair_pointers()
        self.starts, self.lasts = self.pointers[:-1], self.pointers[1:] - 1
        self.indptr = self.starts.searchsorted(log.indptr)
        self.items, self.repeats = log.items[self.starts], self.lasts - self.starts
        self.ages = np.maximum(now - log.times, 0) / span
        self.first, self.last = self.ages[self.starts], self.ages[self.lasts]

    @cached_property
    def counts(self) -> list[np.ndarray]:
        return [row_sums(self.pointers, np.exp2(-rate * self.ages)) for rate in _RATES]

    def totals(self) -> np.ndarray:
        """The fields of a `_Market`. They add up over users."""
        parts = [*self.counts, None, self.repeats > 0, self.repeats, self.first, self.first - self.last]
        return np.array([np.bincount(self.items, part, self.data.n_items) for part in parts], np.float64)

    def signals(self, market: np.ndarray) -> list[np.ndarray]:
        """One value a pair for each weight of `_START`, in its order."""
        *demand, rate, share, usual_gap = market[:, self.items]
        sizes, last, orders = np.diff(self.indptr), self.last, self.repeats + 1
        starts, sizes = self.indptr[:-1][sizes > 0], sizes[sizes > 0]
        absence = np.minimum.reduceat(last, starts).repeat(sizes)
        habit = (np.add.reduceat(self.repeats, starts) + 1) / (sizes + 10)
        due = np.log((last + _MOMENT) / ((self.first - last + usual_gap) / orders + _MOMENT))
        return [
            *(
                np.ones(len(last)),
                np.log(sizes).repeat(sizes),
                np.log(habit).repeat(sizes),
                _log_age(absence),
            ),
            *(np.log(orders), *map(np.log1p, self.counts)),
            *(_log_age(last), _log_age(self.first), _log_age(last - absence), due, np.abs(due)),
            *demand,
            *(rate, share),
            ~self.data.stats.likes(self.log)[self.lasts],
        ]


class _Market(NamedTuple):
    """Sums over each item's buyers."""

    slow: np.ndarray  # purchases, decayed at each of the rates
    medium: np.ndarray
    fast: np.ndarray
    buyers: np.ndarray
    repeaters: np.ndarray
    repeats: np.ndarray
    tenure: np.ndarray  # from the first purchase to now
    gaps: np.ndarray  # from the first purchase to the last

    def signals(self) -> np.ndarray:
        """Each is set against all items, so that what was learned from a sample holds for the whole."""
        demand = [np.log(sales / (sales.mean() + 1e-12) + 0.02) for sales in self[:3]]
        rate, share = _lift(self.repeats, self.tenure), _lift(self.repeaters, self.buyers)
        usual_gap = _lift(self.gaps, self.repeats) * self.gaps.sum() / max(self.repeats.sum(), 1)
        return np.array([*demand, np.log(rate), np.log(share), usual_gap])


def learn_again(data: Data) -> dict[str, np.ndarray]:
    """Tables that a model of any method carries for `Again`."""
    if data.pairs is data.log or not data.events.timed:
        return {}
    every = math.ceil(len(data.log.items) / _SAMPLE)
    log = _purchases(data, data.log.take(np.arange(0, data.n_users, every)))
    if len(log.pair_pointers()) > len(log.items):
        return {}
    from threadpoolctl import threadpool_limits

    # Not the data's span, which counts only each pair's latest event.
    span = max(data.stats.now - int(np.quantile(log.times, 0.01, method="lower")), 1)
    step = math.ceil(span * _HORIZON)
    lessons = [_lesson(data, log, data.stats.now - cut * step, step, span) for cut in range(1, _CUTS + 1)]
    signals, outcomes = (np.concatenate(part, axis=-1) for part in zip(*lessons, strict=True))
    with threadpool_limits(1):  # at this size, more threads only wait for each other
        return {"again_weights": _regress(signals, outcomes), "again_span": np.array([span])}


class Again:
    sparse = True

    def __init__(self, data: Data, tables: Tables) -> None:
        self.data, self.weights = data, tables.get("again_weights", _PRIOR)
        self.span = int(tables["again_span"][0]) if "again_span" in tables else max(data.stats.span, 1)
        self.market = _Market(*data.derive("again market", self._totals))
        self.item_signals = self.market.signals()

    def score(self, queries: Queries, eligible: np.ndarray) -> Scores:
        past = self._past(queries.log)
        return Scores(past.indptr, past.items, _chance(self._odds(past)[-1]))

    def explain(self, query: Queries, item: int) -> list[Reason]:
        """Each reason's part is how far it moves the chance from where those before it left it."""
        data, past, market = self.data, self._past(query.log), self.market
        at = int(past.items.searchsorted(item))
        ends = np.cumsum([len(weights) for weights in _START.values()]) - 1
        parts = np.diff(_chance(self._odds(past)[ends, at]), prepend=0)
        times, rating = past.log.times[past.log.items == item], past.log.column("ratings")[past.lasts[at]]
        gap = f", and on average every {duration(np.diff(times).mean())}" if np.ptp(times) else ""
        timing = (
            f"You last had it{ago(data, times[-1])}{gap}." if data.events.timed else "There are no times."
        )
        sales, lately = _purchases(data, data.log.select(data.log.items == item)), self.span * _HORIZON
        demand = counted(int((data.stats.ages(sales.times) <= lately).sum()), "time")
        repeated = np.count_nonzero(past.repeats)
        details = [
            f"You have had {counted(len(past.items), 'item')}, and {repeated:,} more than once.",
            f"You have had it {counted(len(times), 'time')}.",
            timing,
            f"It was chosen {demand}{f' in the last {duration(lately)}' if data.events.timed else ''}.",
            f"{market.repeaters[item]:,.0f} of its {counted(int(market.buyers[item]), 'user')} had it again.",
            f"You gave it a {rating:g}.",
        ]
        return [Reason(*row) for row in zip(_START, details, parts.tolist(), strict=True) if row[2]]

    def _past(self, log: Histories) -> _Past:
        return _Past(self.data, _purchases(self.data, log), self.data.stats.now, self.span)

    def _odds(self, past: _Past) -> np.ndarray:
        """The log odds after each signal. A running sum, unlike BLAS, gives the same bits in any batch."""
        return np.cumsum(self.weights[:, None] * np.array(past.signals(self.item_signals)), axis=0)

    def _totals(self) -> list[np.ndarray]:
        data = self.data
        block = math.ceil(data.n_users * max(1 << 18, 8 * data.n_items) / len(data.log.items))
        parts = run_blocks(lambda a, b: self._past(data.log.between(a, b)).totals(), data.n_users, block)
        return list(np.sum(parts, axis=0))


def _purchases(data: Data, log: Histories) -> Histories:
    """Without views and the like, and with one line an order."""
    if data.log.weights is not None and data.log.quantities is not None:
        log = log.select(log.column("quantities") > 0)  # among typed events, only a purchase has a quantity
    if not data.events.timed:
        return log
    keep = np.diff(log.times, append=0) != 0
    keep[log.pair_pointers()[1:] - 1] = True
    return log.select(keep)


def _lesson(data: Data, log: Histories, cut: int, step: int, span: int) -> tuple[np.ndarray, np.ndarray]:
    """The signals at `cut` of the users who came back within `step`, and which items they took again."""
    before, after = log.select(log.times <= cut), log.select((log.times > cut) & (log.times <= cut + step))
    market = _Market(*_Past(data, before, cut, span).totals())
    returning = np.flatnonzero(after.sizes)
    past, after = _Past(data, before.take(returning), cut, span), after.take(returning)
    pairs = past.log.rows()[past.starts].astype(np.int64) << 32 | past.items
    taken = np.isin(pairs, after.rows().astype(np.int64) << 32 | after.items)
    return np.array(past.signals(market.signals())), taken


def _regress(signals: np.ndarray, outcomes: np.ndarray) -> np.ndarray:
    """Newton's method, with a pull toward the prior. A step that makes things worse is halved."""

    def loss(weights: np.ndarray) -> float:
        odds = weights @ signals
        return float(
            np.logaddexp(0, odds).sum() - odds @ outcomes + _PENALTY / 2 * ((weights - _PRIOR) ** 2).sum()
        )

    weights, best = _PRIOR, loss(_PRIOR)
    for _ in range(25):
        chances = _chance(weights @ signals)
        slope = signals @ (outcomes - chances) - _PENALTY * (weights - _PRIOR)
        curve = (signals * (chances * (1 - chances))) @ signals.T + _PENALTY * np.eye(len(weights))
        step = np.linalg.solve(curve, slope)
        if step @ slope < 1e-6 * (best + 1):
            break
        while (reached := loss(weights + step)) > best:
            step /= 2
        weights, best = weights + step, reached
    return weights


def _lift(amounts: np.ndarray, bases: np.ndarray) -> np.ndarray:
    """Each item's amount per base over that of all items, drawn toward 1 where its base is small."""
    if not amounts.any():
        return np.ones(len(amounts))
    return (amounts * bases.sum() / amounts.sum() + 5) / (bases + 5)  # type: ignore[no-any-return]


def _log_age(ages: np.ndarray) -> np.ndarray:
    return np.log1p(ages / _MOMENT)  # type: ignore[no-any-return]


def _chance(odds: np.ndarray) -> np.ndarray:
    return 1 / (1 + np.exp(np.minimum(-odds, 80)))  # type: ignore[no-any-return]

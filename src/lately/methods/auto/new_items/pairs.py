"""How an item without events fits a history."""

from collections.abc import Callable, Mapping
from functools import cached_property

import numpy as np

from lately.events.histories import Histories
from lately.kernels.auto.contexts import LONG_GONE, LONG_GONE_UNIT
from lately.kernels.lists import NO_ITEMS, Barred, Rules, make_lists
from lately.kernels.rows import row_sums
from lately.kernels.terms import (
    Candidates,
    TermRows,
    field_products,
    take_rows,
    vector_products,
)
from lately.methods.auto.batch import Batch, Decay
from lately.methods.auto.blend import Blend
from lately.methods.auto.new_items.arrivals import Arrivals
from lately.methods.auto.signals.text import mixed_weights
from lately.model.scorer import Scores
from lately.model.signals import Signal, SignalSet
from lately.model.text import Field, TextIndex

_USUAL = {Decay.MEDIUM: 0.6, Decay.ALL: 0.4}
_BEST = 20  # items with events that set a user's level
_PRIOR_EVENTS = 2  # a history starts from this many imagined events of the average user
_FAINT = 0.01  # a mean cosine
_FAINT_ODDS = 0.02
_FAINT_LINKS = 0.1  # a sum of links' strengths


class Users:
    """A batch of histories, with their scores for items that have events."""

    def __init__(self, blend: Blend, batch: Batch, shortlisted: Scores) -> None:
        self.batch = batch
        self.scores = shortlisted
        had = Barred.of(len(batch), (batch.pairs.indptr, batch.pairs.items), None)
        rules = Rules.plain(blend.snapshot.counts > 0, NO_ITEMS)
        self.best, scores = make_lists(shortlisted[:3], False, np.ones(len(batch), bool), had, rules, _BEST)
        levels = np.logaddexp.reduce(np.where(self.best >= 0, scores, -np.inf), axis=1)
        self.levels = np.where(np.isfinite(levels), levels, 0)
        self.least_of_best = scores.min(axis=1, where=self.best >= 0, initial=np.inf)

    @classmethod
    def of(cls, blend: Blend, histories: Histories) -> "Users":
        batch = Batch.of(blend.snapshot, histories)
        return cls(blend, batch, blend.scores(batch))

    @cached_property
    def history(self) -> TermRows:
        """Each one's items, the latest first, with their usual weights."""
        return self._weighted(_USUAL)

    @cached_property
    def last_few(self) -> TermRows:
        return self._weighted({Decay.SHORT: 1.0})

    def odds(self) -> TermRows:
        """The root of each item's odds against the user's level, which spreads them over more items."""
        scores = self.scores
        odds = scores.values.astype(np.float32)
        odds -= self.levels.astype(np.float32).repeat(np.diff(scores.indptr))
        np.minimum(odds, 0, out=odds)
        odds /= 2
        return TermRows(scores.indptr, scores.items, np.exp(odds, out=odds))

    def _weighted(self, decays: Mapping[Decay, float]) -> TermRows:
        return TermRows(self.batch.latest.indptr, self.batch.latest.items, mixed_weights(self.batch, decays))


def _profiles(index: TextIndex, history: TermRows) -> TermRows:
    """Each history's terms, under the weights of its items. A term stands once for each item that has it."""
    rows = take_rows(index.rows, history.columns)
    weights = rows.weights * history.weights.repeat(np.diff(rows.indptr))
    return TermRows(rows.indptr[history.indptr], rows.columns, weights)


class Pairs:
    """Users × candidates, which are rows of `arrivals`. Each signal has a value for each pair."""

    def __init__(self, arrivals: Arrivals, users: Users, candidates: np.ndarray) -> None:
        self.arrivals = arrivals
        self.users = users
        self.candidates = candidates
        self._flat = Candidates.of(candidates)
        self._history = users.history
        events = row_sums(self._history.indptr, self._history.weights)
        self._events = (events[:, None] + _PRIOR_EVENTS).astype(np.float32)

    def lift(self, field: Field) -> np.ndarray:
        """The log of the history's mean cosine with the item, over that of the average user."""
        typical = self.arrivals.typical[field][self.candidates]
        own = self._cosines[..., field] + _PRIOR_EVENTS * typical
        return np.asarray(np.log((own + _FAINT) / (self._events * typical + _FAINT)))

    def likeness(self, field: Field) -> np.ndarray:
        return np.asarray(np.sqrt(self._cosines[..., field] / self._events))

    def alignment(self) -> np.ndarray:
        """The history's mean cosine with the item's embedding."""
        sums = vector_products(self._history, self.arrivals.index.vectors, self.arrivals.vectors, self._flat)
        return np.asarray(sums.reshape(self.candidates.shape) / self._events)

    def near(self, history: TermRows) -> np.ndarray:
        """About the log of how much of the history is among the items most like this one."""
        return np.asarray(np.log1p(self._over_links(history) / _FAINT_LINKS))

    def borrowed(self) -> np.ndarray:
        """The log of the user's mean odds for the items most like this one."""
        totals = self.arrivals.link_totals[self.candidates]
        return np.asarray(np.log1p(self._over_links(self.users.odds()) / totals / _FAINT_ODDS))

    @property
    def presence(self) -> np.ndarray:
        """1 for a user who is here now, and toward 0 with their absence."""
        return np.asarray(np.exp(-LONG_GONE_UNIT * self.users.batch.contexts[:, LONG_GONE, None]))

    @cached_property
    def _cosines(self) -> np.ndarray:
        """Users × candidates × fields, summed over the history."""
        index = self.arrivals.index
        queries = _profiles(index, self._history)
        products = field_products(queries, self.arrivals.terms, index.fields, len(Field), self._flat)
        return products.reshape(*self.candidates.shape, len(Field))

    def _over_links(self, by_item: TermRows) -> np.ndarray:
        products = field_products(by_item, self.arrivals.links, self.arrivals.no_fields, 1, self._flat)
        return products.reshape(self.candidates.shape)


def _of_text(name: str, prior: float, values: Callable[[Pairs], np.ndarray]) -> Signal[Pairs]:
    return Signal(name, "like text", prior, values, least=0)


PAIR_SIGNALS = SignalSet[Pairs](
    "new_pair",
    _of_text("title_lift", 0.15, lambda pairs: pairs.lift(Field.TITLE)),
    _of_text("tags_lift", 0.3, lambda pairs: pairs.lift(Field.TAGS)),
    _of_text("brand_lift", 0.15, lambda pairs: pairs.lift(Field.BRAND)),
    _of_text("description_lift", 0.3, lambda pairs: pairs.lift(Field.DESCRIPTION)),
    _of_text("title", 2.5, lambda pairs: pairs.likeness(Field.TITLE)),
    _of_text("tags", 2.0, lambda pairs: pairs.likeness(Field.TAGS)),
    _of_text("brand", 1.0, lambda pairs: pairs.likeness(Field.BRAND)),
    _of_text("description", 1.0, lambda pairs: pairs.likeness(Field.DESCRIPTION)),
    _of_text("embedding", 4.0, Pairs.alignment),
    _of_text("near", 0.2, lambda pairs: pairs.near(pairs.users.history)),
    _of_text("near_now", 0.4, lambda pairs: pairs.near(pairs.users.last_few) * pairs.presence),
    Signal("borrowed", "taste", 0.5, Pairs.borrowed, least=0),
)

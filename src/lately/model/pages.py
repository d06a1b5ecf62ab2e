"""Product pages: the items that go with an item, by its users and by what both items say.

    score = sim · trust + base · (lift - 1) / 2
    lift  = exp(Σ_f w_f · cos_f)
    trust = (votes + 10 · (1 - 1 / lift)²) / (votes + 10)

`sim` is the cosine of `similar.LikedTogether`, and `votes` is its numerator. `base` is the sim to expect of
two unlike items, and like text multiplies that by `lift`. Their weights are learned by a Poisson regression
of `sim` on `SIGNALS`, over pairs of items with like text.

A few shared users may be chance, so `trust` asks the text to vouch for them; many need no such help. The
second term is half of what the text would lead one to expect, and is all that a pair without them has.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from lately.events.histories import DAY, Histories
from lately.kernels.lists import Rules
from lately.kernels.terms import Candidates
from lately.model.data import Data
from lately.model.filters import ItemFilter
from lately.model.lists import PINNED, Block, Lists, Places, rank
from lately.model.regression import fit_rates
from lately.model.scorer import Scores
from lately.model.signals import Signal, SignalSet
from lately.model.similar import LikedTogether
from lately.model.text import Field, TextSearch, cosines, index_text, likeness

MIN_SHARED = 3
"""The users that a pair must share for them to count, unless the caller says otherwise."""
SOURCES = "events", "text", PINNED
"""What a row rests on: shared users, with or without text; text alone; or the caller's wish."""

_USUAL_ROW = 1 << 14  # scores of one page, to size blocks by
_CANDIDATES = 200  # by text, for one page
_LEAST_LIKENESS = 0.02  # below this, two items share only terms that nearly all have
_TEXT_SHARE = 0.5  # what text leads one to expect counts for less than what users did
_CEILING = 0.1  # text alone never beats a pair that users clearly put together
_APPEAL = 0.15  # the power of an item's demand by which the search prefers it
_DOUBT = 10  # votes; a pair with so many keeps half of its sim, however unlike its text

_IDLE_SHARE = 1 / 5  # of the span, and
_IDLE_TIME = 90 * DAY  # at least this long without an event, and an item seems discontinued

_SAMPLE = 600  # pages to learn from
_MOST_STEPS = 20_000_000  # to spend on their shared users
_PENALTY = 0.1


class ItemPairs(NamedTuple):
    """Of a page's own item and a listed one."""

    cosines: np.ndarray  # pairs × fields
    own_fans: np.ndarray  # the log of 1 + their number
    listed_fans: np.ndarray
    listed_recency: np.ndarray  # the log of the mean weight of its likes, over that of all likes


def _likeness(field: Field, prior: float, least: float) -> Signal[ItemPairs]:
    """Its weight stays above 0, so that a field still fills pages where the events say nothing for it."""
    return Signal(field.name.lower(), "text", prior, lambda pairs: pairs.cosines[:, field], least)


def _series(pairs: ItemPairs) -> np.ndarray:
    """A like title says more within one category: a sequel, and not a chance word."""
    return np.asarray(pairs.cosines[:, Field.TITLE] * pairs.cosines[:, Field.TAGS])


SIGNALS = SignalSet[ItemPairs](
    "page",
    Signal("constant", "base", -7.0, lambda pairs: np.ones(len(pairs.cosines))),
    Signal("own_fans", "base", 0.5, lambda pairs: pairs.own_fans, least=0),
    Signal("listed_fans", "base", 0.5, lambda pairs: pairs.listed_fans, least=0),
    Signal("listed_recency", "base", 1.0, lambda pairs: pairs.listed_recency, least=0),
    _likeness(Field.TITLE, prior=2.5, least=0.5),
    _likeness(Field.TAGS, prior=1.5, least=1.2),
    _likeness(Field.BRAND, prior=1.0, least=0.2),
    _likeness(Field.DESCRIPTION, prior=2.0, least=0.5),
    _likeness(Field.EMBEDDING, prior=3.0, least=0.5),
    Signal("series", "text", 2.0, _series, least=0),
)
_IS_TEXT = np.array([signal.reason == "text" for signal in SIGNALS])


class Pages:
    """They follow from the events and the catalog alone, so they are the same under every method."""

    def __init__(self, data: Data) -> None:
        self.data = data
        baskets = data.pairs if data.guest_orders is None else data.pairs.above(data.guest_orders)
        self.together = LikedTogether(baskets, data.n_items, data.stats)

    def score(
        self, items: np.ndarray, min_shared: int | None, eligible: np.ndarray, is_current: np.ndarray
    ) -> Scores:
        """The items that go with each of these. Text plays a part only where `min_shared` is None.

        Text speaks only for current items. `eligible` steers the search for it, and changes no score.
        """
        by_users = self.together.score(items, min_shared or MIN_SHARED)
        if min_shared is not None or self.search is None:
            return by_users
        by_text = _alike(self.search, items, eligible & is_current)
        scores = by_users.plus(by_text.select(~np.isin(_keys(by_text), _keys(by_users), assume_unique=True)))
        terms = self._weights[:, None] * SIGNALS.values(_tempered(self._pairs(self.search, items, scores)))
        base = np.exp(sum(terms[~_IS_TEXT]))
        lift = np.where(is_current[scores.items], np.exp(sum(terms[_IS_TEXT])), 1)
        trust = _trust(self.together.shared_votes(items, scores), lift)
        return scores._replace(values=scores.values * trust + _expected(base, lift))

    def lists(
        self,
        items: np.ndarray,
        n: int,
        min_shared: int | None,
        rules: Rules,
        exclude: Histories | None,
        item_filter: ItemFilter,
    ) -> Lists:
        namesakes = item_filter.namesakes  # one title is one product, under whatever codes
        is_current = ~_seem_discontinued(item_filter)

        def block(start: int, stop: int) -> Block:
            own = items[start:stop]
            scores = self.score(own, min_shared, rules.eligible, is_current)
            scores.values[namesakes[scores.items] == namesakes[own].repeat(np.diff(scores.indptr))] = np.nan
            itself = Histories(np.arange(len(own) + 1), own, np.zeros(len(own), np.int64))
            return Block(scores, np.ones(len(own), bool), had=itself, never=itself)

        return rank(len(items), n, rules, block, exclude, min(self.data.n_items, _USUAL_ROW))

    def sources(self, items: np.ndarray, places: Places, min_shared: int | None) -> np.ndarray:
        """Which of `SOURCES` each place on the pages of `items` has."""
        sources = np.full(len(places.item), SOURCES.index("events"))
        if min_shared is None and self.search is not None:
            by_users = self.together.share(items[places.query], places.item, MIN_SHARED)
            sources[~by_users] = SOURCES.index("text")
        sources[np.isnan(places.score)] = SOURCES.index(PINNED)
        return sources

    @cached_property
    def search(self) -> TextSearch | None:
        index = index_text(self.data)
        return None if index is None else TextSearch(index, (self._votes + 1) ** _APPEAL)

    def _pairs(self, search: TextSearch, items: np.ndarray, listed: Scores) -> ItemPairs:
        n_fans = self.together.n_fans
        return ItemPairs(
            cosines=cosines(search.index, items, Candidates(listed.indptr, listed.items)),
            own_fans=np.log1p(n_fans[items]).repeat(np.diff(listed.indptr)),
            listed_fans=np.log1p(n_fans[listed.items]),
            listed_recency=self._recency[listed.items],
        )

    @cached_property
    def _votes(self) -> np.ndarray:
        return self.together.votes()

    @cached_property
    def _recency(self) -> np.ndarray:
        n_fans = self.together.n_fans
        mean_vote = self._votes.sum() / max(n_fans.sum(), 1) or 1.0
        return np.asarray(np.log((self._votes / mean_vote + 0.5) / (n_fans + 0.5)))

    @cached_property
    def _weights(self) -> np.ndarray:
        return self.data.derive("page weights", lambda: [self._learn()])[0]

    def _learn(self) -> np.ndarray:
        items = np.random.default_rng(0).permutation(np.flatnonzero(self.together.n_fans))[:_SAMPLE]
        if self.search is None or not len(items):
            return SIGNALS.prior
        items = self.together.affordable(items, _MOST_STEPS)
        alike = _alike(self.search, items, self.together.n_fans > 0)
        by_users = self.together.score(items, min_shared=1)
        _, in_alike, in_users = np.intersect1d(_keys(alike), _keys(by_users), True, return_indices=True)
        alike.values[in_alike] = by_users.values[in_users]
        values = SIGNALS.values(self._pairs(self.search, items, alike))
        return fit_rates(values, alike.values, SIGNALS.prior, _PENALTY, SIGNALS.least)


def _tempered(pairs: ItemPairs) -> ItemPairs:
    """With the listed item's fans drawn toward those of the page's own item.

    Bestsellers go with everything, so halving their lead keeps a page on its subject. An item of nearly
    the same title is a variant, such as a new color, which belongs on the page however little it has sold.
    """
    lead = pairs.listed_fans - pairs.own_fans
    pull = np.where(lead > 0, 1 / 2, pairs.cosines[:, Field.TITLE] ** 2)
    return pairs._replace(listed_fans=pairs.listed_fans - pull * lead)


def _trust(votes: np.ndarray, lift: np.ndarray) -> np.ndarray:
    """The share of its sim that each pair keeps."""
    explained = 1 - 1 / lift  # of the users that such a pair shares, the part that is due to its likeness
    vouched = explained**2  # so that one broad tag in common says little
    return np.asarray((votes + _DOUBT * vouched) / (votes + _DOUBT))


def _expected(base: np.ndarray, lift: np.ndarray) -> np.ndarray:
    """What its text adds to each pair's score."""
    expected = _TEXT_SHARE * base * (lift - 1)
    return np.asarray(expected / (1 + expected / _CEILING))


def _seem_discontinued(item_filter: ItemFilter) -> np.ndarray:
    """Flags the items that nobody has taken for long, unless the catalog says which are available."""
    data = item_filter.data
    if "available" in data.catalog.columns:
        return np.zeros(data.n_items, bool)
    idle = max(data.stats.span * _IDLE_SHARE, _IDLE_TIME)
    return np.asarray(data.has_events & (item_filter.last_event < data.stats.now - idle))


def _alike(search: TextSearch, items: np.ndarray, among: np.ndarray) -> Scores:
    """The flagged items whose text is like that of each of these, with scores of 0."""
    alike = search.nearest(items, _CANDIDATES, among)
    found = Scores(*Candidates.of(alike.items), np.zeros(alike.items.size))
    return found.select(likeness(alike.cosines).ravel() >= _LEAST_LIKENESS)


def _keys(scores: Scores) -> np.ndarray:
    """One number for each entry's row and item."""
    rows = np.arange(len(scores.indptr) - 1).repeat(np.diff(scores.indptr))
    return np.asarray(rows << 32 | scores.items)

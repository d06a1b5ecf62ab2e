"""The one place that makes lists, and so keeps every promise about them."""

from collections.abc import Callable
from typing import NamedTuple, TypeGuard

import numpy as np

from lately.errors import InputError
from lately.events.histories import Histories
from lately.kernels.lists import NO_ITEMS, Barred, Rules, make_lists
from lately.kernels.threads import run_blocks
from lately.kernels.top import best_first
from lately.model.queries import Queries
from lately.model.scorer import Scorer, Scores, Shortlister

MAX_ROWS = 2_000_000_000
FILLED = "trending"
PINNED = "pinned"

_SHORT_LIST = 200
"""A shortlist pays for lists of up to this length."""
SMALLEST_BLOCK = 16
"""So many lists are always made in one go, without starting threads."""
_LARGEST_BLOCK = 256
_SCORES_A_BLOCK = 1 << 21
_SHORTLIST_ROW = 1 << 14  # scores a query
_BLOCKS_A_BATCH = 8


class Places(NamedTuple):
    """The places of lists that hold an item, one list after the other."""

    query: np.ndarray
    rank: np.ndarray
    item: np.ndarray
    score: np.ndarray


class Lists(NamedTuple):
    """A row a query. A filled or pinned place has the score NaN; past a list's end the item is -1."""

    items: np.ndarray
    scores: np.ndarray
    source: str = ""
    """Of the places that have a score."""
    pinned: np.ndarray = NO_ITEMS
    offset: int = 0
    """The places that were skipped before the first."""

    def flat(self) -> Places:
        queries, places = np.nonzero(self.items >= 0)
        ranks = places + (self.offset + 1)
        return Places(queries, ranks, self.items[queries, places], self.scores[queries, places])

    @property
    def source_names(self) -> tuple[str, str, str]:
        return self.source, FILLED, PINNED

    def sources(self, places: Places) -> np.ndarray:
        """Which of `source_names` each place has."""
        sources: np.ndarray = np.isnan(places.score).astype(np.uint8)
        if len(self.pinned):
            sources[np.isin(places.item, self.pinned)] = self.source_names.index(PINNED, 1)
        return sources


class Block(NamedTuple):
    """What lists are made from, for some of the queries."""

    scores: Scores
    scored: np.ndarray
    """Whether to use each query's scores. Else its list is all fill."""
    had: Histories | None = None
    """Left out with all of their groups, unless they are pinned."""
    never: Histories | None = None
    """Left out even if they are pinned."""


def block_size(n_queries: int, n_scores: int = 1) -> int:
    """Small enough for `n_scores` scores a query, and to give every thread several blocks."""
    return max(SMALLEST_BLOCK, min(_LARGEST_BLOCK, _SCORES_A_BLOCK // n_scores, n_queries // _BLOCKS_A_BATCH))


def user_lists(
    scorer: Scorer, queries: Queries, n: int, rules: Rules, exclude: Histories | None, *, repeats: bool
) -> Lists:
    hint = rules.eligible
    if not getattr(scorer, "scores_new_items", False) and queries.data.has_new_items:
        rules = rules._replace(scorable=queries.data.has_events)
        hint = hint & rules.scorable
    lister = _Lister(scorer, rules, hint, repeats)
    is_short = isinstance(n, int | np.integer) and int(n) + rules.offset <= _SHORT_LIST
    if is_short and _has_shortlist(scorer):
        return lister.shortlisted(scorer.for_batch(hint), queries, n, exclude)
    return lister.in_full(queries, n, exclude)


def _has_shortlist(scorer: Scorer) -> TypeGuard[Shortlister]:
    """`isinstance` with a protocol would cost a tenth of a list."""
    return hasattr(scorer, "for_batch")


class _Lister(NamedTuple):
    scorer: Scorer
    rules: Rules
    hint: np.ndarray
    """Flags the items whose scores are of use."""
    repeats: bool

    def in_full(self, queries: Queries, n: int, exclude: Histories | None) -> Lists:
        def block(start: int, stop: int) -> Block:
            part = queries.between(start, stop)
            return self._block(part, self.scorer.score(part, self.hint))

        n_scores = 1 if getattr(self.scorer, "sparse", False) else None
        return rank(
            len(queries), n, self.rules, block, exclude, n_scores, logarithmic=is_logarithmic(self.scorer)
        )

    def shortlisted(
        self,
        score: Callable[[Queries], tuple[Scores, np.ndarray]],
        queries: Queries,
        n: int,
        exclude: Histories | None,
    ) -> Lists:
        """The same lists. One that an item outside the shortlist could have entered is made again in full."""
        ceilings = np.empty(len(queries))

        def block(start: int, stop: int) -> Block:
            part = queries.between(start, stop)
            scores, ceiling = score(part)
            if len(self.rules.boost):
                ceiling = boosted(ceiling, self.rules.boost.max(), is_logarithmic(self.scorer))
            ceilings[start:stop] = np.where(part.scored, ceiling, -np.inf)
            return self._block(part, scores)

        logarithmic = is_logarithmic(self.scorer)
        lists = rank(len(queries), n, self.rules, block, exclude, _SHORTLIST_ROW, logarithmic=logarithmic)
        unsure = np.flatnonzero(np.fmax(lists.scores[:, -1], -np.inf) < ceilings)  # a filled place is lowest
        if len(unsure):
            redone = self.in_full(queries.take(unsure), n, exclude and exclude.take(unsure))
            lists.items[unsure] = redone.items
            lists.scores[unsure] = redone.scores
        return lists

    def _block(self, queries: Queries, scores: Scores) -> Block:
        return Block(scores, queries.scored, None if self.repeats else queries.log, queries.dislikes)


def rank(
    n_queries: int,
    n: int,
    rules: Rules,
    block: Callable[[int, int], Block],
    exclude: Histories | None,
    n_scores: int | None = None,
    *,
    logarithmic: bool = False,
) -> Lists:
    """Lists of `n` under the rules, where `block(start, stop)` scores those queries.

    `n_scores` is how many scores to expect of a query, if not one for every item.
    """
    if not isinstance(n, int | np.integer) or n < 1:
        raise InputError(f"The length of a list, {n!r}, must be a whole number from 1.", field="n")
    n_items = len(rules.eligible)
    skipped = min(rules.offset, n_items)
    length = max(min(skipped + int(n), n_items), skipped + 1)
    if (length - skipped) * n_queries > MAX_ROWS:
        raise InputError(
            f"That is more than {MAX_ROWS:,} rows. Ask for shorter lists, or for fewer at a time.", field="n"
        )
    if n_queries > 1:  # one pass spares every list from skipping them
        rules = rules._replace(fill=rules.fill[rules.eligible[rules.fill]])

    def make(start: int, stop: int) -> tuple[np.ndarray, np.ndarray]:
        scores, scored, had, never = block(start, stop)
        if len(rules.boost):
            scores = _boosted_scores(scores, stop - start, rules.boost, logarithmic)
        if exclude is not None:
            excluded = exclude.between(start, stop)
            never = excluded if never is None else never.plus(excluded)
        sparse_rows = scores.indptr, scores.items, scores.values
        barred = Barred.of(stop - start, _items_of(had), _items_of(never))
        items, values = make_lists(sparse_rows, scores.shared, scored, barred, rules, length)
        return (items[:, skipped:].copy(), values[:, skipped:].copy()) if skipped else (items, values)

    if n_queries == 1:
        return Lists(*make(0, 1), pinned=rules.pins, offset=rules.offset)
    parts = run_blocks(make, n_queries, block_size(n_queries, n_scores or n_items), "Making lists")
    items, values = map(np.concatenate, zip(*parts, strict=True))
    return Lists(items, values, pinned=rules.pins, offset=rules.offset)


def is_logarithmic(scorer: Scorer) -> bool:
    return getattr(scorer, "logarithmic", False)


def boosted(scores: np.ndarray, factors: np.ndarray, logarithmic: bool) -> np.ndarray:
    """A factor above 1 raises any score: log odds by its logarithm, and one below 0 by dividing it."""
    if logarithmic:
        return np.asarray(scores + np.log(factors))
    return np.asarray(np.where(scores < 0, scores / factors, scores * factors))


def _items_of(histories: Histories | None) -> tuple[np.ndarray, np.ndarray] | None:
    return None if histories is None else (histories.indptr, histories.items)


def _boosted_scores(scores: Scores, n_queries: int, factors: np.ndarray, logarithmic: bool) -> Scores:
    values = boosted(scores.values, factors[scores.items], logarithmic)
    if not scores.shared or n_queries == 1:  # one query's row need not be in order
        return scores._replace(values=values, shared=False)
    order = best_first(values, scores.items)
    return scores._replace(items=scores.items[order], values=values[order])

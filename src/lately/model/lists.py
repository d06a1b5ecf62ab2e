"""The one place that makes lists, and so keeps every promise about them."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from lately.errors import InputError
from lately.events.histories import Histories
from lately.kernels.lists import Rules, make_lists
from lately.kernels.threads import run_blocks
from lately.model.queries import Queries
from lately.model.scorer import Scorer, Scores, Shortlister

MAX_ROWS = 2_000_000_000
NOTHING = np.empty(0, np.int32)
_MANY, _SHORT = 256, 200  # a shortlist pays from this many lists, of up to this length


class Lists(NamedTuple):
    """A row a query. A filled place has the score NaN; past a list's end the item is -1."""

    items: np.ndarray
    scores: np.ndarray

    def flat(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """The query, rank, item and score of each place in use."""
        queries, places = np.nonzero(self.items >= 0)
        return queries, places + 1, self.items[queries, places], self.scores[queries, places]


def block_size(n_queries: int, row: int = 1) -> int:
    """Small enough for `row` scores a query, and to give every thread several blocks."""
    return max(8, min(256, (1 << 21) // row, n_queries // 8))


def user_lists(
    scorer: Scorer, queries: Queries, n: int, rules: Rules, exclude: Histories | None, *, repeats: bool
) -> Lists:
    if len(queries) >= _MANY and n in range(_SHORT + 1) and isinstance(scorer, Shortlister):
        return _shortlisted(scorer, queries, n, rules, exclude, repeats)
    return _in_full(scorer, queries, n, rules, exclude, repeats)


def _in_full(
    scorer: Scorer, queries: Queries, n: int, rules: Rules, exclude: Histories | None, repeats: bool
) -> Lists:
    def block(start: int, stop: int) -> tuple[Scores, np.ndarray, Histories | None]:
        part = queries.between(start, stop)
        return scorer.score(part, rules.eligible), part.log.sizes > 0, None if repeats else part.log

    return rank(len(queries), n, rules, block, exclude, 1 if getattr(scorer, "sparse", False) else None)


def _shortlisted(
    scorer: Shortlister, queries: Queries, n: int, rules: Rules, exclude: Histories | None, repeats: bool
) -> Lists:
    """The same lists. One that an item outside the shortlist could have entered is made again in full."""
    score, ceilings = scorer.for_batch(rules.eligible), np.empty(len(queries))

    def block(start: int, stop: int) -> tuple[Scores, np.ndarray, Histories | None]:
        part = queries.between(start, stop)
        (scores, above), scored = score(part), part.log.sizes > 0
        ceilings[start:stop] = np.where(scored, above, -np.inf)
        return scores, scored, None if repeats else part.log

    lists = rank(len(queries), n, rules, block, exclude, 1)
    if len(unsure := np.flatnonzero(np.nan_to_num(lists.scores[:, -1], nan=-np.inf) < ceilings)):
        again = _in_full(scorer, queries.take(unsure), n, rules, exclude and exclude.take(unsure), repeats)
        lists.items[unsure], lists.scores[unsure] = again
    return lists


def rank(
    n_queries: int,
    n: int,
    rules: Rules,
    block: Callable[[int, int], tuple[Scores, np.ndarray, Histories | None]],
    exclude: Histories | None,
    row: int | None = None,
) -> Lists:
    """`block(start, stop)` gives those queries' scores, whether to use each one's, and its barred items.

    `row` is how many scores to expect of a query, if not one for every item.
    """
    if not isinstance(n, (int, np.integer)) or n < 1:
        raise InputError(f"The length of a list, {n!r}, must be a whole number from 1.")
    n = min(int(n), len(rules.eligible))
    if n * n_queries > MAX_ROWS:
        raise InputError(
            f"That is more than {MAX_ROWS:,} rows. Ask for shorter lists, or for fewer at a time."
        )

    def make(start: int, stop: int) -> tuple[np.ndarray, np.ndarray]:
        scores, scored, barred = block(start, stop)
        if exclude is not None:
            excluded = exclude.between(start, stop)
            barred = excluded if barred is None else barred.plus(excluded)
        if barred is None:
            barred = Histories(np.zeros(stop - start + 1, np.int64), NOTHING, NOTHING)
        return make_lists(scores[:3], scores.shared, scored, (barred.indptr, barred.items), rules, n)

    if n_queries == 1:
        return Lists(*make(0, 1))
    size = block_size(n_queries, row or len(rules.eligible))
    return Lists(*map(np.concatenate, zip(*run_blocks(make, n_queries, size, "Making lists"), strict=True)))

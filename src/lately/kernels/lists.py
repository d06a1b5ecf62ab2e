"""From scores to lists: the best eligible items, then the fill."""

from typing import NamedTuple

import numpy as np

from lately.kernels.jit import inlined, kernel
from lately.kernels.top import EMPTY, key_of, replace_worst, row_of, sort_heap


class Rules(NamedTuple):
    eligible: np.ndarray  # a flag an item
    fill: np.ndarray  # the items in the order that fills a list
    category_indptr: np.ndarray  # each item's entries in `categories`; only read with a cap
    categories: np.ndarray
    n_categories: int
    cap: int  # the most items of one category in a list, or 0


def make_lists(
    scores: tuple[np.ndarray, np.ndarray, np.ndarray],
    shared: bool,
    scored: np.ndarray,
    barred: tuple[np.ndarray, np.ndarray],
    rules: Rules,
    n: int,
) -> tuple[np.ndarray, np.ndarray]:
    """`n` items and scores a query. A filled place has the score NaN, and an empty one the item -1.

    With `shared`, `scores` is one sorted row for all. A query that is not `scored` gets only the fill.
    """
    items, values = np.empty((len(scored), n), np.int32), np.empty((len(scored), n))
    _make_lists(scores, shared, scored, barred, rules, rules.eligible.copy(), items, values)
    return items, values


@kernel
def _make_lists(
    scores: tuple[np.ndarray, np.ndarray, np.ndarray],
    shared: bool,
    scored: np.ndarray,
    barred: tuple[np.ndarray, np.ndarray],
    rules: Rules,
    free: np.ndarray,
    items: np.ndarray,
    values: np.ndarray,
) -> None:
    indptr, candidates, worth = scores
    n = items.shape[1]
    keys, best, taken = np.empty(n, np.int64), np.empty(n), np.empty(rules.n_categories, np.int64)
    for query in range(len(items)):
        own = barred[1][barred[0][query] : barred[0][query + 1]]
        for item in own:
            free[item] = False
        for category in range(len(taken)):
            taken[category] = 0
        size, row = 0, 0 if shared else query
        start, stop = indptr[row], indptr[row + scored[query]]
        while size < n and start < stop:  # a cap can reject some of the best; then choose among the rest
            end = start + 8 * n if shared and start + 8 * n < stop else stop
            _select(candidates[start:end], worth[start:end], free, rules, taken, keys, best)
            for at in range(n):
                if size < n and keys[at] != EMPTY and _admit(rules, taken, row_of(keys[at])):
                    items[query, size], values[query, size] = row_of(keys[at]), best[at]
                    free[items[query, size]] = False
                    size += 1
            if keys[-1] == EMPTY:
                start = end
        for item in rules.fill:
            if size == n:
                break
            if free[item] and _admit(rules, taken, item):
                items[query, size], values[query, size] = item, np.nan
                size += 1
        for at in range(n):
            if at < size:
                free[items[query, at]] = True
            else:
                items[query, at], values[query, at] = -1, np.nan
        for item in own:
            free[item] = rules.eligible[item]


@inlined
def _select(
    items: np.ndarray,
    values: np.ndarray,
    free: np.ndarray,
    rules: Rules,
    taken: np.ndarray,
    keys: np.ndarray,
    best: np.ndarray,
) -> None:
    for at in range(len(keys)):
        keys[at] = EMPTY
    floor = -np.inf  # below the heap's worst, even when rounded to float32; NaN does not reach it
    for at in range(len(items)):
        if values[at] >= floor and free[items[at]] and _fits(rules, taken, items[at]):
            key = key_of(values[at], items[at])
            if key > keys[0]:
                replace_worst(keys, best, len(keys), key, values[at])
                if keys[0] != EMPTY:
                    floor = best[0] - 1e-6 * abs(best[0]) - 1e-37
    sort_heap(keys, best)


@inlined
def _fits(rules: Rules, taken: np.ndarray, item: int) -> bool:
    """Whether none of the item's categories is full."""
    if rules.cap:
        for at in range(rules.category_indptr[item], rules.category_indptr[item + 1]):
            if taken[rules.categories[at]] >= rules.cap:
                return False
    return True


@inlined
def _admit(rules: Rules, taken: np.ndarray, item: int) -> bool:
    """Count the item in each of its categories, if it fits."""
    fits = _fits(rules, taken, item)
    if rules.cap and fits:
        for at in range(rules.category_indptr[item], rules.category_indptr[item + 1]):
            taken[rules.categories[at]] += 1
    return fits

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
    shape = len(scored), n
    items, values = np.full(shape, -1, np.int32), np.full(shape, np.nan)
    room = max(n, int(np.diff(scores[0]).max(initial=0)) if rules.cap else 1)
    heap = np.empty(room, np.int64), np.empty(room)
    _make_lists(
        scores,
        shared,
        scored,
        barred,
        rules,
        rules.eligible.copy(),
        np.empty(rules.n_categories, np.int64),
        heap,
        items,
        values,
    )
    return items, values


@kernel
def _make_lists(
    scores: tuple[np.ndarray, np.ndarray, np.ndarray],
    shared: bool,
    scored: np.ndarray,
    barred: tuple[np.ndarray, np.ndarray],
    rules: Rules,
    free: np.ndarray,
    taken: np.ndarray,
    heap: tuple[np.ndarray, np.ndarray],
    items: np.ndarray,
    values: np.ndarray,
) -> None:
    n = items.shape[1]
    for query in range(len(items)):
        own = barred[1][barred[0][query] : barred[0][query + 1]]
        for item in own:
            free[item] = False
        depth = n
        while True:  # a cap can reject any number of the best, so look deeper until the list is full
            keys, best = heap[0][:depth], heap[1][:depth]
            start, stop = (0, depth + len(own)) if shared else (scores[0][query], scores[0][query + 1])
            stop = stop if scored[query] else start
            _select(scores[1][start:stop], scores[2][start:stop], free, keys, best)
            taken[:] = 0
            size = 0
            for at in range(depth):
                if size < n and keys[at] != EMPTY and _admit(rules, taken, row_of(keys[at])):
                    items[query, size], values[query, size] = row_of(keys[at]), best[at]
                    size += 1
            if size == n or depth == len(heap[0]) or keys[-1] == EMPTY:
                break
            depth = min(8 * depth, len(heap[0]))
        for item in items[query, :size]:
            free[item] = False
        for item in rules.fill:
            if size == n:
                break
            if free[item] and _admit(rules, taken, item):
                items[query, size] = item
                size += 1
        for item in items[query, :size]:
            free[item] = True
        for item in own:
            free[item] = rules.eligible[item]


@inlined
def _select(
    items: np.ndarray, values: np.ndarray, free: np.ndarray, keys: np.ndarray, best: np.ndarray
) -> None:
    for at in range(len(keys)):
        keys[at] = EMPTY
    for at in range(len(items)):
        key = key_of(values[at], items[at])
        if key > keys[0] and free[items[at]] and values[at] == values[at]:
            replace_worst(keys, best, len(keys), key, values[at])
    sort_heap(keys, best)


@inlined
def _admit(rules: Rules, taken: np.ndarray, item: int) -> bool:
    """Count the item in each of its categories, unless one of them is full."""
    if rules.cap == 0:
        return True
    categories = rules.categories[rules.category_indptr[item] : rules.category_indptr[item + 1]]
    for category in categories:
        if taken[category] >= rules.cap:
            return False
    for category in categories:
        taken[category] += 1
    return True

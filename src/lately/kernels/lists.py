"""From scores to lists: the pinned items, then the best eligible ones, then the fill."""

from typing import NamedTuple

import numpy as np

from lately.kernels.jit import inlined, kernel
from lately.kernels.machine import lowest_bit
from lately.kernels.top import EMPTY, key_of, replace_worst, row_of, sort_heap
from lately.kernels.vectors import load, zeros_for

NO_ITEMS = np.empty(0, np.int32)
_NO_FACTORS = np.empty(0)
_NO_FLAGS = np.empty(0, bool)
_NO_POINTERS = np.zeros(1, np.int64)
_LANES = 16  # scores that are compared at once
_WINDOW = 8
"""Of a row that is sorted best first, so many times a list's length is looked through at a time."""


class Rules(NamedTuple):
    """An empty array stands for a rule that does not apply."""

    eligible: np.ndarray  # a flag an item
    fill: np.ndarray  # the items in the order that fills a list
    scorable: np.ndarray  # flags the items whose scores count; any other can only fill
    pins: np.ndarray  # the items that come first, eligible or not
    groups: np.ndarray  # for each item, one item that stands for its group
    category_indptr: np.ndarray  # each item's entries in `categories`
    categories: np.ndarray
    n_categories: int
    cap: int  # the most items of one category in a list, or 0
    boost: np.ndarray  # a factor an item, which the caller applies to the scores
    offset: int  # the places that the caller drops from the start

    @classmethod
    def plain(cls, eligible: np.ndarray, fill: np.ndarray) -> "Rules":
        return cls(
            eligible,
            fill,
            scorable=_NO_FLAGS,
            pins=NO_ITEMS,
            groups=NO_ITEMS,
            category_indptr=_NO_POINTERS,
            categories=NO_ITEMS,
            n_categories=0,
            cap=0,
            boost=_NO_FACTORS,
            offset=0,
        )


class Barred(NamedTuple):
    """Two sparse rows of items a query."""

    had_indptr: np.ndarray
    had: np.ndarray  # left out with all of their groups, unless they are pinned
    never_indptr: np.ndarray
    never: np.ndarray  # left out even if they are pinned

    @classmethod
    def of(
        cls,
        n_queries: int,
        had: tuple[np.ndarray, np.ndarray] | None,
        never: tuple[np.ndarray, np.ndarray] | None,
    ) -> "Barred":
        nothing = np.zeros(n_queries + 1, np.int64), NO_ITEMS
        return cls(*(had or nothing), *(never or nothing))


class _Room(NamedTuple):
    """What the list that is being made can still take."""

    items: np.ndarray  # a flag an item
    groups: np.ndarray  # a flag for each item that stands for a group
    taken: np.ndarray  # the list's items in each category


def make_lists(
    scores: tuple[np.ndarray, np.ndarray, np.ndarray],
    shared: bool,
    scored: np.ndarray,
    barred: Barred,
    rules: Rules,
    n: int,
) -> tuple[np.ndarray, np.ndarray]:
    """`n` items and scores a query. A filled or pinned place has the score NaN, an empty one the item -1.

    With `shared`, `scores` is one sorted row for all. A query that is not `scored` gets only the fill.
    """
    items = np.empty((len(scored), n), np.int32)
    values = np.empty((len(scored), n))
    _make_lists(*scores, shared, scored, barred, rules, rules.eligible.copy(), items, values)
    return items, values


@kernel
def _make_lists(
    indptr: np.ndarray,
    candidates: np.ndarray,
    scores: np.ndarray,
    shared: bool,
    scored: np.ndarray,
    barred: Barred,
    rules: Rules,
    free: np.ndarray,
    items: np.ndarray,
    values: np.ndarray,
) -> None:
    n = items.shape[1]
    keys = np.empty(n, np.int64)
    best = np.empty(n)
    room = _Room(free, np.empty(len(rules.groups), np.bool_), np.empty(rules.n_categories, np.int64))
    for group in range(len(room.groups)):
        room.groups[group] = True
    for query in range(len(items)):
        had = barred.had[barred.had_indptr[query] : barred.had_indptr[query + 1]]
        never = barred.never[barred.never_indptr[query] : barred.never_indptr[query + 1]]
        listed = items[query]
        for at in range(n):
            listed[at] = -1
            values[query, at] = np.nan
        for category in range(len(room.taken)):
            room.taken[category] = 0

        for item in rules.pins:
            free[item] = True
        for item in never:
            free[item] = False
        size = 0
        for item in rules.pins:
            if size < n and free[item]:
                size = _append(rules, room, listed, size, item)
        for item in had:
            _close(rules, room, item)

        row = 0 if shared else query
        start = indptr[row]
        stop = indptr[row + 1] if scored[query] else start
        while size < n and start < stop:  # taking one can bar others of the best; then choose among the rest
            end = start + _WINDOW * n if shared and start + _WINDOW * n < stop else stop
            _select(candidates[start:end], scores[start:end], rules, room, keys, best)
            for at in range(n):
                if size < n and keys[at] != EMPTY and _fits(rules, room, row_of(keys[at])):
                    values[query, size] = best[at]
                    size = _append(rules, room, listed, size, row_of(keys[at]))
            if keys[-1] == EMPTY:
                start = end

        for item in rules.fill:
            if size == n:
                break
            if _fits(rules, room, item):
                size = _append(rules, room, listed, size, item)

        _reopen(rules, room, listed[:size])
        _reopen(rules, room, had)
        _reopen(rules, room, never)
        _reopen(rules, room, rules.pins)


@inlined
def _select(
    items: np.ndarray, values: np.ndarray, rules: Rules, room: _Room, keys: np.ndarray, best: np.ndarray
) -> None:
    """Put the best items that fit into `keys`, and their scores into `best`, in order."""
    for at in range(len(keys)):
        keys[at] = EMPTY
    all_scorable = len(rules.scorable) == 0
    floor = -np.inf  # below the heap's worst, even when rounded to float32; NaN does not reach it
    at = _next_at_least(values, 0, floor)
    while at < len(items):
        if _fits(rules, room, items[at]) and (all_scorable or rules.scorable[items[at]]):
            key = key_of(values[at], items[at])
            if key > keys[0]:
                replace_worst(keys, best, len(keys), key, values[at])
                if keys[0] != EMPTY:
                    floor = best[0] - 1e-6 * abs(best[0]) - 1e-37
        at = _next_at_least(values, at + 1, floor)
    sort_heap(keys, best)


@inlined
def _next_at_least(values: np.ndarray, start: int, floor: float) -> int:
    """The first place from `start` whose value reaches the floor, or else the end."""
    lanes = zeros_for(values, _LANES)
    while start + _LANES <= len(values):
        reaching = load(values, start, lanes) >= floor
        if reaching:
            return start + int(lowest_bit(reaching))
        start += _LANES
    while start < len(values) and not values[start] >= floor:
        start += 1
    return start


@inlined
def _fits(rules: Rules, room: _Room, item: int) -> bool:
    """Whether the item is free, its group is too, and none of its categories is full."""
    if not room.items[item] or (len(rules.groups) and not room.groups[rules.groups[item]]):
        return False
    if rules.cap:
        for at in range(rules.category_indptr[item], rules.category_indptr[item + 1]):
            if room.taken[rules.categories[at]] >= rules.cap:
                return False
    return True


@inlined
def _append(rules: Rules, room: _Room, listed: np.ndarray, size: int, item: int) -> int:
    """Add an item to a list of `size`, and give the new size."""
    listed[size] = item
    _close(rules, room, item)
    if rules.cap:
        for at in range(rules.category_indptr[item], rules.category_indptr[item + 1]):
            room.taken[rules.categories[at]] += 1
    return size + 1


@inlined
def _close(rules: Rules, room: _Room, item: int) -> None:
    room.items[item] = False
    if len(rules.groups):
        room.groups[rules.groups[item]] = False


@inlined
def _reopen(rules: Rules, room: _Room, items: np.ndarray) -> None:
    for item in items:
        room.items[item] = rules.eligible[item]
        if len(rules.groups):
            room.groups[rules.groups[item]] = True

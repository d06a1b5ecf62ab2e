"""The sum of all the parts of `auto`'s scores."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from lately.kernels.jit import inlined, kernel
from lately.kernels.machine import prefetch, signed, unsigned


class Group(IntEnum):
    """Families of one kind. The blend keeps the sum of each group apart until it joins them."""

    LINKS = 0
    NEIGHBORS = 1
    TASTE = 2
    TEXT = 3


_N_GROUPS = len(Group)


class Listing(NamedTuple):
    """The items that every query's row starts with. Those that only its signals reach follow them."""

    items: np.ndarray  # int32
    base: np.ndarray  # float32, contexts × these items: the sum of the signals that all users share
    base_of_all: np.ndarray  # float32, all items × contexts


class Parts(NamedTuple):
    """What the families of personal signals add to a batch's scores. Each adds to the sum of one group."""

    dense_groups: np.ndarray
    dense: np.ndarray  # float32, these groups × queries × the first listed items; both may be padded
    sparse_groups: np.ndarray  # of each sparse family
    indptr: np.ndarray  # int64, these families × (queries + 1)
    items: np.ndarray  # int32
    values: np.ndarray  # float32


class SparseRows(NamedTuple):
    indptr: np.ndarray  # int64
    items: np.ndarray  # int32
    values: np.ndarray  # float64


@kernel
def finish_rows(
    listing: Listing, parts: Parts, contexts: np.ndarray, marks: np.ndarray, out: SparseRows
) -> None:
    """Write each query's scores. An item gets the same bits whether it is listed or only reached.

    `marks` is all 0, and stays so. Meanwhile it holds each item's place in the row, plus 1.
    """
    n_listed = len(listing.items)
    most_reached = 0
    for query in range(len(contexts)):
        most_reached = max(most_reached, _n_entries(parts, query))
    base = np.empty(n_listed + most_reached, np.float32)
    sums = np.empty((_N_GROUPS, len(base)), np.float32)
    for group in range(len(sums)):
        _clear(sums[group])
    for place in range(n_listed):
        marks[unsigned(listing.items[place])] = place + 1

    for query in range(len(contexts)):
        items = out.items[out.indptr[query] :]
        for place in range(n_listed):
            items[place] = listing.items[place]
        for at, group in enumerate(parts.dense_groups):
            for place in range(min(parts.dense.shape[2], n_listed)):
                sums[group, place] = parts.dense[at, query, place]
        size = n_listed
        for at, group in enumerate(parts.sparse_groups):
            entries = slice(parts.indptr[at, query], parts.indptr[at, query + 1])
            size = _add_sparse(parts.items[entries], parts.values[entries], marks, sums[group], items, size)
        for item in items[n_listed:size]:
            marks[unsigned(item)] = 0
            prefetch(listing.base_of_all, item * contexts.shape[1])

        _fill_base(listing, items[n_listed:size], contexts[query], base)
        out.indptr[query + 1] = out.indptr[query] + size
        _join(base, sums, out.values[out.indptr[query] : out.indptr[query + 1]])
        for group in range(len(sums)):
            _clear(sums[group, :size])

    for item in listing.items:
        marks[unsigned(item)] = 0


@inlined
def _n_entries(parts: Parts, query: int) -> int:
    total = 0
    for family in range(len(parts.indptr)):
        total += parts.indptr[family, query + 1] - parts.indptr[family, query]
    return total


@inlined
def _clear(row: np.ndarray) -> None:
    for place in range(len(row)):
        row[place] = 0


@inlined
def _add_sparse(
    items: np.ndarray, values: np.ndarray, marks: np.ndarray, sums: np.ndarray, row: np.ndarray, size: int
) -> int:
    """Add each value at its item's place. An item without one joins the row. Return the row's new size."""
    for entry in range(len(items)):
        item = unsigned(items[entry])
        # Every item is written down as new, and only a new one kept: a branch would be mispredicted.
        mark = signed(marks[item])
        is_new = (mark - 1) >> 63  # all bits, or none
        row[unsigned(size)] = item
        size -= is_new
        mark |= size & is_new
        marks[item] = mark
        sums[unsigned(mark - 1)] += values[entry]
    return size


@inlined
def _fill_base(listing: Listing, reached: np.ndarray, amounts: np.ndarray, out: np.ndarray) -> None:
    """The base of the listed items and then of the reached ones, under so much of each context."""
    n_listed = len(listing.items)
    _clear(out[: n_listed + len(reached)])
    for context, amount in enumerate(amounts):
        for place in range(n_listed):
            out[place] += amount * listing.base[context, place]
        for at in range(len(reached)):
            out[unsigned(n_listed + at)] += amount * listing.base_of_all[unsigned(reached[at]), context]


@inlined
def _join(base: np.ndarray, sums: np.ndarray, scores: np.ndarray) -> None:
    """One query's scores, from its base and its sums, which are groups × places."""
    for place in range(len(scores)):
        personal = sums[0, place] + sums[1, place] + sums[2, place] + sums[3, place]
        scores[place] = base[place] + personal

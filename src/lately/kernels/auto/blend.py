"""The sum of all the parts of `auto`'s scores."""

from typing import NamedTuple

import numpy as np

from lately.kernels.jit import inlined, lean_kernel
from lately.kernels.machine import prefetch, signed, unsigned
from lately.kernels.vectors import fma, load, sum_lanes, zeros_for

_LANES = 8


class SparseRows(NamedTuple):
    indptr: np.ndarray  # int64
    items: np.ndarray  # int32
    values: np.ndarray


def padded(by_context: np.ndarray) -> np.ndarray:
    """With zeros after the columns, as `finish_rows` needs them."""
    n_rows, n_contexts = by_context.shape
    wider = np.zeros((n_rows, n_contexts + -n_contexts % _LANES), np.float32)
    wider[:, :n_contexts] = by_context
    return wider


@lean_kernel
def finish_rows(
    listed: np.ndarray,
    dense: np.ndarray,
    sparse: SparseRows,
    also: np.ndarray,
    base: np.ndarray,
    contexts: np.ndarray,
    marks: np.ndarray,
    sums: np.ndarray,
    out: SparseRows,
) -> None:
    """Write each query's scores: of the listed items, then of others in its sparse rows or in `also`.

    `dense` is queries × listed items, and includes their base. The others' comes from `base`, which is
    items × contexts; it and `contexts` are `padded`. The pointers of `sparse` are families × (queries + 1).

    `marks` and `sums` are all 0, and stay so. Meanwhile an item's mark is its place in the row, plus 1.
    """
    for place, item in enumerate(listed):
        marks[unsigned(item)] = place + 1
    for query in range(len(contexts)):
        items = out.items[out.indptr[query] :]
        scores = out.values[out.indptr[query] :]
        size = len(listed)
        for indptr in sparse.indptr:
            entries = slice(indptr[query], indptr[query + 1])
            size = _add_sparse(sparse.items[entries], sparse.values[entries], marks, sums, items, size)
        for item in also:
            _, size = _place_of(item, marks, items, size)
        out.indptr[query + 1] = out.indptr[query] + size

        others = items[len(listed) : size]
        for item in others:
            marks[unsigned(item)] = 0
            prefetch(base, item * base.shape[1])
        for place in range(len(listed)):
            items[place] = listed[place]
        for place in range(len(listed)):
            scores[place] = dense[query, place] + sums[place]
            sums[place] = 0
        _score_others(others, base, contexts[query], sums[len(listed) :], scores[len(listed) :])
    for item in listed:
        marks[unsigned(item)] = 0


@inlined
def _add_sparse(
    items: np.ndarray, values: np.ndarray, marks: np.ndarray, sums: np.ndarray, row: np.ndarray, size: int
) -> int:
    """Add each value at its item's place, and return the row's new size."""
    for entry in range(len(items)):
        place, size = _place_of(items[entry], marks, row, size)
        sums[unsigned(place)] += values[entry]
    return size


@inlined
def _place_of(item: int, marks: np.ndarray, row: np.ndarray, size: int) -> tuple[int, int]:
    """The item's place in the row, which it joins if it has none, and the row's new size."""
    # Every item is written down as new, and only a new one kept: a branch would be mispredicted.
    mark = signed(marks[unsigned(item)])
    is_new = (mark - 1) >> 63  # all bits, or none
    row[unsigned(size)] = item
    size -= is_new
    mark |= size & is_new
    marks[unsigned(item)] = mark
    return mark - 1, size


@inlined
def _score_others(
    items: np.ndarray, base: np.ndarray, contexts: np.ndarray, sums: np.ndarray, scores: np.ndarray
) -> None:
    """Add the base to the sums of items that are not listed, and clear those."""
    for place in range(len(items)):
        item = signed(items[place])
        total = zeros_for(base, _LANES)
        for at in range(0, len(contexts), _LANES):
            total = fma(load(base, item * len(contexts) + at, total), load(contexts, at, total), total)
        scores[place] = sum_lanes(total) + sums[place]
        sums[place] = 0

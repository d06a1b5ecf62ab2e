"""The sum of all the parts of `auto`'s scores."""

from typing import NamedTuple

import numpy as np

from lately.kernels.jit import inlined, lean_kernel
from lately.kernels.machine import prefetch, signed, unsigned


class SparseRows(NamedTuple):
    indptr: np.ndarray  # int64
    items: np.ndarray  # int32
    values: np.ndarray


@lean_kernel
def finish_rows(
    listed: np.ndarray,
    dense: np.ndarray,
    sparse: SparseRows,
    base: np.ndarray,
    contexts: np.ndarray,
    marks: np.ndarray,
    sums: np.ndarray,
    out: SparseRows,
) -> None:
    """Write each query's scores: of the listed items, and then of the others that its sparse rows have.

    `dense` is queries × listed items, and includes their base. The others' comes from `base`, which is
    items × contexts. The pointers of `sparse` are families × (queries + 1).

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
        out.indptr[query + 1] = out.indptr[query] + size

        for item in items[len(listed) : size]:
            marks[unsigned(item)] = 0
            prefetch(base, item * base.shape[1])
        for place in range(len(listed)):
            items[place] = listed[place]
        for place in range(len(listed)):
            scores[place] = dense[query, place] + sums[place]
            sums[place] = 0
        for place in range(len(listed), size):
            total = sums[unsigned(place)]
            for context in range(base.shape[1]):
                total += contexts[query, context] * base[unsigned(items[unsigned(place)]), context]
            scores[unsigned(place)] = total
            sums[unsigned(place)] = 0
    for item in listed:
        marks[unsigned(item)] = 0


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

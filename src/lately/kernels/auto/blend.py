"""The sum of all the parts of `auto`'s scores."""

import numpy as np

from lately.kernels.auto.sums import Scratch, SparseRows, reach
from lately.kernels.jit import inlined, kernel
from lately.kernels.machine import unsigned


@kernel
def finish_rows(
    listed: np.ndarray,
    listed_base: np.ndarray,
    totals: np.ndarray,
    unlisted: SparseRows,
    base: np.ndarray,
    contexts: np.ndarray,
    scratch: Scratch,
    out: SparseRows,
) -> None:
    """Write each query's scores: of the listed items, then of the others that it reaches.

    A score is the personal signals' total plus the base in the query's context. `listed_base` is contexts ×
    listed items, and `base` is all items × contexts. `unlisted` has all queries' rows for one family after
    another. An item's terms are added in one order, listed or not, so it gets the same bits.
    """
    size = 0
    for query in range(len(contexts)):
        row = totals[query]
        for context, amount in enumerate(contexts[query]):
            for place in range(len(listed)):
                row[place] += amount * listed_base[context, place]
        for place in range(len(listed)):
            out.items[unsigned(size + place)] = listed[place]
        for place in range(len(listed)):
            out.values[unsigned(size + place)] = row[place]
        first_unlisted = size = size + len(listed)

        for part in range(query, len(unlisted.indptr) - 1, len(contexts)):
            for entry in range(unlisted.indptr[part], unlisted.indptr[part + 1]):
                item = unsigned(unlisted.items[unsigned(entry)])
                size = reach(item, scratch, out.items, size)
                scratch.sums[item] += unlisted.values[unsigned(entry)]
        for entry in range(first_unlisted, size):
            item = unsigned(out.items[unsigned(entry)])
            out.values[unsigned(entry)] = _plus_base(scratch.sums[item], base, item, contexts, query)
            scratch.sums[item] = 0
            scratch.marks[item] = 0
        out.indptr[query + 1] = size


@inlined
def _plus_base(
    total: np.float32, base: np.ndarray, item: int, contexts: np.ndarray, query: int
) -> np.float32:
    for context in range(base.shape[1]):
        total += contexts[query, context] * base[item, context]
    return total

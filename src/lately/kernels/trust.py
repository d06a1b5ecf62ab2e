"""The sums behind trust and capability: the second layer of neighbor selection."""

from typing import NamedTuple

import numpy as np

from lately.kernels.jit import kernel
from lately.kernels.machine import unsigned
from lately.kernels.rows import Rows


class Faded(NamedTuple):
    """The users' ratings, and what time has left of each."""

    indptr: np.ndarray
    items: np.ndarray
    ratings: np.ndarray
    windows: np.ndarray  # of each rating
    keep: np.ndarray  # for each window, the shares left of agreement, disagreement and validity
    validities: np.ndarray  # for each user, the sum over all their ratings


def trust_sums(table: Faded, n_items: int, queries: Rows, candidates: np.ndarray, scale: float) -> np.ndarray:
    """For each query and candidate: agreement, disagreement, the extra items' validity, and their number."""
    sums = np.zeros((4, *candidates.shape))
    room = np.zeros(n_items, np.uint8), np.empty(n_items), np.empty(n_items + 1, np.uint32)
    _trust_sums(table, queries, candidates, 1 / scale if scale else 0.0, *room, sums)
    return sums


@kernel
def _trust_sums(
    table: Faded,
    queries: Rows,
    candidates: np.ndarray,
    per_range: float,
    is_mine: np.ndarray,
    mine: np.ndarray,
    shared: np.ndarray,
    out: np.ndarray,
) -> None:
    indptr, items, ratings, windows, keep, validities = table
    query_indptr, query_items, query_ratings = queries
    for query in range(len(candidates)):
        for at in range(query_indptr[query], query_indptr[query + 1]):
            is_mine[query_items[at]], mine[query_items[at]] = 1, query_ratings[at]
        for rank in range(candidates.shape[1]):
            user, n_shared = candidates[query, rank], unsigned(0)
            if user < 0:
                break
            for at in range(unsigned(indptr[user]), unsigned(indptr[user + 1])):
                shared[n_shared] = at  # and overwritten if it is not: a branch here cannot be predicted
                n_shared += is_mine[np.uint32(items[at])]
            agreement = disagreement = validity = 0.0
            for at in shared[:n_shared]:
                gap, window = abs(ratings[at] - mine[np.uint32(items[at])]) * per_range, windows[at]
                agreement += (1 - gap) * keep[window, 0]
                disagreement += gap * keep[window, 1]
                validity += keep[window, 2]
            out[0, query, rank], out[1, query, rank] = agreement, disagreement
            out[2, query, rank] = validities[user] - validity
            out[3, query, rank] = indptr[user + 1] - indptr[user] - n_shared
        for at in range(query_indptr[query], query_indptr[query + 1]):
            is_mine[query_items[at]] = 0

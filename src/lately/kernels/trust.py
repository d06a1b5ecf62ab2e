"""The sums behind trust and capability: the second layer of neighbor selection."""

import numpy as np

from lately.kernels.jit import kernel


@kernel
def trust_sums(
    table: tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray],
    queries: tuple[np.ndarray, np.ndarray, np.ndarray],
    candidates: np.ndarray,
    keep: np.ndarray,
    per_range: float,
    mine: np.ndarray,
    out: np.ndarray,
) -> None:
    """Fill `out[:, query, rank]`: agreement, disagreement, the extra items' validity, and their number.

    `table` holds the users' pointers, items, ratings and windows. `keep[window]` holds the shares left of
    agreement, disagreement and validity. `mine` has a NaN for each item, and is left so.
    """
    indptr, items, ratings, windows = table
    query_indptr, query_items, query_ratings = queries
    for query in range(len(candidates)):
        for at in range(query_indptr[query], query_indptr[query + 1]):
            mine[query_items[at]] = query_ratings[at]
        for rank in range(candidates.shape[1]):
            user = candidates[query, rank]
            if user < 0:
                break
            agreement = disagreement = validity = extra = 0.0
            for at in range(np.uint64(indptr[user]), np.uint64(indptr[user + 1])):
                gap, window = abs(ratings[at] - mine[np.uint32(items[at])]) * per_range, windows[at]
                shared = 1.0 * (gap >= 0)  # as a factor, because a branch here cannot be predicted
                gap = gap if gap >= 0 else 0.0
                agreement += (shared - gap) * keep[window, 0]
                disagreement += gap * keep[window, 1]
                validity += (1 - shared) * keep[window, 2]
                extra += 1 - shared
            out[0, query, rank], out[1, query, rank] = agreement, disagreement
            out[2, query, rank], out[3, query, rank] = validity, extra
        for at in range(query_indptr[query], query_indptr[query + 1]):
            mine[query_items[at]] = np.nan

"""All that goes with an item, as a sparse row. The search keeps only the best few, which a filter may bar."""

import numpy as np

from lately.kernels.jit import kernel


def cosines(
    likes: tuple[np.ndarray, np.ndarray, np.ndarray],
    sizes: np.ndarray,
    items: np.ndarray,
    indptr: np.ndarray,
    fans: np.ndarray,
    min_shared: int,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each of `items`, the sum of its fans' rows of `likes`, over the root of both items' `sizes`.

    A column needs `min_shared` fans. Columns are in no particular order.
    """
    steps = int((likes[0][fans + 1] - likes[0][fans]).sum())
    room = min(steps // min_shared, len(items) * len(sizes)) + 1
    out = np.zeros(len(indptr), np.int64), np.empty(room, np.int32), np.empty(room)
    sums, met = np.zeros((len(sizes), 2)), np.empty(len(sizes) + 1, np.uint32)
    _cosines(likes, sizes, items, indptr, fans, min_shared, sums, met, out)
    return out[0], out[1][: out[0][-1]], out[2][: out[0][-1]]


@kernel
def _cosines(
    likes: tuple[np.ndarray, np.ndarray, np.ndarray],
    sizes: np.ndarray,
    items: np.ndarray,
    indptr: np.ndarray,
    fans: np.ndarray,
    min_shared: int,
    sums: np.ndarray,
    met: np.ndarray,
    out: tuple[np.ndarray, np.ndarray, np.ndarray],
) -> None:
    starts, columns, votes = likes
    kept = 0
    for query, item in enumerate(items):
        n_met, own = 0, fans[indptr[query] : indptr[query + 1]]
        for fan in own if len(own) >= min_shared else own[:0]:
            for at in range(np.uint64(starts[fan]), np.uint64(starts[fan + 1])):
                column = np.uint32(columns[at])
                met[np.uint64(n_met)] = column
                n_met += sums[column, 0] == 0
                sums[column, 0] += 1
                sums[column, 1] += votes[at]
        for column in met[:n_met]:
            out[1][kept], out[2][kept] = column, sums[column, 1] / np.sqrt(sizes[item] * sizes[column])
            kept += (sums[column, 0] >= min_shared) & (column != item)
            sums[column, 0] = sums[column, 1] = 0
        out[0][query + 1] = kept

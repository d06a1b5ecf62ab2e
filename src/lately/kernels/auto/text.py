"""The items that a history reaches by their text."""

import numpy as np

from lately.kernels.auto.sums import LANES, Scratch, Sums, end_row, reach
from lately.kernels.jit import lean_kernel
from lately.kernels.machine import unsigned


@lean_kernel
def follow_text(
    neighbors: np.ndarray,
    cosines: np.ndarray,
    scales: np.ndarray,
    indptr: np.ndarray,
    items: np.ndarray,
    weights: np.ndarray,
    depth: int,
    scratch: Scratch,
    out: Sums,
) -> None:
    """Add up the cosines of each query's first `depth` items with their neighbors, times those's `scales`.

    There are five fields and four lanes, so the last two fields share one.
    """
    size = 0
    for query in range(len(indptr) - 1):
        for event in range(indptr[query], min(indptr[query + 1], indptr[query] + depth)):
            own = items[event]
            for rank in range(neighbors.shape[1]):
                item = neighbors[own, rank]
                weight = weights[event] * scales[unsigned(item)] if item >= 0 else np.float32(0)
                if weight > 0:
                    size = reach(item, scratch, out.items, size)
                    for field in range(cosines.shape[2]):
                        lane = min(field, LANES - 1)
                        scratch.sums[unsigned(LANES * item + lane)] += weight * cosines[own, rank, field]
        end_row(query, scratch, out, size)

"""An item's vector from those of the users who took it."""

import numpy as np

from lately.kernels.auto.embedding import add_row, squared_length
from lately.kernels.jit import kernel


@kernel
def add_takers(
    indptr: np.ndarray,
    slots: np.ndarray,
    vectors: np.ndarray,
    strengths: np.ndarray,
    weights: np.ndarray,
    out: np.ndarray,
) -> None:
    """Add each user's vector to the rows of `out` for their events, under those events' `weights`.

    A user's vector is the sum of `vectors` over their events, under `strengths`, brought to length 1.
    Each event has a slot, which is its row in both `vectors` and `out`.
    """
    n_dimensions = vectors.shape[1]
    own = np.empty(n_dimensions, np.float32)
    for user in range(len(indptr) - 1):
        events = range(indptr[user], indptr[user + 1])
        for at in range(n_dimensions):
            own[at] = 0
        for event in events:
            add_row(own, vectors[slots[event]], strengths[event])
        scale = np.float32(1 / np.sqrt(squared_length(own) + np.float32(1e-18)))
        for event in events:
            add_row(out[slots[event]], own, weights[event] * scale)

"""How near some items' titles lie to those of a history's latest items, in the order of the alphabet."""

import numpy as np

from lately.kernels.auto.sequences import Latest
from lately.kernels.jit import inlined, lean_kernel

_HALF_DISTANCE = np.float32(0.015)  # of all titles
_FAR = np.float32(0.1)  # so that there is no nearness beyond nine such distances


@lean_kernel
def add_title_nearness(
    places: np.ndarray, latest: Latest, depth: int, targets: np.ndarray, weights: np.ndarray, out: np.ndarray
) -> None:
    """Add to queries × targets the nearness of each latest item, under its weights and the query's.

    Places run from 0 to 1, and are NaN for an item without one. `targets` has a row of places for each
    query, or one for all. `weights` is queries × 2 × decays: for a target before an event's item, and after.
    """
    for query in range(len(latest.indptr) - 1):
        row = out[query]
        others = targets[query % len(targets)]
        start = latest.indptr[query]
        for event in range(start, min(latest.indptr[query + 1], start + depth)):
            place = places[latest.items[event]]
            before = after = np.float32(0)
            for decay in range(weights.shape[2]):
                before += weights[query, 0, decay] * latest.weights[event, decay]
                after += weights[query, 1, decay] * latest.weights[event, decay]
            for at in range(len(others)):
                row[at] += (after if others[at] > place else before) * _nearness(others[at] - place)


@inlined
def _nearness(distance: np.float32) -> np.float32:
    nearness = _HALF_DISTANCE / (_HALF_DISTANCE + abs(distance)) - _FAR
    return nearness if nearness > 0 else np.float32(0)  # NaN is not above 0

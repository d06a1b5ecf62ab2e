"""How near some items' traits lie to a history's."""

import numpy as np

from lately.kernels.auto.sequences import Latest
from lately.kernels.jit import lean_kernel

REACH = np.float32(2)
"""In standard deviations. Traits that lie further apart are not near at all."""


@lean_kernel
def mean_traits(traits: np.ndarray, latest: Latest, decay: int, depth: int, out: np.ndarray) -> None:
    """Fill queries × traits, all 0, with the weighted means over each query's latest items."""
    for query in range(len(out)):
        start = latest.indptr[query]
        total = np.float32(1e-9)
        for event in range(start, min(latest.indptr[query + 1], start + depth)):
            weight = latest.weights[event, decay]
            total += weight
            for trait in range(out.shape[1]):
                out[query, trait] += weight * traits[latest.items[event], trait]
        for trait in range(out.shape[1]):
            # A history that endorses nothing is near nothing.
            out[query, trait] = out[query, trait] / total if total > 1e-6 else np.inf


@lean_kernel
def add_nearness(columns: np.ndarray, means: np.ndarray, weights: np.ndarray, out: np.ndarray) -> None:
    """Add to queries × items the weighted nearness in each trait. `columns` is traits × items."""
    for query in range(len(means)):
        row = out[query]
        for trait in range(len(columns)):
            values = columns[trait]
            mean = means[query, trait]
            weight = weights[query, trait]
            for at in range(len(values)):
                nearness = REACH - abs(values[at] - mean)
                row[at] += weight * (nearness if nearness > 0 else np.float32(0))

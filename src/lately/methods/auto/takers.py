"""Item vectors that follow the events: each item stands where the users who took it stand.

Users are placed by the vectors of the fit, so an item that is newer than those has a place from its first
events on.
"""

import numpy as np

from lately.events.histories import Histories
from lately.kernels.auto.takers import add_takers
from lately.methods.auto.item_stats import ItemStats
from lately.methods.auto.snapshot import Snapshot
from lately.methods.auto.vectors import ItemVectors, slots_of, unit

_AUDIENCE_HALF_LIFE = 1 / 4  # in spans
_CROWD_AGE = 1 / 30  # in spans; an event so old counts a quarter
_CROWD_DAMPING = 0.75  # at 1 an item's vector would be the mean of its users', and at 0 their sum
_FAINT = 1e-9


def audience_vectors(snapshot: Snapshot, fitted: ItemVectors) -> ItemVectors:
    """Of length 1, so that a product tells how alike two items' users are."""
    pairs = snapshot.recent_pairs
    weights = snapshot.strengths(pairs) / (1 + snapshot.ages(pairs.times) / np.float32(_AUDIENCE_HALF_LIFE))
    summed = _summed_takers(snapshot, fitted, weights)
    vectors = unit(summed.outputs)
    return summed._replace(inputs=vectors, outputs=vectors)


def crowd_vectors(snapshot: Snapshot, fitted: ItemVectors) -> ItemVectors:
    """How an item's latest users differ from all the latest users. A user's own place is the input."""
    pairs = snapshot.recent_pairs
    weights = snapshot.strengths(pairs) / (1 + snapshot.ages(pairs.times) / np.float32(_CROWD_AGE)) ** 2
    weights = _without_sprees(pairs, weights)
    summed = _summed_takers(snapshot, fitted, weights)
    totals = np.bincount(summed.slots[pairs.items], weights, len(summed.items)).astype(np.float32)[:, None]
    totals[0] = 0
    usual = summed.outputs.sum(axis=0) / np.float32(totals.sum() + _FAINT)
    outputs = (summed.outputs - totals * usual) / (totals + 1) ** np.float32(_CROWD_DAMPING)
    # Whatever the number of events and of tastes, the product with a user's place spreads about as far.
    norms = np.linalg.norm(outputs, axis=1, keepdims=True)
    typical = float((norms * totals).sum() / (totals.sum() + _FAINT))
    return summed._replace(outputs=outputs / np.float32(typical + 0.1))


def _without_sprees(pairs: Histories, weights: np.ndarray) -> np.ndarray:
    """A user's events together count as the root of their sum."""
    users = pairs.rows()
    return np.asarray(weights / np.sqrt(1 + np.bincount(users, weights))[users], np.float32)


def _summed_takers(snapshot: Snapshot, fitted: ItemVectors, weights: np.ndarray) -> ItemVectors:
    """For the items that are active now: their fitted vectors, and the weighted sums of their users'."""
    pairs = snapshot.recent_pairs
    items, slots = slots_of(ItemStats.of(snapshot).active, snapshot.n_items)
    inputs = fitted.inputs[np.append(0, fitted.slots[items[1:]])]
    outputs = np.zeros_like(inputs)
    add_takers(pairs.indptr, slots[pairs.items], inputs, snapshot.strengths(pairs), weights, outputs)
    outputs[0] = 0
    return ItemVectors(items, slots, inputs, outputs)

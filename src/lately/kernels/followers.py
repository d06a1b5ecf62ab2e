"""Which items people take just before and after each item."""

import numpy as np

from lately.kernels.jit import kernel
from lately.kernels.machine import prefetch, unsigned
from lately.kernels.top import EMPTY, key_of, replace_worst, row_of

_WINDOW = 40  # events on either side
_AHEAD = 4  # visits; each one's events come from far memory
_VISITS = 800  # an item with more events than this is sampled evenly


@kernel
def find_followers(
    indptr: np.ndarray,
    users: np.ndarray,
    items: np.ndarray,
    roots: np.ndarray,
    item_indptr: np.ndarray,
    item_events: np.ndarray,
    scales: np.ndarray,
    first: int,
    followers: np.ndarray,
    weights: np.ndarray,
) -> None:
    """Fill in the rows of the items from `first`. Each user's events are in time order."""
    sums, reached = np.zeros(len(scales), np.float32), np.empty(len(scales) + 1, np.uint32)
    keys = np.empty(followers.shape[1], np.int64)
    for row in range(len(followers)):
        start, stop = item_indptr[first + row], item_indptr[first + row + 1]
        stride, n_reached = 1 + (stop - start) // _VISITS, 0
        for visit in range(start, stop, stride):
            later = item_events[min(visit + _AHEAD * stride, len(item_events) - 1)]
            prefetch(users, later)
            for line in range(later - _WINDOW, later + _WINDOW + 8, 16):
                prefetch(items, line)
                prefetch(roots, line)
            event = item_events[visit]
            low, high = indptr[users[event]], indptr[users[event] + 1]
            low = low if low > event - _WINDOW else event - _WINDOW + 1
            own = roots[event]
            for other in range(low, high if high < event + _WINDOW else event + _WINDOW):
                # Closer counts more, and what came before counts half.
                closeness = _WINDOW + event - other if other > event else (_WINDOW + other - event) / 2
                amount, item = (
                    np.float32(closeness) * own * roots[unsigned(other)],
                    np.uint32(items[unsigned(other)]),
                )
                if amount > 0 and other != event:
                    reached[unsigned(n_reached)] = item
                    n_reached += sums[item] == 0
                    sums[item] += amount
        for place in range(len(keys)):
            keys[place] = EMPTY
        for item in reached[:n_reached]:
            value = sums[item] * stride * scales[item] * scales[first + row] / _WINDOW
            sums[item] = 0
            if key_of(value, item) > keys[0]:
                replace_worst(keys, weights[row], len(keys), key_of(value, item), value)
        for place in range(len(keys)):
            followers[row, place] = -1 if keys[place] == EMPTY else row_of(keys[place])

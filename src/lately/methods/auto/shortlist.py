"""The items that every query scores, and a ceiling on the others.

An item's base is the sum of the signals that all users share, and is linear in the contexts. An item that
is not on the shortlist, and that a history does not reach, has only its base.
"""

from collections.abc import Iterable

import numpy as np

from lately.kernels.auto.blend import padded
from lately.kernels.auto.contexts import CONTEXT_LIMIT
from lately.kernels.auto.embedding import tiled
from lately.kernels.lists import NO_ITEMS

_FEW = 4000  # so many items without dense signals are all listed
_IN_DEMAND = 1000  # of more, so many are
_BANDS = 48  # of the rest, each with a ceiling of its own
_MIDDLE = CONTEXT_LIMIT / 2
_ROUNDING = 1e-4  # lists compare scores as float32


class Shortlist:
    """The items with dense signals, and then those in highest demand.

    The order holds for every batch, so a family can lay out its tables in it once and then add whole rows.
    """

    def __init__(self, dense: Iterable[np.ndarray], has_events: np.ndarray, base: np.ndarray) -> None:
        """`dense` has the items of each dense family, and `base` is all items × contexts."""
        first = _distinct(sorted(dense, key=len))  # so a family of few items has few columns to go through
        is_other = has_events.copy()  # the rest are left to `new_items`
        is_other[first] = False
        others = np.flatnonzero(is_other)
        left_out = others[:0]
        if len(others) > _FEW:
            highest = base[others, 0] + CONTEXT_LIMIT * np.maximum(base[others, 1:], 0).sum(axis=1)
            others, left_out = np.split(others[np.argsort(-highest, kind="stable")], [_IN_DEMAND])
        self.items = np.concatenate([first, others], dtype=np.int32)
        self.base = padded(base)
        self.base_tiles = tiled(base[self.items])
        self._bounds = _bounds(base[left_out]) if len(left_out) else None

    def ceilings(self, contexts: np.ndarray) -> np.ndarray:
        """For each query, on the base of the items that are left out."""
        if self._bounds is None:
            return np.full(len(contexts), -np.inf)
        amounts = np.concatenate([contexts, np.abs(contexts[:, 1:] - _MIDDLE)], axis=1)
        return np.asarray((amounts @ self._bounds).max(axis=1))


def _distinct(lists: list[np.ndarray]) -> np.ndarray:
    """Their items in order of first mention, without -1."""
    items = np.concatenate([NO_ITEMS, *lists])
    items = items[items >= 0]
    return np.asarray(items[np.sort(np.unique(items, return_index=True)[1])])


def _bounds(base: np.ndarray) -> np.ndarray:
    """For each band of items, a ceiling's terms: the contexts, then their distances from the middle.

    From the middle of the contexts, no item of a band rises faster than the band's steepest slopes allow.
    Bands widen with rank, since items far down have room for a loose ceiling.
    """
    starts = np.unique(np.geomspace(1, len(base), _BANDS).astype(np.intp) - 1)
    slopes = base[:, 1:].astype(np.float64)
    peaks = np.maximum.reduceat(base[:, 0] + _MIDDLE * slopes.sum(axis=1), starts)
    highest = np.maximum.reduceat(slopes, starts)
    lowest = np.minimum.reduceat(slopes, starts)
    usual = (highest + lowest) / 2
    margin = _ROUNDING * (1 + np.abs(peaks) + np.maximum(highest, -lowest).sum(axis=1))
    return np.vstack([peaks + margin - _MIDDLE * usual.sum(axis=1), usual.T, (highest - usual).T])

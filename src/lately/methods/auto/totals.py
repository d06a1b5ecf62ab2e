"""The rows that the families of signals add their parts of a batch's scores to."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from lately.kernels.auto.blend import finish_rows
from lately.kernels.auto.embedding import room_for_products
from lately.kernels.auto.sums import SparseRows
from lately.kernels.lists import NO_ITEMS
from lately.methods.auto.batch import Batch
from lately.model.scorer import Scores

_SPARE = 16  # columns; with only one, each addition to it would wait for the last
_NO_ROWS = SparseRows(np.zeros(1, np.int64), NO_ITEMS, np.empty(0, np.float32))


@dataclass(frozen=True, eq=False)
class DenseItems:
    """The items that some family has a value for in every query. They are the first columns of any totals.

    So a family can lay out its tables in this order once, and then add whole rows.
    """

    items: np.ndarray

    @classmethod
    def of(cls, of_families: Iterable[np.ndarray]) -> "DenseItems":
        """The shortest lists come first, so that their families have only few columns to go through."""
        items = np.concatenate([NO_ITEMS, *sorted(of_families, key=len)])
        items = items[items >= 0]
        _, firsts = np.unique(items, return_index=True)
        return cls(items[np.sort(firsts)])


class Listing(NamedTuple):
    """The items that every query scores. Any other is scored only where a history reaches it."""

    dense: DenseItems
    items: np.ndarray  # int32
    places: np.ndarray
    """The column of each item. Those that are not listed share a few spare columns after the others."""
    listed_base: np.ndarray
    """Contexts × listed items: the sum of the signals that all users share."""
    base: np.ndarray
    """The same as all items × contexts."""

    @classmethod
    def of(cls, dense: DenseItems, flags: np.ndarray, base: np.ndarray) -> "Listing":
        """The dense items, and then the other flagged ones."""
        is_other = flags.copy()
        is_other[dense.items] = False
        items = np.concatenate([dense.items, np.flatnonzero(is_other)], dtype=np.int32)
        places = len(items) + np.arange(len(flags), dtype=np.int32) % _SPARE
        places[items] = np.arange(len(items))
        return cls(dense, items, places, np.ascontiguousarray(base[items].T), base)


class Totals:
    def __init__(self, batch: Batch, listing: Listing) -> None:
        self.batch = batch
        self.listing = listing
        self.values = room_for_products(len(batch), len(listing.items) + _SPARE)
        """Queries × listed items, with padding after both."""
        self.unlisted: list[SparseRows] = []
        """What each family adds to other items."""

    def scores(self) -> Scores:
        """With the base added. It uses the totals up."""
        batch = self.batch
        listing = self.listing
        unlisted = _stacked(self.unlisted)
        room = len(batch) * len(listing.items) + len(unlisted.items) + 1
        out = SparseRows(np.zeros(len(batch) + 1, np.int64), np.empty(room, np.int32), np.empty(room))
        listed = listing.items, listing.listed_base, self.values
        finish_rows(*listed, unlisted, listing.base, batch.contexts, batch.scratch, out)
        size = out.indptr[-1]
        return Scores(out.indptr, out.items[:size], out.values[:size])


def _stacked(parts: list[SparseRows]) -> SparseRows:
    """The rows of one after those of another."""
    indptrs = [_NO_ROWS.indptr]
    for part in parts:
        indptrs.append(part.indptr[1:] + indptrs[-1][-1:])
    _, items, values = zip(_NO_ROWS, *parts, strict=True)
    return SparseRows(np.concatenate(indptrs), np.concatenate(items), np.concatenate(values))

"""Where the families of signals put their parts of a batch's scores."""

from dataclasses import dataclass

import numpy as np

from lately.kernels.auto.blend import Group, Listing, Parts, SparseRows, finish_rows
from lately.kernels.auto.embedding import padded_shape
from lately.kernels.lists import NO_ITEMS
from lately.methods.auto.batch import Batch
from lately.model.scorer import Scores

_USUAL_REACH = 12_000  # entries a query, over all sparse families


@dataclass(frozen=True, eq=False)
class DenseItems:
    """The items that some family has a value for in every query. Every listing starts with them.

    So a family can lay out its tables in this order once, and then add whole rows.
    """

    items: np.ndarray
    groups: list[Group]
    """Of those families."""

    @classmethod
    def of(cls, families: list[tuple[Group, np.ndarray]]) -> "DenseItems":
        """The shortest lists come first, so that their families have only few columns to go through."""
        items = np.concatenate([NO_ITEMS, *sorted((items for _, items in families), key=len)])
        items = items[items >= 0]
        _, firsts = np.unique(items, return_index=True)
        return cls(items[np.sort(firsts)], sorted({group for group, _ in families}))


class Totals:
    """A family adds either to the `dense_rows` or to `sparse_rows`, of the `group` that is set for it."""

    def __init__(self, batch: Batch, dense: DenseItems) -> None:
        self.dense = dense
        self.group = Group(0)
        self._batch = batch
        self._dense = np.zeros((len(dense.groups), *padded_shape(len(batch), len(dense.items))), np.float32)
        self._sparse_groups: list[Group] = []
        self._indptrs: list[np.ndarray] = []
        self._items = np.empty(len(batch) * _USUAL_REACH, np.int32)
        self._values = np.empty(len(self._items), np.float32)
        self._size = 0

    def dense_rows(self) -> np.ndarray:
        """Queries × dense items, with padding after both."""
        return np.asarray(self._dense[self.dense.groups.index(self.group)])

    def sparse_rows(self, indptr: np.ndarray, items: np.ndarray) -> np.ndarray:
        """Room for the values of these items, all of which must be written."""
        entries = slice(self._size, self._size + int(indptr[-1]))
        if entries.stop > len(self._items):
            self._items = np.resize(self._items, 2 * entries.stop)
            self._values = np.resize(self._values, 2 * entries.stop)
        self._sparse_groups.append(self.group)
        self._indptrs.append(indptr + entries.start)
        self._items[entries] = items[: indptr[-1]]
        self._size = entries.stop
        return self._values[entries]

    def scores(self, listing: Listing) -> Scores:
        batch = self._batch
        parts = Parts(
            dense_groups=np.array(self.dense.groups, np.int64),
            dense=self._dense,
            sparse_groups=np.array(self._sparse_groups, np.int64),
            indptr=np.array(self._indptrs, np.int64).reshape(-1, len(batch) + 1),
            items=self._items,
            values=self._values,
        )
        room = min(len(batch) * len(listing.items) + self._size, len(batch) * batch.n_items) + 1
        out = SparseRows(np.zeros(len(batch) + 1, np.int64), np.empty(room, np.int32), np.empty(room))
        finish_rows(listing, parts, batch.contexts, batch.scratch.marks, out)
        size = out.indptr[-1]
        return Scores(out.indptr, out.items[:size], out.values[:size])

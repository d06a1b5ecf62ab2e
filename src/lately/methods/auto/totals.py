"""Where the families of signals put their parts of a batch's scores."""

import numpy as np

from lately.kernels.auto.blend import SparseRows, finish_rows, padded
from lately.kernels.auto.embedding import add_products, room_for_products
from lately.methods.auto.batch import Batch
from lately.methods.auto.shortlist import Shortlist
from lately.model.scorer import Scores

_USUAL_REACH = 12_000  # entries a query, over all sparse families


class Totals:
    """They start as the base. A family either adds to `dense_rows`, or fills `sparse_rows` of its own."""

    def __init__(self, batch: Batch, shortlist: Shortlist) -> None:
        self.shortlist = shortlist
        self.dense_rows = room_for_products(len(batch), len(shortlist.items))
        """Queries × shortlisted items, with padding after both."""
        whole = np.ones((len(batch), 1), np.float32)
        add_products(batch.contexts[:, None], whole, shortlist.base_tiles, self.dense_rows)
        self._batch = batch
        self._indptrs: list[np.ndarray] = []
        self._items = np.empty(len(batch) * _USUAL_REACH, np.int32)
        self._values = np.empty(len(self._items), np.float32)
        self._size = 0

    def sparse_rows(self, indptr: np.ndarray, items: np.ndarray) -> np.ndarray:
        """Room for the values of these items, all of which must be written."""
        size = int(indptr[-1])
        entries = slice(self._size, self._size + size)
        if entries.stop > len(self._items):
            self._items = np.resize(self._items, 2 * entries.stop)
            self._values = np.resize(self._values, 2 * entries.stop)
        self._indptrs.append(indptr + entries.start)
        self._items[entries] = items[:size]
        self._size = entries.stop
        return self._values[entries]

    def scores(self, also: np.ndarray) -> Scores:
        """Of the shortlisted items, of those that sparse rows have, and of these too."""
        batch = self._batch
        listed = self.shortlist.items
        indptr = np.array(self._indptrs, np.int64).reshape(-1, len(batch) + 1)
        sparse = SparseRows(indptr, self._items, self._values)
        room = min(len(batch) * (len(listed) + len(also)) + self._size, len(batch) * batch.n_items) + 1
        out = SparseRows(np.zeros(len(batch) + 1, np.int64), np.empty(room, np.int32), np.empty(room))
        in_context = self.shortlist.base, padded(batch.contexts)
        finish_rows(listed, self.dense_rows, sparse, also, *in_context, *batch.scratch, out)
        size = out.indptr[-1]
        return Scores(out.indptr, out.items[:size], out.values[:size])

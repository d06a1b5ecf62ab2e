"""Items that go together: the neighbor search with users and items swapped."""

import numpy as np

from lately.kernels.formulas import OVERLAP
from lately.kernels.rows import entries_of
from lately.kernels.search import Rows, Search
from lately.kernels.tiles import build_tiles
from lately.model.data import Data
from lately.model.scorer import Scores


class SimilarItems:
    def __init__(self, data: Data, min_shared: int) -> None:
        self.buyers = buyers = data.pairs.transpose(data.n_items)
        self.values = np.exp2(-data.stats.ages(buyers.times) / max(data.stats.span / 2, 1))
        tiles = build_tiles(buyers.indptr, buyers.items, self.values, data.n_users)
        self.search = Search(tiles, OVERLAP, min_shared)

    def rows(self, items: np.ndarray) -> Rows:
        indptr, entries = entries_of(self.buyers.indptr, items)
        return indptr, self.buyers.items[entries], self.values[entries]

    def score(self, items: np.ndarray) -> Scores:
        values = self.search.every(self.rows(items), items)
        rows, found = np.nonzero(values)
        return Scores(
            rows.searchsorted(np.arange(len(items) + 1)), found.astype(np.int32), values[rows, found]
        )

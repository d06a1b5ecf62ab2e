"""Items that go together. With N(i) the users who like item i, and x the weight of a user's event:

    sim(i, j) = Σ_{u in N(i) and N(j)} x_uj · 2^(-age_uj / half_life) / √(|N(i)| · |N(j)|)

Without weights and decay, that is the cosine. Only the listed item's events decay, so the page of an old
item leads to what sells now, and not the other way round.
"""

from numbers import Integral

import numpy as np

from lately.errors import InputError
from lately.events.histories import Histories
from lately.kernels.formulas import OVERLAP
from lately.kernels.rows import entries_of, gather, group
from lately.kernels.search import Rows, Search
from lately.kernels.tiles import build_tiles
from lately.kernels.together import cosines
from lately.model.data import Data
from lately.model.scorer import Scores
from lately.model.trend import trend_votes


class SimilarItems:
    def __init__(self, data: Data, min_shared: int, half_life: float | None = None) -> None:
        """`half_life` is in microseconds, 0 for no decay, and by default a quarter of the data's span."""
        if not isinstance(min_shared, Integral) or min_shared < 1:
            raise InputError(
                f"The users that a pair must share, {min_shared!r}, must be a whole number from 1."
            )
        self.data, self.min_shared = data, min(int(min_shared), data.n_users + 1)
        pairs = data.pairs
        likes = Histories(pairs.indptr, pairs.items, pairs.times, weights=pairs.weights)
        likes = likes.select(data.stats.likes(pairs))
        votes = trend_votes(data.stats, likes, data.stats.span / 4 if half_life is None else half_life)
        self.likes = likes.indptr, likes.items, votes / (1 if pairs.weights is None else pairs.weights.max())
        self.indptr, self.order = group(likes.items, data.n_items)
        self.fans, self.sizes = gather(likes.rows(), self.order), np.diff(self.indptr).astype(np.float64)

    def score(self, items: np.ndarray) -> Scores:
        """Every item that goes with each of these."""
        indptr, entries = entries_of(self.indptr, items)
        return Scores(*cosines(self.likes, self.sizes, items, indptr, self.fans[entries], self.min_shared))

    def best_for_all(self, k: int) -> tuple[np.ndarray, np.ndarray]:
        """Each item's `k` most similar and their values, by the neighbor search with users and items swapped."""
        values = np.sqrt(gather(self.likes[2], self.order))  # the search adds up squares

        def rows(items: np.ndarray) -> Rows:
            indptr, entries = entries_of(self.indptr, items)
            return indptr, self.fans[entries], values[entries]

        tiles = build_tiles(self.indptr, self.fans, values, self.data.n_users)
        return Search(tiles, OVERLAP, self.min_shared).best_for_all(rows, k, "Finding similar items")

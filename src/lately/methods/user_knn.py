"""`user-knn`: plain user-based collaborative filtering, under any of six similarities."""

import math
from typing import Annotated, ClassVar, Literal

import numpy as np
from pydantic import Field

from lately.events.histories import Histories
from lately.kernels.raters import nearest_raters_means
from lately.kernels.rows import Rows, gather
from lately.kernels.search import Search
from lately.kernels.search.formulas import COSINE, JACCARD, JMSD, MSD
from lately.methods.neighborhood import RatingNeighborhood
from lately.model.data import Data
from lately.model.method import Method, Tune
from lately.model.queries import Queries
from lately.model.scorer import Scorer, Tables

Similarity = Literal["cosine", "pcc", "cpcc", "jaccard", "msd", "jmsd"]
_FORMULAS = {"cosine": COSINE, "pcc": COSINE, "cpcc": COSINE, "jaccard": JACCARD, "msd": MSD, "jmsd": JMSD}
_SIMILARITIES_A_BLOCK = 1 << 19


class RatingNeighbors(Method, frozen=True):
    """The settings that the first paper's neighbor baselines share."""

    source: ClassVar[str] = "neighbors"

    k: Annotated[int, Tune(10, 200, log=True)] = Field(
        default=40, ge=1, le=10_000, description="Neighbors a user."
    )

    @property
    def needs_ratings(self) -> bool:
        return True


class UserKNN(RatingNeighbors, frozen=True):
    """Add up the deviations of the k most similar users, each weighted by that similarity."""

    name: ClassVar[str] = "user-knn"

    similarity: Similarity = Field(default="pcc", description="How two users' ratings are compared.")
    per_item: bool = Field(default=False, description="Predict from the k most similar of the item's raters.")

    def scorer(self, data: Data, tables: Tables) -> Scorer:
        return (_PerItem if self.per_item else _Similar)(self, data, tables)


class _Similar(RatingNeighborhood):
    def __init__(self, method: UserKNN, data: Data, tables: Tables) -> None:
        super().__init__(data, tables, method.k)
        self.similarity = name = method.similarity
        tiles = self.index(
            lambda: self.ballots.votes() if name == "pcc" else self._compared(data.pairs), f"tiles for {name}"
        )
        self.search = Search(tiles, _FORMULAS[name])

    def rows(self, queries: Queries) -> Rows:
        if self.similarity == "pcc":
            return super().rows(queries)
        pairs = queries.rated.pairs
        return pairs.indptr, pairs.items, self._compared(pairs)

    def _compared(self, pairs: Histories) -> np.ndarray:
        """The ratings as the formula takes them."""
        stats = self.data.stats
        if self.similarity == "jaccard":
            return np.empty(0)
        if self.similarity == "cosine":
            return pairs.column("ratings")
        centered = self._deviations(pairs, np.full(len(pairs), (stats.low + stats.high) / 2)).votes()
        centered /= stats.range or math.inf
        return centered


class _PerItem(_Similar):
    def __init__(self, method: UserKNN, data: Data, tables: Tables) -> None:
        super().__init__(method, data, tables)
        indptr, users, votes = data.derive("deviations by item", self._by_item)
        self.raters = indptr, users, votes

    def break_even(self, for_neighbors: bool) -> float:
        # Predictions have no use for everyone's neighbors.
        return super().break_even(for_neighbors) if for_neighbors else math.inf

    def predict(self, queries: Queries, indptr: np.ndarray, items: np.ndarray) -> np.ndarray:
        shifts = np.empty(len(items))
        step = max(1, _SIMILARITIES_A_BLOCK // self.data.n_users)  # each query takes a row over all users
        for start in range(0, len(queries), step):
            part = queries.between(start, min(start + step, len(queries)))
            pointers = indptr[start : start + step + 1]
            asked = slice(pointers[0], pointers[-1])
            similarities = self.search.every(self.rows(part), part.users)
            shifts[asked] = nearest_raters_means(
                self.raters, similarities, self.shortlist_size, pointers - pointers[0], items[asked]
            )
        return np.repeat(queries.rated.means, np.diff(indptr)) + shifts  # type: ignore[no-any-return]

    def _by_item(self) -> Rows:
        indptr, users, entries = self.data.pairs.by_item(self.data.n_items)
        return indptr, users, gather(self.ballots.votes(), entries)

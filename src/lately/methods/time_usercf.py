"""`time-usercf`: user-based collaborative filtering with two time decays."""

from typing import Annotated, ClassVar, Literal

import numpy as np
from pydantic import Field

from lately.events.histories import DAY, Histories
from lately.kernels.rows import Rows
from lately.kernels.scores import Ballots
from lately.kernels.search import Search
from lately.kernels.search.formulas import TIMED_OVERLAP, TIMED_UNION
from lately.methods.neighborhood import Neighborhood
from lately.model.data import Data
from lately.model.method import Method, Tune
from lately.model.queries import Queries
from lately.model.scorer import Scorer, Tables


class TimeUserCF(Method, frozen=True):
    """Rank items by what users with the same taste at the same time chose recently.

    w(u, v)     = Σ_{i in I_uv} 1 / (ln(1 + |N(i)|) · (1 + alpha · |t_ui - t_vi|)) / √(|I_u| · |I_v|)
    score(u, i) = Σ_{v among the k highest w, v has i} w(u, v) · x_vi / (1 + beta · (now - t_vi))
    """

    name: ClassVar[str] = "time-usercf"
    source: ClassVar[str] = "neighbors"

    k: Annotated[int, Tune(10, 300, log=True)] = Field(
        default=45, ge=1, le=10_000, description="Neighbors a user."
    )
    alpha: Annotated[float, Tune(1e-4, 5, log=True)] = Field(
        default=0.5, ge=0, le=1e9, description="Decay per day between two users' events on an item."
    )
    beta: Annotated[float, Tune(1e-4, 10, log=True)] = Field(
        default=0.8, ge=0, description="Decay per day since a neighbor's event."
    )
    use_ratings: bool = Field(default=False, description="Let x be the neighbor's rating instead of 1.")
    popularity_penalty: bool = Field(
        default=True, description="Count a shared item less the more users have it."
    )
    normalize: Literal["cosine", "union"] = Field(
        default="cosine", description="Divide by the root of the two sizes, or by the size of the union."
    )

    @property
    def needs_ratings(self) -> bool:
        return self.use_ratings

    def scorer(self, data: Data, tables: Tables) -> Scorer:
        return _TimedNeighborhood(self, data, tables)


class _TimedNeighborhood(Neighborhood):
    def __init__(self, method: TimeUserCF, data: Data, tables: Tables) -> None:
        super().__init__(data, tables, method.k)
        self.method = method
        votes = data.per_pair(f"votes {method.beta} {method.use_ratings}", self._votes)
        self.ballots = Ballots.plain(data.pairs.indptr, data.pairs.items, votes)
        self.search = Search(
            self.index(lambda: data.pairs.times.astype(np.float64), "tiles of times"),
            TIMED_UNION if method.normalize == "union" else TIMED_OVERLAP,
            alpha=method.alpha / DAY,
            item_weights=self._item_weights(),
        )

    def rows(self, queries: Queries) -> Rows:
        pairs = queries.rated.pairs if self.method.use_ratings else queries.pairs
        return pairs.indptr, pairs.items, np.minimum(pairs.times, self.data.stats.now).astype(np.float64)

    def _item_weights(self) -> np.ndarray:
        if not self.method.popularity_penalty:
            return np.ones(self.data.n_items)
        return np.asarray(1 / np.log1p(np.maximum(self.data.audiences, 1)))  # nobody shares a new item

    def _votes(self, pairs: Histories) -> np.ndarray:
        votes = pairs.column("weights")
        if self.method.use_ratings:
            votes = votes * pairs.column("ratings")
        return np.asarray(votes / (1 + self.method.beta * (self.data.stats.ages(pairs.times) / DAY)))

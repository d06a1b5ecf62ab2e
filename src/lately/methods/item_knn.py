"""`item-knn`: item-based collaborative filtering."""

from typing import Annotated, ClassVar

import numpy as np
from pydantic import Field

from lately.events.histories import DAY
from lately.kernels.scores import Ballots, sum_rows
from lately.model.data import Data
from lately.model.method import Method, Tune
from lately.model.queries import Queries
from lately.model.scorer import Reason, Scorer, Scores, Tables
from lately.model.similar import most_similar
from lately.model.tables import Learned, Table
from lately.model.trend import trend_votes
from lately.model.words import ago, item_names


class ItemKNN(Method, frozen=True):
    """Rank items by how well they go with those that the user likes.

    sim(i, j)   = Σ_{v likes i and j} x_vj / √(|N(i)| · |N(j)|), where N(i) are the users who like i
    score(u, j) = Σ_{u likes i, j among i's k highest sim} x_ui · sim(i, j)

    x is an event's weight, halved for every `half_life` of its age. In sim, the top weight counts as 1.
    """

    name: ClassVar[str] = "item-knn"
    source: ClassVar[str] = "neighbors"

    k: Annotated[int, Tune(10, 300, log=True)] = Field(
        default=100, ge=1, le=10_000, description="Neighbors an item."
    )
    half_life: Annotated[float | None, Tune(7, 3650, log=True)] = Field(
        default=None, gt=0, description="In days. By default, old events count as much as new ones."
    )
    min_shared: int = Field(default=1, ge=1, description="The users that two items must share.")

    def learn(self, data: Data) -> Learned:
        items, values = most_similar(data, self.k, self.min_shared, (self.half_life or 0) * DAY)
        return {
            "item_similar_items": Table(items, rows="item", holds="item"),
            "item_similarities": Table(values, rows="item"),
        }

    def scorer(self, data: Data, tables: Tables) -> Scorer:
        return _ItemNeighborhood(data, tables, (self.half_life or 0) * DAY)


class _ItemNeighborhood:
    sparse = True

    def __init__(self, data: Data, tables: Tables, half_life: float) -> None:
        self.data = data
        self.half_life = half_life
        self.items = tables["item_similar_items"]
        self.values = tables["item_similarities"]
        indptr = np.arange(data.n_items + 1) * self.items.shape[1]
        self.table = Ballots.plain(indptr, self.items.ravel(), self.values.ravel())

    def score(self, queries: Queries, eligible: np.ndarray) -> Scores:
        pairs = queries.pairs
        votes = trend_votes(self.data.stats, pairs, self.half_life)
        liked = np.where(votes > 0, pairs.items, np.int32(-1))
        return Scores(*sum_rows(self.table, self.data.n_items, pairs.indptr, liked, votes))

    def explain(self, query: Queries, item: int) -> list[Reason]:
        pairs = query.pairs
        similarities = np.where(self.items[pairs.items] == item, self.values[pairs.items], 0).sum(axis=1)
        parts = similarities * trend_votes(self.data.stats, pairs, self.half_life)
        order = np.argsort(-parts, kind="stable")[: np.count_nonzero(parts)]
        ratings = pairs.column("ratings")
        reasons = []
        for at, name in zip(order, item_names(self.data, pairs.items[order]), strict=True):
            act = f"chose {name}" if np.isnan(ratings[at]) else f"gave a {ratings[at]:g} to {name}"
            detail = f"You {act}{ago(self.data, pairs.times[at])}, and others who like it like this too."
            reasons.append(Reason(f"goes with {name}", detail, float(parts[at])))
        return reasons

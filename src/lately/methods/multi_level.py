"""`multi-level`: Pearson correlation with a bonus for sharing many items."""

from typing import ClassVar

from lately.kernels.search import Search
from lately.kernels.search.formulas import MULTI_LEVEL
from lately.methods.neighborhood import RatingNeighborhood
from lately.methods.user_knn import RatingNeighbors
from lately.model.data import Data
from lately.model.scorer import Scorer, Tables


class MultiLevel(RatingNeighbors, frozen=True):
    """Prefer neighbors whose agreement rests on many shared items.

    w = pcc + bonus, where pcc ≥ 0.33; the bonus is 0.125, 0.25, 0.375, 0.5 from 5, 10, 20, 50 shared items.
    Users who share fewer than 5 are not related.
    """

    name: ClassVar[str] = "multi-level"

    def scorer(self, data: Data, tables: Tables) -> Scorer:
        scorer = RatingNeighborhood(data, tables, self.k)
        tiles = scorer.index(scorer.ballots.votes, "tiles of deviations")
        scorer.search = Search(tiles, MULTI_LEVEL, min_shared=5)
        return scorer

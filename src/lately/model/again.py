"""Buy again: how likely a user is to take next an item that they have had."""

import numpy as np

from lately.model.data import Data
from lately.model.queries import Queries
from lately.model.scorer import Reason, Scores, Tables


def learn_again(data: Data) -> dict[str, np.ndarray]:
    """Tables that a model of any method carries for `Again`."""
    return {}


class Again:
    def __init__(self, data: Data, tables: Tables) -> None:
        self.data = data

    def score(self, queries: Queries, eligible: np.ndarray) -> Scores:
        log, stats = queries.log, self.data.stats
        decayed = np.exp2(-stats.ages(log.times) / max(stats.span / 4, 1))
        sums = np.add.reduceat(decayed, log.pair_pointers()[:-1])
        return Scores(queries.pairs.indptr, queries.pairs.items, sums)

    def explain(self, query: Queries, item: int) -> list[Reason]:
        scores = self.score(query, np.empty(0, bool))
        return [Reason("had before", "", float(scores.values[scores.items == item][0]))]

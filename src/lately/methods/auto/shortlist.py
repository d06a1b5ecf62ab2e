"""Scores for a large batch, without the many items that are neither personal nor in demand.

Such an item's score is linear in a query's activity and absence. So the highest of them is convex in those
two, and lies below what its values at four corners give by interpolation.
"""

import numpy as np

from lately.kernels.blend import Listed
from lately.methods.auto.ranker import Ranker
from lately.model.queries import Queries
from lately.model.scorer import Scores

_KEPT = 1000  # items at each corner
_EDGE = 2.5  # above every absence, and the activity of 1,800 events
_CORNERS = np.array([[1, 0, 0], [1, 0, _EDGE], [1, _EDGE, 0], [1, _EDGE, _EDGE]])
_ROUNDING = 1e-4  # lists compare scores as float32


class Shortlist:
    def __init__(self, ranker: Ranker, eligible: np.ndarray) -> None:
        base, others = ranker.blend.base, np.flatnonzero(eligible & (ranker.blend.slots == 0))
        kept, left_out = ranker.blend.slots > 0, np.ones(len(others), bool)
        corners = np.einsum("kc,ci->ki", _CORNERS, base[:, others])
        left_out[np.argsort(-corners)[:, :_KEPT]] = False
        kept[others[~left_out]] = True
        self.ranker, self.listed = ranker, Listed.of(kept, base)
        self.peaks = corners[:, left_out].max(axis=1).reshape(2, 2) if left_out.any() else None

    def __call__(self, queries: Queries) -> tuple[Scores, np.ndarray]:
        scores, contexts = self.ranker.scores(queries.pairs, self.listed)
        if self.peaks is None:
            return scores, np.full(len(queries), -np.inf)
        _, activity, absence = contexts.T / _EDGE
        ceilings = np.einsum("aq,bq,ab->q", [1 - activity, activity], [1 - absence, absence], self.peaks)
        return scores, np.where(activity > 1, np.inf, ceilings + _ROUNDING * (1 + np.abs(ceilings)))

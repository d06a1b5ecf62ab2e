"""Items that the same users like. With N(i) the users who like item i, and x the weight of a user's event:

    sim(i, j) = Σ_{u in N(i) and N(j)} x_uj · 2^(-age_uj / half_life) / √(|N(i)| · |N(j)|)

Without weights and decay, that is the cosine. Only the listed item's events decay, so the page of an old
item leads to what sells now, and not the other way round.
"""

import numpy as np

from lately import progress
from lately.events.histories import Histories
from lately.kernels.rows import gather
from lately.kernels.search import Search
from lately.kernels.search.formulas import OVERLAP, WEIGHTED_OVERLAP
from lately.kernels.search.tiles import build_tiles
from lately.kernels.together import Likes, cosines, share_fans, steps_for
from lately.model.data import Data, Stats
from lately.model.scorer import Scores
from lately.model.trend import trend_votes

PRIOR_COUNT = 10
"""Imagined users of every item, who like nothing else."""

_HALF_LIFE = 1 / 4  # in spans


def most_similar(data: Data, k: int, min_shared: int, half_life: float) -> tuple[np.ndarray, np.ndarray]:
    """Each item's `k` highest sim, by the neighbor search with users and items swapped. 0 means no decay."""
    liked = _liked(data.pairs, data.stats)
    fans = liked.by_item(data.n_items)
    if half_life or data.pairs.weights is not None:
        formula = WEIGHTED_OVERLAP
        votes = _votes(liked, data.pairs, data.stats, half_life)
        values = np.sqrt(gather(votes, fans.entries))  # the search adds up squares
    else:
        formula = OVERLAP
        values = np.empty(0)
    rows = fans.indptr, fans.users, values
    search = Search(build_tiles(*rows, data.n_users), formula, min_shared)
    with progress.task("Finding similar items", 1) as advance:
        return search.best_for_all(k, advance, rows)


class LikedTogether:
    """For product pages, where a reader sees every chance pair, sim has two more guards against them.

    Someone who takes everything says little, so a user's term is divided by 1 + their likes / the mean.
    A rare item's few users may be a fluke, so each |N| counts `PRIOR_COUNT` more.
    """

    def __init__(self, pairs: Histories, n_items: int, stats: Stats) -> None:
        liked = _liked(pairs, stats)
        votes = _votes(liked, pairs, stats, stats.span * _HALF_LIFE)
        votes /= np.repeat(1 + liked.sizes * len(liked) / max(len(liked.items), 1), liked.sizes)
        fans = liked.by_item(n_items)
        self._likes = Likes(liked.indptr, liked.items, votes, fans.indptr, fans.users)
        self.n_fans = np.diff(fans.indptr)
        self._padded_fans = self.n_fans + float(PRIOR_COUNT)

    def score(self, items: np.ndarray, min_shared: int) -> Scores:
        """Every item that goes with each of these."""
        return Scores(*cosines(self._likes, self._padded_fans, items.astype(np.int32), min_shared))

    def shared_votes(self, items: np.ndarray, scores: Scores) -> np.ndarray:
        """The numerator of each of these items' scores: how much evidence it rests on."""
        own_fans = self._padded_fans[items].repeat(np.diff(scores.indptr))
        return np.asarray(scores.values * np.sqrt(own_fans * self._padded_fans[scores.items]))

    def share(self, items: np.ndarray, others: np.ndarray, min_shared: int) -> np.ndarray:
        """Whether each of `items` has at least so many fans in common with its entry in `others`."""
        return share_fans(self._likes, items, others, min_shared)

    def votes(self) -> np.ndarray:
        """The sum of each item's terms: its fans, of whom the recent ones count most."""
        return np.bincount(self._likes.items, self._likes.votes, len(self.n_fans))

    def affordable(self, items: np.ndarray, steps: int) -> np.ndarray:
        """As many of these, from the first, as `score` can do in about so many steps; at least one."""
        return np.asarray(items[steps_for(self._likes, items)[:-1] <= steps])


def _liked(pairs: Histories, stats: Stats) -> Histories:
    unrated = Histories(pairs.indptr, pairs.items, pairs.times, weights=pairs.weights)
    return unrated.select(stats.likes(pairs))


def _votes(liked: Histories, pairs: Histories, stats: Stats, half_life: float) -> np.ndarray:
    """Each liked pair's term of the sum."""
    votes = trend_votes(stats, liked, half_life)
    if pairs.weights is not None:
        votes /= pairs.weights.max()
    return votes

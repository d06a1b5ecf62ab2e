"""`clustered`: `user-knn` among the users who choose from the same categories."""

from typing import Annotated, ClassVar

import numpy as np
from pydantic import Field
from scipy.sparse import csr_array

from lately.errors import InputError, option
from lately.events.histories import Histories
from lately.events.table import Events
from lately.kernels.rows import Rows
from lately.kernels.search import Search
from lately.kernels.search.formulas import COSINE
from lately.kernels.search.tiles import Tiles, build_tiles
from lately.methods.neighborhood import RatingNeighborhood
from lately.methods.user_knn import RatingNeighbors
from lately.model.data import Data
from lately.model.method import Tune
from lately.model.queries import Queries
from lately.model.scorer import Scorer, Tables

_MAX_ROUNDS = 100
_SAME_PROFILE = 1e-12  # a squared distance that only rounding makes


class Clustered(RatingNeighbors, frozen=True):
    """Cluster users by their shares of each category, and take the k of highest pcc within the cluster."""

    name: ClassVar[str] = "clustered"

    clusters: Annotated[int, Tune(2, 32, log=True)] = Field(
        default=8, ge=1, le=256, description="Clusters of users, found by k-means++."
    )
    seed: int = Field(default=0, ge=0, description="Of the first centers.")

    def scorer(self, data: Data, tables: Tables) -> Scorer:
        if not has_categories(data.events):
            raise InputError(
                f"clustered needs the items' categories. Give a table that has them with {option('items')}, "
                "or use user-knn."
            )
        return _WithinCluster(self, data, tables)


def has_categories(events: Events) -> bool:
    return events.catalog is not None and events.catalog.labels("category") is not None


class _WithinCluster(RatingNeighborhood):
    """Each cluster has its own column for an item, so users of different clusters share nothing."""

    def __init__(self, method: Clustered, data: Data, tables: Tables) -> None:
        super().__init__(data, tables, method.k)
        pairs = data.pairs
        name = f"clusters {method.clusters} {method.seed}"
        labels = data.catalog.labels("category")
        assert labels is not None
        shape = data.n_items, len(labels.names)
        self.categories = csr_array((np.ones(len(labels.members)), labels.members, labels.indptr), shape)
        [self.centers] = data.derive(name, lambda: [_k_means(self._profiles(pairs), method)])
        width = data.n_items * len(self.centers)
        tiles = data.derive(
            f"tiles of {name}",
            lambda: build_tiles(pairs.indptr, self._columns(pairs), self.ballots.votes(), width),
        )
        self.search = Search(Tiles(*tiles), COSINE)

    def rows(self, queries: Queries) -> Rows:
        indptr, _, deviations = super().rows(queries)
        return indptr, self._columns(queries.rated.pairs), deviations

    def _columns(self, pairs: Histories) -> np.ndarray:
        clusters = _distances(self._profiles(pairs), self.centers).argmin(axis=1).astype(np.int32)
        columns: np.ndarray = pairs.items * len(self.centers) + np.repeat(clusters, pairs.sizes)
        return columns

    def _profiles(self, pairs: Histories) -> csr_array:
        """Each user's category counts, divided by their total."""
        had = csr_array(
            (np.ones(len(pairs.items)), pairs.items, pairs.indptr), (len(pairs), self.data.n_items)
        )
        counts = had @ self.categories
        counts.data /= np.repeat(counts.sum(axis=1), np.diff(counts.indptr))
        return counts


def _distances(points: csr_array, centers: np.ndarray) -> np.ndarray:
    """Squared, and less each point's own squared length."""
    return (centers**2).sum(axis=1) - 2 * (points @ centers.T)  # type: ignore[no-any-return]


def _k_means(points: csr_array, method: Clustered) -> np.ndarray:
    """The centers. scipy's k-means would need the points dense, and its BLAS varies with the threads."""
    random = np.random.default_rng(method.seed)
    n_points = points.shape[0]
    lengths = points.power(2).sum(axis=1)
    centers: np.ndarray = points[[random.integers(n_points)]].toarray()
    while len(centers) < method.clusters:
        gaps = np.maximum(lengths + _distances(points, centers).min(axis=1), 0)
        if gaps.max() < _SAME_PROFILE:  # fewer distinct profiles than clusters
            break
        centers = np.vstack([centers, points[[random.choice(n_points, p=gaps / gaps.sum())]].toarray()])
    labels = np.full(n_points, -1)
    for _ in range(_MAX_ROUNDS):
        before = labels
        labels = _distances(points, centers).argmin(axis=1)
        if (labels == before).all():
            break
        members = labels[:, None] == np.arange(len(centers))
        sizes = members.sum(axis=0)[:, None]
        centers = np.where(sizes > 0, (points.T @ members).T / np.maximum(sizes, 1), centers)
    return np.ascontiguousarray(centers)

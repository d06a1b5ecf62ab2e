"""Which of the leading items go together in whole histories: Steck's EASE, cut to each item's strongest."""

from typing import NamedTuple

import numpy as np

from lately.methods.auto.batch import MOST_EVENTS, Decay
from lately.methods.auto.item_stats import ItemStats
from lately.methods.auto.signals.family import Lane, Settings
from lately.methods.auto.signals.tables import Links, TableFamily
from lately.methods.auto.snapshot import Snapshot, sample_of

_MOST_EVENTS = 6_000_000  # the leading items gain little from more
_TASTES = 24
_LINKS = 100  # of one item
_HEAVY = 64  # from this many items, a dense product is the quicker way to add up a user's pairs
_HEAVY_BLOCK = 2048  # users


class Gram(NamedTuple):
    items: np.ndarray
    products: np.ndarray  # of their columns in the matrix of users and items


def gram_of(snapshot: Snapshot, n_leading: int) -> Gram:
    from scipy import sparse

    leading = ItemStats.of(snapshot).most_active(n_leading)
    sample = sample_of(snapshot.pairs, _MOST_EVENTS)
    shape = len(sample), snapshot.n_items
    matrix = sparse.csr_array((snapshot.strengths(sample), sample.items, sample.indptr), shape)[:, leading]
    matrix.eliminate_zeros()
    is_heavy = np.diff(matrix.indptr) >= _HEAVY
    light = matrix[~is_heavy]
    heavy = matrix[is_heavy]
    products = (light.T @ light).toarray(order="C")
    for start in range(0, heavy.shape[0], _HEAVY_BLOCK):
        dense = heavy[start : start + _HEAVY_BLOCK].toarray()
        products += dense.T @ dense
    return Gram(leading, products)


def _ease(snapshot: Snapshot, settings: Settings) -> Links:
    """Each leading item's ridge regression on all the others."""
    from scipy.linalg import lapack

    leading, products = snapshot.shared(gram_of, settings.leading_items)
    system = products.copy()
    np.fill_diagonal(system, system.diagonal() * 1.001 + settings.penalty)  # positive definite in float32 too
    triangle = lapack.spotri(lapack.spotrf(system.T, overwrite_a=True)[0], overwrite_c=True)[0]
    weights = np.add(triangle, triangle.T, order="C")
    weights /= -triangle.diagonal()
    np.fill_diagonal(weights, 0)
    k = min(_LINKS, len(leading))
    columns = np.sort(np.argpartition(weights, -k, axis=1)[:, -k:], axis=1)
    values = np.take_along_axis(weights, columns, axis=1)
    return Links(leading, np.where(values > 1e-9, leading[columns], -1), values)


TOGETHER = TableFamily(
    name="together",
    reason="taken together",
    sentence="Because you liked {}.",
    links=_ease,
    depth=MOST_EVENTS,
    lanes={
        Decay.MEDIUM: Lane("medium", 0.05),
        Decay.ALL: Lane("all", 0.2, 0.45),
    },
)


def principal_tastes(snapshot: Snapshot, n_leading: int) -> np.ndarray:
    """Items × dimensions: the eigenvectors of the leading items' Gram matrix, the strongest first."""
    from scipy.sparse.linalg import eigsh

    leading, products = snapshot.shared(gram_of, n_leading)
    if len(leading) > 4 * _TASTES and products.any():
        start = np.random.default_rng(0).random(len(leading), np.float32)
        values, vectors = eigsh(products, _TASTES, v0=start, tol=1e-3)
    else:
        values, vectors = np.linalg.eigh(products)
    vectors = vectors * (values > 1e-4 * values[-1]) * (products.diagonal() > 0)[:, None]
    tastes = np.zeros((snapshot.n_items, min(_TASTES, len(leading))), np.float32)
    tastes[leading] = vectors[:, ::-1][:, :_TASTES]
    return tastes

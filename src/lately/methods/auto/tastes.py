"""The learned tables behind the personal signals. `kernels.blend.Blend` says what each holds."""

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from lately.events.histories import Histories
from lately.kernels.followers import find_followers
from lately.kernels.rows import group
from lately.kernels.threads import run_blocks
from lately.methods.auto.past import Past, in_time_order, sample_of

_PERIODS, _FOLLOWERS = 24, 100
_HEAVY = 64  # from this many items, a dense product is the quicker way to add up a user's pairs


def learn_tastes(past: Past, n_leaders: int, n_factors: int, penalty: float) -> dict[str, np.ndarray]:
    sample = sample_of(past.pairs)
    lately = np.exp2(-16 * past.ages(sample))
    reach = np.bincount(sample.items, 1 / len(lately) + lately / lately.sum(), past.n_items)
    leaders = np.argsort(-reach, kind="stable")[: min(n_leaders, np.count_nonzero(reach))]
    slots = np.zeros(past.n_items, np.int32)
    slots[leaders] = np.arange(1, len(leaders) + 1)
    columns, n_slots = slots[sample.items], len(leaders) + 1
    gram = _gram(sample, past.strengths(sample) * (columns > 0), columns, n_slots)

    ends = np.unique(np.quantile(sample.times, np.arange(1, _PERIODS) / _PERIODS, method="lower"))
    ends = ends[ends < sample.times.max()]
    cells = ends.searchsorted(sample.times) * n_slots + columns
    periods = np.bincount(cells, minlength=(len(ends) + 1) * n_slots).reshape(-1, n_slots)
    shares = periods / periods.sum(1, keepdims=True) * (np.arange(n_slots) > 0) * (past.stats.span > 0)
    return {
        "item_slots": slots,
        "factors": _leading_vectors(gram, n_factors),
        "together": _ease(gram, penalty),
        "periods": shares.astype(np.float32),
        "period_ends": ends,
        **_followers(past),
    }


def _gram(histories: Histories, values: np.ndarray, columns: np.ndarray, n_columns: int) -> np.ndarray:
    matrix = sparse.csr_array((values, columns, histories.indptr), (len(histories), n_columns), copy=True)
    matrix.eliminate_zeros()
    is_heavy = np.diff(matrix.indptr) >= _HEAVY
    light, heavy = matrix[~is_heavy], matrix[is_heavy]
    gram: np.ndarray = (light.T @ light).toarray(order="C")
    for start in range(0, heavy.shape[0], 2048):
        dense = heavy[start : start + 2048].toarray()
        gram += dense.T @ dense
    return gram


def _leading_vectors(gram: np.ndarray, most: int) -> np.ndarray:
    """The eigenvectors of the largest eigenvalues, as rows, by subspace iteration."""
    basis = np.random.default_rng(0).standard_normal((len(gram), most + 12), np.float32)
    for _ in range(6):
        basis = np.linalg.qr(gram @ basis)[0]
    values, rotation = np.linalg.eigh(basis.T @ gram @ basis)
    vectors = (basis @ rotation * (values > 1e-4 * values[-1])).T[::-1][:most]
    return np.ascontiguousarray(vectors * gram.any(0))


def _ease(gram: np.ndarray, penalty: float) -> np.ndarray:
    """Steck's EASE: each item's ridge regression on all the others. Uses up `gram`."""
    np.fill_diagonal(gram, gram.diagonal() * 1.001 + penalty)  # stays positive definite in float32
    half = lapack.spotri(lapack.spotrf(gram.T, overwrite_a=True)[0], overwrite_c=True)[0]
    weights = np.add(half, half.T, order="C")
    weights /= -half.diagonal()
    np.fill_diagonal(weights, 0)
    return np.asarray(weights)


def _followers(past: Past) -> dict[str, np.ndarray]:
    pairs, order = past.pairs, in_time_order(past.pairs)
    items, strengths = pairs.items[order], past.strengths(pairs)[order]
    scales = (np.bincount(items, strengths, past.n_items) + 2) ** -0.5
    events = pairs.indptr, pairs.rows(), items, np.sqrt(strengths), *group(items, past.n_items)
    shape = past.n_items, min(_FOLLOWERS, past.n_items)
    followers, weights = np.empty(shape, np.int32), np.zeros(shape, np.float32)

    def find(start: int, stop: int) -> None:
        find_followers(*events, scales, start, followers[start:stop], weights[start:stop])

    run_blocks(find, past.n_items, 2048)
    return {"item_next_items": followers, "item_next_weights": weights}

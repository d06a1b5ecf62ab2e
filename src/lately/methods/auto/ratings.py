"""Predicted ratings: a weighted sum of biases, drift, and two small models fitted to the history at hand.

Ratings count in standard deviations from their mean here, so that one set of penalties suits any scale.
"""

from typing import NamedTuple

import numpy as np

from lately.events.histories import Histories
from lately.kernels.ridge import WIDTH, fit_rows
from lately.kernels.rows import count, group, row_sums
from lately.methods.auto.past import Past, sample_of
from lately.model.scorer import Tables

_PRIOR = {
    "constant": 0.0,
    "user's bias": 0.9,
    "user's drift": 0.2,
    "user's last few": 0.1,
    "item's bias": 1.0,
    "item's bias, by the user's spread": 0.1,
    "item's drift": 0.1,
    "item's popularity": -0.1,
    "unrated item": 0.0,
    "traits": 0.6,
    "factors": 0.6,
}
_DOUBT = 5  # a bias starts from this many imagined ratings at the mean
_TRAIT_PENALTY, _FACTOR_PENALTY, _BLEND_PENALTY = 8.0, 12.0, 30.0


class RatingLesson(NamedTuple):
    signals: np.ndarray
    values: np.ndarray
    weights: np.ndarray


def rated(histories: Histories) -> Histories:
    return histories.select(~np.isnan(histories.column("ratings")))


def learn_ratings(past: Past, tastes: Tables) -> dict[str, np.ndarray]:
    pairs = rated(past.pairs)
    ratings, counts = pairs.column("ratings"), count(pairs.items, past.n_items)
    unit, bias = np.array([ratings.mean(), ratings.std() or 1.0]), np.zeros(past.n_items)
    for _ in range(3):
        left = _residuals(pairs, unit, bias)[0]
        bias = (counts * bias + np.bincount(pairs.items, left, past.n_items)) / (counts + _DOUBT)

    sample = sample_of(pairs)
    items, left, lately = sample.items, _residuals(sample, unit, bias)[0], np.exp2(-16 * past.ages(sample))
    drift = np.bincount(items, left * lately, past.n_items) / (np.bincount(items, lately, past.n_items) + 10)
    item_indptr, by_item = group(items, past.n_items)
    transposed = item_indptr, sample.rows()[by_item], left[by_item]
    factors = np.random.default_rng(0).standard_normal((past.n_items, WIDTH), np.float32) / 10
    for _ in range(5):  # alternating least squares
        user_factors = fit_rows(sample.indptr, items, left, factors, _FACTOR_PENALTY)
        factors = fit_rows(*transposed, user_factors, _FACTOR_PENALTY)

    # One more row, at the end, stands for any item that nobody has rated yet.
    counts, bias, drift = (np.append(values, 0) for values in (counts, bias, drift))
    popularity = np.log1p(counts) - np.average(np.log1p(counts), weights=counts)
    kinds = tastes["factors"][: WIDTH - 3, np.append(tastes["item_slots"], 0)].T
    traits = np.zeros((len(counts), WIDTH), np.float32)
    traits[:, 0], traits[:, 1], traits[:, 2] = 0.5, bias, popularity / 3
    traits[:, 3 : 3 + kinds.shape[1]] = kinds / (np.linalg.norm(kinds, axis=1, keepdims=True) + 1e-6)
    table = np.column_stack([bias, drift, popularity / 5, counts > 0])
    return {
        "rating_unit": unit,
        "item_ratings": table[:-1],
        "item_traits": traits[:-1],
        "item_factors": factors,
        "unrated_ratings": table[-1],
        "unrated_traits": traits[-1],
        "unrated_factors": np.zeros(WIDTH, np.float32),
    }


def _residuals(pairs: Histories, unit: np.ndarray, item_bias: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """What the biases leave of each rating, and each user's bias."""
    left = (pairs.column("ratings") - unit[0]) / unit[1]
    left -= item_bias[pairs.items]
    user_bias = row_sums(pairs.indptr, left) / (pairs.sizes + _DOUBT)
    left -= np.repeat(user_bias, pairs.sizes)
    return left, user_bias


def rating_signals(
    past: Past, tables: Tables, queries: Histories, rows: np.ndarray, items: np.ndarray
) -> np.ndarray:
    """For each pair of a row of `queries` and an item (-1 if unknown), the signals that `_PRIOR` names."""
    queries, item_table = rated(queries), tables["item_ratings"]
    left, user_bias = _residuals(queries, tables["rating_unit"], item_table[:, 0])

    def asked(name: str) -> np.ndarray:
        known = (items >= 0) & (item_table[items, 3] > 0)
        return np.where(known[:, None], tables[f"item_{name}"][items], tables[f"unrated_{name}"])

    def total(values: np.ndarray) -> np.ndarray:
        return np.asarray(row_sums(queries.indptr, values)[rows])

    def fitted(name: str, penalty: float) -> np.ndarray:
        own = fit_rows(queries.indptr, queries.items, left, tables[f"item_{name}"], penalty)
        return np.asarray((own[rows] * asked(name)).sum(1))

    recency = past.describe(queries)[0].astype(np.float64)
    variance = (total((left + item_table[queries.items, 0]) ** 2) + _DOUBT) / (queries.sizes[rows] + _DOUBT)
    bias, drift, popularity, known = asked("ratings").T
    return np.column_stack(
        [
            np.ones(len(rows)),
            user_bias[rows],
            *(total(left * weights) / (total(weights) + 4) for weights in (recency**0.5, recency**3)),
            bias,
            bias * (np.sqrt(variance) - 1),
            drift,
            popularity,
            1 - known,
            fitted("traits", _TRAIT_PENALTY),
            fitted("factors", _FACTOR_PENALTY),
        ]
    )


def fit_rating_weights(lessons: list[RatingLesson]) -> np.ndarray:
    """Ridge regression, drawn toward `_PRIOR`."""
    prior = np.array(list(_PRIOR.values()))
    system, pull = _BLEND_PENALTY * np.eye(len(prior)), np.zeros(len(prior))
    for signals, values, weights in lessons:
        system += signals.T * weights @ signals
        pull += signals.T * weights @ (values - signals @ prior)
    return np.asarray(prior + np.linalg.solve(system, pull))

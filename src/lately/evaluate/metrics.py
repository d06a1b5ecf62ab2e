"""The measures of lists and of predicted ratings, and how sure a difference between two is."""

import math
from typing import NamedTuple

import numpy as np

from lately.events.histories import Histories
from lately.model.lists import Lists


class ListScores(NamedTuple):
    """One value a user."""

    ndcg: np.ndarray
    precision: np.ndarray
    recall: np.ndarray
    hit_rate: np.ndarray


class Interval(NamedTuple):
    """A mean with its 95% interval, whose ends are infinite where one user is all there is."""

    mean: float
    low: float
    high: float


def mae(errors: np.ndarray) -> float:
    return float(np.abs(errors).mean()) if len(errors) else math.nan


def rmse(errors: np.ndarray) -> float:
    return math.sqrt(np.square(errors).mean()) if len(errors) else math.nan


def own_rows(lists: Lists) -> np.ndarray:
    """The lists' items, with -1 in each place that the trend filled."""
    return np.where(np.isnan(lists.scores), -1, lists.items)


def score_lists(items: np.ndarray, wanted: Histories, n: int) -> ListScores:
    """Judge lists of up to `n` items, a row a user and -1 for none, against each user's distinct items.

    A user who wants nothing scores 0, so leave such users out first.
    """
    rows = np.arange(len(items), dtype=np.int64) << 32
    keys = np.append(np.sort(np.repeat(rows, wanted.sizes) + wanted.items), np.iinfo(np.int64).max)
    listed = rows[:, None] + items
    hits = (keys[keys.searchsorted(listed)] == listed) & (items >= 0)
    sizes, found = np.maximum(wanted.sizes, 1), hits.sum(axis=1)
    gains = 1 / np.log2(np.arange(min(n, max(items.shape[1], sizes.max(initial=1)))) + 2)
    ideal = gains.cumsum()[np.minimum(sizes, len(gains)) - 1]
    ndcg = (hits * gains[: items.shape[1]]).sum(axis=1) / ideal
    return ListScores(ndcg, found / n, found / sizes, (found > 0).astype(float))


def f1(precision: float, recall: float) -> float:
    """Of the two averages over users."""
    return 2 * precision * recall / (precision + recall) if precision + recall else 0.0


def coverage(items: np.ndarray, n_items: int) -> float:
    """The share of all items that are in some list."""
    return np.count_nonzero(np.bincount(items[items >= 0])) / n_items


def interval(
    values: np.ndarray, users: np.ndarray | None = None, weights: np.ndarray | None = None
) -> Interval:
    """The mean of `values` with Student's interval. For a paired one, pass two methods' differences.

    The values of one user move together, so `users` numbers them from 0, and each user counts as one draw.
    """
    from scipy.special import stdtrit

    if not len(values):
        return Interval(math.nan, -math.inf, math.inf)
    shares = np.full(len(values), 1 / len(values)) if weights is None else weights / weights.sum()
    mean = float((shares * values).sum())
    pulls = shares * (values - mean)
    if users is not None:
        pulls = np.bincount(users, pulls)[np.bincount(users) > 0]
    if (draws := len(pulls)) < 2:
        return Interval(mean, -math.inf, math.inf)
    margin = float(stdtrit(draws - 1, 0.975)) * math.sqrt(np.square(pulls).sum() * draws / (draws - 1))
    return Interval(mean, mean - margin, mean + margin)

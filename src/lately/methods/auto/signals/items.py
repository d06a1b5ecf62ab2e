"""Signals that are the same for every user: how an item is doing."""

import numpy as np

from lately.kernels.auto import item_sums as columns
from lately.methods.auto.item_stats import INSTANT, ItemStats
from lately.model.signals import Signal

_ARRIVAL_HALF_LIFE = 1 / 16  # in spans
_QUIET = 0.3  # recent events; fewer are all much alike
_RATING_SCALE = 8  # it brings shares of the scale of ratings to about the spread of other signals


def popularity(items: ItemStats) -> np.ndarray:
    return np.asarray(np.log(items.events + 1))


def trend(items: ItemStats, half_life: float) -> np.ndarray:
    """Recent popularity against all-time popularity."""
    if not items.age.any():
        return np.zeros(len(items.age))
    return np.asarray(np.log(items.decayed(half_life) + _QUIET) - popularity(items))


def just_arrived(items: ItemStats) -> np.ndarray:
    """2 for an item first seen now, and half as much for each sixteenth of the data's span since."""
    return np.asarray(2 * 0.5 ** (items.age / _ARRIVAL_HALF_LIFE))


def mean_age(items: ItemStats) -> np.ndarray:
    """The log of the mean age of the item's events."""
    return np.asarray(np.log(items.mean(columns.AGE, prior_count=0.1) + INSTANT))


def light_users(items: ItemStats) -> np.ndarray:
    """High where the item's users have few other items."""
    return np.asarray(-items.mean(columns.ACTIVITY, prior_count=3))


def liked_share(items: ItemStats) -> np.ndarray:
    """The log of the share of its users who liked it, twice over."""
    return np.asarray(2 * np.log(items.mean(columns.LIKED, prior_count=5) + 0.01))


def above_own_mean(items: ItemStats) -> np.ndarray:
    """How far above their own means its users rated it."""
    return np.asarray(_RATING_SCALE * items.mean(columns.ABOVE_OWN_MEAN, prior_count=8))


ITEM_SIGNALS: tuple[Signal[ItemStats], ...] = (
    Signal("popularity", "popularity", 0.4, popularity),
    Signal("trend_64", "trend", 0.2, lambda items: trend(items, 1 / 64)),
    Signal("trend_16", "trend", -0.05, lambda items: trend(items, 1 / 16)),
    Signal("trend_512", "trend", 0.1, lambda items: trend(items, 1 / 512)),
    Signal("trend_4096", "trend", 0.1, lambda items: trend(items, 1 / 4096)),
    Signal("mean_age", "trend", 0.05, mean_age),
    Signal("mean_log_age", "trend", -0.5, lambda items: items.mean(columns.LOG_AGE, 1)),
    Signal("just_arrived", "item's age", 0.35, just_arrived),
    Signal("age", "item's age", 0.0, lambda items: np.log(items.age + INSTANT)),
    Signal("liked_share", "ratings", 0.1, liked_share),
    Signal("above_own_mean", "ratings", 0.15, above_own_mean),
    Signal("light_users", "audience", 0.05, light_users),
)
"""The first signal of a reason says which way an item points: above 0, it is rising, new, and so on."""

"""The signals, what each is expected to be worth before any data is seen, and how their weights are fitted.

score(u, i) = Σ_s signal_s(u, i) · (w_0s + w_1s · activity(u) + w_2s · absence(u))
"""

from typing import NamedTuple

import numpy as np

# Each signal's reason, its usual weight for a user with 20 events, and what a longer history adds.
_SIGNALS = [
    ("taken together", 0.4, 0.3),  # EASE
    ("taste", 0.25, 0.2),  # a few broad factors
    ("taste", 0.25, 0.2),  # all the factors
    ("passed over", -0.2, -0.1),  # the item's share of all events while the user was active
    ("comes next", 0.25, 0.1),  # after the user's latest items
    ("comes next", 0.05, 0.05),  # after any of the user's items
    ("comes next", 0.05, 0),  # the same, but not bent, so that the very closest stand out
    ("popularity", 0.55, -0.2),
    ("trend", -0.1, 0),  # popularity at a half-life of 1/16 of the span, against all-time
    ("trend", 0.3, 0),  # at 1/64
    ("trend", -0.1, 0),  # the mean age of the item's events
    ("trend", -0.5, 0),  # their geometric mean age
    ("item's age", -0.05, 0),
    ("item's age", 0.15, 0),  # whether it has just arrived
    ("ratings", 0.25, 0),  # the share that liked it
    ("ratings", 0.15, 0),  # how far above their own means people rate it
    ("audience", -0.3, 0),  # how active its users are
]
REASONS = np.array([reason for reason, *_ in _SIGNALS])
PRIOR = np.array([(usual - more, more, 0) for _, usual, more in _SIGNALS]).T
_PENALTIES = np.repeat([12.0, 30.0, 30.0], len(_SIGNALS))  # on leaving the prior, for each context


class Lesson(NamedTuple):
    """Users at some earlier moment, each with a few hundred candidates, of which they then liked some."""

    signals: np.ndarray  # users × candidates × signals
    usable: np.ndarray  # users × candidates
    wanted: np.ndarray  # users × candidates: the weight of the liking event, or 0
    contexts: np.ndarray  # users × 3
    weights: np.ndarray  # of each user


def fit_weights(lessons: list[Lesson]) -> np.ndarray:
    """Softmax regression drawn toward `PRIOR`, by Newton's method. One row for each context."""
    if not any(len(lesson.weights) for lesson in lessons):
        return PRIOR.copy()
    signals, usable, wanted, contexts, weights = map(np.concatenate, zip(*lessons, strict=True))
    weights = weights * np.minimum(np.count_nonzero(wanted, 1), 10) ** 0.5
    targets = (wanted[:, None] @ signals)[:, 0] / wanted.sum(1, keepdims=True)
    centering = np.eye(3)  # so that the penalties pull toward the same weights for all users
    centering[0, 1:] = -np.average(contexts[:, 1:], 0, weights)
    contexts, prior = contexts @ centering, np.linalg.solve(centering, PRIOR)
    outer = weights[:, None, None] * contexts[:, :, None] * contexts[:, None]

    away, step, least = np.zeros(prior.size), np.zeros(prior.size), np.inf
    for _ in range(20):
        own = (contexts @ (prior + away.reshape(prior.shape))).astype(np.float32)
        logits = np.where(usable, (signals @ own[..., None])[..., 0], -np.inf)
        peaks = logits.max(1)
        odds = np.exp(logits - peaks[:, None])
        loss = weights @ (np.log(odds.sum(1)) + peaks - (own * targets).sum(1)) + _PENALTIES @ away**2 / 2
        if loss > least:  # overshot
            step /= 2
            away += step
            continue
        least, chances = loss, (odds / odds.sum(1, keepdims=True))[:, None]
        means = chances @ signals
        spreads = (signals.mT * chances) @ signals - means.mT * means
        gradient = (contexts.T * weights @ (means[:, 0] - targets)).ravel() + _PENALTIES * away
        hessian = np.tensordot(outer, spreads, (0, 0)).transpose(0, 2, 1, 3).reshape(prior.size, -1)
        step = np.linalg.solve(hessian + np.diag(_PENALTIES), gradient)
        away -= step
        if gradient @ step < 0.01:
            break
    return np.asarray(centering @ (prior + away.reshape(prior.shape)))

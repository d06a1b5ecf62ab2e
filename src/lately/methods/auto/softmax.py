"""The weights of the signals: a softmax regression over each case's candidates."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from lately.kernels.threads import run_blocks

# On leaving the prior: for the weight that all users share, and for how it depends on a context.
_PENALTY = 10.0
_CONTEXT_PENALTY = 35.0
_FEW_CASES = 5000  # fewer show too few situations to tell how the weights depend on them
_TOGETHER = 10.0  # how much more freely a reason's weights may scale together than one may move alone
_FEW_USERS = 30  # however many cases fewer users give, they show only those users' own habits

_LEAST_GAIN = 0.002  # in log likelihood a case, for which a group of signals is worth its time

_MOST_ROUNDS = 12
_SETTLED = 0.5  # the gain in log likelihood, twice over, that is not worth another round
_CURVATURE_CASES = 2500  # a sample shows well enough which way to step; the gradient decides where it ends


class TrainingSet(NamedTuple):
    """Histories at some earlier moment, each with candidates of which the user then took some."""

    values: np.ndarray  # cases × candidates × signals
    offsets: np.ndarray  # cases × candidates: added to the scores; -inf where there is no candidate
    wanted: np.ndarray  # cases × signals: the mean values of what the user took
    contexts: np.ndarray  # cases × contexts
    weights: np.ndarray  # of each case
    users: np.ndarray  # whose each case is


class _Slope(NamedTuple):
    loss: float
    gradient: np.ndarray
    hessian: np.ndarray


def fit_weights(
    training_sets: Sequence[TrainingSet], prior: np.ndarray, reasons: Sequence[str], optional: Sequence[slice]
) -> np.ndarray:
    """Contexts × signals, drawn toward `prior`, by Newton's method.

    Of the `optional` groups of signals, those that add next to nothing get weights of 0.
    """
    training_sets = [each for each in training_sets if len(each.weights)]
    if not training_sets:
        return prior
    contexts = np.concatenate([each.contexts for each in training_sets])
    case_weights = np.concatenate([each.weights for each in training_sets])
    centering = np.eye(len(prior))  # so that the penalties pull toward the same weights for all users
    centering[0, 1:] = -np.average(contexts[:, 1:], axis=0, weights=case_weights)
    centered = [each._replace(contexts=each.contexts @ centering) for each in training_sets]
    start = np.linalg.solve(centering, prior)
    n_users = len(np.unique(np.concatenate([each.users for each in training_sets])))
    penalties = _penalties(prior, reasons, len(contexts)) * (1 + (_FEW_USERS / n_users) ** 2)
    stride = 1 + len(contexts) // _CURVATURE_CASES

    def slope_at(change: np.ndarray) -> _Slope:
        weights = start + change.reshape(prior.shape)
        parts = run_blocks(lambda at, _: _slope(centered[at], weights, stride), len(centered), 1)
        return _Slope(
            sum(part.loss for part in parts) + change @ penalties @ change / 2,
            sum(part.gradient for part in parts) + penalties @ change,
            sum(part.hessian for part in parts) + penalties,
        )

    change = np.zeros(prior.size)
    step = np.zeros(prior.size)
    least = np.inf
    for _ in range(_MOST_ROUNDS):
        slope = slope_at(change - step)
        if slope.loss > least:  # overshot
            step /= 2
            continue
        change -= step
        least = slope.loss
        step = np.linalg.solve(slope.hessian, slope.gradient)
        if slope.gradient @ step < _SETTLED:
            break
    weights = start + change.reshape(prior.shape)
    seen = [group for group in optional if any(each.wanted[:, group].any() for each in training_sets)]
    weights = _pruned(weights, slope.hessian, seen, _LEAST_GAIN * case_weights.sum())
    return np.asarray(centering @ weights)


def _pruned(weights: np.ndarray, hessian: np.ndarray, groups: Sequence[slice], least: float) -> np.ndarray:
    """Drop groups, the most dispensable first, while the log likelihood falls by less than `least` for each.

    The other weights make up for a group as far as they can (Hassibi and Stork's Optimal Brain Surgeon).
    """
    places = np.arange(weights.size).reshape(weights.shape)
    left = [places[:, group].ravel() for group in groups]
    flat = weights.ravel().copy()
    covariance = np.linalg.inv(hessian)
    dropped = np.zeros(weights.size, bool)
    while left:
        losses = [flat[own] @ np.linalg.solve(covariance[np.ix_(own, own)], flat[own]) / 2 for own in left]
        if min(losses) >= least:
            break
        own = left.pop(int(np.argmin(losses)))
        making_up = np.linalg.solve(covariance[np.ix_(own, own)], covariance[own]).T
        flat -= making_up @ flat[own]
        covariance -= making_up @ covariance[own]
        dropped[own] = True
    return np.where(dropped, 0, flat).reshape(weights.shape)


def _penalties(prior: np.ndarray, reasons: Sequence[str], n_cases: int) -> np.ndarray:
    """The inverse covariance of the weights before any data is seen.

    A reason's signals are expected to grow and shrink together, so a few cases can tell that order or
    time is worth little in this data, long before they could tell which signal is worth what.
    """
    labels = np.array(reasons)
    together = (labels[:, None] == labels) * np.outer(prior[0], prior[0])
    covariance = np.eye(len(labels)) + _TOGETHER * together
    context_penalty = _CONTEXT_PENALTY * (1 + _FEW_CASES / n_cases)
    by_context = np.diag([_PENALTY, *[context_penalty] * (len(prior) - 1)])
    return np.kron(by_context, np.linalg.inv(covariance))


def _slope(cases: TrainingSet, weights: np.ndarray, stride: int) -> _Slope:
    own_weights = (cases.contexts @ weights).astype(np.float32)
    scores = (cases.values @ own_weights[..., None])[..., 0] + cases.offsets
    peaks = scores.max(axis=1)
    odds = np.exp(scores - peaks[:, None])
    totals = odds.sum(axis=1)
    losses = np.log(totals) + peaks - (own_weights * cases.wanted).sum(axis=1)
    chances = (odds / totals[:, None])[:, None]
    means = chances @ cases.values
    gradient = (cases.contexts.T * cases.weights) @ (means[:, 0] - cases.wanted)

    spread = (cases.values[::stride] - means[::stride]) * np.sqrt(chances[::stride].mT)
    contexts = cases.contexts[::stride]
    outer = stride * cases.weights[::stride, None, None] * contexts[:, :, None] * contexts[:, None]
    hessian = np.tensordot(outer.astype(np.float32), spread.mT @ spread, (0, 0)).transpose(0, 2, 1, 3)
    return _Slope(float(cases.weights @ losses), gradient.ravel(), hessian.reshape(weights.size, -1))

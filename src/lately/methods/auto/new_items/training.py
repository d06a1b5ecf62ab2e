"""Learn from the items that arrived after each cut: who took which, and how they fared against the rest."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from lately.events.histories import Histories
from lately.methods.auto.blend import Blend
from lately.methods.auto.new_items.arrivals import ITEM_SIGNALS, Arrivals
from lately.methods.auto.new_items.pairs import PAIR_SIGNALS, Pairs, Users
from lately.methods.auto.replay import is_affordable
from lately.model.regression import fit_choices
from lately.model.text import index_text, text_neighbors

_USERS = 300  # at one cut, as they were then
_EVENTS = 200  # at one cut, each with its user's history up to it
_SURVEYED = 100  # users at one cut, whose likes show how new items fare against the best of the others
_TARGETS = 6  # of one case, at most
_OTHERS = 40  # arrivals that stand for all the rest
_BATCH = 64
_PENALTY = 300.0  # high, because the cases of a few hits are far from independent
_PRIOR_LIKES = 5  # imagined ones, of new items and of the best others alike


class TrainingSet(NamedTuple):
    values: np.ndarray  # signals × cases × candidates: the targets, then the others
    chosen: np.ndarray  # cases × candidates
    n_arrivals: int
    new_likes: float
    best_likes: float


def training_set(blend: Blend, future: Histories) -> TrainingSet | None:
    """`future` has a row for each user of the blend's snapshot. None without text, or without arrivals."""
    snapshot = blend.snapshot
    index = index_text(snapshot.data)
    neighbors = text_neighbors(snapshot.data)
    is_new = snapshot.counts == 0
    items = np.unique(future.items[is_new[future.items]])
    if index is None or neighbors is None or not len(items):
        return None
    liked = future.select(snapshot.stats.likes(future))
    histories, targets = _cases(snapshot.pairs, future, liked.select(is_new[liked.items]))
    if not len(histories):
        return None

    random = np.random.default_rng(0)
    candidates = random.integers(len(items), size=(len(histories), _TARGETS + _OTHERS), dtype=np.int32)
    chosen = np.zeros(candidates.shape)
    for case in range(len(targets)):
        taken = random.permutation(targets.between(case, case + 1).items)[:_TARGETS]
        candidates[case, : len(taken)] = items.searchsorted(taken)
        chosen[case, : len(taken)] = len(taken) ** -0.5

    arrivals = Arrivals(blend, index, neighbors, items)
    personal = [
        PAIR_SIGNALS.values(Pairs(arrivals, Users.of(blend, histories.take(cases)), candidates[cases]))
        for cases in np.split(np.arange(len(histories)), range(_BATCH, len(histories), _BATCH))
    ]
    values = np.concatenate([ITEM_SIGNALS.values(arrivals)[:, candidates], np.concatenate(personal, axis=1)])
    return TrainingSet(values, chosen, len(items), *_survey(blend, liked))


def fit_weights(training_sets: Sequence[TrainingSet | None]) -> dict[str, np.ndarray]:
    """The signals' weights, and what turns their sum into a chance."""
    found = [each for each in training_sets if each is not None]
    if not found:
        return {}
    values = np.concatenate([each.values for each in found], axis=1)
    chosen = np.concatenate([each.chosen for each in found])
    prior = np.concatenate([ITEM_SIGNALS.prior, PAIR_SIGNALS.prior])
    least = np.concatenate([ITEM_SIGNALS.least, PAIR_SIGNALS.least])
    indptr = np.arange(len(chosen) + 1) * chosen.shape[1]
    weights = fit_choices(values.reshape(len(prior), -1), indptr, chosen.ravel(), prior, _PENALTY, least)

    n_arrivals = np.mean([each.n_arrivals for each in found])
    new_likes = sum(each.new_likes for each in found) + _PRIOR_LIKES
    best_likes = sum(each.best_likes for each in found) + _PRIOR_LIKES
    mean_odds = np.exp(np.tensordot(weights, values[..., _TARGETS:], 1)).mean()
    of_items, of_pairs = np.split(weights, [len(ITEM_SIGNALS.prior)])
    return {
        **ITEM_SIGNALS.to_tables(of_items),
        **PAIR_SIGNALS.to_tables(of_pairs),
        "new_item.mean_score": np.array([np.log(mean_odds)]),
        "new_item.mean_chance": np.array([new_likes / best_likes / n_arrivals]),
        "new_item.arrivals": np.array([n_arrivals]),
    }


def _cases(past: Histories, future: Histories, wanted: Histories) -> tuple[Histories, Histories]:
    """Histories, and the arrivals that each went on to like: in the whole period, or as its next event."""
    random = np.random.default_rng(0)
    users = _some_known(past, wanted, _USERS)

    events = random.choice(len(wanted.items), min(_EVENTS, len(wanted.items)), replace=False)
    events = events[is_affordable(wanted.rows()[events], past.sizes + future.sizes)]
    owners = wanted.rows()[events]
    since = future.take(owners)
    since = since.select(since.times < wanted.times[events].repeat(since.sizes))
    replayed = past.take(owners).plus(since).latest()
    next_items = Histories(np.arange(len(events) + 1), wanted.items[events], wanted.times[events])
    known = np.flatnonzero(replayed.sizes)
    return past.take(users).above(replayed.take(known)), wanted.take(users).above(next_items.take(known))


def _some_known(past: Histories, future: Histories, most: int) -> np.ndarray:
    """Users who have events in both."""
    return np.random.default_rng(0).permutation(np.flatnonzero((past.sizes > 0) & (future.sizes > 0)))[:most]


def _survey(blend: Blend, liked: Histories) -> tuple[float, float]:
    """Of some known users' likes: those of new items, and those of each user's best items with events."""
    past = blend.snapshot.pairs
    users = _some_known(past, liked, _SURVEYED)
    if not len(users):
        return 0, 0
    liked = liked.take(users)
    is_best = (Users.of(blend, past.take(users)).best[liked.rows()] == liked.items[:, None]).any(axis=1)
    is_new = blend.snapshot.counts[liked.items] == 0
    shares = (liked.sizes**-0.5).repeat(liked.sizes)  # so that no one user decides
    return (shares * is_new).sum(), (shares * is_best).sum()

"""Stand at earlier moments, see what users took next and later, and weigh the signals that would have told.

At each cut the tables are learned from the events up to it, as a fit would. From there the events are
replayed in steps, as updates would bring them.
"""

from collections.abc import Iterable
from functools import reduce
from itertools import compress
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from lately import progress
from lately.events.histories import Histories
from lately.kernels.threads import run_blocks
from lately.methods.auto import ratings
from lately.methods.auto.batch import Batch
from lately.methods.auto.blend import Blend, Signals
from lately.methods.auto.lasting import with_lasting_taste
from lately.methods.auto.new_items import training as new_items
from lately.methods.auto.replay import Cases, Replay, basket_cases, later_cases
from lately.methods.auto.signals.family import Settings
from lately.methods.auto.signals.together import principal_tastes
from lately.methods.auto.snapshot import Snapshot
from lately.methods.auto.softmax import TrainingSet, fit_weights
from lately.model.scorer import Tables
from lately.model.tables import Learned, Table, arrays, with_learned

_NEXT_CASES = 36_000  # over all cuts
_LATER_CASES = 4000
_BASKET_CASES = 2000
_BASKET_WEIGHT = 0.5
_LATER_WEIGHT = 1.8  # of a user's later weeks, against one next event
_MOST_TARGETS = 10  # a user who likes more than so many items later counts no more for that
_CUT_HALF_LIFE = 6  # in cuts, of the weight of a cut's cases

_LARGE = 1_000_000  # pairs; with more, lists for all users take long enough to drop idle families

_BEST = 100  # a case's candidates: the best by the priors,
_RANDOM = 20  # and some of the others
_BATCH = 64


class _CutSets(NamedTuple):
    """What one cut gives each of the three models to learn from."""

    lists: list[TrainingSet]
    ratings: ratings.TrainingSet
    new_items: new_items.TrainingSet | None


def learn(present: Snapshot, signals: Signals, settings: Settings, most_cuts: int) -> Learned:
    replay = Replay(present, most_cuts)
    by_family: list[Learned] = []
    for_ratings: list[Learned] = []
    by_cut: dict[int, _CutSets] = {}

    def work(job: int, _: int) -> None:
        """The present's tables take longest, so they come first."""
        if job == 0:
            by_family.extend(family.learn(present, settings) for family in signals.families)
            for_ratings.append(_rating_tables(present, settings))
        else:
            by_cut[job - 1] = _sets_at(replay, job - 1, signals, settings)

    # BLAS on one thread sums in one order, so the tables are the same whatever the number of cores.
    with threadpool_limits(1):
        run_blocks(work, 1 + len(replay.cuts), 1, "Learning how much time matters")
        cuts = [by_cut[back] for back in sorted(by_cut)]
        with progress.task("Weighing the signals"):
            lists = [each for cut in cuts for each in cut.lists]
            reasons = [signal.reason for signal in signals.declared]
            weights = fit_weights(lists, signals.prior, reasons, _optional(signals, present))
            weights = with_lasting_taste(weights, signals, lists)
            in_use = compress(by_family, [weights[:, columns].any() for columns in signals.columns])
            return {
                **_joined([*in_use, *for_ratings]),
                **signals.to_tables(weights),
                **new_items.fit_weights([cut.new_items for cut in cuts]),
                **ratings.fit_weights(cut.ratings for cut in cuts),
            }


def _optional(signals: Signals, present: Snapshot) -> list[slice]:
    """The families that must earn their place: those of which nothing is expected, or all in large data."""
    is_large = len(present.pairs.items) > _LARGE
    return [columns for columns in signals.columns if is_large or not signals.prior[:, columns].any()]


def _rating_tables(snapshot: Snapshot, settings: Settings) -> Learned:
    if snapshot.pairs.ratings is None:
        return {}
    tastes = snapshot.shared(principal_tastes, settings.leading_items)
    return ratings.learn_tables(snapshot.pairs, snapshot.n_items, snapshot.stats, tastes)


def _joined(parts: Iterable[Learned]) -> dict[str, Table]:
    return reduce(with_learned, parts, {})


def _sets_at(replay: Replay, back: int, signals: Signals, settings: Settings) -> _CutSets:
    """`back` counts the cuts from the latest."""
    cut = replay.cuts[back]
    weight = 0.5 ** (back / _CUT_HALF_LIFE)
    snapshot = replay.snapshot(cut)
    by_family = [family.learn(snapshot, settings) for family in signals.families]
    tables = arrays(_joined([*by_family, _rating_tables(snapshot, settings)]))
    at_cut = Blend(signals, snapshot, tables, signals.prior)

    future = replay.future(cut)
    cases = later_cases(snapshot, future, _LATER_CASES // len(replay.cuts))
    lists = [_training_set(at_cut, cases, weight * _LATER_WEIGHT)]
    cases = basket_cases(snapshot, future, _BASKET_CASES // len(replay.cuts))
    lists.append(_training_set(at_cut, cases, weight * _BASKET_WEIGHT))
    steps = list(replay.steps(cut))
    for step in steps:
        blend = at_cut if step == cut else _updated(signals, replay.snapshot(step), tables)
        cases = replay.next_cases(blend.snapshot, step, _NEXT_CASES // (len(replay.cuts) * len(steps)))
        lists.append(_training_set(blend, cases, weight))
    rating_set = ratings.training_set(tables, snapshot.pairs, future)
    return _CutSets(lists, rating_set, new_items.training_set(at_cut, future))


def _updated(signals: Signals, snapshot: Snapshot, tables: Tables) -> Blend:
    current = arrays(_joined([signals.updated(snapshot, tables)]))
    return Blend(signals, snapshot, {**tables, **current}, signals.prior)


def _training_set(blend: Blend, cases: Cases, weight: float) -> TrainingSet:
    """The cases with a target among their candidates. The others could never reach the top of a list."""
    parts = []
    for start in range(0, max(len(cases.histories), 1), _BATCH):
        stop = min(start + _BATCH, len(cases.histories))
        histories = cases.histories.between(start, stop)
        part = Cases(histories, cases.targets.between(start, stop), cases.users[start:stop])
        parts.append(_training_batch(blend, part, seed=start))
    whole = TrainingSet(*map(np.concatenate, zip(*parts, strict=True)))
    return whole._replace(weights=weight * whole.weights)


def _training_batch(blend: Blend, cases: Cases, seed: int) -> TrainingSet:
    batch = Batch.of(blend.snapshot, cases.histories)
    evidence = blend.evidence(batch)
    has_events = blend.snapshot.counts > 0
    best = blend.best(batch, evidence, has_events, _BEST)
    others = np.random.default_rng(seed).choice(np.flatnonzero(has_events), (len(batch), _RANDOM))
    is_best = (others[:, :, None] == best[:, None]).any(axis=2)
    is_had = _weights_of(others, batch.pairs) > 0
    candidates = np.hstack([best, np.where(is_best | is_had, -1, others)], dtype=np.int32)

    gains = _weights_of(candidates, cases.targets)
    is_kept = gains.any(axis=1) & (batch.pairs.sizes > 0)
    gains = gains[is_kept]
    values = blend.values(evidence, np.maximum(candidates, 0))[is_kept]
    return TrainingSet(
        values=values,
        offsets=np.where(candidates[is_kept] >= 0, 0, -np.inf).astype(np.float32),
        wanted=(gains[:, None] @ values)[:, 0] / gains.sum(axis=1, keepdims=True),
        contexts=batch.contexts[is_kept],
        weights=np.sqrt(np.minimum(np.count_nonzero(gains, axis=1), _MOST_TARGETS)),
        users=cases.users[is_kept],
    )


def _weights_of(items: np.ndarray, pairs: Histories) -> np.ndarray:
    """For each row's `items`, the weight of that row's event on it, or 0."""
    known = np.append(pairs.rows().astype(np.int64) << 32 | pairs.items, np.iinfo(np.int64).max)
    asked = np.arange(len(items))[:, None] << 32 | items
    places = known.searchsorted(asked)
    weights = np.append(pairs.column("weights"), 0).astype(np.float32)
    return np.where(known[places] == asked, weights[places], np.float32(0))

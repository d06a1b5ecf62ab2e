"""The papers' protocol: one split, and how a method does on it."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, cast

import numpy as np

from lately.errors import InputError
from lately.evaluate import metrics
from lately.evaluate.past_catalog import with_own_items_only
from lately.evaluate.splits import Split, at_random, by_time
from lately.events.histories import Histories
from lately.events.table import Events
from lately.kernels.threads import run_blocks
from lately.methods.neighborhood import Neighborhood
from lately.model.data import Data, FitConfig
from lately.model.lists import block_size
from lately.model.method import Method
from lately.model.model import LARGE_BATCH, Model
from lately.model.queries import Queries
from lately.model.ratings import predict_ratings
from lately.model.scorer import Predictor

LIST_LENGTH = 10


class Outcome(NamedTuple):
    figures: dict[str, float]
    draws: dict[str, np.ndarray]  # what a figure is the mean of: a value a user, or for coverage an item

    def plus(self, other: "Outcome") -> "Outcome":
        return Outcome(self.figures | other.figures, self.draws | other.draws)


class Trial:
    """Methods learn from `train`, and are judged on the same test rows, so their outcomes pair up."""

    def __init__(self, train: Events, test: Events, now: int | None = None) -> None:
        self.data = Data.of(with_own_items_only(train), FitConfig(now))
        self.test = test
        self.users = train.users.rows(test.users.series("user"))
        """Each test user's row in `train`, or -1."""
        self.truth = _by_known_items(test, self.data)

    @classmethod
    def of(cls, split: Split) -> "Trial":
        train, test = split
        known = np.repeat(train.users.rows(test.users.series("")) >= 0, test.log.sizes)
        if not known.any():
            raise InputError(
                "No user has events on both sides of the split, so nothing can be tested. "
                "Give data in which users come back."
            )
        return cls(train, test.select(known))

    def thinned(self, share: float) -> "Trial":
        """With a seeded share of the training rows. The test rows and now stay as they are."""
        train = self.data.events
        kept = np.random.default_rng(0).permutation(len(train)) < share * len(train)
        return Trial(train.select(kept), self.test, self.data.stats.now)

    def sweep(self, methods: Sequence[Method], *, lists: bool = True) -> list[Outcome]:
        """Judge one method under settings that share its first layer, which is searched for only once."""
        data = replace(self.data, derived={})  # each method's indexes go when it is done
        deepest = max(methods, key=lambda method: getattr(method, "k", 0) * getattr(method, "zeta", 1))
        first = Model.of(deepest, data, deepest.learn(data))
        if not isinstance(first.scorer, Neighborhood):
            return [self._judge(first, lists)] * len(methods)
        known = self.users[self.users >= 0]
        shortlists = _shortlists(first.scorer, known)
        outcomes = []
        for method in methods:
            own = replace(data, derived=dict(data.derived))
            tables = cast(Neighborhood, method.scorer(own, {})).to_store(known, shortlists)
            outcomes.append(self._judge(Model.of(method, own, tables), lists))
            del tables  # before the next are made
        return outcomes

    def _judge(self, model: Model, lists: bool) -> Outcome:
        queries = Queries(model.data, self.users)
        outcome = Outcome({}, {})
        if isinstance(model.scorer, Predictor):
            outcome = outcome.plus(self._judge_ratings(model.scorer, queries))
        if lists:
            outcome = outcome.plus(self._judge_lists(model, queries))
        return outcome

    def _judge_ratings(self, predictor: Predictor, queries: Queries) -> Outcome:
        truth = self.truth
        users = truth.rows()
        items = np.where(truth.items < self.data.n_items, truth.items, np.int32(-1))
        ratings, sources = predict_ratings(predictor, queries, users, items)
        errors = ratings - truth.column("ratings")
        return Outcome(
            figures={
                "mae": metrics.mae(errors),
                "rmse": metrics.rmse(errors),
                "fallbacks": float((sources > 0).mean()),
            },
            draws={
                "mae": np.bincount(users, np.abs(errors)) / truth.sizes,
                "mse": np.bincount(users, np.square(errors)) / truth.sizes,
            },
        )

    def _judge_lists(self, model: Model, queries: Queries) -> Outcome:
        n_items = self.data.n_items
        lists = model.lists(queries, LIST_LENGTH)
        listed = np.where(np.isnan(lists.scores), -1, lists.items)  # a place that the trend filled is no hit
        scores = metrics.score_lists(listed, self.truth.latest(), LIST_LENGTH)
        precision = float(scores.precision.mean())
        recall = float(scores.recall.mean())
        return Outcome(
            figures={
                "precision": precision,
                "recall": recall,
                "f1": metrics.f1(precision, recall),
                "coverage": metrics.coverage(listed, n_items),
            },
            draws={
                "precision": scores.precision,
                "recall": scores.recall,
                "coverage": np.isin(np.arange(n_items), listed).astype(float),
            },
        )


@dataclass(frozen=True)
class Study:
    """The data, and its splits. Those that several experiments use are made once."""

    events: Events

    @cached_property
    def rated(self) -> Events:
        unrated = np.isnan(self.events.log.column("ratings"))
        if unrated.any():
            logging.getLogger("lately").warning(
                f"The experiments on ratings leave out {unrated.sum():,} events without one."
            )
        return self.events.select(~unrated)

    @cached_property
    def by_time(self) -> Trial:
        return Trial.of(by_time(self.rated))

    def at_random(self) -> Trial:
        return Trial.of(at_random(self.rated))

    def all_by_time(self) -> Trial:
        """With the events that have no rating."""
        if self.events.rated and self.rated is self.events:
            return self.by_time
        return Trial.of(by_time(self.events))


def _by_known_items(test: Events, data: Data) -> Histories:
    """The test events by the item rows of `data`.

    Items that it lacks are numbered on from its last, so that they count as wanted and are never hit.
    """
    items = data.events.items.rows(test.items.series("item"))
    unknown = items < 0
    items[unknown] = data.n_items + np.arange(np.count_nonzero(unknown))
    users = np.arange(len(test.users), dtype=np.int32)
    return test.log.relabel(len(users), users, items)


def _shortlists(scorer: Neighborhood, users: np.ndarray) -> list[np.ndarray]:
    """The first layer of each of `users`: its members and their values, best first."""
    data = scorer.data
    search = scorer.search

    def find(start: int, stop: int) -> tuple[np.ndarray, np.ndarray]:
        return search.best(
            scorer.rows(Queries(data, users[start:stop])), users[start:stop], scorer.shortlist_size
        )

    if len(users) >= max(LARGE_BATCH, search.break_even(scorer.shortlist_size) * data.n_users):
        return [part[users] for part in search.best_for_all(scorer.shortlist_size)]
    parts = run_blocks(find, len(users), block_size(len(users), 1), "Finding neighbors")
    return [np.concatenate(part) for part in zip(*parts, strict=True)]

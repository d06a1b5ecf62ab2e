"""What a model asks of `auto`: scores, their reasons, ratings and neighbors."""

import math
from collections.abc import Callable
from functools import cached_property
from typing import cast

import numpy as np
import polars as pl

from lately.methods.auto import ratings, reasons
from lately.methods.auto.batch import Batch
from lately.methods.auto.blend import Blend, Signals
from lately.methods.auto.new_items.pairs import Users
from lately.methods.auto.new_items.scoring import NewItems
from lately.methods.auto.snapshot import Snapshot
from lately.model.data import Data
from lately.model.queries import Queries
from lately.model.scorer import NeighborFinder, Neighbors, Reason, Scores, Tables
from lately.model.text import index_text, text_neighbors


class AutoScorer:
    logarithmic = True

    def __init__(self, signals: Signals, data: Data, tables: Tables) -> None:
        self.data = data
        self.tables = tables
        self.blend = Blend(signals, Snapshot.of(data), tables, signals.weights(tables), is_final=True)
        self.scores_new_items = index_text(data) is not None

    def score(self, queries: Queries, eligible: np.ndarray) -> Scores:
        blend = self.blend
        batch = Batch.of(blend.snapshot, queries.pairs)
        new_items = self._new_items_among(eligible)
        wanted = np.flatnonzero(eligible).astype(np.int32)
        if new_items is None:
            return blend.scores(batch, also=wanted)
        evidence = blend.evidence(batch)
        scores = blend.scores(batch, evidence, wanted)
        users = Users(blend, batch, blend.scores(batch, evidence))
        return self._with(scores, new_items.in_full(users, eligible))

    def for_batch(self, eligible: np.ndarray) -> Callable[[Queries], tuple[Scores, np.ndarray]]:
        new_items = self._new_items_among(eligible)
        if new_items is None:
            return lambda queries: self._shortlisted(Batch.of(self.blend.snapshot, queries.pairs))

        def shortlisted(queries: Queries) -> tuple[Scores, np.ndarray]:
            batch = Batch.of(self.blend.snapshot, queries.pairs)
            scores, ceilings = self._shortlisted(batch)
            new_scores, new_ceilings = new_items.shortlisted(Users(self.blend, batch, scores), eligible)
            return self._with(scores, new_scores), np.maximum(ceilings, new_ceilings)

        return shortlisted

    def explain(self, query: Queries, item: int) -> list[Reason]:
        if self.data.has_events[item] or self._new_items is None:
            return reasons.explain(self.blend, query, item)
        return self._new_items.explain(Users.of(self.blend, query.pairs), query, item)

    def learned(self) -> pl.DataFrame:
        """Each `signal` in plain words, and its `share` of the ranking's spread. The shares sum to 1."""
        return reasons.shares(self.blend)

    def predict(self, queries: Queries, indptr: np.ndarray, items: np.ndarray) -> np.ndarray:
        return ratings.predict(self.tables, queries.pairs, indptr, items)

    def neighbors(self, queries: Queries) -> Neighbors:
        return self._finder.neighbors(queries)

    def everyone(self) -> dict[str, np.ndarray]:
        return self._finder.everyone()

    def break_even(self, for_neighbors: bool) -> float:
        return self._finder.break_even(for_neighbors) if for_neighbors else math.inf  # scores need none

    def _shortlisted(self, batch: Batch) -> tuple[Scores, np.ndarray]:
        blend = self.blend
        return blend.scores(batch), blend.shortlist.ceilings(batch.contexts)

    def _new_items_among(self, eligible: np.ndarray) -> NewItems | None:
        """None unless an item without events is eligible, so that a title file's leftovers cost nothing."""
        is_needed = self.data.has_new_items and (eligible > self.data.has_events).any()
        return self._new_items if is_needed else None

    def _with(self, scores: Scores, new_scores: Scores) -> Scores:
        """What the blend says of items without events means nothing, so it makes way."""
        return scores.select(self.data.has_events[scores.items]).plus(new_scores)

    @cached_property
    def _new_items(self) -> NewItems | None:
        index = index_text(self.data)
        neighbors = text_neighbors(self.data)
        return (
            None
            if index is None or neighbors is None
            else NewItems(self.blend, self.tables, index, neighbors)
        )

    @cached_property
    def _finder(self) -> NeighborFinder:
        from lately.methods.time_usercf import TimeUserCF

        return cast(NeighborFinder, TimeUserCF(alpha=0, beta=0).scorer(self.data, self.tables))

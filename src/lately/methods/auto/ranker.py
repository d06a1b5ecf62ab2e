"""Scores for every item, and the signals behind them."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from lately.events.histories import Histories
from lately.kernels import blend
from lately.methods.auto.past import Past
from lately.model.scorer import Scores, Tables

_TABLES = "together", "factors", "periods", "period_ends", "item_next_items", "item_next_weights"


class Ranker:
    def __init__(self, past: Past, item_signals: np.ndarray, tables: Tables) -> None:
        self.past, self.item_signals, self.weights = past, item_signals, tables["weights"]
        slots = tables["item_slots"]
        leaders = np.full(len(tables["together"]), -1, np.int32)
        leaders[slots[slots > 0]] = np.flatnonzero(slots > 0)
        mix, item_mix = np.hsplit(self.weights, [blend.NEAREST + 1])
        base = np.einsum("cs,si->ci", item_mix, item_signals)
        learned = (tables[name] for name in _TABLES)
        self.blend = blend.Blend(slots, leaders, base, mix.copy(), *learned)

    @cached_property
    def every_item(self) -> blend.Listed:
        items = np.arange(self.past.n_items, dtype=np.int32)
        return blend.Listed(items, items, self.blend.base)

    def scores(self, queries: Histories, listed: blend.Listed) -> tuple[Scores, np.ndarray]:
        """Of the listed items and those that each query reaches; and the queries' contexts."""
        return self._run(queries, listed)[:2]

    def look_into(
        self, query: Histories
    ) -> tuple[np.ndarray, np.ndarray, Callable[[np.ndarray], np.ndarray]]:
        """One query's scores, its context, and a function from items to their rows of signals."""
        scores, contexts, (leading, reached, values) = self._run(query, self.every_item)
        near = np.zeros((self.past.n_items, 3), np.float32)
        near[reached] = values[:, : len(reached)].T

        def signals_of(items: np.ndarray) -> np.ndarray:
            return np.hstack(
                [leading[:, self.blend.slots[items]].T, near[items], self.item_signals[:, items].T]
            )

        return scores.values, contexts[0], signals_of

    def _run(self, queries: Histories, listed: blend.Listed) -> tuple[Scores, np.ndarray, blend.Signals]:
        n_items = self.past.n_items
        recency, contexts = self.past.describe(queries)
        signals = blend.Signals(
            np.empty((blend.NEXT, len(self.blend.leaders)), np.float32),
            np.empty(n_items + 1, np.uint32),
            np.empty((3, n_items), np.float32),
        )
        events = queries.indptr, queries.items, queries.times
        reach = len(queries) * len(listed.items) + len(queries.items) * self.blend.followers.shape[1]
        room = min(reach, len(queries) * n_items)
        indptr, items, values = out = (
            np.zeros(len(queries) + 1, np.int64),
            np.empty(room, np.int32),
            np.empty(room),
        )
        n_reached = blend.score(
            self.blend, listed, *events, self.past.strengths(queries), recency, contexts, signals, out
        )
        return (
            Scores(indptr, items[: indptr[-1]], values[: indptr[-1]]),
            contexts,
            signals._replace(reached=signals.reached[:n_reached]),
        )

"""Items of the same sort as the user's latest: as well known, as old, and with as active an audience."""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np

from lately.kernels.auto.traits import REACH, add_nearness, mean_traits
from lately.methods.auto.batch import Batch, Decay
from lately.methods.auto.item_stats import ItemStats
from lately.methods.auto.shortlist import Shortlist
from lately.methods.auto.signals import items
from lately.methods.auto.signals.family import Settings, Source, Term
from lately.methods.auto.snapshot import Snapshot
from lately.methods.auto.totals import Totals
from lately.model.data import Data
from lately.model.scorer import Tables
from lately.model.signals import Signal
from lately.model.tables import Learned
from lately.model.words import some_of

_TRAITS = (
    Signal("near_popularity", "same sort", 0.05, items.popularity),
    Signal("near_age", "same sort", 0.05, items.mean_age),
    Signal("near_audience", "same sort", 0.1, items.light_users),
)


class TraitFamily:
    """value(u, i) = max(0, 2 - |trait(i) - the mean trait of u's latest items|), in standard deviations."""

    reason = "same sort"
    terms = tuple(Term(trait.name, trait.prior) for trait in _TRAITS)
    depth = 12

    def learn(self, snapshot: Snapshot, settings: Settings) -> Learned:
        """Nothing: the traits follow from the events, so updates keep them current."""
        return {}

    def source(self, snapshot: Snapshot, tables: Tables) -> Source:
        table = cache(lambda: _Traits.of(ItemStats.of(snapshot)))
        columns = cache(lambda shortlist: np.ascontiguousarray(table().of_active[shortlist.items].T))

        def evidence(batch: Batch) -> _Nearness:
            means = np.zeros((len(batch), len(_TRAITS)), np.float32)
            mean_traits(table().of_all, batch.latest, int(Decay.SHORT), self.depth, means)
            return _Nearness(table().of_active, columns, means)

        return evidence

    def dense_items(self, snapshot: Snapshot, tables: Tables) -> np.ndarray:
        return ItemStats.of(snapshot).active

    def describe(self, data: Data, item: int, behind: np.ndarray) -> str:
        return f"Much like {some_of(data, behind) or 'your latest choices'} in age, fame or audience."


class _Traits(NamedTuple):
    """Items × traits."""

    of_all: np.ndarray
    of_active: np.ndarray
    """-inf, which is near nothing, for the other items, and for a trait that all share."""

    @classmethod
    def of(cls, stats: ItemStats) -> "_Traits":
        values = stats.centered(_TRAITS)
        deviations = np.sqrt(np.average(values**2, axis=0, weights=stats.events))
        values /= np.maximum(deviations, 1e-6)
        return cls(values, np.where(stats.is_active[:, None] & (deviations > 0), values, -np.inf))


class _Nearness(NamedTuple):
    traits: np.ndarray  # items × traits
    columns: Callable[[Shortlist], np.ndarray]  # traits × shortlisted items
    means: np.ndarray  # queries × traits

    def add_to(self, totals: Totals, weights: np.ndarray) -> None:
        add_nearness(self.columns(totals.shortlist), self.means, weights, totals.dense_rows)

    def at(self, candidates: np.ndarray) -> np.ndarray:
        return np.asarray(np.maximum(REACH - np.abs(self.traits[candidates] - self.means[:, None]), 0))

    def links(self, item: int) -> np.ndarray:
        return np.asarray(self.at(np.full((len(self.means), 1), item)).sum(axis=(1, 2)))


SAME_SORT = TraitFamily()

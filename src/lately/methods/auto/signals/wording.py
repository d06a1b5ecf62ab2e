"""The cosine of an active item's text with that of the history as a whole.

`text` follows each item to its few nearest. This also sees an item that shares a little with many of them.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, NamedTuple

import numpy as np

from lately.kernels.auto.wording import add_cosines, sum_profiles
from lately.kernels.rows import group
from lately.kernels.terms import Candidates, TermRows, field_products, take_rows
from lately.methods.auto.batch import Batch, Decay
from lately.methods.auto.item_stats import ItemStats
from lately.methods.auto.shortlist import Shortlist
from lately.methods.auto.signals.family import Settings, Source, Term
from lately.methods.auto.signals.text import describe_likeness
from lately.methods.auto.snapshot import Snapshot
from lately.methods.auto.totals import Totals
from lately.model.data import Data
from lately.model.scorer import Tables
from lately.model.tables import Learned
from lately.model.text import Field, TextIndex, index_text

_SCALE = np.float32(3)  # it brings cosines to about the spread of other signals


@dataclass(frozen=True)
class WordingFamily:
    """value(u, i) = cos(Σ_{j among u's latest items} weight(j) · terms of j, terms of i), for each field."""

    reason: ClassVar[str] = "like text"

    name: str
    decay: Decay
    depth: int
    priors: Mapping[Field, float]

    @cached_property
    def terms(self) -> list[Term]:
        return [Term(f"{self.name}.{field.name.lower()}", prior) for field, prior in self.priors.items()]

    def learn(self, snapshot: Snapshot, settings: Settings) -> Learned:
        """Nothing: the terms follow from the catalog, and updates keep them current."""
        return {}

    def source(self, snapshot: Snapshot, tables: Tables) -> Source | None:
        index = index_text(snapshot.data)
        if index is None:
            return None
        longest_row = int(np.diff(index.indptr).max())

        def evidence(batch: Batch) -> _Cosines:
            room = min(len(batch.latest.items), len(batch) * self.depth) * longest_row + 1
            indptr = np.zeros(len(batch) + 1, np.int64)
            profiles = TermRows(indptr, np.empty(room, np.int32), np.empty(room, np.float32))
            sum_profiles(
                index.rows, index.fields, len(Field), batch.latest, int(self.decay), self.depth, profiles
            )
            return _Cosines(snapshot, index, profiles, list(self.priors))

        return evidence

    def dense_items(self, snapshot: Snapshot, tables: Tables) -> np.ndarray:
        return ItemStats.of(snapshot).active

    def describe(self, data: Data, item: int, behind: np.ndarray) -> str:
        return describe_likeness(data, item, behind)


def _postings(snapshot: Snapshot, shortlist: Shortlist) -> TermRows:
    """For each term, the active items that have it, by their places on the shortlist."""
    index = index_text(snapshot.data)
    assert index is not None
    rows = take_rows(
        index.rows, np.where(ItemStats.of(snapshot).is_active[shortlist.items], shortlist.items, -1)
    )
    indptr, order = group(rows.columns, len(index.fields))
    places = np.repeat(np.arange(len(shortlist.items), dtype=np.int32), np.diff(rows.indptr))
    return TermRows(indptr, places[order], rows.weights[order])


class _Cosines(NamedTuple):
    snapshot: Snapshot
    text: TextIndex
    profiles: TermRows
    fields: list[Field]

    def add_to(self, totals: Totals, weights: np.ndarray) -> None:
        by_field = np.zeros((len(weights), len(Field)), np.float32)
        by_field[:, self.fields] = weights * _SCALE
        postings = self.snapshot.shared(_postings, totals.shortlist)
        add_cosines(self.profiles, postings, self.text.fields, by_field, totals.dense_rows)

    def at(self, candidates: np.ndarray) -> np.ndarray:
        active = Candidates.of(np.where(ItemStats.of(self.snapshot).is_active[candidates], candidates, -1))
        cosines = field_products(self.profiles, self.text.rows, self.text.fields, len(Field), active)
        return np.asarray(_SCALE * cosines[:, self.fields].reshape(*candidates.shape, len(self.fields)))

    def links(self, item: int) -> np.ndarray:
        """Squared, so that one item that shares much is named before many that share a little."""
        cosines = self.at(np.full((len(self.profiles.indptr) - 1, 1), item)) / _SCALE
        return np.asarray((cosines**2).sum(axis=(1, 2)))


LATEST_WORDING = WordingFamily(
    name="latest_wording",
    decay=Decay.SHORT,
    depth=8,
    priors={Field.TITLE: 0.1, Field.TAGS: 0.1, Field.BRAND: 0.05, Field.DESCRIPTION: 0.1},
)

USUAL_WORDING = WordingFamily(
    name="usual_wording",
    decay=Decay.MEDIUM,
    depth=32,
    priors={Field.TITLE: 0.2, Field.TAGS: 0.15, Field.BRAND: 0.05, Field.DESCRIPTION: 0.1},
)

"""Signals from a learned table that leads from each item to a few others."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from lately.kernels.auto.rules import ItemTable, follow
from lately.kernels.rows import count, pointers
from lately.methods.auto.batch import Batch
from lately.methods.auto.signals.family import Lane, LaneTerms, Settings, Source, SumsEvidence, Term
from lately.methods.auto.snapshot import Snapshot
from lately.model.data import Data
from lately.model.scorer import Tables
from lately.model.tables import Learned, Table
from lately.model.words import some_of

_UNIT = 0.2  # of a typical item's strongest link
_WITHOUT_TIMES = "Often chosen together with {}."


class Links(NamedTuple):
    """For each of some items, the others that it leads to."""

    sources: np.ndarray
    items: np.ndarray  # sources × k, padded with -1
    values: np.ndarray  # only those above 0 are kept


@dataclass(frozen=True)
class TableFamily:
    """sum(u, i) = Σ_{j among u's latest items} weight(j) · table[j, i], for each `Decay` in `lanes`."""

    name: str
    reason: str
    sentence: str
    """With `{}` for the history's items."""
    links: Callable[[Snapshot, Settings], Links]
    depth: int
    lanes: Mapping[int, Lane]

    @cached_property
    def terms(self) -> list[Term]:
        return LaneTerms(self.name, self.lanes).terms

    def learn(self, snapshot: Snapshot, settings: Settings) -> Learned:
        links = self.links(snapshot, settings)
        is_link = (links.items >= 0) & (links.values > 0)
        rows = np.zeros(snapshot.n_items, np.int32)
        rows[links.sources] = np.arange(1, len(links.sources) + 1)
        # So that the priors, and weights learned from a sample, hold for data of any size.
        strongest = links.values.max(axis=1, where=is_link, initial=0)
        users = snapshot.counts[links.sources] * is_link.any(axis=1)
        typical = np.average(strongest, weights=users) if users.any() else 1
        items = links.items[is_link].astype(np.int32, copy=False)
        targets = np.flatnonzero(count(items, snapshot.n_items)).astype(np.int32)
        return {
            f"{self.name}.rows": Table(rows, rows="item"),
            f"{self.name}.indptr": Table(pointers(np.append(0, is_link.sum(axis=1)))),
            f"{self.name}.items": Table(items, holds="item"),
            f"{self.name}.values": Table(links.values[is_link] / np.float32(typical)),
            f"{self.name}.targets": Table(targets, holds="item"),
        }

    def source(self, snapshot: Snapshot, tables: Tables) -> Source | None:
        if f"{self.name}.rows" not in tables:
            return None
        table = _without_erased(ItemTable(*(tables[f"{self.name}.{part}"] for part in ItemTable._fields)))
        longest_row = int(np.diff(table.indptr).max())
        lanes = LaneTerms(self.name, self.lanes)

        def evidence(batch: Batch) -> SumsEvidence:
            n_events = min(len(batch.latest.items), len(batch) * self.depth)
            sums = batch.empty_sums(min(n_events * longest_row, len(batch) * len(table.targets)))
            follow(table, longest_row, batch.latest, self.depth, batch.scratch, sums)
            return SumsEvidence(batch, sums, lanes, _UNIT)

        return evidence

    def dense_items(self, snapshot: Snapshot, tables: Tables) -> None:
        return None

    def describe(self, data: Data, item: int, behind: np.ndarray) -> str:
        sentence = self.sentence if data.stats.span else _WITHOUT_TIMES
        return sentence.format(some_of(data, behind) or "your earlier choices")


def _without_erased(table: ItemTable) -> ItemTable:
    """A stored table has -1 for an erased item. Looking out for that would slow `follow` down."""
    if (table.targets >= 0).all():
        return table
    kept = np.flatnonzero(table.items >= 0)
    targets = table.targets[table.targets >= 0]
    return ItemTable(
        table.rows, kept.searchsorted(table.indptr), table.items[kept], table.values[kept], targets
    )

"""Neighbors by recent taste: what the users with the most similar latest items took around those items.

Nothing here is learned. It reads the latest events themselves, so every update keeps it current.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np

from lately.kernels.auto.neighbors import (
    AFTER,
    AROUND,
    BEFORE,
    SAME_VISIT,
    Search,
    add_neighbors,
    amounts_by_steps,
)
from lately.methods.auto.batch import Batch, Decay, scratch_for
from lately.methods.auto.signals.family import Lane, LaneTerms, Settings, Source, SumsEvidence, Term
from lately.methods.auto.snapshot import Snapshot
from lately.model.data import Data
from lately.model.scorer import Tables
from lately.model.tables import Learned
from lately.model.words import some_of

_SIZE_POWER = -0.3  # someone who takes everything is everybody's neighbor


@dataclass(frozen=True)
class NeighborFamily:
    """weight(v) = similarity(u, v)² · |history of v|^-0.3 / (1 + age of the shared event / `half_life`)."""

    reason: ClassVar[str] = "similar users"

    name: str
    search: Search
    half_life: float
    """In spans."""
    unit: float
    """About a tenth of the usual best sum."""
    lanes: Mapping[int, Lane]

    @cached_property
    def terms(self) -> list[Term]:
        return LaneTerms(self.name, self.lanes).terms

    @property
    def depth(self) -> int:
        return self.search.depth

    def learn(self, snapshot: Snapshot, settings: Settings) -> Learned:
        return {}

    def source(self, snapshot: Snapshot, tables: Tables) -> Source:
        sequences, occurrences = snapshot.recent_sequences
        [discounts] = snapshot.derive(f"{self.name} discounts", lambda: [self._discounts(snapshot)])
        events = sequences, occurrences, discounts
        amounts = amounts_by_steps(self.search.steps)
        most_reached = min(self.search.k * (2 * self.search.steps + 1), snapshot.n_items)
        n_marks = max(snapshot.n_items, len(sequences.indptr))
        lanes = LaneTerms(self.name, self.lanes)

        def evidence(batch: Batch) -> SumsEvidence:
            sums = batch.empty_sums(len(batch) * most_reached)
            add_neighbors(*events, self.search, amounts, batch.latest, scratch_for(n_marks), sums)
            return SumsEvidence(batch, sums, lanes, self.unit)

        return evidence

    def dense_items(self, snapshot: Snapshot, tables: Tables) -> None:
        return None

    def describe(self, data: Data, item: int, behind: np.ndarray) -> str:
        return f"Chosen by people who also chose {some_of(data, behind) or 'what you did'}."

    def _discounts(self, snapshot: Snapshot) -> np.ndarray:
        sequences, occurrences = snapshot.recent_sequences
        by_size = (np.diff(sequences.indptr) ** _SIZE_POWER).astype(np.float32)
        by_age = 1 / (1 + snapshot.ages(sequences.times) / np.float32(self.half_life))
        return np.asarray(by_size[occurrences.users] * (by_age * sequences.strengths)[occurrences.events])


VISIT_NEIGHBORS = NeighborFamily(
    name="visit_neighbors",
    search=Search(decay=int(Decay.SHORT), depth=10, breadth=200, k=100, steps=20),
    half_life=np.inf,
    unit=0.05,
    lanes={
        AROUND: Lane("around", 0.1, 0.1),
        AFTER: Lane("after", 0.35, 0.05),
        BEFORE: Lane("before", 0.0),
        SAME_VISIT: Lane("same_visit", 0.2, 0.05),
    },
)

RECENT_NEIGHBORS = NeighborFamily(
    name="recent_neighbors",
    search=Search(decay=int(Decay.MEDIUM), depth=24, breadth=100, k=50, steps=25),
    half_life=1 / 32,
    unit=0.03,
    lanes={
        AROUND: Lane("around", 0.0, 0.2),
        AFTER: Lane("after", 0.1, 0.05),
        BEFORE: Lane("before", 0.0, 0.05),
        SAME_VISIT: Lane("same_visit", 0.0),
    },
)

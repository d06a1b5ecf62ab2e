"""Taste: an item's vector times the history's. It also links items that no one has taken together."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache, cached_property
from typing import ClassVar, NamedTuple

import numpy as np

from lately.kernels.auto.embedding import add_products, add_profiles, tiled
from lately.methods.auto.batch import MOST_EVENTS, Batch, Decay
from lately.methods.auto.shortlist import Shortlist
from lately.methods.auto.signals.family import Settings, Source, Term
from lately.methods.auto.snapshot import Snapshot
from lately.methods.auto.totals import Totals
from lately.methods.auto.vectors import ItemVectors, broad_vectors, close_vectors, trained_vectors
from lately.model.data import Data
from lately.model.scorer import Tables
from lately.model.tables import Learned, Table
from lately.model.words import some_of


@dataclass(frozen=True)
class VectorFamily:
    """value(u, i) = output_i · Σ_j weight(j) · input_j / √Σ_j weight(j)², for each `Decay` in `priors`."""

    reason: ClassVar[str] = "taste"

    name: str
    vectors: Callable[[Snapshot, Settings], ItemVectors]
    depth: int
    scale: float
    """It brings the values to about the spread of other signals'."""
    priors: Mapping[Decay, float]
    is_cosine: bool = False
    """Whether only a profile's direction counts. Else a history whose items agree counts for more."""

    @cached_property
    def terms(self) -> list[Term]:
        return [Term(f"{self.name}.{decay.name.lower()}", prior) for decay, prior in self.priors.items()]

    def learn(self, snapshot: Snapshot, settings: Settings) -> Learned:
        vectors = self.vectors(snapshot, settings)
        return {
            f"{self.name}.items": Table(vectors.items, holds="item"),
            f"{self.name}.slots": Table(vectors.slots, rows="item"),
            f"{self.name}.inputs": Table(vectors.inputs),
            f"{self.name}.outputs": Table(vectors.outputs),
        }

    def source(self, snapshot: Snapshot, tables: Tables) -> Source | None:
        if f"{self.name}.items" not in tables:
            return None
        vectors = ItemVectors(*(tables[f"{self.name}.{part}"] for part in ItemVectors._fields))
        tiles = tiles_of(vectors)
        decays = np.array(list(self.priors))

        def evidence(batch: Batch) -> Profiles:
            profiles = np.zeros((len(batch), len(decays), vectors.inputs.shape[1]), np.float32)
            form = decays, self.depth, self.is_cosine, self.scale
            add_profiles(vectors.inputs, vectors.slots, batch.latest, *form, profiles)
            return Profiles(vectors, tiles, profiles)

        return evidence

    def dense_items(self, snapshot: Snapshot, tables: Tables) -> np.ndarray:
        return tables[f"{self.name}.items"]

    def describe(self, data: Data, item: int, behind: np.ndarray) -> str:
        return f"Appeals to the same people as {some_of(data, behind) or 'your earlier choices'}."


def tiles_of(vectors: ItemVectors) -> Callable[[Shortlist], np.ndarray]:
    """The outputs in the order of the shortlist, up to the last that has one. They are laid out once."""
    return cache(lambda shortlist: tiled(vectors.outputs[np.trim_zeros(vectors.slots[shortlist.items], "b")]))


class Profiles(NamedTuple):
    vectors: ItemVectors
    tiles: Callable[[Shortlist], np.ndarray]
    profiles: np.ndarray  # queries × terms × dimensions

    def add_to(self, totals: Totals, weights: np.ndarray) -> None:
        add_products(self.profiles, weights, self.tiles(totals.shortlist), totals.dense_rows)

    def at(self, candidates: np.ndarray) -> np.ndarray:
        return np.asarray(self.vectors.outputs[self.vectors.slots[candidates]] @ self.profiles.mT)

    def links(self, item: int) -> np.ndarray:
        return np.asarray(self.profiles.sum(axis=1) @ self.vectors.outputs[self.vectors.slots[item]])


PREDICTION = VectorFamily(
    name="prediction",
    vectors=trained_vectors,
    depth=32,
    scale=0.5,
    priors={Decay.LAST: 0.1, Decay.SHORT: 0.35, Decay.MEDIUM: 0.1},
)

CLOSENESS = VectorFamily(
    name="closeness",
    vectors=close_vectors,
    depth=24,
    scale=3.0,
    priors={Decay.LAST: 0.05, Decay.SHORT: 0.05, Decay.MEDIUM: 0.05},
    is_cosine=True,
)

BROAD_TASTE = VectorFamily(
    name="broad_taste",
    vectors=broad_vectors,
    depth=MOST_EVENTS,
    scale=2.0,
    priors={Decay.MEDIUM: 0.0, Decay.ALL: 0.3},
    is_cosine=True,
)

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
from lately.methods.auto.takers import audience_vectors, crowd_vectors
from lately.methods.auto.totals import Totals
from lately.methods.auto.vectors import ItemVectors, broad_vectors, close_vectors, trained_vectors
from lately.model.data import Data
from lately.model.scorer import Tables
from lately.model.tables import Learned
from lately.model.words import some_of

_FITTED = "close_vectors"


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
        return self.vectors(snapshot, settings).to_tables(self.name)

    def source(self, snapshot: Snapshot, tables: Tables) -> Source | None:
        vectors = ItemVectors.from_tables(self.name, tables)
        if vectors is None:
            return None
        tiles = _tiles_of(vectors)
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


@dataclass(frozen=True, kw_only=True)
class TakersFamily(VectorFamily):
    """Its `vectors` only place the users. Those that it scores with come from the users' latest events."""

    from_takers: Callable[[Snapshot, ItemVectors], ItemVectors]

    def learn(self, snapshot: Snapshot, settings: Settings) -> Learned:
        fitted = self.vectors(snapshot, settings)
        return fitted.to_tables(_FITTED) | self.from_takers(snapshot, fitted).to_tables(self.name)

    def updated(self, snapshot: Snapshot, tables: Tables) -> Learned:
        fitted = ItemVectors.from_tables(_FITTED, tables)
        if fitted is None or f"{self.name}.items" not in tables:
            return {}
        return self.from_takers(snapshot, fitted).to_tables(self.name)


def _tiles_of(vectors: ItemVectors) -> Callable[[Shortlist], np.ndarray]:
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
    priors={Decay.LAST: 0.1, Decay.SHORT: 0.3, Decay.MEDIUM: 0.0},
)

SAME_AUDIENCE = TakersFamily(
    name="same_audience",
    vectors=close_vectors,
    from_takers=audience_vectors,
    depth=48,
    scale=3.0,
    priors={Decay.LAST: 0.1, Decay.SHORT: 0.2, Decay.MEDIUM: 0.3},
    is_cosine=True,
)

CROWD = TakersFamily(
    name="crowd",
    vectors=close_vectors,
    from_takers=crowd_vectors,
    depth=128,
    scale=3.0,
    priors={Decay.MEDIUM: 0.0, Decay.ALL: 0.1},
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

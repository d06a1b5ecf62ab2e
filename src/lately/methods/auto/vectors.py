"""A vector for each item: from whole histories, from the latest sequences, and trained on those."""

import math
from typing import NamedTuple

import numpy as np

from lately.kernels.auto.embedding import Trained, descend, sum_rows
from lately.kernels.auto.rules import Window
from lately.methods.auto.item_stats import ItemStats
from lately.methods.auto.signals.family import Settings
from lately.methods.auto.signals.rules import counted_links, rarities
from lately.methods.auto.signals.together import principal_tastes
from lately.methods.auto.snapshot import Snapshot
from lately.model.scorer import Tables
from lately.model.tables import Table

_BROADEST = 8  # the first so many tastes count more
_BROADEST_WEIGHT = 1.6

_STEPS = np.arange(1, 11, dtype=np.float32)
_NEAR = Window(after=_STEPS**-0.5, before=_STEPS**-0.5, pause=np.inf)
_LINKS = 100  # of one item
_PRIOR_DEGREE = 3  # so that an item with one chance link stays at the edge
_SMOOTHING_ROUNDS = 4
_CLOSE_DIMENSIONS = 2  # for each factor

_EPOCHS = 3
_MOST_EXAMPLES = 1_000_000  # over all epochs
_EXAMPLES_AN_ITEM = 60
_BATCH = 256
_NEGATIVES = 256  # drawn by popularity, and shared by a batch
_PLACE_WEIGHTS = (0.5 ** (np.arange(10) / 2) * [1.5, *[1] * 9]).astype(np.float32)  # the latest first
_DROPOUT = 0.2
_START_NORM = 1.5
_RATE = 0.05
_PENALTY = 0.05


class ItemVectors(NamedTuple):
    """An item with a vector has a slot from 1. Slot 0 stands for all the others, and holds zeros."""

    items: np.ndarray  # in each slot
    slots: np.ndarray  # of each item
    inputs: np.ndarray  # what an item adds to a history's profile
    outputs: np.ndarray  # what a profile is multiplied with

    def to_tables(self, name: str) -> dict[str, Table]:
        tables = {
            f"{name}.items": Table(self.items, holds="item"),
            f"{name}.slots": Table(self.slots, rows="item"),
            f"{name}.inputs": Table(self.inputs),
        }
        if self.outputs is not self.inputs:
            tables[f"{name}.outputs"] = Table(self.outputs)
        return tables

    @classmethod
    def from_tables(cls, name: str, tables: Tables) -> "ItemVectors | None":
        if f"{name}.items" not in tables:
            return None
        inputs = tables[f"{name}.inputs"]
        return cls(
            tables[f"{name}.items"], tables[f"{name}.slots"], inputs, tables.get(f"{name}.outputs", inputs)
        )


def slots_of(items: np.ndarray, n_items: int) -> tuple[np.ndarray, np.ndarray]:
    """The item in each slot, and the slot of each item."""
    slots = np.zeros(n_items, np.int32)
    slots[items] = np.arange(1, len(items) + 1)
    return np.append(np.int32(-1), items), slots


def broad_vectors(snapshot: Snapshot, settings: Settings) -> ItemVectors:
    """The leading items in the space of the few tastes that explain most of all histories."""
    tastes = snapshot.shared(principal_tastes, settings.leading_items)
    items, slots = slots_of(np.flatnonzero(tastes.any(axis=1)).astype(np.int32), snapshot.n_items)
    vectors = np.pad(tastes[items[1:]], [(1, 0), (0, 0)])
    vectors[:, :_BROADEST] *= _BROADEST_WEIGHT
    return ItemVectors(items, slots, vectors, unit(vectors))


def unit(vectors: np.ndarray) -> np.ndarray:
    return np.asarray(vectors / (np.linalg.norm(vectors, axis=1, keepdims=True) + np.float32(1e-9)))


def close_vectors(snapshot: Snapshot, settings: Settings) -> ItemVectors:
    """Untrained, they need more dimensions than the trained ones to tell as much."""
    return snapshot.shared(_spectral_vectors, _CLOSE_DIMENSIONS * settings.factors)


def _spectral_vectors(snapshot: Snapshot, n_dimensions: int) -> ItemVectors:
    """Unit vectors from the leading eigenvectors of the graph of items that are taken close together.

    The strongest dimensions come last.
    """
    from scipy import sparse

    active = ItemStats.of(snapshot).active
    items, slots = slots_of(active, snapshot.n_items)

    links = counted_links(snapshot.recent_sequences, _NEAR, _LINKS, active)
    rows, places = np.nonzero((links.items >= 0) & (slots[links.items] > 0))
    edges = links.values[rows, places], (rows + 1, slots[links.items[rows, places]])
    graph = sparse.csr_array(edges, (len(items), len(items)))
    graph = graph.maximum(graph.T)
    # The links are scaled by their items' users. Take that off, and scale by the graph's own degrees.
    roots = 1 / rarities(snapshot.recent_sequences[1])[items]
    scales = sparse.diags_array((roots / np.sqrt(roots * (graph @ roots) + _PRIOR_DEGREE)).astype(np.float32))
    graph = scales @ graph @ scales

    # A few rounds of subspace iteration. Stopping early keeps the fine structure in the mix too.
    basis = np.random.default_rng(0).standard_normal((len(items), n_dimensions), np.float32)
    for _ in range(_SMOOTHING_ROUNDS):
        basis = _orthonormal(graph @ basis)
    vectors = unit(basis)
    return ItemVectors(items, slots, vectors, vectors)


def _orthonormal(basis: np.ndarray) -> np.ndarray:
    values, rotation = np.linalg.eigh((basis.T @ basis).astype(np.float64))
    is_real = values > 1e-6 * values[-1]  # there may be fewer items than dimensions
    scales = np.zeros(len(values))
    scales[is_real] = values[is_real] ** -0.5
    return np.asarray(basis @ (rotation * scales).astype(np.float32))


def trained_vectors(snapshot: Snapshot, settings: Settings) -> ItemVectors:
    """The spectral vectors, trained by sampled softmax to tell each event's item from the ten before it."""
    start = close_vectors(snapshot, settings)
    strongest = unit(start.inputs[:, -settings.factors :])
    sequences, _ = snapshot.recent_sequences
    slots = start.slots[sequences.items]
    first_events = np.repeat(sequences.indptr[:-1], np.diff(sequences.indptr))
    examples = np.flatnonzero((slots > 0) & (np.arange(len(slots)) > first_events))

    rng = np.random.default_rng(0)
    most = min(_MOST_EXAMPLES, _EXAMPLES_AN_ITEM * len(start.items))
    n_epochs = min(_EPOCHS, math.ceil(most / max(len(examples), 1)))
    examples = np.concatenate([rng.permutation(examples) for _ in range(n_epochs)])[:most]
    inputs = Trained(strongest * np.float32(_START_NORM), np.full(len(start.items), 1e-3, np.float32))
    outputs = Trained(inputs.vectors.copy(), inputs.squares.copy())
    for at in range(0, len(examples), _BATCH):
        events = examples[at : at + _BATCH]
        earlier = events[:, None] - np.arange(1, len(_PLACE_WEIGHTS) + 1)
        is_own = earlier >= first_events[events, None]
        contexts = slots[np.maximum(earlier, 0)]
        is_kept = is_own & (contexts > 0) & (rng.random(earlier.shape, np.float32) > _DROPOUT)
        weights = _PLACE_WEIGHTS * is_kept
        weights /= np.sqrt((weights * weights).sum(axis=1, keepdims=True) + np.float32(1e-9))
        negatives = slots[rng.choice(examples, _NEGATIVES)]
        _train_batch(inputs, outputs, contexts, weights, slots[events], negatives)
    return start._replace(inputs=inputs.vectors, outputs=outputs.vectors)


def _train_batch(
    inputs: Trained,
    outputs: Trained,
    contexts: np.ndarray,
    weights: np.ndarray,
    targets: np.ndarray,
    negatives: np.ndarray,
) -> None:
    profiles = np.zeros((len(targets), inputs.vectors.shape[1]), np.float32)
    sum_rows(inputs.vectors, contexts, weights, profiles)
    wanted = outputs.vectors[targets]
    unwanted = outputs.vectors[negatives]
    chances = profiles @ unwanted.T
    chances -= np.einsum("ed,ed->e", profiles, wanted)[:, None]
    np.exp(chances.clip(-30, 30, out=chances), out=chances)
    totals = 1 + chances.sum(axis=1, keepdims=True)
    chances /= totals
    misses = 1 - 1 / totals

    def step(
        trained: Trained, rows: np.ndarray, weights: np.ndarray, slope: np.ndarray, penalty: float
    ) -> None:
        mean_squares = np.einsum("ed,ed->e", slope, slope) / np.float32(slope.shape[1])
        descend(trained, rows, weights, slope, mean_squares, _RATE, penalty)

    step(inputs, contexts, weights, chances @ unwanted - misses * wanted, _PENALTY)
    step(outputs, targets[:, None], np.ones_like(misses), -misses * profiles, _PENALTY)
    step(outputs, negatives[:, None], np.ones((len(negatives), 1), np.float32), chances.T @ profiles, 0.0)

"""The weighted sum of the signals: score(u, i) = Σ_s value_s(u, i) · Σ_c weight_sc · context_c(u)."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise, product
from typing import NamedTuple

import numpy as np

from lately.kernels.auto.blend import Listing
from lately.kernels.lists import NO_ITEMS, Barred, Rules, make_lists
from lately.kernels.rows import pointers
from lately.methods.auto.batch import CONTEXT_LIMIT, CONTEXTS, Batch
from lately.methods.auto.signals.family import Evidence, Family, Source
from lately.methods.auto.signals.items import ItemStats
from lately.methods.auto.snapshot import Snapshot
from lately.methods.auto.totals import DenseItems, Totals
from lately.model.scorer import Scores, Tables
from lately.model.signals import Signal

_SHORTLISTED = 500  # items at each corner of the contexts
_CORNERS = np.array(list(product((0, 1), repeat=len(CONTEXTS) - 1)), np.float32)
_ROUNDING = 1e-4  # lists compare scores as float32


class Declared(NamedTuple):
    name: str
    reason: str
    prior: float


@dataclass(frozen=True)
class Signals:
    """All signals of a model. Arrays of values and weights have the item signals, then each family's."""

    of_items: Sequence[Signal[ItemStats]]
    families: Sequence[Family]

    @cached_property
    def declared(self) -> list[Declared]:
        declared = [Declared(signal.name, signal.reason, signal.prior) for signal in self.of_items]
        for family in self.families:
            declared += [Declared(term.name, family.reason, term.prior) for term in family.terms]
        if len({signal.name for signal in declared}) < len(declared):
            raise ValueError("Two signals of auto have the same name.")
        return declared

    @cached_property
    def columns(self) -> list[slice]:
        """Of each family."""
        ends = pointers(np.array([len(family.terms) for family in self.families])) + len(self.of_items)
        return [slice(start, stop) for start, stop in pairwise(ends)]

    @property
    def prior(self) -> np.ndarray:
        """Contexts × signals."""
        prior = np.zeros((len(CONTEXTS), len(self.declared)))
        prior[0] = [signal.prior for signal in self.declared]
        return prior

    def to_tables(self, weights: np.ndarray) -> dict[str, np.ndarray]:
        columns = zip(self.declared, weights.T, strict=True)
        return {f"auto.{signal.name}.weight": column.copy() for signal, column in columns}

    def weights(self, tables: Mapping[str, np.ndarray]) -> np.ndarray:
        """A signal that is newer than the tables weighs 0, so a saved model keeps its results."""
        nothing = np.zeros(len(CONTEXTS))
        return np.column_stack(
            [tables.get(f"auto.{signal.name}.weight", nothing) for signal in self.declared]
        )


class Contributor(NamedTuple):
    """A family that has something to go on."""

    family: Family
    source: Source
    columns: slice
    """Of its signals among all."""


class Shortlist(NamedTuple):
    listing: Listing
    peaks: np.ndarray | None
    """The highest base of the items that are left out, at each of the corners."""


class Blend:
    def __init__(self, signals: Signals, snapshot: Snapshot, tables: Tables, weights: np.ndarray) -> None:
        self.signals = signals
        self.snapshot = snapshot
        self.weights = weights.astype(np.float32)
        self.item_stats = ItemStats.of(snapshot)
        self.contributors = [
            Contributor(family, source, columns)
            for family, columns in zip(signals.families, signals.columns, strict=True)
            if (source := family.source(snapshot, tables))
        ]
        self._tables = tables

    @cached_property
    def item_values(self) -> np.ndarray:
        """Items × item signals."""
        return self.item_stats.centered(self.signals.of_items)

    def evidence(self, batch: Batch) -> list[Evidence]:
        """Of each contributor."""
        return [contributor.source(batch) for contributor in self.contributors]

    def weights_for(self, batch: Batch) -> np.ndarray:
        """Queries × signals. BLAS would give a query other bits in another batch."""
        return np.asarray(np.add.reduce(batch.contexts[:, :, None] * self.weights, axis=1))

    def values(self, evidence: Sequence[Evidence], candidates: np.ndarray) -> np.ndarray:
        """Queries × candidates × signals."""
        values = np.zeros((*candidates.shape, len(self.signals.declared)), np.float32)
        values[..., : len(self.signals.of_items)] = self.item_values[candidates]
        for found, contributor in zip(evidence, self.contributors, strict=True):
            values[..., contributor.columns] = found.at(candidates)
        return values

    def scores(self, batch: Batch, listing: Listing, evidence: Sequence[Evidence] | None = None) -> Scores:
        """Of the listed items, and of all others that a history reaches.

        Without `evidence`, each family's is dropped before the next is found, so they share the cache.
        """
        totals = Totals(batch, self._dense)
        weights = self.weights_for(batch)
        for at, (family, source, columns) in enumerate(self.contributors):
            totals.group = family.group
            (source(batch) if evidence is None else evidence[at]).add_to(totals, weights[:, columns].copy())
        return totals.scores(listing)

    def best(self, batch: Batch, evidence: Sequence[Evidence], among: np.ndarray, n: int) -> np.ndarray:
        """Queries × `n`: the best of the shortlisted or reached items that are flagged and new; else -1."""
        scores = self.scores(batch, self.shortlist.listing, evidence)
        had = Barred.of(len(batch), (batch.pairs.indptr, batch.pairs.items), None)
        rules = Rules.plain(among, NO_ITEMS)
        return make_lists(scores[:3], False, np.ones(len(batch), bool), had, rules, n)[0]

    def listing(self, flags: np.ndarray) -> Listing:
        """The dense items, and then the other flagged ones."""
        is_other = flags.copy()
        is_other[self._dense.items] = False
        items = np.concatenate([self._dense.items, np.flatnonzero(is_other)], dtype=np.int32)
        return Listing(items, np.ascontiguousarray(self._base[items].T), self._base)

    @cached_property
    def every_item(self) -> Listing:
        return self.listing(np.ones(self.snapshot.n_items, bool))

    @cached_property
    def shortlist(self) -> Shortlist:
        """The items with dense signals, and those in highest demand.

        Any other item that a history does not reach has only its base, which is linear in the contexts. So
        the highest of them is convex, and lies below what its values at the corners give by interpolation.
        """
        is_listed = np.zeros(self.snapshot.n_items, bool)
        is_listed[self._dense.items] = True
        has_events = self.snapshot.counts > 0  # the rest are left to `new_items`
        others = np.flatnonzero(has_events & ~is_listed)
        if len(others) <= len(_CORNERS) * _SHORTLISTED:
            return Shortlist(self.listing(has_events), None)
        base = self._base[others].T
        corners = base[0] + np.einsum("kc,ci->ki", _CORNERS * CONTEXT_LIMIT, base[1:])
        is_listed[others[np.argpartition(corners, -_SHORTLISTED, axis=1)[:, -_SHORTLISTED:]]] = True
        peaks = corners.max(axis=1, where=~is_listed[others], initial=-np.inf)
        return Shortlist(self.listing(is_listed), peaks)

    def ceilings(self, batch: Batch) -> np.ndarray:
        """On the scores of the items that the shortlist leaves out."""
        peaks = self.shortlist.peaks
        if peaks is None:
            return np.full(len(batch), -np.inf)
        toward = batch.contexts[:, None, 1:] / CONTEXT_LIMIT
        ceilings = (np.where(_CORNERS, toward, 1 - toward).prod(axis=2) * peaks).sum(axis=1)
        return np.asarray(ceilings + _ROUNDING * (1 + np.abs(ceilings)))

    @cached_property
    def _dense(self) -> DenseItems:
        families = (contributor.family for contributor in self.contributors)
        found = [(family.group, family.dense_items(self.snapshot, self._tables)) for family in families]
        return DenseItems.of([(group, items) for group, items in found if items is not None])

    @cached_property
    def _base(self) -> np.ndarray:
        """Items × contexts: the sum of the item signals."""
        weights = self.weights[:, : len(self.signals.of_items)]
        return np.asarray(np.einsum("cs,is->ic", weights, self.item_values, order="C"))

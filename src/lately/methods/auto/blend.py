"""The weighted sum of the signals: score(u, i) = Σ_s value_s(u, i) · Σ_c weight_sc · context_c(u)."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from lately.kernels.auto.contexts import N_CONTEXTS
from lately.kernels.lists import NO_ITEMS, Barred, Rules, make_lists
from lately.kernels.rows import pointers
from lately.methods.auto.batch import Batch
from lately.methods.auto.item_stats import ItemStats
from lately.methods.auto.shortlist import Shortlist
from lately.methods.auto.signals.family import CurrentFamily, Evidence, Family, Source
from lately.methods.auto.snapshot import Snapshot
from lately.methods.auto.totals import Totals
from lately.model.scorer import Scores, Tables
from lately.model.signals import Signal
from lately.model.tables import Learned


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
        if any(signal.least > -np.inf for signal in self.of_items):
            raise ValueError("A signal of auto cannot have a `least`: its weight varies with the contexts.")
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
        prior = np.zeros((N_CONTEXTS, len(self.declared)))
        prior[0] = [signal.prior for signal in self.declared]
        return prior

    def updated(self, snapshot: Snapshot, tables: Tables) -> Learned:
        """The tables that follow the events, for a snapshot that is later than the fit."""
        current = [family for family in self.families if isinstance(family, CurrentFamily)]
        return {name: table for family in current for name, table in family.updated(snapshot, tables).items()}

    def to_tables(self, weights: np.ndarray) -> dict[str, np.ndarray]:
        columns = zip(self.declared, weights.T, strict=True)
        return {f"auto.{signal.name}.weight": column.copy() for signal, column in columns}

    def weights(self, tables: Mapping[str, np.ndarray]) -> np.ndarray:
        """A signal that is newer than the tables weighs 0, so a saved model keeps its results."""
        nothing = np.zeros(N_CONTEXTS)
        return np.column_stack(
            [tables.get(f"auto.{signal.name}.weight", nothing) for signal in self.declared]
        )


class Contributor(NamedTuple):
    """A family that has something to go on."""

    family: Family
    source: Source
    columns: slice
    """Of its signals among all."""


class Blend:
    def __init__(
        self,
        signals: Signals,
        snapshot: Snapshot,
        tables: Tables,
        weights: np.ndarray,
        *,
        is_final: bool = False,
    ) -> None:
        """If the weights are final, no one needs the values of a family whose weights are all 0."""
        self.signals = signals
        self.snapshot = snapshot
        self.weights = weights.astype(np.float32)
        self.item_stats = ItemStats.of(snapshot)
        self.contributors = [
            Contributor(family, source, columns)
            for family, columns in zip(signals.families, signals.columns, strict=True)
            if (not is_final or weights[:, columns].any()) and (source := family.source(snapshot, tables))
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

    def scores(
        self, batch: Batch, evidence: Sequence[Evidence] | None = None, also: np.ndarray = NO_ITEMS
    ) -> Scores:
        """Of the shortlisted items, of all others that a history reaches, and of `also`.

        Without `evidence`, each family's is dropped before the next is found, so they share the cache.
        """
        totals = Totals(batch, self.shortlist)
        weights = self.weights_for(batch)
        for at, (_, source, columns) in enumerate(self.contributors):
            (source(batch) if evidence is None else evidence[at]).add_to(totals, weights[:, columns].copy())
        return totals.scores(also)

    def best(self, batch: Batch, evidence: Sequence[Evidence], among: np.ndarray, n: int) -> np.ndarray:
        """Queries × `n`: the best of the shortlisted or reached items that are flagged and new; else -1."""
        scores = self.scores(batch, evidence)
        had = Barred.of(len(batch), (batch.pairs.indptr, batch.pairs.items), None)
        rules = Rules.plain(among, NO_ITEMS)
        return make_lists(scores[:3], False, np.ones(len(batch), bool), had, rules, n)[0]

    @cached_property
    def shortlist(self) -> Shortlist:
        dense = [each.family.dense_items(self.snapshot, self._tables) for each in self.contributors]
        weights = self.weights[:, : len(self.signals.of_items)]
        base = np.einsum("cs,is->ic", weights, self.item_values, order="C")
        return Shortlist([items for items in dense if items is not None], self.snapshot.counts > 0, base)

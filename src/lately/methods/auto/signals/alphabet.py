"""Titles in the order of the alphabet. Some users work down a sorted page, and a series shares its start."""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np

from lately.kernels.auto.alphabet import add_title_nearness
from lately.kernels.auto.sequences import Latest
from lately.methods.auto.batch import Decay
from lately.methods.auto.item_stats import ItemStats
from lately.methods.auto.shortlist import Shortlist
from lately.methods.auto.signals.family import Settings, Source, Term
from lately.methods.auto.snapshot import Snapshot
from lately.methods.auto.totals import Totals
from lately.model.data import OF_CATALOG, Data
from lately.model.scorer import Tables
from lately.model.tables import Learned
from lately.model.words import some_of

_DEPTH = 5
_SCALE = 2  # it brings nearness to about the spread of other signals
_BEFORE, _AFTER = range(2)

_TERMS = (Term("near_title", 0.0), Term("next_title", 0.0))
_FORMS = np.zeros((len(_TERMS), 2, len(Decay)), np.float32)
"""Of each term: what it makes of a title before and after an event's, under each of that event's weights."""
_FORMS[0, [_BEFORE, _AFTER], Decay.SHORT] = _SCALE
_FORMS[1, _AFTER, Decay.LAST] = _SCALE


class AlphabetFamily:
    """value(u, i) = Σ_{j among u's latest items} weight(j) · the nearness of i's title to j's."""

    reason = "next in the alphabet"
    terms = _TERMS
    depth = _DEPTH

    def learn(self, snapshot: Snapshot, settings: Settings) -> Learned:
        """Nothing: the order follows from the catalog, so updates keep it current."""
        return {}

    def source(self, snapshot: Snapshot, tables: Tables) -> Source | None:
        if "title" not in snapshot.data.catalog.columns:
            return None
        [places] = snapshot.derive(OF_CATALOG + "title places", lambda: [_places(snapshot)])
        shortlisted = cache(lambda shortlist: places[shortlist.items][None])
        return lambda batch: _Nearness(places, shortlisted, batch.latest)

    def dense_items(self, snapshot: Snapshot, tables: Tables) -> np.ndarray:
        return ItemStats.of(snapshot).active

    def describe(self, data: Data, item: int, behind: np.ndarray) -> str:
        return f"Close to {some_of(data, behind) or 'your latest choices'} in a list from A to Z."


def _places(snapshot: Snapshot) -> np.ndarray:
    """For each active item with a title, the share of those titles that come before its own; else NaN."""
    active = ItemStats.of(snapshot).active
    titles = [title.casefold() for title in snapshot.data.catalog.texts("title", active)]
    ordered = sorted(set(titles) - {""})
    by_title = {title: rank / len(ordered) for rank, title in enumerate(ordered)}
    places = np.full(snapshot.n_items, np.nan, np.float32)
    places[active] = [by_title.get(title, np.nan) for title in titles]
    return places


class _Nearness(NamedTuple):
    places: np.ndarray
    shortlisted: Callable[[Shortlist], np.ndarray]
    latest: Latest

    def add_to(self, totals: Totals, weights: np.ndarray) -> None:
        self._add(self.shortlisted(totals.shortlist), weights, totals.dense_rows)

    def at(self, candidates: np.ndarray) -> np.ndarray:
        values = np.zeros((len(_TERMS), *candidates.shape), np.float32)
        for alone, of_term in zip(np.eye(len(_TERMS), dtype=np.float32), values, strict=True):
            self._add(self.places[candidates], np.tile(alone, (len(candidates), 1)), of_term)
        return values.transpose(1, 2, 0)

    def links(self, item: int) -> np.ndarray:
        return np.asarray(self.at(np.full((len(self.latest.indptr) - 1, 1), item)).sum(axis=(1, 2)))

    def _add(self, targets: np.ndarray, weights: np.ndarray, out: np.ndarray) -> None:
        by_side = np.add.reduce(weights[:, :, None, None] * _FORMS, axis=1)
        add_title_nearness(self.places, self.latest, _DEPTH, targets, by_side, out)


ALPHABET = AlphabetFamily()

"""Exposure: how popular an item was while the user was active. Who saw it then and passed, rarely returns."""

import numpy as np

from lately.methods.auto.batch import Batch
from lately.methods.auto.signals.family import Settings, Source, Term
from lately.methods.auto.signals.items import ItemStats
from lately.methods.auto.signals.taste import Profiles, tiles_of
from lately.methods.auto.snapshot import Snapshot, sample_of
from lately.methods.auto.vectors import ItemVectors, slots_of
from lately.model.scorer import Tables
from lately.model.tables import Learned, Table

_PERIODS = 24  # with equally many events
_MOST_EVENTS = 3_000_000
_FAINT_SHARE = 1e-4  # of a period's events; smaller shares are all much alike


class ExposureFamily:
    """value(u, i) = the mean over u's events of ln(i's share of that period's events / its usual share)."""

    reason = "passed over"
    terms = (Term("exposure", -0.05),)

    def learn(self, snapshot: Snapshot, settings: Settings) -> Learned:
        sample = sample_of(snapshot.discoveries, _MOST_EVENTS)
        ends = np.unique(np.quantile(sample.times, np.arange(1, _PERIODS) / _PERIODS, method="lower"))
        ends = ends[ends < sample.times.max()]
        if not len(ends):
            return {}
        items, slots = slots_of(ItemStats.of(snapshot).most_active(settings.leading_items), snapshot.n_items)
        counts = _by_period(slots[sample.items], len(items), ends, sample.times)
        shares = counts / counts.sum(axis=0) + _FAINT_SHARE
        lifts = np.log(shares / shares.mean(axis=1, keepdims=True)).astype(np.float32)
        lifts[0] = 0
        return {
            "exposure.ends": Table(ends),
            "exposure.items": Table(items, holds="item"),
            "exposure.slots": Table(slots, rows="item"),
            "exposure.lifts": Table(lifts),
        }

    def source(self, snapshot: Snapshot, tables: Tables) -> Source | None:
        if "exposure.ends" not in tables:
            return None
        lifts = tables["exposure.lifts"]
        vectors = ItemVectors(tables["exposure.items"], tables["exposure.slots"], lifts, lifts)
        tiles = tiles_of(vectors)

        def evidence(batch: Batch) -> Profiles:
            pairs = batch.pairs
            counts = _by_period(pairs.rows(), len(pairs), tables["exposure.ends"], pairs.times)
            shares = counts / np.maximum(pairs.sizes, 1)[:, None]
            return Profiles(vectors, tiles, shares.astype(np.float32)[:, None])

        return evidence

    def dense_items(self, snapshot: Snapshot, tables: Tables) -> np.ndarray:
        return tables["exposure.items"]


def _by_period(rows: np.ndarray, n_rows: int, ends: np.ndarray, times: np.ndarray) -> np.ndarray:
    """Rows × periods: the number of events."""
    n_periods = len(ends) + 1
    cells = rows.astype(np.int64) * n_periods + ends.searchsorted(times)
    return np.bincount(cells, minlength=n_rows * n_periods).reshape(n_rows, n_periods)


EXPOSURE = ExposureFamily()

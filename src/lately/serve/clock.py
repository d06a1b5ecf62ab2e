"""The model's now. Everyone's ages count from it, so a few users cannot move it far."""

from dataclasses import replace

import numpy as np

from lately.events.histories import DAY
from lately.model.data import Data, Stats
from lately.model.model import Model

CROWD = 20
"""So many users with events far beyond now show that time has really moved on."""


def steadied(updated: Model, before: Model) -> Model:
    """`updated`, with its now pinned short of any events that only a few users have so late."""
    stats, pairs = before.data.stats, updated.data.pairs
    near = max(stats.span // 50, DAY)
    if updated.data.stats.now <= stats.now + near:
        return updated
    late = pairs.select(pairs.times > stats.now)
    latest = np.sort(np.maximum.reduceat(late.times, late.indptr[:-1][late.sizes > 0]))
    crowd = min(CROWD, max(before.data.n_users // 2, 2))
    reached = latest[-crowd] if len(latest) >= crowd else stats.now
    now = int(late.times.max(initial=stats.now, where=late.times <= reached + near))
    if now == updated.data.stats.now:
        return updated
    givens = replace(updated.givens, now=now)
    data = Data(updated.data.events, pairs, Stats.of(pairs, givens))
    return Model(updated.method, updated.events, givens, updated.tables, data)

"""Sequential rules: what users took soon after an item, or close to it in time."""

import numpy as np

from lately.events.histories import SECOND
from lately.kernels.auto.rules import Occurrences, Window, count_rules
from lately.kernels.auto.sequences import Sequences
from lately.kernels.threads import run_blocks
from lately.methods.auto.batch import Decay
from lately.methods.auto.signals.family import Lane
from lately.methods.auto.signals.tables import Links, TableFamily

_PRIOR_COUNT = 3  # imagined events of each item, so that a rare item's chance pair is no strong rule
_BLOCK = 2048  # items
_STEPS = np.arange(1, 11, dtype=np.float32)


def rarities(occurrences: Occurrences) -> np.ndarray:
    """1 over the root of each item's number of users."""
    return np.asarray((np.diff(occurrences.indptr) + _PRIOR_COUNT) ** -0.5, np.float32)


def counted_links(
    sequences: tuple[Sequences, Occurrences], window: Window, k: int, sources: np.ndarray | None = None
) -> Links:
    """Each item's `k` highest counts within the window, times both items' `rarities`."""
    _, occurrences = sequences
    scales = rarities(occurrences)
    rows = np.flatnonzero(np.diff(occurrences.indptr)).astype(np.int32) if sources is None else sources
    items = np.empty((len(rows), k), np.int32)
    values = np.empty((len(rows), k), np.float32)

    def count(start: int, stop: int) -> None:
        count_rules(*sequences, window, scales, rows[start:stop], items[start:stop], values[start:stop])

    run_blocks(count, len(rows), _BLOCK)
    return Links(rows, items, values)


_SOON_AFTER = Window(after=_STEPS**-1.25, before=0 * _STEPS, pause=np.inf)
_CLOSE_IN_TIME = Window(after=_STEPS**-0.5, before=_STEPS**-0.5, pause=600.0 * SECOND)


SOON_AFTER = TableFamily(
    name="soon_after",
    reason="comes next",
    sentence="Often chosen soon after {}.",
    links=lambda snapshot, _: counted_links(snapshot.sequences, _SOON_AFTER, k=64),
    depth=32,
    lanes={
        Decay.LAST: Lane("last", 0.05),
        Decay.SHORT: Lane("short", 0.05),
        Decay.MEDIUM: Lane("medium", 0.25, 0.05),
    },
)

CLOSE_TOGETHER = TableFamily(
    name="close_together",
    reason="close together",
    sentence="Often chosen just before or after {}.",
    links=lambda snapshot, _: counted_links(snapshot.sequences, _CLOSE_IN_TIME, k=48),
    depth=32,
    lanes={
        Decay.LAST: Lane("last", 0.15),
        Decay.SHORT: Lane("short", 0.25),
        Decay.MEDIUM: Lane("medium", 0.05),
    },
)

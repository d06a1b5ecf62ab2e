"""Text: items whose title, tags, brand, description or embedding is like that of the history's items."""

from collections.abc import Mapping

import numpy as np

from lately.kernels.auto.text import follow_text
from lately.methods.auto.batch import Batch, Decay
from lately.methods.auto.signals.family import Lane, LaneTerms, Settings, Source, SumsEvidence
from lately.methods.auto.snapshot import Snapshot
from lately.model.data import Data
from lately.model.scorer import Tables
from lately.model.tables import Learned
from lately.model.text import STEPS, Field, shared, text_neighbors
from lately.model.words import some_of

USUAL = {Decay.SHORT: 0.3, Decay.MEDIUM: 0.6, Decay.ALL: 0.3}
"""An event's weight is this mix of its weights."""

_UNIT = 0.3  # a sum of cosines
_THIN = 20  # users; an item with many more has other signals to speak for it
_THINNING = 0.4
_UNPROVEN = 6  # how much more the text of a history's item counts while it has no users

_LANES = LaneTerms(
    "text",
    {
        Field.TITLE: Lane("title", 1.0),
        Field.TAGS: Lane("tags", 0.5),
        Field.BRAND: Lane("brand", 0.6),
        Field.DESCRIPTION: Lane("description", 1.0),  # with the embedding
    },
)


class TextFamily:
    """sum(u, i) = Σ_{j among u's latest items} weight(j) · cos(j, i), for each field.

    It runs over the items j that have i among their nearest by text. A term counts more the fewer users
    its two items have, since the other signals then know little of them.
    """

    reason = "like text"
    terms = _LANES.terms
    depth = 64

    def learn(self, snapshot: Snapshot, settings: Settings) -> Learned:
        """Nothing: the neighbors follow from the catalog, and updates keep them current."""
        return {}

    def source(self, snapshot: Snapshot, tables: Tables) -> Source | None:
        neighbors = text_neighbors(snapshot.data)
        if neighbors is None:
            return None
        thinness = (1 + snapshot.counts / _THIN) ** -_THINNING
        scales = np.where(snapshot.counts > 0, thinness / STEPS, 0).astype(np.float32)
        reliance = (1 + _UNPROVEN / (1 + snapshot.counts)).astype(np.float32)

        def evidence(batch: Batch) -> SumsEvidence:
            latest = batch.latest
            n_events = min(len(latest.items), len(batch) * self.depth)
            sums = batch.empty_sums(n_events * neighbors.items.shape[1])
            weights = mixed_weights(batch, USUAL) * reliance[latest.items]
            history = latest.indptr, latest.items, weights
            follow_text(*neighbors, scales, *history, self.depth, batch.scratch, sums)
            return SumsEvidence(batch, sums, _LANES, _UNIT)

        return evidence

    def dense_items(self, snapshot: Snapshot, tables: Tables) -> None:
        return None

    def describe(self, data: Data, item: int, behind: np.ndarray) -> str:
        return describe_likeness(data, item, behind)


def mixed_weights(batch: Batch, decays: Mapping[Decay, float]) -> np.ndarray:
    """One for each of the batch's latest events."""
    return np.asarray(sum(batch.latest.weights[:, decay] * share for decay, share in decays.items()))


def describe_likeness(data: Data, item: int, behind: np.ndarray) -> str:
    """`behind` has the history's items that are most like the item, the likest first."""
    if not len(behind):
        return "Described much like your earlier choices."
    in_common = shared(data, item, int(behind[0]))
    if not in_common:
        return f"Described much like {some_of(data, behind)}."
    others = f" Also like {some_of(data, behind[1:])}." if len(behind) > 1 else ""
    return f"Like {some_of(data, behind[:1])}: both have {in_common}.{others}"


TEXT = TextFamily()

"""`auto`: order, neighbors, tastes and trends, weighed as the data's own past suggests."""

from collections.abc import Sequence
from typing import Annotated, ClassVar

from pydantic import Field

from lately.kernels.threads import release_freed_memory
from lately.methods.auto.blend import Signals
from lately.methods.auto.item_stats import ItemStats
from lately.methods.auto.new_items.scoring import expected_items
from lately.methods.auto.scorer import AutoScorer
from lately.methods.auto.signals import FAMILIES, ITEM_SIGNALS
from lately.methods.auto.signals.family import Family
from lately.methods.auto.snapshot import Snapshot
from lately.model.data import Data
from lately.model.method import Method, Tune
from lately.model.scorer import Scorer, Tables
from lately.model.signals import Signal
from lately.model.tables import Learned
from lately.model.text import text_neighbors


class Auto(Method, frozen=True):
    """Blend order, tastes and trends, with weights learned by predicting what your users took next.

    score(u, i) = Σ_s signal_s(u, i) · Σ_c w_sc · context_c(u), where the contexts tell u's situation
    """

    name: ClassVar[str] = "auto"
    item_signals: ClassVar[Sequence[Signal[ItemStats]]] = ITEM_SIGNALS
    families: ClassVar[Sequence[Family]] = FAMILIES

    leading_items: int = Field(
        default=2000,
        ge=1,
        le=10_000,
        description="Items in the ridge regression, which grows with its square.",
    )
    factors: Annotated[int, Tune(16, 128, log=True)] = Field(
        default=64, ge=1, le=256, description="Dimensions of taste."
    )
    penalty: Annotated[float, Tune(30, 3000, log=True)] = Field(
        default=250, ge=0.01, le=1e6, description="Ridge penalty on which items go together."
    )
    cuts: int = Field(default=8, ge=0, le=16, description="Earlier moments to learn the weights at, at most.")

    def learn(self, data: Data) -> Learned:
        from lately.methods.auto.training import learn  # a saved model needs none of its imports

        text_neighbors(data)  # here it has all threads, and the cuts share it
        release_freed_memory()  # of reading, since the cuts are the peak
        tables = learn(Snapshot.of(data), Signals(self.item_signals, self.families), self, self.cuts)
        return {**tables, **expected_items(data)}

    def updated(self, data: Data, tables: Tables, previous: Data) -> Learned:
        text_neighbors(data, previous)
        signals = Signals(self.item_signals, self.families)
        return {**signals.updated(Snapshot.of(data), tables), **expected_items(data)}

    def scorer(self, data: Data, tables: Tables) -> Scorer:
        return AutoScorer(Signals(self.item_signals, self.families), data, tables)

"""What a family of personal signals must provide, and the evidence that most of them give."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple, Protocol, runtime_checkable

import numpy as np

from lately.kernels.auto import sums
from lately.methods.auto.batch import Batch
from lately.methods.auto.snapshot import Snapshot
from lately.methods.auto.totals import Totals
from lately.model.data import Data
from lately.model.scorer import Tables
from lately.model.tables import Learned


class Settings(Protocol):
    """What a family may read of `Auto`."""

    @property
    def leading_items(self) -> int: ...
    @property
    def factors(self) -> int: ...
    @property
    def penalty(self) -> float: ...


class Term(NamedTuple):
    """A personal signal. Its family works out its values together with the others', which is quicker."""

    name: str
    """The key of its weights in a model file."""
    prior: float
    """Its weight before any learning."""


class Evidence(Protocol):
    """The values of a family's signals for a batch. They are 0 for an item that a history does not reach."""

    def add_to(self, totals: Totals, weights: np.ndarray) -> None:
        """Add their sum under float32 weights, queries × terms. A query gets the same bits in any batch."""

    def at(self, candidates: np.ndarray) -> np.ndarray:
        """Queries × candidates × terms."""

    def links(self, item: int) -> np.ndarray:
        """How strongly each query leads to the item, before any bending or weighing."""


Source = Callable[[Batch], Evidence]


class Family(Protocol):
    @property
    def reason(self) -> str:
        """The row of an explanation that its signals count toward."""

    @property
    def terms(self) -> Sequence[Term]: ...

    def learn(self, snapshot: Snapshot, settings: Settings) -> Learned:
        """Its tables. They stay as they are until the next fit, unless it is a `CurrentFamily`."""

    def source(self, snapshot: Snapshot, tables: Tables) -> Source | None:
        """None where it has nothing to go on. The snapshot may be later than the tables."""

    def dense_items(self, snapshot: Snapshot, tables: Tables) -> np.ndarray | None:
        """The items that it has a value for in every query, if any. It is asked only if it has a source."""


@runtime_checkable
class TracedFamily(Family, Protocol):
    """One whose explanations name the history's items behind a score."""

    @property
    def depth(self) -> int:
        """How many of a history's latest events can be named."""

    def describe(self, data: Data, item: int, behind: np.ndarray) -> str:
        """A sentence on why the item scores, given the history's items that add most to it."""


@runtime_checkable
class CurrentFamily(Family, Protocol):
    """One with tables that every update makes anew."""

    def updated(self, snapshot: Snapshot, tables: Tables) -> Learned: ...


class Lane(NamedTuple):
    """One of four sums, which is a signal as it is, and perhaps another as a share of the history's best."""

    name: str
    prior: float
    share_prior: float | None = None
    """None where the share does not earn a place."""


class LaneTerms:
    """The signals of the lanes that a family uses, and where a kernel holds each."""

    def __init__(self, family: str, lanes: Mapping[int, Lane]) -> None:
        self.lanes = list(lanes)
        self.terms: list[Term] = []
        columns = []
        for number, lane in lanes.items():
            self.terms.append(Term(f"{family}.{lane.name}", lane.prior))
            columns.append(number * sums.FORMS)
            if lane.share_prior is not None:
                self.terms.append(Term(f"{family}.{lane.name}.share", lane.share_prior))
                columns.append(number * sums.FORMS + 1)
        self.columns = np.array(columns)


class SumsEvidence:
    """Evidence from a kernel's `Sums`."""

    def __init__(self, batch: Batch, found: sums.Sums, lanes: LaneTerms, unit: float) -> None:
        """Sums far below `unit` are all much alike."""
        self._batch = batch
        self._sums = found
        self._lanes = lanes
        self._scale = np.float32(1 / unit)

    def add_to(self, totals: Totals, weights: np.ndarray) -> None:
        out = totals.sparse_rows(self._sums.indptr, self._sums.items)
        sums.weigh(self._sums, self._scale, weights, self._lanes.columns, out)

    def at(self, candidates: np.ndarray) -> np.ndarray:
        values = np.zeros((*candidates.shape, sums.LANES * sums.FORMS), np.float32)
        sums.values_at(self._sums, self._scale, candidates, self._batch.scratch.marks, values)
        return values[..., self._lanes.columns]

    def links(self, item: int) -> np.ndarray:
        found = self._sums
        entries = np.flatnonzero(found.items[: found.indptr[-1]] == item)
        links = np.zeros(len(self._batch))
        values = found.values.reshape(-1, sums.LANES)[entries][:, self._lanes.lanes]
        links[found.indptr.searchsorted(entries, side="right") - 1] = values.sum(axis=1) * self._scale
        return links

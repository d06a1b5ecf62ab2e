"""What a method must provide to a model, and what it may."""

from collections.abc import Callable, Mapping
from typing import NamedTuple, Protocol, runtime_checkable

import numpy as np

from lately.model.queries import Queries

Tables = Mapping[str, np.ndarray]
"""What a method learned. An update keeps the tables and moves their rows by name: one named `user_…` or
`item_…` has a row for each user or item, zeros for a new one; one named `…_items` holds items' rows, -1
for a removed one."""


class Scores(NamedTuple):
    """A sparse row a query, with distinct items in any order."""

    indptr: np.ndarray  # int64
    items: np.ndarray  # int32
    values: np.ndarray  # float64
    shared: bool = False  # one row, best first, that holds for every query


class Reason(NamedTuple):
    reason: str
    detail: str
    contribution: float | None


class Neighbors(NamedTuple):
    """A row a query, in order of rank, padded with user -1 and zeros."""

    users: np.ndarray
    columns: dict[str, np.ndarray]  # `weight`, then the method's own


class Scorer(Protocol):
    """One that sets `sparse = True` says that its rows are short, and so gets larger blocks."""

    def score(self, queries: Queries, eligible: np.ndarray) -> Scores:
        """Score what the method can, the query's own items included. `eligible` is only a hint.

        A score depends on nothing but its query and item. Histories may be empty.
        """

    def explain(self, query: Queries, item: int) -> list[Reason]:
        """The parts of the score of an item that `score` gave for this one query."""


@runtime_checkable
class Shortlister(Scorer, Protocol):
    def for_batch(self, eligible: np.ndarray) -> Callable[[Queries], tuple[Scores, np.ndarray]]:
        """A quicker `score` for large batches. It leaves items out, and gives each row a ceiling on them."""


@runtime_checkable
class Predictor(Protocol):
    def predict(self, queries: Queries, indptr: np.ndarray, items: np.ndarray) -> np.ndarray:
        """Ratings of each query's items, or NaN to fall back on a mean. An unknown item is -1."""


@runtime_checkable
class NeighborFinder(Protocol):
    def neighbors(self, queries: Queries) -> Neighbors: ...

    def everyone(self) -> dict[str, np.ndarray]:
        """All users' neighbors as tables named `stored_…`. A scorer given these uses them."""

    def break_even(self) -> float:
        """The share of all users from which a batch is quicker by way of `everyone`."""

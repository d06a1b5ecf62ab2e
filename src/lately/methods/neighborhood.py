"""What the user-based methods share: find neighbors by the one search, then add up their votes."""

from collections.abc import Callable, Sequence

import numpy as np

from lately import progress
from lately.events.histories import Histories
from lately.kernels.rows import Rows
from lately.kernels.scores import Ballots, sum_rows, weighted_means
from lately.kernels.search import Search
from lately.kernels.search.tiles import Tiles, build_tiles
from lately.kernels.threads import run_blocks
from lately.model.data import ZERO, Data, mean_ratings
from lately.model.queries import Queries
from lately.model.scorer import Neighbors, Reason, Scores, Tables
from lately.model.words import ago, some_of
from lately.wording import counted

_USERS_A_BLOCK = 1024
_STORED = "stored_"
"""Starts the name of a table that has one column of `Neighbors` for every user."""


class Neighborhood:
    """A subclass gives `ballots`, `rows` and `search`, and `select` where it has a second layer."""

    ballots: Ballots  # what each of the data's pairs adds to its item, per unit of its user's weight
    search: Search
    sparse = True

    def __init__(self, data: Data, tables: Tables, shortlist_size: int) -> None:
        self.data = data
        self.shortlist_size = shortlist_size
        self.stored = {name: table for name, table in tables.items() if name.startswith(_STORED)}

    def rows(self, queries: Queries) -> Rows:
        """The queries as the search compares them."""
        raise NotImplementedError

    def select(self, queries: Queries, users: np.ndarray, values: np.ndarray) -> Neighbors:
        """The neighbors among each query's shortlist."""
        return Neighbors(users, {"weight": values})

    def index(self, values: Callable[[], np.ndarray], name: str) -> Tiles:
        """The data's users, ready for the search, with one of `values` a pair."""
        data = self.data
        pairs = data.pairs
        arrays = data.derive(name, lambda: build_tiles(pairs.indptr, pairs.items, values(), data.n_items))
        return Tiles(*arrays)

    def neighbors(self, queries: Queries) -> Neighbors:
        if not self.stored:
            return self._find(queries)
        found = {name.removeprefix(_STORED): table[queries.users] for name, table in self.stored.items()}
        fresh = np.flatnonzero(~queries.stored)
        if len(fresh):
            users, columns = self._find(queries.take(fresh))
            for name, rows in {"neighbor": users, **columns}.items():
                found[name][fresh] = rows
        return Neighbors(found.pop("neighbor"), found)

    def everyone(self) -> dict[str, np.ndarray]:
        if self.stored:
            return self.stored
        with progress.task("Finding neighbors", 1) as advance:
            shortlists = self.search.best_for_all(self.shortlist_size, advance)
        return self.to_store(np.arange(self.data.n_users, dtype=np.int32), shortlists)

    def to_store(self, users: np.ndarray, shortlists: Sequence[np.ndarray]) -> dict[str, np.ndarray]:
        """The neighbors of these known users, from first layers that may be longer than they need be."""
        tables: dict[str, np.ndarray] = {}

        def select(start: int, stop: int) -> None:
            cut = (part[start:stop, : self.shortlist_size].copy() for part in shortlists)
            found, columns = self.select(Queries(self.data, users[start:stop]), *cut)
            for name, rows in {"neighbor": found, **columns}.items():
                key = _STORED + name
                if key not in tables:  # two threads may both come here
                    tables.setdefault(key, np.zeros((self.data.n_users, rows.shape[1]), rows.dtype))
                tables[key][users[start:stop]] = rows

        run_blocks(select, len(users), _USERS_A_BLOCK, "Selecting neighbors")
        return tables

    def break_even(self, for_neighbors: bool) -> float:
        return self.search.break_even(self.shortlist_size)

    def score(self, queries: Queries, eligible: np.ndarray) -> Scores:
        return self.add_votes(queries, self.neighbors(queries))

    def add_votes(self, queries: Queries, neighbors: Neighbors) -> Scores:
        users = neighbors.users
        weights = neighbors.columns["weight"]
        indptr = np.arange(len(users) + 1) * users.shape[1]
        return Scores(*sum_rows(self.ballots, self.data.n_items, indptr, users.ravel(), weights.ravel()))

    def explain(self, query: Queries, item: int) -> list[Reason]:
        users, columns = self.neighbors(query)
        pairs = self.data.pairs
        reasons = []
        for user, weight in zip(users[0], self._shares(columns["weight"][0]), strict=True):
            theirs = pairs.take(np.array([user]))
            for at in np.flatnonzero(theirs.items == item).tolist():
                [name] = self.data.users.tolist(np.array([user]))
                vote = self.ballots.votes(user, user + 1)[at]
                detail = f"{self._act(theirs, at)}; {self._in_common(query, theirs)}."
                reasons.append(Reason(f"neighbor {name}", detail, float(weight * vote), user=name))
        return sorted(reasons, key=lambda reason: -abs(reason.contribution or 0))

    def _find(self, queries: Queries) -> Neighbors:
        return self.select(queries, *self.search.best(self.rows(queries), queries.users, self.shortlist_size))

    def _shares(self, weights: np.ndarray) -> np.ndarray:
        return weights

    def _act(self, theirs: Histories, at: int) -> str:
        rating = theirs.column("ratings")[at]
        when = ago(self.data, theirs.times[at])
        if np.isnan(rating):
            return f"Chose it{when}"
        return f"Gave it a {rating:g},{when}" if when else f"Gave it a {rating:g}"

    def _in_common(self, query: Queries, theirs: Histories) -> str:
        """The shared items, first those that both liked, and of these the user's latest."""
        mine = query.pairs
        shared, my, their = np.intersect1d(mine.items, theirs.items, return_indices=True)
        both_liked = self.data.stats.likes(mine)[my] & self.data.stats.likes(theirs)[their]
        order = np.lexsort((-mine.times[my], ~both_liked, ~query.nameable(shared)))
        return f"you share {counted(len(shared), 'item')}: {some_of(self.data, shared[order])}"


class RatingNeighborhood(Neighborhood):
    """Neighbors vote with their deviation from their own mean, and so can predict a rating."""

    def __init__(self, data: Data, tables: Tables, shortlist_size: int) -> None:
        super().__init__(data, tables, shortlist_size)
        [means] = data.derive("user means", lambda: [mean_ratings(data.pairs)])
        self.ballots = self._deviations(data.pairs, means)

    def rows(self, queries: Queries) -> Rows:
        pairs, means = queries.rated
        return pairs.indptr, pairs.items, self._deviations(pairs, means).votes()

    def add_votes(self, queries: Queries, neighbors: Neighbors) -> Scores:
        indptr, items, sums, _ = super().add_votes(queries, neighbors)
        sizes = np.diff(indptr)
        totals = np.repeat(neighbors.columns["weight"].cumsum(axis=1)[:, -1], sizes)
        return Scores(indptr, items, np.repeat(queries.rated.means, sizes) + sums / totals)

    def predict(self, queries: Queries, indptr: np.ndarray, items: np.ndarray) -> np.ndarray:
        users, columns = self.neighbors(queries)
        shifts = weighted_means(self.ballots, users, columns["weight"], indptr, items)
        return np.repeat(queries.rated.means, np.diff(indptr)) + shifts  # type: ignore[no-any-return]

    def explain(self, query: Queries, item: int) -> list[Reason]:
        mean = float(query.rated.means[0])
        start = Reason("your usual rating", f"The score starts from the average rating, {mean:.2f}.", mean)
        return [start, *super().explain(query, item)]

    def _deviations(self, pairs: Histories, centers: np.ndarray) -> Ballots:
        ratings = pairs.column("ratings")
        return Ballots(pairs.indptr, pairs.items, ratings, centers, ZERO * self.data.stats.range)

    def _shares(self, weights: np.ndarray) -> np.ndarray:
        return weights / weights.sum()  # type: ignore[no-any-return]

    def _act(self, theirs: Histories, at: int) -> str:
        return f"{super()._act(theirs, at)}, and usually gives {mean_ratings(theirs)[0]:.1f}"

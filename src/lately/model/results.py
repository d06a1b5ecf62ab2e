"""The one way out: row numbers back to the user's ids, as frames or as plain values.

Lists use only what is safe in a forked child, where most of polars' work hangs.
"""

from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import Any

import numpy as np
import polars as pl

from lately.events.ids import Ids
from lately.events.texts import Texts
from lately.model.filters import ItemFilter
from lately.model.lists import Lists, Places
from lately.model.scorer import Neighbors, Reason

_REASONS = {"reason": pl.String, "detail": pl.String, "contribution": pl.Float64}
_ROWS_A_QUERY = 40  # roughly

Namer = Callable[[np.ndarray], pl.Series]
"""From row numbers to a column of ids."""


def recommended(users: Ids | None, lists: Lists, item_filter: ItemFilter) -> pl.DataFrame:
    """`user, item, rank, score, source`, and `title` where titles are known."""
    if len(lists.items) == 1 and lists.items[0, -1] >= 0:  # one full list, where microseconds count
        zeros = np.zeros(lists.items.size, np.intp)
        places = Places(zeros, zeros, lists.items[0], lists.scores[0])
        rank, source = _ranks_and_sources(lists.offset, lists.source_names, lists.sources(places).tobytes())
    else:
        places = lists.flat()
        rank = pl.Series("rank", places.rank)
        source = labels(lists.source_names, lists.sources(places))
    columns = [
        ids("user", users, places.query),
        item_ids("item", item_filter, places.item),
        rank,
        pl.Series("score", places.score, nan_to_null=True),
        source,
    ]
    return titled(columns, item_filter, places.item)


def records(lists: Lists, item_filter: ItemFilter) -> list[list[dict[str, Any]]]:
    """For each list, its `item, rank, score, source, title` as JSON can hold them."""
    places = lists.flat()
    names = lists.source_names
    known = item_filter.data.items
    items = known.tolist(places.item)
    rows = zip(
        places.query.tolist(),
        items if item_filter.id_type is known else item_filter.id_type.like(items).tolist(),
        places.rank.tolist(),
        places.score.tolist(),
        lists.sources(places).tolist(),
        item_filter.titles(places.item) or [None] * len(items),
        strict=True,
    )
    found: list[list[dict[str, Any]]] = [[] for _ in range(len(lists.items))]
    for query, item, rank, score, source, title in rows:
        score = None if source else score
        found[query].append(
            {"item": item, "rank": rank, "score": score, "source": names[source], "title": title}
        )
    return found


def similar(asked: np.ndarray, places: Places, sources: pl.Series, item_filter: ItemFilter) -> pl.DataFrame:
    columns = [
        item_ids("item", item_filter, asked[places.query]),
        pl.Series("rank", places.rank),
        item_ids("similar", item_filter, places.item),
        pl.Series("score", places.score, nan_to_null=True),
        sources,
    ]
    return titled(columns, item_filter, places.item)


def audience(item: int, users: np.ndarray, scores: np.ndarray, item_filter: ItemFilter) -> pl.DataFrame:
    columns = [
        item_ids("item", item_filter, np.full(len(users), item)),
        pl.Series("rank", 1 + np.arange(len(users))),
        ids("user", item_filter.data.users, users),
        pl.Series("score", scores),
    ]
    return pl.DataFrame(columns)


def neighbor_rows(
    users: np.ndarray, found: Neighbors, name_users: Namer, name_neighbors: Namer
) -> pl.DataFrame:
    """`user, rank, neighbor` and the method's columns. `users` has a number for each row of `found`."""
    used = np.nonzero(found.users >= 0)
    owners, places = used
    columns = {
        "user": name_users(users[owners]),
        "rank": places.astype(np.int32) + 1,  # all users' neighbors are tens of millions of rows
        "neighbor": name_neighbors(found.users[used]),
    }
    return pl.DataFrame(columns | {name: values[used] for name, values in found.columns.items()})


def explanation(reasons: Sequence[Reason]) -> pl.DataFrame:
    return pl.DataFrame({name: [getattr(reason, name) for reason in reasons] for name in _REASONS}, _REASONS)


def ids(name: str, known: Ids | None, rows: np.ndarray) -> pl.Series:
    """The ids at `rows`, or nulls for a nameless visitor."""
    if known is None:
        return pl.Series(name, [None] * len(rows), pl.String)
    if isinstance(known.values, Texts):
        return _texts(lambda rows: known.series(name, rows), rows, len(known))
    return known.series(name, rows)


def namer(name: str, known: Ids | None, n_queries: int) -> Namer:
    """`ids`, for a result made in blocks. In a long one, each text goes through Python only once."""
    if known is None or not isinstance(known.values, Texts) or n_queries * _ROWS_A_QUERY < len(known):
        return partial(ids, name, known)
    return known.series(name).gather


def item_ids(name: str, item_filter: ItemFilter, rows: np.ndarray) -> pl.Series:
    known = item_filter.data.items
    if item_filter.id_type is known:
        return ids(name, known, rows)
    used, places = np.unique(rows, return_inverse=True)
    return ids(name, item_filter.id_type.like(known.tolist(used)), places)


def labels(names: Sequence[str], choices: np.ndarray) -> pl.Series:
    return pl.Series("source", names, pl.String).gather(choices.astype(np.uint32))


def titled(columns: list[pl.Series], item_filter: ItemFilter, items: np.ndarray) -> pl.DataFrame:
    """A frame of the columns, and of the items' titles where the model knows any."""

    def titles(rows: np.ndarray) -> pl.Series:
        return pl.Series("title", item_filter.titles(rows), pl.String)

    if item_filter.titled:
        columns = [*columns, _texts(titles, items, item_filter.data.n_items)]
    return columns[0].to_frame().hstack(columns[1:])  # quicker than `pl.DataFrame`


@lru_cache(32)
def _ranks_and_sources(offset: int, names: tuple[str, ...], sources: bytes) -> tuple[pl.Series, pl.Series]:
    """The columns that are the same from one user's call to the next."""
    ranks = pl.Series("rank", offset + 1 + np.arange(len(sources)))
    return ranks, labels(names, np.frombuffer(sources, np.uint8))


def _texts(at: Callable[[np.ndarray], pl.Series], rows: np.ndarray, n_distinct: int) -> pl.Series:
    """`at(rows)`. In a long column, each text goes through Python only once."""
    if len(rows) <= n_distinct or rows.min() < 0:
        return at(rows)
    return at(np.arange(n_distinct)).gather(rows)

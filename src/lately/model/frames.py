"""Results as frames. Only polars' constructors are used, because its other work hangs in a forked child.

After a search has emptied the processor's caches, each column that is made costs tens of microseconds.
"""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
import polars as pl

from lately.model.asking import Asked
from lately.model.filters import Shelf
from lately.model.lists import Lists


def recommended(asked: Asked, lists: Lists, source: str, shelf: Shelf) -> pl.DataFrame:
    if len(lists.items) == 1 and lists.items[0, -1] >= 0:
        [items], [scores] = lists
        owners = np.zeros(len(items), np.intp)
        rank, sources = _one_list(source, np.isnan(scores).tobytes())
    else:
        owners, ranks, items, scores = lists.flat()
        rank, sources = pl.Series("rank", ranks), labels([source, "trending"], np.isnan(scores))
    score, known = pl.Series("score", scores, nan_to_null=True), shelf.data.events.items
    return titled([asked.column(owners), known.series("item", items), rank, score, sources], shelf, items)


@lru_cache(32)
def _one_list(source: str, filled: bytes) -> tuple[pl.Series, pl.Series]:
    """The columns that are the same from one user's call to the next."""
    sources = labels([source, "trending"], np.frombuffer(filled, bool))
    return pl.Series("rank", np.arange(1, len(filled) + 1)), sources


def labels(names: Sequence[str], choices: np.ndarray) -> pl.Series:
    return pl.Series("source", np.array(names, object)[choices.astype(np.int8)].tolist(), pl.String)


def titled(columns: list[pl.Series], shelf: Shelf, items: np.ndarray) -> pl.DataFrame:
    if (titles := shelf.titles(items)) is not None:
        columns.append(pl.Series("title", titles, pl.String))
    return columns[0].to_frame().hstack(columns[1:])  # quicker than `pl.DataFrame`

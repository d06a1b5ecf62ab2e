"""A few users' histories beside their lists, for a reader to judge by eye."""

from typing import NamedTuple

import numpy as np
import polars as pl

from lately.evaluate.judge import Judge
from lately.events.ids import Id
from lately.events.table import Events
from lately.model.model import Model
from lately.model.words import item_names

_ROWS = 10


class Example(NamedTuple):
    method: str
    user: Id
    n_events: int
    history: pl.DataFrame
    """The latest events: `item` by name, and what there is of `rating` and `time`."""
    listed: pl.DataFrame
    """`rank`, `item` by name, and whether it was a `hit`."""


def examples(method: str, model: Model, test: Events, judge: Judge) -> list[Example]:
    """A light, a middling and a heavy user, chosen by the size of their history and never by their hits."""
    data, liked = model.data, test.log.select(judge.stats.likes(test.log))
    rows = data.events.users.rows(test.users.series(""))
    tested = np.flatnonzero((rows >= 0) & (liked.sizes > 0))
    tested = tested[np.argsort(data.log.sizes[rows[tested]], kind="stable")]
    found = []
    for at in tested[sorted({len(tested) * sixths // 6 for sixths in (1, 3, 5)})] if len(tested) else []:
        [user], log = test.users.tolist(np.array([at])), data.log.between(rows[at], rows[at] + 1)
        history = pl.DataFrame(
            {"item": item_names(data, log.items), "rating": log.column("ratings"), "time": log.times}
        ).sort("time", descending=True, maintain_order=True)
        history = history.head(_ROWS).cast({"time": pl.Datetime("us", "UTC")})
        history = history.drop(*["rating"] * (not test.rated), *["time"] * (not test.timed))
        listed = model.recommend(user, min(judge.n, _ROWS))
        hits = np.isin(test.items.rows(listed["item"]), liked.between(at, at + 1).items)
        names = pl.Series(item_names(data, data.events.items.rows(listed["item"])), dtype=pl.String)
        found.append(
            Example(method, user, len(log.items), history, listed.select("rank", item=names, hit=hits))
        )
    return found

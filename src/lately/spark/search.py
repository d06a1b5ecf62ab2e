"""Everyone's shortlist, block by block, and then each batch of users together with their shortlisted ones.

The groups of users stand in a square whose side is a prime. A block is the groups on one straight line,
which wraps around. Any two groups then share exactly one block, so the search costs 1 + 1/side times that
on one machine, where a block for each pair of halves would cost nearly twice as much.
"""

import math
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from itertools import count
from typing import NamedTuple

import numpy as np
from pyspark.sql import DataFrame
from pyspark.sql import functions as sql

from lately.kernels.top import best_first
from lately.methods.neighborhood import Neighborhood
from lately.model.method import Method
from lately.model.queries import Queries
from lately.model.scorer import Neighbors
from lately.spark import mail
from lately.spark.census import Census, Users

BLOCK_SIZE = 10_000_000


class Shortlists(NamedTuple):
    """A row a user, best first, padded with the key -1 and zeros."""

    owners: np.ndarray
    keys: np.ndarray
    values: np.ndarray
    sizes: np.ndarray  # of the shortlisted users' histories


class Batch:
    """Some users and everyone on their shortlists, in the hands of the ordinary scorer."""

    def __init__(self, method: Method, census: Census, shortlists: Shortlists, users: Users) -> None:
        self.ids, self.scorer = users.ids, _scorer(method, census, users)
        self.rows = users.keys.searchsorted(shortlists.owners).astype(np.int32)
        self._shortlisted = np.where(shortlists.keys < 0, -1, users.keys.searchsorted(shortlists.keys))
        self._values = shortlists.values

    def neighbors(self, start: int, stop: int) -> tuple[Queries, Neighbors]:
        queries = Queries(self.scorer.data, self.rows[start:stop])
        shortlisted = self._shortlisted[start:stop].astype(np.int32)
        return queries, self.scorer.select(queries, shortlisted, self._values[start:stop])


def square_side(events: int, block_size: int, cores: int) -> int:
    """The least prime that keeps blocks small enough, and gives every core one."""
    least = max(2, math.ceil(events / block_size), math.ceil(math.sqrt(cores)))
    return next(n for n in count(least) if all(n % factor for factor in range(2, math.isqrt(n) + 1)))


def batches(
    groups: DataFrame, census: Census, method: Method, side: int, block_size: int, until: ExitStack
) -> DataFrame:
    """A partition for each batch: one letter of `shortlists`, and the `users` whom these name."""
    blocks = mail.deliver(mail.answer(groups, partial(_to_blocks, side)), side * (side + 1))
    found = mail.deliver(mail.answer(blocks, partial(_search, method, census, side)), side**2)
    merged = mail.keep(mail.answer(found, partial(_merge, side**2, 2 * block_size)), until)
    shortlists = mail.about(merged, "shortlists")
    [[last]] = shortlists.select(sql.max("to")).collect()
    histories = mail.answer(mail.deliver(groups.union(mail.about(merged, "request")), side**2), _supply)
    return mail.deliver(shortlists.union(histories), last + 1)


def _scorer(method: Method, census: Census, users: Users) -> Neighborhood:
    scorer = method.scorer(census.data(users), {})
    assert isinstance(scorer, Neighborhood)
    return scorer


def _to_blocks(side: int, letters: Iterator[mail.Letter]) -> Iterator[mail.Letter]:
    """The first `side` blocks are the square's columns. The others are the lines y = slope · x + c."""
    for topic, group, users in letters:
        x, y = divmod(group, side)
        for block in (x, *(side * (1 + slope) + (y - slope * x) % side for slope in range(side))):
            yield topic, block, users


def _search(
    method: Method, census: Census, side: int, letters: Iterator[mail.Letter]
) -> Iterator[mail.Letter]:
    if not (parts := mail.by_topic(letters)["users"]):
        return
    users = Users.joined(parts)
    parts.clear()
    scorer = _scorer(method, census, users)
    found, values = scorer.search.best_for_all(scorer.shortlist_size)
    groups = users.keys % side**2
    if mail.task_number() >= side:  # users of one group meet in all its blocks, and count in the first
        found[groups[found] == groups[:, None]] = -1
    keys, values = np.where(found < 0, -1, users.keys[found]), np.where(found < 0, 0, values)
    whole = users.keys, keys, values, users.pairs.sizes.astype(np.int32)[found]
    for group in np.unique(groups).tolist():
        yield "found", group, (scorer.shortlist_size, Shortlists(*(part[groups == group] for part in whole)))


def _merge(n_groups: int, limit: int, letters: Iterator[mail.Letter]) -> Iterator[mail.Letter]:
    """One group's shortlists, in batches, with requests for the histories that each batch needs."""
    if not (found := mail.by_topic(letters)["found"]):
        return
    length, (owners, *_) = found[0]
    keys, values, sizes = (np.hstack([part[at] for _, part in found]) for at in (1, 2, 3))
    best = np.arange(len(owners))[:, None], best_first(values, keys)[:, :length]
    for serial, batch in enumerate(_split(Shortlists(owners, keys[best], values[best], sizes[best]), limit)):
        to = serial * n_groups + mail.task_number()
        yield "shortlists", to, batch
        wanted = np.union1d(batch.owners, batch.keys[batch.keys >= 0])
        homes = wanted % n_groups
        for group in np.unique(homes).tolist():
            yield "request", group, (to, wanted[homes == group])


def _split(lists: Shortlists, limit: int) -> Iterator[Shortlists]:
    """Halve until the shortlisted users have at most `limit` events, or one owner is left."""
    keys, first = np.unique(lists.keys, return_index=True)
    if (half := len(lists.owners) // 2) and lists.sizes.ravel()[first[keys >= 0]].sum() > limit:
        for rows in (slice(half), slice(half, None)):
            yield from _split(Shortlists(*(part[rows] for part in lists)), limit)
    else:
        yield lists


def _supply(letters: Iterator[mail.Letter]) -> Iterator[mail.Letter]:
    got = mail.by_topic(letters)
    for users in got["users"]:
        for to, keys in got["request"]:
            yield "users", to, users.take(users.keys.searchsorted(keys))

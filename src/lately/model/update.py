"""The steps of an update: checking new events, erasing, and carrying learned tables over."""

import logging
from functools import cache
from typing import Any

import numpy as np

from lately.errors import InputError
from lately.events.ids import plain_id
from lately.events.table import Events
from lately.model.data import Data, Givens
from lately.model.filters import listed_ids
from lately.model.scorer import Tables

_SETTLED = 100  # events, from which the data's scale can be trusted


def checked(new: Events, data: Data, givens: Givens) -> Events:
    """One mistyped rating would stretch the scale, and with it what counts as liked."""
    stats, ratings = data.stats, new.log.column("ratings")
    wild = ratings[(ratings < stats.low - stats.range) | (ratings > stats.high + stats.range)]
    if len(wild) and stats.range and len(data.events) >= _SETTLED and not givens.scale:
        raise InputError(
            f"The new rating {wild[0]:g} is far off the model's scale, {stats.low:g} to {stats.high:g}. "
            "Correct it, or fit anew on all events."
        )
    return new


def erased(events: Events, users: Any, items: Any) -> Events:
    raw, gone = events.ledger or events, []
    for noun, given, known in (("user", users, raw.users), ("item", items, raw.items)):
        gone.append(ids := listed_ids(given, known))
        if len(missing := np.flatnonzero(known.rows(ids) < 0)):
            more = f" and {len(missing) - 1:,} more" if len(missing) > 1 else ""
            first = plain_id(list(ids)[missing[0]])
            logging.getLogger("lately").warning(f"Found no events to erase for {noun} {first!r}{more}.")
    return events.without(*gone) if any(map(len, gone)) else events


def carry_over(tables: Tables, old: Events, new: Events) -> dict[str, np.ndarray]:
    """The tables for `new`, whose users and items have other row numbers."""

    @cache
    def new_rows(kind: str) -> tuple[np.ndarray, int]:
        before, after = (old.users, new.users) if kind == "user" else (old.items, new.items)
        return after.rows(before.series("")), len(after)

    carried = {}
    for name, table in tables.items():
        if name.endswith("_items"):
            table = np.append(new_rows("item")[0], -1)[table].astype(table.dtype)
        if name.startswith(("user_", "item_")):
            rows, size = new_rows(name.partition("_")[0])
            moved = np.full((size, *table.shape[1:]), -1 if name.endswith("_items") else 0, table.dtype)
            moved[rows[rows >= 0]] = table[rows >= 0]
            table = moved
        carried[name] = table
    return carried

"""Carrying learned tables over to new events, whose users and items have other row numbers."""

import numpy as np

from lately.events.ids import Ids
from lately.events.table import Events
from lately.model.scorer import Tables


def carry_over(tables: Tables, old: Events, new: Events, survivors: Events) -> dict[str, np.ndarray]:
    """`survivors` are the old events after erasures: an id that was erased and came back starts afresh."""
    users = _new_rows(old.users, survivors.users, new.users)
    items = _new_rows(old.items, survivors.items, new.items)
    carried = {}
    for name, table in tables.items():
        if name.endswith("_items"):
            table = np.append(items, -1)[table].astype(table.dtype)
        if name.startswith(("user_", "item_")):
            rows, size = (users, len(new.users)) if name.startswith("user_") else (items, len(new.items))
            moved = np.full((size, *table.shape[1:]), -1 if name.endswith("_items") else 0, table.dtype)
            moved[rows[rows >= 0]] = table[rows >= 0]
            table = moved
        carried[name] = table
    return carried


def _new_rows(old: Ids, survivors: Ids, new: Ids) -> np.ndarray:
    ids = old.series("")
    return new.rows(ids) if survivors is old else np.where(survivors.rows(ids) >= 0, new.rows(ids), -1)

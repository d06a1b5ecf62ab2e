"""A user's events, each with an id by which it can be undone: their history, and their export."""

from base64 import urlsafe_b64decode, urlsafe_b64encode
from datetime import datetime
from itertools import count, islice
from typing import Any, NamedTuple

import polars as pl
from pydantic import BaseModel, Field

from lately.events.histories import moment
from lately.events.rules import Kind
from lately.model.facts.decisions import ids_of_person
from lately.model.facts.journal import GUEST, Action, Fact, digest
from lately.model.facts.pairing import LIKENESS, identical
from lately.model.facts.rows import ROWS, posted_rows, rows_of
from lately.serve.entries import type_of_kind
from lately.serve.store import Store
from lately.serve.store.impact import upkeep
from lately.serve.view import View

_MOST_DIGITS = 18
"""Of a posted event's id, which is the microsecond when it was stored."""


class PastEvent(BaseModel):
    id: str = Field(description="For DELETE /events/{id}.")
    item: int | str
    title: str | None
    type: str | None
    rating: float | None
    quantity: float | None
    value: float | None
    is_return: bool = Field(alias="return")
    timestamp: datetime | None
    pending: bool = Field(description="Whether it has yet to be folded into the model.")


class History(BaseModel):
    total: int
    merged_into: int | str | None = Field(description="For a visitor, the user who has their events now.")
    events: list[PastEvent]


class PostedEvent(BaseModel):
    id: str
    item: int | str
    type: str | None
    rating: float | None
    quantity: float | None
    value: float | None
    list_id: str | None
    timestamp: datetime
    received: datetime
    counts: bool = Field(description="False if it was undone, or is from before the fit's first row.")


class UserExport(BaseModel):
    user: int | str
    merged_from: list[int | str]
    events: list[PastEvent] = Field(description="The model's, with returns and what they undo.")
    posted: list[PostedEvent] = Field(description="The store's.")
    lists: list[upkeep.RecordedList]
    experiments: list[upkeep.Membership]


class _Events(NamedTuple):
    rows: pl.DataFrame
    """The latest first. A posted one has its `key`, `at` and `type`. An exported one is the `nth` alike."""
    undone: set[str]
    """The keys of the user's undone events."""


def history(view: View, user: str, n: int, offset: int) -> dict[str, Any]:
    """The latest first."""
    person = view.person(user)
    if person != user:
        return {"total": 0, "merged_into": view.user_id(person), "events": []}
    rows, undone = _events_of(view, user, netted=True)
    page = rows.slice(min(offset, len(rows)), n)
    return {"total": len(rows), "merged_into": None, "events": _worded(view, page, undone)}


def export(view: View, store: Store, user: str) -> dict[str, Any]:
    person, *visitors = ids_of_person(user, view.aliases)
    with store.transaction(write=False) as connection:
        shown = upkeep.export(connection, store.digest(person), view.item_id)
    posted = [
        {name: event[name] for name in ("type", "rating", "quantity", "value", "list_id", "counts")}
        | {"id": str(event["at"]), "item": view.item_id(event["item"])}
        | {"timestamp": moment(event["time"]), "received": moment(event["at"])}
        for event in view.posted([person, *visitors]).sort("at").iter_rows(named=True)
    ]
    return {
        "user": view.user_id(person),
        "merged_from": list(map(view.user_id, visitors)),
        "events": _worded(view, *_events_of(view, person, netted=False)),
        "posted": posted,
        **shown,
    }


def has_events(view: View, user: str) -> bool:
    ids = ids_of_person(user, view.aliases)
    return bool(len(view.posted(ids)) or len(_events_of(view, ids[0], netted=False).rows))


def facts_to_undo(view: View, store: Store, event_id: str) -> list[Fact]:
    """Nothing if there is no such event.

    An exported row is undone by way of a posted copy, which pairs with it in every later export.
    """
    if event_id.isascii() and event_id.isdecimal():
        found = view.posted().filter(at=int(event_id)) if len(event_id) <= _MOST_DIGITS else None
        return (
            [] if found is None else [_undo(*event) for event in found.select("key", "sent_as").iter_rows()]
        )
    try:
        user = view.person(urlsafe_b64decode(event_id.partition(".")[0] + "==").decode())
    except ValueError:
        return []
    rows, undone = _events_of(view, user, netted=False)
    row = next((row for row in rows.iter_rows(named=True) if _id_of(view, row, undone) == event_id), None)
    if row is None or user.startswith(GUEST):
        return []
    copy = Fact(
        store.digest(event_id),
        Action.EVENT.value,
        user=user,
        item=row["item"],
        time=row["time"],
        type=type_of_kind(
            view.model, Kind.UNTYPED if row["kind"] == Kind.CANCELLED else row["kind"], row["weight"]
        ),
        rating=row["rating"],
        quantity=row["quantity"],
    )
    return [copy, _undo(copy.key, user)]


def _undo(key: str, user: str) -> Fact:
    return Fact(f"{Action.UNDO}:{key}", Action.UNDO.value, user=user, detail=key)


def _events_of(view: View, user: str, *, netted: bool) -> _Events:
    events = view.base.events
    held = [] if user in view.erased else [user]
    rows = rows_of(events, held, netted=netted)
    if netted and events.has_returns:  # a dislike stays in sight, so that it can be undone
        rows = pl.concat([rows, rows_of(events, held).filter(kind=Kind.DISLIKE.value)])
    pending = pl.DataFrame([(user, *row) for row in view.pending.get(user, ())], ROWS, orient="row")
    if netted:
        pending = pending.remove(kind=Kind.CANCELLED.value)
    rows = pl.concat([rows.drop("place").with_columns(pending=False), pending.with_columns(pending=True)])
    posted = view.posted(ids_of_person(user, view.aliases))
    counting = posted_rows(posted.filter("counts"), events, {}).join(posted.select("key", "type"), on="key")
    rows = identical(rows, counting.sort("at"), "key", "at", "type")
    nth = pl.col("key").is_null().cum_sum().over("likeness", "time")
    rows = rows.with_columns(LIKENESS).with_columns(nth=nth)
    return _Events(
        rows.sort("time", "pending", "at", maintain_order=True).reverse(), set(posted.filter("undone")["key"])
    )


def _id_of(view: View, row: dict[str, Any], undone: set[str]) -> str:
    if row["key"] is not None:
        return str(row["at"])
    salt = view.checkpoint.salt
    user = urlsafe_b64encode(row["user"].encode()).decode().rstrip("=")
    what = [row[name] for name in ("item", "time", "kind", "rating", "weight")]
    # Rows that are alike in all things are numbered. When one is undone, the others keep their ids.
    ids = (f"{user}.{digest(salt, ascii([*what, number]))[:16]}" for number in count())
    free = (id_ for id_ in ids if not undone or digest(salt, id_) not in undone)
    return next(islice(free, row["nth"] - 1, None))


def _worded(view: View, rows: pl.DataFrame, undone: set[str]) -> list[dict[str, Any]]:
    events = view.model.events
    catalog = events.catalog
    titles = [""] * len(rows) if catalog is None else catalog.texts("title", catalog.items.rows(rows["item"]))
    return [
        {
            "id": _id_of(view, row, undone),
            "item": view.item_id(row["item"]),
            "title": title or None,
            "type": _type_of(view, row),
            "rating": row["rating"],
            "quantity": row["quantity"],
            "value": row["value"],
            "return": (row["quantity"] or 0) < 0,
            "timestamp": moment(row["time"]) if events.timed else None,
            "pending": row["pending"],
        }
        for row, title in zip(rows.iter_rows(named=True), titles, strict=True)
    ]


def _type_of(view: View, row: dict[str, Any]) -> str | None:
    if row["type"] and row["kind"] != Kind.CANCELLED:
        return str(row["type"])
    return type_of_kind(view.model, row["kind"], row["weight"])

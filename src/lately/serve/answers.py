"""What a view says, as plain values for JSON."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import islice, repeat
from typing import Any

import numpy as np
import polars as pl

from lately.errors import InputError
from lately.events.ids import Ids
from lately.events.table import moment
from lately.model.asking import exclusions
from lately.model.queries import Queries
from lately.serve.entries import checked
from lately.serve.schemas import Act, Filtered, ListOptions, Refusal, SimilarOptions
from lately.serve.view import View

Rows = list[dict[str, Any]]
VISITOR = "\0"
"""A name that no user can have."""

_is_integer = re.compile("0|-?[1-9][0-9]{0,18}").fullmatch


def lists(
    view: View,
    users: Sequence[str],
    options: ListOptions,
    history: Sequence[Act] = (),
    exclude: Sequence[tuple[str, str]] | None = None,
) -> list[Rows]:
    model, data = view.model, view.model.data
    posted = [checked(model, act, f"history[{at}]", data.stats.now) for at, act in enumerate(history)]
    queries = Queries.of(data, *view.asking(users, posted))
    barred = exclusions(data, data.events.users.like(users), exclude, "user") if exclude else None
    try:
        rows, scores = model.lists(
            queries,
            options.n,
            repeats=options.repeats,
            again=options.again,
            exclude=barred,
            **options.filters(),
        )
    except InputError as error:
        raise Refusal(_faulty_filter(view, options) or "again", str(error)) from None
    source = "again" if options.again else model.source
    used = rows >= 0
    found = rows[used]
    titles = model.shelf.titles(found) or repeat(None)
    places = zip(_item_ids(view, data.events.items, found), scores[used].tolist(), titles, strict=False)
    return [
        [
            {"item": item, "rank": rank, "score": score, "source": source, "title": title}
            if score == score
            else {"item": item, "rank": rank, "score": None, "source": "trending", "title": title}
            for rank, (item, score, title) in enumerate(islice(places, length), 1)
        ]
        for length in used.sum(1).tolist()
    ]


def similar(view: View, item: str, options: SimilarOptions) -> Rows:
    _require_item(view, item)
    with _blaming(_faulty_filter(view, options) or "item"):
        found = view.model.similar(item, options.n, min_shared=options.min_shared, **options.filters())
    return [
        {"item": item_id(view, row["similar"]), "rank": row["rank"], "score": row["score"]}
        | {"title": row.get("title")}
        for row in found.to_dicts()
    ]


def predictions(view: View, user: str, items: Sequence[str]) -> Rows:
    [name], events = view.asking([user])
    with _blaming("method"):
        found = view.model.predict([(name, item) for item in items], history=events)
    return [row | {"item": item_id(view, row["item"])} for row in found.drop("user").to_dicts()]


def neighbors(view: View, user: str) -> Rows:
    names, events = view.asking([user])
    with _blaming("method"):
        found = view.model.neighbors(names, history=events).drop("user")
    rows = [row for row in found.to_dicts() if str(row["neighbor"]) not in view.erased]
    return [row | {"rank": at + 1, "neighbor": user_id(view, row["neighbor"])} for at, row in enumerate(rows)]


def explanation(view: View, user: str, item: str, again: bool) -> Rows:
    _require_item(view, item)
    [name], events = view.asking([user])
    with _blaming("item"):
        reasons = view.model.explain(name, item, history=events, again=again).to_dicts()
    nameless = {"reason": "a former user", "detail": "They have been erased."}
    return [
        row | nameless if row["reason"].removeprefix("neighbor ") in view.erased else row for row in reasons
    ]


def history(view: View, user: str, n: int) -> dict[str, Any]:
    """The latest `n` events, the latest first."""
    events, ([name], _) = view.model.events, view.asking([user])
    log, pending = events.log.take(events.users.rows([name])), view.pending.get(user, ())
    latest = np.argsort(log.times, kind="stable")[-n:]
    ratings = pl.Series(log.column("ratings")[latest], nan_to_null=True)
    found = [
        *zip(log.times[latest].tolist(), events.items.tolist(log.items[latest]), ratings, strict=True),
        *((entry.time, entry.item, entry.rating) for entry in pending),
    ]
    order = sorted(range(len(found)), key=lambda at: found[at][0])[::-1][:n]
    titles = _titles(view, [found[at][1] for at in order])
    rows = [
        {
            "item": item_id(view, found[at][1]),
            "title": title,
            "rating": found[at][2],
            "timestamp": moment(found[at][0]) if events.timed else None,
            "pending": at >= len(latest),
        }
        for at, title in zip(order, titles, strict=True)
    ]
    return {"total": len(log.items) + len(pending), "events": rows}


def find_users(view: View, text: str, n: int) -> list[int | str]:
    known = (user for user in map(str, view.model.events.users.tolist()) if user not in view.erased)
    found = [*islice((user for user in known if user.startswith(text)), n)]
    found += [user for user in view.pending if user.startswith(text)]
    return [user_id(view, user) for user in islice(dict.fromkeys(found), n)]


def find_items(view: View, text: str, n: int) -> Rows:
    """Those with this id or with the text in their title, the most chosen first."""
    data, denied = view.model.data, set(view.model.givens.deny)
    rows = np.argsort(-data.audiences, kind="stable")
    ids = _item_ids(view, data.events.items, rows)
    found = (
        {"item": item, "title": title}
        for item, title in zip(ids, view.model.shelf.titles(rows) or [None] * len(ids), strict=True)
        if str(item) not in denied and text.casefold() in f"{item} {title or ''}".casefold()
    )
    return list(islice(found, n))


def user_id(view: View, user: int | str) -> int | str:
    return _typed(user, view.mark.integer_users)


def item_id(view: View, item: int | str) -> int | str:
    return _typed(item, view.mark.integer_items)


def _typed(id_: int | str, integer: bool) -> int | str:
    return int(id_) if integer and isinstance(id_, str) and _is_integer(id_) else id_


def _item_ids(view: View, ids: Ids, rows: np.ndarray) -> list[Any]:
    found = ids.tolist(rows)
    return found if isinstance(ids.values, np.ndarray) else [item_id(view, item) for item in found]


def _titles(view: View, items: Sequence[int | str]) -> list[str | None]:
    catalog = view.model.events.catalog
    titles = catalog.titles.tolist(catalog.items.rows(items)) if catalog else [""] * len(items)
    return [title or None for title in titles]


def _require_item(view: View, item: str) -> None:
    if view.model.data.events.items.rows([item])[0] < 0:
        raise Refusal("item", f"The model has no events on {item!r}. A new item comes with a refresh.", 404)


def _faulty_filter(view: View, options: Filtered) -> str | None:
    for name, value in options.filters().items():
        try:
            view.model.shelf.rules({name: value})  # type: ignore[misc]
        except InputError:
            return name
    return None


@contextmanager
def _blaming(field: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise Refusal(field, str(error)) from None

"""What a view's model says, as plain values for JSON. A user who is `held_out` gets what is trending."""

from collections.abc import Iterable, Sequence, Set
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from lately.events.rules import Kind
from lately.model import results
from lately.model.queries import Queries
from lately.model.resolve import exclusions
from lately.model.words import with_dates
from lately.serve.entries import checked
from lately.serve.schemas import (
    AudienceOptions,
    ExplanationOptions,
    Interaction,
    ListOptions,
    PageOptions,
    Refusal,
    RerankRequest,
    SimilarOptions,
)
from lately.serve.view import View

Records = list[dict[str, Any]]

VISITOR = "\0"
"""A name that no user can have."""
_FORMER_USER = {"reason": "a former user", "detail": "They have been erased."}


def lists(
    view: View,
    users: Iterable[str],
    options: ListOptions,
    history: Sequence[Interaction] = (),
    exclude: Sequence[tuple[str, str]] | None = None,
    held_out: Set[str] = frozenset(),
) -> dict[str, Records]:
    """Each user's list, made once however often they are named. A `history` goes with one user."""
    if held_out and options.again:
        rest = [user for user in users if user not in held_out]
        trending = {user: _trending_again(view, user, options, history, exclude) for user in held_out}
        return trending | lists(view, rest, options, history, exclude)
    users = list(dict.fromkeys(users))
    if not users:
        return {}
    model = view.model
    queries = _query(view, users[0], history) if history else view.queries(users)
    if held_out:
        queries = replace(queries, held_out=np.array([user in held_out for user in users]))
    barred = exclusions(model.data, model.data.users.like(users), exclude, "user") if exclude else None
    made = model.lists(
        queries,
        options.n,
        repeats=options.repeats,
        again=options.again,
        exclude=barred,
        **options.filters(),
    )
    found = results.records(made, model.item_filter)
    return {user: _typed(view, rows) for user, rows in zip(users, found, strict=True)}


def reranked(view: View, asked: RerankRequest, held_out: bool) -> Records:
    query = _query(view, asked.user or VISITOR, asked.history or ())
    query = replace(query, held_out=np.array([held_out]))
    return _listed(view, view.model.rerank(None, asked.items, asked.n, history=query, **asked.filters()))


def trending(view: View, options: PageOptions) -> Records:
    made = view.model.trending_list(options.n, **options.filters())
    [rows] = results.records(made, view.model.item_filter)
    return _typed(view, rows)


def similar(view: View, item: str, options: SimilarOptions, held_out: bool) -> Records:
    item_row(view, item)
    if held_out:
        # As for a visitor who has only this item, so that its group is left out too.
        shared = {name: value for name, value in options if name in ListOptions.model_fields}
        visitor = ListOptions.model_construct(options.model_fields_set, **shared)
        history = [Interaction.model_construct(item=item)]
        return lists(view, [VISITOR], visitor, history, [(VISITOR, item)], held_out={VISITOR})[VISITOR]
    found = view.model.similar(item, options.n, min_shared=options.min_shared, **options.filters())
    return _listed(view, found.drop("item").rename({"similar": "item"}))


def audience(view: View, item: str, options: AudienceOptions) -> Records:
    item_row(view, item)
    exclude = set(view.erased)
    if not options.repeats:
        exclude |= {user for user, rows in view.pending.items() if any(row.item == item for row in rows)}
    found = view.model.audience(
        item, options.n, repeats=options.repeats, offset=options.offset, exclude=sorted(exclude)
    )
    return [row | {"user": view.user_id(row["user"])} for row in _typed(view, found.to_dicts())]


def predictions(view: View, user: str, items: Sequence[str]) -> Records:
    pairs = [(view.name_in_model(user), item) for item in items]
    found = view.model.predict(pairs, history=view.queries([user]))
    return _typed(view, found.drop("user").to_dicts())


def neighbors(view: View, user: str) -> Records:
    found = view.model.neighbors([view.name_in_model(user)], history=view.queries([user])).drop("user")
    present = [row for row in found.to_dicts() if str(row["neighbor"]) not in view.erased]
    return [
        row | {"rank": rank, "neighbor": view.user_id(row["neighbor"])} for rank, row in enumerate(present, 1)
    ]


def explanation(
    view: View, user: str, options: ExplanationOptions, history: Sequence[Interaction] = ()
) -> Records:
    with_dates.set(options.dates)  # for this request alone, which runs in a context of its own
    item = item_row(view, options.item)
    query = _query(view, user, history)
    reasons = view.model.reasons(query, item, again=options.again, boost=options.factors)
    rows = results.explanation(reasons).to_dicts()
    return [
        row | _FORMER_USER if reason.user is not None and str(reason.user) in view.erased else row
        for reason, row in zip(reasons, rows, strict=True)
    ]


def item_row(view: View, item: str) -> int:
    [row] = view.model.data.items.rows([item]).tolist()
    if row < 0:
        when = "It takes in new items at its next refresh, or at once on POST /refresh."
        raise Refusal("item", f"The model does not know {item!r}. {when}", 404)
    return int(row)


def _trending_again(
    view: View,
    user: str,
    options: ListOptions,
    history: Sequence[Interaction],
    exclude: Sequence[tuple[str, str]] | None,
) -> Records:
    """The trending list, of only what the user has had."""
    had = set(map(str, view.model.data.items.tolist(_query(view, user, history).log.items)))
    allow = had if options.allow is None else had.intersection(options.allow)
    among_had = options.model_copy(update={"again": False, "repeats": True, "allow": list(allow)})
    return lists(view, [user], among_had, history, exclude, held_out={user})[user]


def _query(view: View, user: str, history: Sequence[Interaction]) -> Queries:
    """The user's own events, and then the history in its order. An entry with a time stands at that time."""
    dated = []
    listed = []
    for at, interaction in enumerate(history):
        row = checked(view.model, interaction, f"history[{at}]", view.model.data.stats.now)
        if interaction.timestamp is not None:
            dated.append(row)
        elif row.weight:
            listed.append(row)
    query = view.queries([user], dated)
    if not listed:
        return query
    return query.followed_by(
        [row.item for row in listed],
        ratings=_column([row.rating for row in listed], absent=None),
        weights=_column([row.weight for row in listed], absent=1),
        quantities=_column([row.quantity for row in listed], absent=None),
        kinds=_column([row.kind for row in listed], absent=Kind.UNTYPED),
    )


def _column(values: Sequence[float | None], absent: float | None) -> Sequence[float | None] | None:
    return None if all(value == absent for value in values) else values


def _listed(view: View, found: pl.DataFrame) -> Records:
    """A list as the library gives it, in the one form of all lists here."""
    rows = found.drop("user", strict=False).to_dicts()
    return _typed(view, [row | {"title": row.get("title")} for row in rows])


def _typed(view: View, rows: Records) -> Records:
    for row in rows:
        if type(row["item"]) is str:
            row["item"] = view.item_id(row["item"])
    return rows

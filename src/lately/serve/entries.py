"""From what a client posts to facts for the store, and from facts to rows for a query."""

import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from pydantic import Field

from lately.errors import InputError, option
from lately.events.catalog import Catalog
from lately.events.histories import DAY, OPTIONAL, SECOND, Histories, microseconds
from lately.events.rules import Kind
from lately.model.facts.journal import GUEST, Action, Fact, clock, new_key
from lately.model.facts.rows import Row
from lately.model.model import Model
from lately.serve.schemas import Id, Interaction, Refusal
from lately.serve.store import Store

CLOCK_SKEW = 600 * SECOND
BACKDATING = 3653 * DAY


class Event(Interaction):
    user: Id | None = Field(default=None, description="Leave it out for a guest's order.")
    id: Id | None = Field(default=None, description="Your own id for the event, so that retries count once.")
    order: Id | None = Field(default=None, description="Groups a guest's lines, where `id` does not.")
    value: float | None = Field(
        default=None, allow_inf_nan=False, strict=True, description="Money, for the whole line."
    )
    list_id: Id | None = Field(default=None, description="Of the list that led to this event.")


class _Amounts(NamedTuple):
    quantity: float | None
    value: float | None


def event_facts(model: Model, store: Store, events: Sequence[Event]) -> list[Fact]:
    now = clock()
    batch = new_key()
    facts = []
    lines: dict[str, dict[_Amounts, int]] = defaultdict(dict)
    for at, event in enumerate(events):
        row = checked(model, event, f"[{at}]", now)
        is_guest = event.user is None or event.user in model.events.rules.guests
        order = event.order or event.id
        user = f"{GUEST}{order or ''}" if is_guest else str(event.user)
        key = _key(store, user, event, row.time)
        # An order may have an item on several lines. They are numbered, so that a retry finds each again.
        line = lines[key].setdefault(_Amounts(event.quantity, event.value), len(lines[key]))
        fact = Fact(
            f"{key}:{line}" if line else key,
            Action.EVENT.value,
            user=f"{GUEST}{batch}:{row.time}" if user == GUEST else user,
            item=event.item,
            time=row.time,
            type=event.type,
            rating=row.rating,
            quantity=event.quantity,
            value=event.value,
            list_id=event.list_id,
        )
        facts.append(fact)
    return facts


def item_facts(model: Model, store: Store, records: Sequence[Mapping[str, Any]]) -> list[Fact]:
    """A change replaces the item's last one with the same fields, so that a stock feed does not pile up."""
    changes = Catalog.from_records(records)
    _check_embedding(changes, model.events.catalog)
    model.with_item_changes(changes)  # once stored, a change that cannot be applied would stop every replica
    facts = []
    for record in records:
        fields = {name: value for name, value in record.items() if name != "item"}
        key = store.digest(ascii([Action.CHANGE_ITEM.value, record["item"], *sorted(fields)]))
        facts.append(Fact(key, Action.CHANGE_ITEM.value, item=record["item"], detail=json.dumps(fields)))
    return facts


def checked(model: Model, interaction: Interaction, place: str, default_time: int) -> Row:
    """Refuse what would shift the scale or the clock, which all users' lists depend on."""
    stats = model.data.stats
    rules = model.events.rules
    rating = None if interaction.rating == rules.unrated else interaction.rating
    if rating is not None and not stats.has_scale:
        fix = f"Leave it out, or fit with {option('scale')}."
        raise Refusal(f"{place}.rating", f"{rating:g} cannot be used: the model has no ratings. {fix}")
    if rating is not None and not stats.low <= rating <= stats.high:
        scale = f"{stats.low:g} to {stats.high:g}"
        fix = f"Correct it, or fit with {option('scale')}."
        raise Refusal(f"{place}.rating", f"{rating:g} is outside the scale {scale}. {fix}")
    time = default_time
    if interaction.timestamp is not None:
        time = microseconds(interaction.timestamp)
        field = f"{place}.timestamp"
        if time > max(clock() + CLOCK_SKEW, stats.now):
            raise Refusal(field, f"{interaction.timestamp} is in the future. Check the clock and time zone.")
        if time < stats.now - stats.span - BACKDATING:
            raise Refusal(
                field, f"{interaction.timestamp} is long before the model's events. Check the unit."
            )
    meaning = rules.meaning(interaction.type, interaction.quantity)
    if meaning is None:
        known = ", ".join(rules.weights) or "view, cart, purchase, return, dislike and the like"
        fix = f"Use {known}, or fit with {option('event_weights')}."
        raise Refusal(f"{place}.type", f"{interaction.type!r} has no weight. {fix}")
    return Row(interaction.item, time, meaning.kind.value, rating, meaning.weight, meaning.quantity, None)


def as_histories(model: Model, groups: Sequence[Sequence[Row]]) -> Histories | None:
    """A row for each group, by the model's item rows. Without polars, whose fixed costs would show."""
    owned = [(owner, row) for owner, group in enumerate(groups) for row in group if row.weight]
    if not owned:
        return None
    owners, rows = zip(*owned, strict=True)
    times = [row.time if model.events.timed else 0 for row in rows]
    columns = {"items": model.data.items.rows([row.item for row in rows]), "times": np.array(times, np.int64)}
    for name, (field, absent) in OPTIONAL.items():
        values = [getattr(row, field) for row in rows]
        if any(value is not None and value != absent for value in values):
            columns[name] = np.array(values, absent.dtype)
    return Histories.of_known(len(groups), np.array(owners, np.int32), columns)


def type_of_kind(model: Model, kind: int, weight: float) -> str | None:
    """A type that this model's rules take for such a row. A model's rows do not keep their type's name."""
    rules = model.events.rules
    if kind == Kind.UNTYPED:
        return None
    usual = Kind(kind).name.lower()
    names = [name for name in (*rules.weights, rules.sole_type, usual) if name]
    meanings = [(name, rules.meaning(name)) for name in names]
    weights = {name: meaning.weight for name, meaning in meanings if meaning and meaning.kind == kind}
    return min(weights, key=lambda name: abs(weights[name] - weight), default=usual)


def _key(store: Store, user: str, event: Event, time: int) -> str:
    """The same for an event that is sent again. Stores hold these keys, so their recipe cannot change."""
    what: list[object] = [user, event.item, event.type]
    if event.id is not None:
        what.append(event.id)
        if (event.quantity or 0) < 0:  # a return may come under the id of its order
            what.append("return")
    elif event.timestamp:
        what += [time, event.rating]
        if event.quantity:
            what.append(event.quantity)
    else:
        return new_key()
    return store.digest(ascii(tuple(what)))


def _check_embedding(changes: Catalog, catalog: Catalog | None) -> None:
    known = None if catalog is None else catalog.embedding
    sent = changes.embedding
    if known is not None and sent is not None and sent.shape[1] != known.shape[1]:
        raise InputError(f"Give {known.shape[1]} numbers, as the other items have.", field="embedding")

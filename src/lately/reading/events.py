"""`read`: the steps in order, and the account of what was understood."""

import logging
import zlib
from dataclasses import dataclass, replace
from typing import Unpack

import numpy as np
import polars as pl

from lately.errors import InputError, NoEvents, option
from lately.events.histories import DAY
from lately.events.rules import EventRules, Kind
from lately.events.table import Events, tick
from lately.reading import kinds
from lately.reading.baskets import with_numbered_as_lists
from lately.reading.columns import CHOSEN, find_columns
from lately.reading.items import commonest, with_items
from lately.reading.options import ReadOptions, Source
from lately.reading.ratings import scale_of
from lately.reading.raw import IDS, Note, Raw, Table, Topic
from lately.reading.rows import Rows, clean_rows
from lately.reading.sources import open_source
from lately.wording import counted, quoted

log = logging.getLogger("lately")

_IN_ORDER = ("user", "item", "rating", "time", "clock", "event", "quantity")


@dataclass(frozen=True)
class Understanding:
    events: Events
    columns: dict[str, str]
    """The column that each role was read from."""
    notes: list[Note]


def read(
    source: Source,
    *,
    rules: EventRules | None = None,
    until: int | None = None,
    **options: Unpack[ReadOptions],
) -> Events:
    """Read events from an export as it is.

    The format, the columns and the spelling of times are worked out, and `summary()` says what was
    understood. Where the data leaves a doubt, `InputError` names the option that settles it.

    Args:
        source: A file, a folder, several of either, "-", a database URL, or a polars or pandas frame.
        rules: Read as an earlier read did: give its `events.rules`. Any other option goes before them.
        until: Leave out later rows before anything is judged by them. In microseconds since 1970.
        user_column, item_column, rating_column, time_column, event_column, quantity_column, status_column,
            title_column, value_column: A name or a position from 1, or "none" for no such column.
        time_format: A layout such as "%d/%m/%Y", or a unit: "s", "ms", "us", "ns" or "excel".
        event_weights: A weight for each type of event, as in {"view": 1, "purchase": 5}.
        items: A catalog: a table of items with their titles, categories and any other attributes.
        skip_bad_rows: Leave out and count the rows that cannot be read.
        encoding, separator: Of a text file.
        sheet: Of a workbook.
        table, query: For a database.

    Example:
        >>> print(lately.read("orders.csv", items="products.csv").summary())
    """
    understood = understand(source, options, rules, until)
    has_losses = any(note.topic == Topic.LOSS for note in understood.notes)
    if has_losses or not isinstance(source, Events):
        log.log(logging.WARNING if has_losses else logging.INFO, "%s", understood.events.summary())
    return understood.events


def understand(
    source: Source, options: ReadOptions, rules: EventRules | None = None, until: int | None = None
) -> Understanding:
    if unknown := sorted(options.keys() - ReadOptions.__optional_keys__):
        known = ", ".join(ReadOptions.__annotations__)
        raise InputError(f"There is no option {quoted(unknown)}. Use {known}.", field=unknown[0])
    if isinstance(source, Events):
        understood = Understanding(source, {}, [])
    else:
        understood = _from_tables(open_source(source, options, IDS), options, rules or EventRules(), until)
    items = options.get("items")
    if items is None:
        return understood
    events, notes = with_items(understood.events, items, options, is_update=isinstance(source, Events))
    events = replace(events, notes=(*events.notes, *(note.text for note in notes)))
    return Understanding(events, understood.columns, understood.notes + notes)


def _from_tables(
    raws: list[Raw], options: ReadOptions, rules: EventRules, until: int | None
) -> Understanding:
    name = raws[0].name if len(raws) == 1 else counted(len(raws), "file")
    with_rows = [with_numbered_as_lists(raw) for raw in raws if not raw.head.is_empty()]
    if not with_rows:
        # A quiet day's export still has its header. One without has failed.
        if any(raw.named for raw in raws):
            raise NoEvents(f"{name} has no events: it is empty but for its header.")
        raise InputError(
            f"{name} has no events: it is empty. Give a table with a user and an item in each row."
        )
    tables = _with_columns(with_rows, options, rules)
    is_later = bool(rules.columns)  # than the read that settled the rules
    if weights := options.get("event_weights"):
        rules = replace(rules, weights={**rules.weights, **{str(key): weights[key] for key in weights}})
        if "event" not in tables[0].columns and not is_later:
            raise InputError(
                f"{name} has no column of event types for {option('event_weights')}. "
                f"Name it with {option('event_column')}.",
                field="event_column",
            )
    rows = clean_rows(tables, options, rules, until=until)
    columns = _used_columns(tables[0], rows)
    said = ", ".join(
        f"{role} = {quoted([column]) if tables[0].raw.named else column}" for role, column in columns.items()
    )
    rules = _settled(rows, tables[0], options)
    frame = kinds.weigh(rows.frame, rules)
    notes = rows.notes + _account(frame, rules)
    if frame.is_empty() or not (frame["user"].count() or is_later):
        others = f"{option('user_column')} or {option('item_column')}"
        fix = f"Check the columns ({said}), and name others with {others}."
        raise NoEvents(" ".join([f"{name} has no events.", *(note.text for note in notes), fix]))
    notes.sort(key=lambda note: note.topic == Topic.LOSS)
    heading = f"Columns: {said}{'' if 'rating' in columns else '; no ratings'}."
    events = _to_events(
        frame,
        rules,
        from_text=rows.from_text,
        catalog_from=columns.get("category", ""),
        notes=[heading, *(note.text for note in notes)],
    )
    netting = [Note(text) for text in events.notes[1 + len(notes) :]]
    return Understanding(events, columns, notes + netting)


def _with_columns(raws: list[Raw], options: ReadOptions, rules: EventRules) -> list[Table]:
    """Files with the first one's header are read alike, whatever each has filled."""
    first = Table(raws[0], find_columns(raws[0], options, rules=rules))
    tables = [first]
    for raw in raws[1:]:
        is_alike = raw.named and raw.head.columns == first.raw.head.columns
        tables.append(Table(raw, first.columns if is_alike else find_columns(raw, options, rules=rules)))
    return tables


def _to_events(
    frame: pl.DataFrame, rules: EventRules, *, from_text: bool, catalog_from: str, notes: list[str]
) -> Events:
    """From weighed rows. `catalog_from` names the column of categories."""
    catalog = commonest(frame, catalog_from)
    frame = frame.drop("title", "category", strict=False)
    text_ids = IDS if from_text else ()
    guests = None
    if frame["user"].has_nulls():
        orders = frame.filter(pl.col("user").is_null()).with_columns(user="order").drop("order")
        guests = Events.from_frame(orders, text_ids=text_ids, rules=rules)
        frame = frame.drop_nulls("user")
    frame = frame.drop("order", strict=False)
    return Events.from_frame(
        frame, text_ids=text_ids, catalog=catalog, rules=rules, guests=guests, notes=notes
    )


def _used_columns(table: Table, rows: Rows) -> dict[str, str]:
    """Without those that turned out to be empty, and those that only help another."""
    empty = {*CHOSEN, "price", "category"} - {*rows.frame.columns, "status"}
    hidden = {*empty, "order", "spare user", "spare item"}
    roles = dict.fromkeys([*_IN_ORDER, *table.columns])
    return {role: table.columns[role] for role in roles if role in table.columns and role not in hidden}


def _settled(rows: Rows, table: Table, options: ReadOptions) -> EventRules:
    """The rules that later events are to be read by. Notes on the types of event are added to `rows`."""
    rules = rows.rules
    if not rules.columns:  # this is the fit's table
        roles = {*rows.frame.columns}
        has_types = not roles.isdisjoint({"event", "weight"})
        has_amounts = not roles.isdisjoint({"quantity", "price", "value", "order"})
        are_orders = has_amounts and not has_types and "rating" not in roles
        rules = replace(rules, has_types=has_types, are_orders=are_orders)
    if "event" in rows.frame.columns:
        counts = dict(rows.frame["event"].value_counts().rows())
        if not rules.columns.get("event"):
            rules = kinds.with_sole_type(rules, counts)
        rows.notes += kinds.account_of_types(counts, rules)
    if "rating" in rows.frame.columns and not rules.scale:
        rules = replace(rules, scale=scale_of(rows.frame["rating"]))
    given = [role for role in CHOSEN if options.get(f"{role}_column") is not None]
    columns: dict[str, str | None] = dict.fromkeys(given)  # what stays None was given as "none"
    columns |= {role: name for role, name in table.columns.items() if role != "rating" or role in rows.frame}
    return replace(rules, columns=columns)


def _account(frame: pl.DataFrame, rules: EventRules) -> list[Note]:
    texts = []
    if guests := frame["user"].null_count():
        texts.append(f"Took {counted(guests, 'row')} without a user as guests' orders.")
    if "kind" in frame.columns:
        if cancelled := int((frame["kind"] == Kind.CANCELLED).sum()):
            texts.append(f"Left out {counted(cancelled, 'row')} of cancelled or refunded orders.")
        if dislikes := int((frame["kind"] == Kind.DISLIKE).sum()):
            texts.append(f"Took {counted(dislikes, 'dislike')}, each to keep an item off a user's lists.")
    if "rating" in frame.columns:
        if rules.unrated is not None:
            texts.append(f"Took {rules.unrated:g} to mean no rating, as it is far commoner than low ratings.")
        if unrated := frame["rating"].null_count():
            texts.append(f"No rating in {counted(unrated, 'row')}.")
    if "time" not in frame.columns:
        texts.append("No time column, so all events count as equally recent.")
    elif _are_small(frame["time"][:1000]) and _are_small(frame["time"]):
        fix = option("time_column", "none")
        texts.append(f"The times are small numbers, taken as seconds. If not so, give {fix}.")
    return [Note(text) for text in texts]


def _are_small(times: pl.Series) -> bool:
    return len(times) > 0 and times.is_between(0, 365 * DAY // tick(times)).all()


def fingerprint(events: Events) -> str:
    """The same for the same rows, whatever the format and the order that they came in."""
    rows = events.with_returns
    ids = ["\n".join(map(str, part.tolist())).encode() for part in (rows.users, rows.items)]
    arrays = [rows.log.indptr, *rows.log.columns().values()]
    sums = [*map(zlib.crc32, ids), *(zlib.crc32(np.ascontiguousarray(values).data) for values in arrays)]
    own = "".join(f"{checksum:08x}" for checksum in sums)
    return own if events.guests is None else own + fingerprint(events.guests)

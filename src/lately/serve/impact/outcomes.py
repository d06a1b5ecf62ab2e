"""Keeping the table of outcomes equal to the service's events.

Events come by posts and by exports, are paired, undone and merged, and the view alone knows the result. So
this follows none of those steps. It compares each hour's checksum, and mends the hours that differ.
"""

from collections.abc import Callable
from typing import NamedTuple

import polars as pl
import sqlalchemy as sql

from lately.events.histories import HOUR, SECOND
from lately.model.facts.rows import IS_GUEST, posted_rows
from lately.serve import timeline
from lately.serve.entries import CLOCK_SKEW
from lately.serve.store.impact import tables, totals
from lately.serve.store.impact.tables import Database, changes, head, hours, lists, outcomes
from lately.serve.view import View

_HOURS_AT_ONCE = 24
_LARGEST_VALUE = 1e15
"""Anything more is no money. PostgreSQL would refuse the sum of its fourth powers."""


class KnownEvents(NamedTuple):
    """All the events from `start` on. What is stored for earlier times is left as it is."""

    start: int
    frame: pl.DataFrame  # user (null for a guest), item, time (µs), quantity, value, list_id


def tally(database: Database, events_since: Callable[[int], KnownEvents]) -> None:
    """Bring the outcomes and the totals up to date. Any replica may, at any time."""
    with database.transaction(write=False) as connection:
        first_list = connection.scalar(sql.select(lists.c.time_us).order_by(lists.c.id).limit(1))
        if first_list is None:
            return
        last_change = connection.execute(sql.select(head.c.last_change)).scalar_one()
        stored = {row.hour: row.checksum for row in connection.execute(hours.select())}

    start, events = events_since(first_list - CLOCK_SKEW)  # an event may seem to precede its list
    wanted = _as_outcomes(events)
    checksum = (pl.col("key") % totals.CHECKSUM_MODULUS).sum()
    checksums = dict(wanted.group_by("hour").agg(checksum).iter_rows())
    in_reach = sorted(hour for hour in stored.keys() | checksums.keys() if hour >= start // HOUR)
    differing = [hour for hour in in_reach if stored.get(hour) != checksums.get(hour)]
    for at in range(0, len(differing), _HOURS_AT_ONCE):
        some = differing[at : at + _HOURS_AT_ONCE]
        spans = [outcomes.c.time_us.between(max(hour * HOUR, start), (hour + 1) * HOUR - 1) for hour in some]
        if not _mend(database, sql.or_(*spans), wanted.filter(pl.col("hour").is_in(some)), last_change):
            return


def known_events(view: View, time: int) -> KnownEvents:
    """A view's events from `time` on, or from the start of its fit's export, which hides earlier ones."""
    posted = _posted(view, time)
    is_guest = pl.col("user").is_null()
    named_by_guests = posted.filter(is_guest, pl.col("list_id").is_not_null())
    if not view.model.events.timed:  # only the log knows when its events came
        return KnownEvents(time, pl.concat([posted.filter(~is_guest), named_by_guests]))

    exports = view.journal.exports
    start = max(time, exports[0].start) if exports else time
    with_lists = _with_list_ids(timeline.events_since(view, start).filter(~is_guest), posted)
    return KnownEvents(start, pl.concat([with_lists, named_by_guests.filter(pl.col("time") >= start)]))


def _posted(view: View, time: int) -> pl.DataFrame:
    """As `timeline.events_since` gives events, with each one's `list_id`."""
    posted = view.posted().filter("counts", pl.col("time") >= time)
    rows = posted_rows(posted, view.model.events, {}).join(posted.select("key", "list_id"), "key")
    rows = rows.with_columns(pl.when(~IS_GUEST).then("user"), time="sent")
    return timeline.that_count(rows).select(*timeline.COLUMNS, "list_id")


def _with_list_ids(events: pl.DataFrame, posted: pl.DataFrame) -> pl.DataFrame:
    """The model does not keep an event's `list_id`, but it keeps the time that the event was posted with."""
    moment = ["user", "item", "time"]
    named = posted.filter(pl.col("list_id").is_not_null())

    def numbered(rows: pl.DataFrame) -> pl.DataFrame:
        """The events of one batch may have one time, and name different lists."""
        in_order = rows.join(named, moment, how="semi").sort("value", "kind")
        return in_order.with_columns(number=pl.int_range(pl.len()).over(moment))

    list_ids = numbered(posted).select(*moment, "number", "list_id")
    naming = numbered(events).join(list_ids, [*moment, "number"], how="left").drop("number")
    return pl.concat([naming, events.join(named, moment, how="anti")], how="diagonal")


def _as_outcomes(events: pl.DataFrame) -> pl.DataFrame:
    time = pl.col("time")
    is_return = (pl.col("quantity") < 0).fill_null(False)
    sign = pl.when(is_return).then(-1).otherwise(1)
    value = pl.when(is_return).then(-pl.col("value").abs()).otherwise("value")
    found = timeline.with_returns_valued(events).select(
        "user",
        item_id=pl.col("item"),
        # A click that is dated to the second may seem to come just before the list that it followed.
        time_us=pl.when(time % SECOND == 0).then(time + SECOND - 1).otherwise(time),
        sign=sign,
        value=value.fill_null(0).clip(-_LARGEST_VALUE, _LARGEST_VALUE).round(tables.DECIMALS),
        named_list=pl.col("list_id"),
    )
    found = found.with_columns(key=found.hash_rows(), hour=pl.col("time_us") // HOUR)
    # Real repeats are alike in every column.
    repeat = pl.col("key").rank("ordinal") - pl.col("key").rank("min")
    return found.with_columns(key=(pl.col("key") // 4).cast(pl.Int64) + repeat)


def _mend(database: Database, period: totals.Condition, wanted: pl.DataFrame, last_change: int) -> bool:
    """Return False if a user has been erased since the events were read: they must not be written back."""
    with database.transaction(write=False) as connection:
        stored = pl.Series(connection.scalars(sql.select(outcomes.c.key).where(period)).all(), dtype=pl.Int64)

    gone = stored.filter(~stored.is_in(wanted["key"].implode())).to_frame("key")
    for block in gone.iter_slices(tables.BLOCK):
        with tables.writing(database) as connection:
            totals.remove_outcomes(connection, outcomes.c.key.in_(block["key"].to_list()))

    erasures = sql.exists().where(changes.c.number > last_change, changes.c.merged_into.is_(None))
    new = wanted.filter(~pl.col("key").is_in(stored.implode())).sort("time_us")  # purchases before returns
    for block in new.iter_slices(tables.BLOCK):
        with tables.writing(database) as connection:
            if connection.scalar(sql.select(erasures)):
                return False
            _insert(connection, block, database.digest)
    return True


def _insert(connection: sql.Connection, block: pl.DataFrame, digest: Callable[[str], str]) -> None:
    # Another replica may be doing the same.
    present = sql.select(outcomes.c.key).where(outcomes.c.key.in_(block["key"].to_list()))
    block = block.filter(~pl.col("key").is_in(list(connection.scalars(present))))
    storable = pl.col(pl.String).str.replace_all("\0", "", literal=True)  # PostgreSQL refuses NUL
    digests = pl.Series([user and digest(user) for user in block["user"]], dtype=pl.String)
    rows = block.drop("user", "hour").with_columns(storable, user_digest=digests)
    tables.insert(connection, outcomes, rows.columns, rows.rows())
    totals.count_new_outcomes(connection, outcomes.c.key.in_(block["key"].to_list()))

"""From a Spark DataFrame to the events of each group of users, read by the ordinary reader's rules."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import polars as pl
import pyarrow as pa
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as sql
from pyspark.sql.types import StructType

from lately.errors import InputError, option
from lately.events.rules import EventRules, Kind
from lately.events.table import Events
from lately.reading import ReadOptions, kinds
from lately.reading.columns import find_columns
from lately.reading.frames import read_frame
from lately.reading.ids import marks_among, possible_marks
from lately.reading.ratings import mark_of_unrated
from lately.reading.raw import HEAD_ROWS, Raw, Table
from lately.reading.rows import clean_rows
from lately.spark.shuffle import Batches, Message, Messages, task_number
from lately.wording import quoted

_CHOSEN = ("user", "item", "event", "rating", "time", "quantity", "status")
ROLES = (*_CHOSEN, "cancelled", "undone", "dislike", "order")
OPTIONS = (*(f"{role}_column" for role in _CHOSEN), "time_format", "event_weights", "skip_bad_rows")
_CHUNK = 1 << 20  # rows that a task deals out at once
_BUSIEST = 1000  # users, among whom an id that stands for guests would be


@dataclass(frozen=True)
class DealtRows(Message):
    order: tuple[int, int]
    """The partition and the chunk that they came from."""
    rows: pl.DataFrame


@dataclass(frozen=True)
class Reader:
    """What the driver has settled, so that every group is read alike."""

    columns: dict[str, str]
    options: ReadOptions
    rules: EventRules
    n_rows: int

    @classmethod
    def of(
        cls, frame: DataFrame, n_rows: int, options: ReadOptions, scale: tuple[float, float] | None
    ) -> "Reader":
        columns = find_columns(head(frame), options, ROLES)
        columns = {role: name for role, name in columns.items() if not role.startswith("spare ")}
        said = ", ".join(f"{role} = {quoted([name])}" for role, name in columns.items())
        logging.getLogger("lately").info(f"Columns: {said}.")
        cells = frame.select(*(column(frame, name).alias(role) for role, name in columns.items()))
        cells = cells.dropna(subset=["user", "item"])
        rules = EventRules(
            weights=options.get("event_weights") or {},
            guests=_guests(cells, columns["user"]),
            scale=scale,
            scale_is_given=scale is not None,
        )
        if rules.guests:
            cells = cells.where(~cells["user"].cast("string").isin(*rules.guests))
        if "event" in columns:
            tally = _tally(cells, cells["event"].cast("string"))
            tally = tally.with_columns(kinds.tidy_types(tally["value"])).group_by("value").sum()
            rules = kinds.with_sole_type(rules, dict(tally.rows()))
            kinds.account_of_types(dict(tally.rows()), rules)  # refuses types that have no weight
        elif rules.weights:
            fix = f"Give {option('event_column')}"
            raise InputError(f"The frame has no column of event types to weigh. {fix}.", field="event_column")
        if "rating" in columns:
            # Which whole numbers a rating lies between is all that counts, and keeps the tally short.
            rating = sql.nanvl(cells["rating"].try_cast("double"), sql.lit(None))
            rating = sql.when(rating > 11, 11).when(rating < -2, -2).otherwise(rating)
            tally = _tally(cells, (sql.floor(rating) + sql.ceil(rating)) / 2)
            rules = replace(rules, unrated=mark_of_unrated(dict(tally.drop_nulls().rows())))
        return cls(columns, options, rules, n_rows)

    def deal(self, frame: DataFrame, n_groups: int) -> Messages:
        """Each row, addressed to the group of its user."""
        cells = [column(frame, name).alias(role) for role, name in self.columns.items()]
        group = sql.pmod(sql.xxhash64(column(frame, self.columns["user"])), sql.lit(n_groups))

        def write(batches: Batches) -> Iterator[DealtRows]:
            for serial, rows in enumerate(_chunks(batches)):
                for (to,), part in rows.partition_by("group", as_dict=True, include_key=False).items():
                    yield DealtRows(to, (task_number(), serial), part)

        return Messages.from_rows(frame.select(*cells, group.cast("int").alias("group")), write)

    def events(self, dealt: Sequence[DealtRows]) -> tuple[Events | None, int]:
        """One group's events, if any are left, and how many rows were left out."""
        cells = pl.concat(part.rows for part in sorted(dealt, key=lambda part: part.order))
        columns = self.columns
        raw = read_frame("The frame", cells.rename(columns).lazy())
        try:
            rows = clean_rows([Table(raw, columns)], self.options, self.rules, infer=False).frame
        except InputError as error:  # a row's number within its group would mislead
            place = error.place and replace(error.place, row=None)
            raise InputError(error.message, field=error.field, place=place) from None
        rows = kinds.weigh(rows.drop_nulls("user"), self.rules)
        cancelled = int((rows["kind"] == Kind.CANCELLED).sum()) if "kind" in rows.columns else 0
        left_out = len(cells) - len(rows) + cancelled
        return Events.from_frame(rows, rules=self.rules) if len(rows) else None, left_out


def head(frame: DataFrame) -> Raw:
    return read_frame("The frame", pl.DataFrame(frame.limit(HEAD_ROWS).toArrow()).lazy())


def column(frame: DataFrame, name: str) -> Column:
    """By the reader's name for it, in which a dot may be part of a name or lead into a struct."""

    def leaves(fields: StructType, path: list[str]) -> Iterator[list[str]]:
        for field in fields:
            inner = [*path, field.name]
            yield from leaves(field.dataType, inner) if isinstance(field.dataType, StructType) else [inner]

    for path in leaves(frame.schema, []):
        if ".".join(path) == name:
            return sql.col(".".join("`" + part.replace("`", "``") + "`" for part in path))
    raise InputError(f"The column {quoted([name])} lies within an array. Explode that to a row an event.")


def _guests(cells: DataFrame, name: str) -> tuple[str, ...]:
    """The ids that stand for no user."""
    user = cells["user"].cast("string")
    if cells.where(user.isin(*possible_marks(name))).isEmpty():  # spares most frames the count
        return ()
    tally = cells.groupBy(user.alias("user")).count()
    is_mark = tally["user"].isin(*possible_marks(name))
    busiest = tally.orderBy(is_mark.desc(), sql.desc("count")).limit(_BUSIEST)
    return marks_among(pl.DataFrame(busiest.toArrow()), name)


def _tally(cells: DataFrame, values: Column) -> pl.DataFrame:
    """Each `value` and its `count`."""
    return pl.DataFrame(cells.groupBy(values.alias("value")).count().toArrow())


def _chunks(batches: Batches) -> Iterator[pl.DataFrame]:
    taken = []
    n_rows = 0
    for batch in batches:
        taken.append(batch)
        n_rows += len(batch)
        if n_rows >= _CHUNK:
            yield pl.DataFrame(pa.Table.from_batches(taken))
            taken = []
            n_rows = 0
    if taken:
        yield pl.DataFrame(pa.Table.from_batches(taken))

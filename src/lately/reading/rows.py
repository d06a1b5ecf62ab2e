"""From raw tables to clean rows: one column a role, every value read, and a note on all that is left out."""

from dataclasses import dataclass, replace

import polars as pl

from lately import progress
from lately.errors import InputError, option
from lately.events.rules import EventRules, Kind
from lately.events.table import tick
from lately.reading import baskets, kinds, names, orders
from lately.reading.faults import Faults
from lately.reading.ids import as_ids, marks_in, with_spare, without_ids
from lately.reading.options import ReadOptions
from lately.reading.ratings import check_scale, unrated_in
from lately.reading.raw import FLAW, IDS, Note, Table, categorical, only_where, refusing
from lately.reading.times import read_times, with_clock
from lately.reading.values import MARKS, as_money, cleaned, filled, is_set, read_numbers
from lately.wording import counted, quoted

# All files of one read must agree on these. Any other column may be missing from some.
_ESSENTIAL = {"user", "item", "rating", "time", "clock", "event", "quantity", "weight"}
_GLANCE = 100  # rows, which mostly spare a look at all
_RESULT = ("rating", "quantity", "weight", "time", "event", "cancelled", "disliked", "price", "value")


@dataclass
class Rows:
    frame: pl.DataFrame
    """A row without a user is a guest's, and has an `order`."""
    from_text: bool
    rules: EventRules
    """Those given, with what the rows have shown."""
    notes: list[Note]


def clean_rows(
    tables: list[Table],
    options: ReadOptions,
    rules: EventRules,
    *,
    infer: bool = True,
    until: int | None = None,
) -> Rows:
    """Without `infer`, the rules are final: the tables are only a part of the data."""
    cleaner = _Cleaner(load(tables), options, rules, infer)
    cleaner.read_ids()
    cleaner.group_orders()
    cleaner.leave_out_rows_without_ids()
    cleaner.read_times()
    if until is not None:
        cleaner.leave_out_later_rows(until)
    cleaner.read_numbers()
    cleaner.read_verdicts()
    cleaner.read_money()
    return cleaner.finish()


def load(tables: list[Table], *, compact: bool = True) -> Faults:
    """All tables' cells as one, by role. `compact` makes text categorical, which suits repetitive columns."""
    first = tables[0]
    roles = {role: None for table in tables for role in table.columns}
    types = {role: categorical() for role in roles if compact and role not in ("time", "clock")}
    frames = []
    with progress.task("Reading", len(tables) if len(tables) > 1 else None) as advance:
        for raw, columns in tables:
            if differing := sorted((columns.keys() ^ first.columns.keys()) & _ESSENTIAL):
                raise InputError(
                    f"Only one of {first.raw.name} and {raw.name} has a column for the {differing[0]}. "
                    "Give only files of one kind."
                )
            with refusing(raw.name):
                frames.append(raw.load(columns, {role: types[role] for role in columns if role in types}))
            advance(1)
    for role in roles:
        dtypes = {frame[role].dtype for frame in frames if role in frame.columns}
        all_numbers = all(dtype.is_integer() or (dtype.is_float() and role not in IDS) for dtype in dtypes)
        if len(dtypes) > 1 and not all_numbers and pl.List not in list(dtypes):
            frames = [frame.with_columns(pl.col(f"^{role}$").cast(pl.String)) for frame in frames]
            first.raw.text |= role in IDS
    with refusing(first.raw.name):
        return Faults(tables, [len(frame) for frame in frames], pl.concat(frames, how="diagonal_relaxed"))


class _Cleaner:
    """Each step replaces some columns of `rows` by their values. No row goes before `finish`, so that any
    fault can still be traced to its line."""

    def __init__(self, faults: Faults, options: ReadOptions, rules: EventRules, infer: bool) -> None:
        tables = faults.tables
        self.faults = faults
        self.options = options
        self.rules = rules
        self.infer = infer
        self.columns = {role: name for table in reversed(tables) for role, name in table.columns.items()}
        self.from_text = any(raw.text for raw, _ in tables)
        self.notes = list(dict.fromkeys(note for raw, _ in tables for note in raw.notes))
        with refusing(tables[0].raw.name):
            cells = baskets.split_cells(faults, self.notes)
            self.is_split = cells is not faults.cells
            faults.cells, faults.origins = baskets.exploded(cells, self.columns)
        unused = [role for role in faults.cells.columns if role not in (*IDS, FLAW) and self._is_empty(role)]
        self.rows = faults.cells.drop(unused)
        self.kept = pl.repeat(True, len(self.rows), eager=True)
        self.flawed = self.rows[FLAW].fill_null(False) if self._has(FLAW) else ~self.kept
        faults.add(self.flawed, None, tables[0].raw.flaw)

    def read_ids(self) -> None:
        for role in IDS:
            ids = self._ids(role)
            if role == "user":
                found = marks_in(ids, self.columns[role]) if self.infer else ()
                self.rules = replace(self.rules, guests=tuple(sorted({*self.rules.guests, *found})))
                ids = without_ids(ids, self.rules.guests) if self.rules.guests else ids
            spare = f"spare {role}"
            if self._has(spare) and ids.has_nulls():
                gaps = ids.null_count()
                ids = with_spare(ids, self._ids(spare))
                if mended := gaps - ids.null_count():
                    column = quoted([self.columns[spare]])
                    self.notes.append(Note(f"Took the {role} of {counted(mended, 'row')} from {column}."))
            self._set(role, ids)

    def group_orders(self) -> None:
        """An order's later lines may leave out its user and time. An order without any user is a guest's."""
        if not self._has("order"):
            return
        ids = as_ids(self.rows["order"], "order", replace(self.faults, found=[]), from_text=False)
        self._set("order", without_ids(ids, MARKS))
        is_known = self.rows["user"].is_not_null()
        if is_known.all():
            return
        if not orders.are_orders(self.rows):
            self.rows = self.rows.drop("order")
            return
        ids = self.rows["order"]
        if ids.filter(~is_known).is_in(ids.filter(is_known).unique().implode()).any():
            self._set("user", orders.from_first_line(self.rows["user"], ids))

    def leave_out_rows_without_ids(self) -> None:
        users = self.rows["user"]
        items = self.rows["item"]
        are_text = isinstance(users.dtype, pl.Categorical) and isinstance(items.dtype, pl.Categorical)
        if are_text and self.faults.tables[0].raw.named:  # files that were joined repeat their header
            self.kept &= ~(users.eq_missing(self.columns["user"]) & items.eq_missing(self.columns["item"]))
        if not users.has_nulls() and not items.has_nulls():
            return
        empty_rows = self.rows.select(pl.all_horizontal(pl.exclude(FLAW).is_null())).to_series()
        self._leave_out(empty_rows, None)
        nobody = users.is_null()
        if self._has("order"):
            nobody &= self.rows["order"].is_null()
        self._leave_out(nobody, "without a user")
        self._leave_out(items.is_null(), "without an item")

    def read_times(self) -> None:
        if not self._has("time"):
            return
        written = self.rows["time"]
        if self._has("clock"):
            written = with_clock(written, self.rows["clock"])
        if self._has("order") and written.has_nulls():
            written = orders.from_first_line(written, self.rows["order"])
        is_as_in_fit = self.rules.columns.get("time") == self.columns["time"]
        times, time_format = read_times(
            written,
            self.faults,
            time_format=self.options.get("time_format"),
            usual_format=self.rules.time_format if is_as_in_fit else None,
            from_text=self.from_text,
        )
        self.rules = replace(self.rules, time_format=time_format)
        self._set("time", times)

    def leave_out_later_rows(self, until: int) -> None:
        if not self._has("time"):
            return
        times = self.rows["time"]
        is_later = (times > until // tick(times)).fill_null(False)
        if is_later.all():
            raise InputError(f"No events come before {option('now')}. Give a later one.", field="now")
        self._leave_out(is_later, "later than now")
        if self._has("rating"):  # so that they say nothing of the scale
            self._set("rating", only_where(~is_later, self.rows["rating"]))

    def read_numbers(self) -> None:
        if self._has("event"):
            self._set("event", kinds.tidy_types(self.rows["event"]))
            if self._has("rating") and names.is_named(self.columns["rating"], names.EVENT_VALUE):
                is_rating = kinds.is_kind(self.rows["event"], Kind.RATING)
                self._set("rating", only_where(is_rating, self.rows["rating"]))
                self.rows = self.rows if is_rating.any() else self.rows.drop("rating")
        for role in ("rating", "quantity", "weight"):
            if self._has(role):
                self._set(role, read_numbers(self.rows[role], role, self.faults))
        if not self._has("rating"):
            return
        if self.infer and not self.rules.columns.get("rating"):
            self.rules = replace(self.rules, unrated=unrated_in(self.rows["rating"]))
        if self.rules.unrated is not None:
            self._set("rating", self.rows["rating"].replace(self.rules.unrated, None))
        if self.infer or self.rules.scale:
            check_scale(self.rows, self.rules, self.faults)

    def read_verdicts(self) -> None:
        self.rows = orders.with_cancelled(self.rows, self.columns)
        verdicts = [self._dislikes(role) for role in ("status", "dislike") if self._has(role)]
        if verdicts:
            self._set("disliked", pl.DataFrame(verdicts).max_horizontal())

    def read_money(self) -> None:
        for role in ("price", "value"):
            if self._has(role):
                self._set(role, self._amounts(role))
        if not self._has("value"):
            return
        may_be_orders_total = names.is_named(self.columns["value"], names.TOTAL)
        prefers_price = self._has("price") and not self.is_split and not self.options.get("value_column")
        if may_be_orders_total and prefers_price:
            self.rows = self.rows.drop("value")
        elif may_be_orders_total or self.is_split:
            ids = self.rows["order"] if self._has("order") else self.faults.origins
            if ids is not None:
                self._set("value", orders.spread(self.rows["value"], ids))

    def finish(self) -> Rows:
        kept = self.kept
        if self.faults.found:
            # Guests and cancelled orders add too little to stop a read for.
            matters = self.rows["user"].is_not_null()
            if self._has("cancelled"):
                matters &= ~self.rows["cancelled"]
            skip = self.options.get("skip_bad_rows", False)
            self.notes += self.faults.settle(kept & (matters | self.flawed), skip=skip)
            kept = kept & ~self.faults.rows()
        wanted = (*IDS, *_RESULT, "title", "category", "order")
        rows = self.rows.select(role for role in wanted if self._has(role))
        return Rows(rows if kept.all() else rows.filter(kept), self.from_text, self.rules, self.notes)

    def _has(self, role: str) -> bool:
        return role in self.rows.columns

    def _set(self, role: str, values: pl.Series) -> None:
        self.rows = self.rows.with_columns(values.alias(role))

    def _is_empty(self, role: str) -> bool:
        column = self.faults.cells[role]
        return not cleaned(column.head(_GLANCE)).count() and not filled(column).any()

    def _ids(self, role: str) -> pl.Series:
        """Faults count only in a row's own user and item, and only users have guests among them."""
        faults = self.faults if role in IDS else replace(self.faults, found=[])
        ids = as_ids(self.rows[role], role, faults, from_text=self.from_text)
        return ids if role == "user" else without_ids(ids, marks_in(ids))

    def _dislikes(self, role: str) -> pl.Series:
        if names.is_named(self.columns[role], names.DISLIKE_FLAG):
            return is_set(self.rows[role], self.columns[role])
        return kinds.is_kind(self.rows[role], Kind.DISLIKE)

    def _amounts(self, role: str) -> pl.Series:
        """Money only measures impact, so what cannot be read is no fault."""
        amounts = as_money(self.rows[role])
        if amounts.has_nulls():
            unread = (amounts.is_null() & filled(self.rows[role])).arg_true()
            if len(unread):
                first = self.faults.place(unread[0], role)
                self.notes.append(Note(f"Found no amount in {counted(len(unread), 'row')}: {first}."))
        return amounts

    def _leave_out(self, gone: pl.Series, why: str | None) -> None:
        """A row that is flawed as a whole stays, to be reported."""
        gone = gone & self.kept & ~self.flawed
        self.kept &= ~gone
        if why and gone.any():
            self.notes.append(Note(f"Left out {counted(int(gone.sum()), 'row')} {why}."))

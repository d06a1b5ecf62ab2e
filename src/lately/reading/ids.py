"""Ids as they were meant: without what spreadsheets do to them, and without the marks for nobody."""

import re
from collections.abc import Sequence
from contextlib import suppress

import polars as pl

from lately.reading.faults import Faults
from lately.reading.frames import series
from lately.reading.names import CUSTOMER
from lately.reading.raw import Topic, by_value, categorical, without
from lately.reading.values import MARKS, NEVER_NAMES, NOTHING, stripped, ungrouped
from lately.wording import plain

_NOBODY = (
    *MARKS,
    *("guest", "Guest", "GUEST", "anonymous", "Anonymous", "ANONYMOUS", "unknown", "Unknown", "UNKNOWN"),
    *("nil", "?", "00000000-0000-0000-0000-000000000000"),
)
_GUEST_NUMBERS = ("0", "-1")
_LOST_DIGITS = "{} has lost digits by being stored as a number. Export the column as text"
_SUSPECT = {
    r"^\d(\.\d+)?E\+(1[1-9]|[2-9]\d)$|^\d\.\d+e\+(1[1-9]|[2-9]\d)$": _LOST_DIGITS,
    r'^"[^"]*$': "{} opens a quote that is not closed. Close or remove it",
}
_BROKEN = {"\ufffd": "{} has a byte that is not text in utf-8. Correct it"}
_ENOUGH_CODES = 10


def as_ids(column: pl.Series, role: str, faults: Faults, *, from_text: bool) -> pl.Series:
    """Integers, or text. Null where the cell is empty."""
    if column.dtype.is_integer():
        return column
    if column.dtype.is_float():
        column = column.fill_nan(None)
        exact_bits = 24 if column.dtype == pl.Float32 else 53
        faults.add(column.abs() >= 2.0**exact_bits, role, _LOST_DIGITS)
        if (column == column.round()).all():
            return column.cast(pl.Int64, strict=False)
    elif column.dtype.is_decimal():
        return _as_integers(column.cast(pl.String).str.replace(r"\.0+$", ""))
    elif column.dtype in (pl.List, pl.Array):
        raise faults.error(
            0, role, "found a list where one id belongs. Give one record for each row or order"
        )
    elif column.dtype in (pl.Binary, pl.Object, pl.Duration) or column.dtype.is_nested():
        return series(column.to_list()).cast(pl.String, strict=False).alias(column.name)
    if from_text:
        return _from_text(column, role, faults)
    if not isinstance(column.dtype, pl.Categorical | pl.Enum):
        column = column.cast(pl.String)
    return without_ids(column, NEVER_NAMES)


def _as_integers(text: pl.Series) -> pl.Series:
    integers = text.cast(pl.Int64, strict=False)
    return integers if integers.count() == text.count() else text


def _from_text(column: pl.Series, role: str, faults: Faults) -> pl.Series:
    broken = any(note.topic == Topic.BROKEN_TEXT for raw, _ in faults.tables for note in raw.notes)
    problems = _SUSPECT | _BROKEN if broken else _SUSPECT

    def tidy(distinct: pl.Series) -> pl.Series:
        for pattern, problem in problems.items():
            if distinct.str.contains(pattern).any():
                faults.add(column.cast(pl.String).str.contains(pattern), role, problem)
        return tidy_ids(distinct)

    return by_value(column, tidy)


def tidy_ids(text: pl.Series) -> pl.Series:
    """Undo what spreadsheets and data frames do to ids on the way to a file."""
    if not text.str.contains(r"[^0-9A-Za-z_-]|^$").any():
        return text
    text = stripped(text).str.replace(r'^="(.*)"$', "$1")
    text = without(text, text.is_in(NEVER_NAMES))
    if not text.str.contains(r"\..*\.").any():  # 302.263.280 is how some shops write a code
        text = _without_thousands(text)
    numbers = text.cast(pl.Float64, strict=False)
    if not text.str.contains(r"^\d+[.,]\d*[1-9]\d*$").any():  # beside 1.5, 1.0 is an id of its own
        text = text.str.replace(r"^(0|-?[1-9]\d*)[.,]0+$", "$1")
    is_power = text.str.contains(r"^\d(\.\d+)?[eE]\+\d\d$") & (numbers < 1e11) & (numbers == numbers.round())
    text = numbers.cast(pl.Int64, strict=False).cast(pl.String).zip_with(is_power.fill_null(False), text)
    composed = text.str.normalize("NFC")  # é in one character and in two is one id
    return composed.zip_with(composed.is_in(text.implode()).fill_null(False), text)


def _without_thousands(text: pl.Series) -> pl.Series:
    """1234 may stand beside 1,234. Beside 1.234 it may too, but only an id written both ways shows that."""
    undotted = text.filter(text.str.contains(r"\.\d{3}")).str.replace(".", "", literal=True)
    if undotted.is_empty() or undotted.is_in(text.implode()).any():
        never_grouped = text.str.contains(NOTHING + r"|^guest$|^[1-9]\d{3,}(\.0)?$")
        return ungrouped(without(text, never_grouped)).fill_null(text)
    return ungrouped(text)


def possible_marks(user_column: str | None) -> tuple[str, ...]:
    """Guests may also be user -1, or customer 0. Outside shops, 0 is often just the first user."""
    if user_column is None:
        return _NOBODY
    return (*_NOBODY, *_GUEST_NUMBERS) if re.search(CUSTOMER, plain(user_column)) else (*_NOBODY, "-1")


def marks_among(tally: pl.DataFrame, user_column: str | None) -> tuple[str, ...]:
    """The ids that stand for nobody, given each id and its number of rows.

    A mark may be someone's id. It is not if it is far busier than anyone, or is unlike the other ids.
    """
    ids = tally.to_series(0).cast(pl.String)
    counts = tally.to_series(1)
    is_mark = ids.is_in(possible_marks(user_column))
    marks = dict(zip(ids.filter(is_mark), counts.filter(is_mark), strict=True))
    others = ids.filter(~is_mark)
    busiest = max(counts.filter(~is_mark).top_k(1), default=None)
    found = {mark for mark, count in marks.items() if busiest and count > 2 * busiest}
    return tuple(sorted(found | _unlike(others, marks.keys() - found)))


def _unlike(ids: pl.Series, marks: set[str]) -> set[str]:
    """Of the marks, the words among codes, and -1 where no other id is below 0.

    Several such words beside a name show that ids are free text. Only then is SQL's NULL an id.
    """
    words = marks - {*_GUEST_NUMBERS}
    names = ids.filter(~ids.str.contains(r"[\d@]"))
    are_codes = len(ids) >= _ENOUGH_CODES and len(names) <= len(ids) / 10
    if not are_codes:
        return words if words == {"NULL"} else set()
    is_free_text = len(words) > 1 and names.str.contains(r"\p{Ll}").any()  # unlike POST, which is a code
    unlike = set() if is_free_text else words
    return unlike if ids.str.starts_with("-").any() else unlike | (marks & {"-1"})


def marks_in(ids: pl.Series, user_column: str | None = None) -> tuple[str, ...]:
    if not _is_any_of(ids, possible_marks(user_column)).any():  # spares most columns the count
        return ()
    return marks_among(ids.drop_nulls().value_counts(), user_column)


def without_ids(ids: pl.Series, gone: Sequence[str]) -> pl.Series:
    is_gone = _is_any_of(ids, gone)
    return without(ids, is_gone) if is_gone.any() else ids


def _is_any_of(ids: pl.Series, texts: Sequence[str]) -> pl.Series:
    """Empty where the column's type or its categories rule them all out."""
    if ids.dtype.is_integer():
        numbers = [int(text) for text in _GUEST_NUMBERS if text in texts]
        may_have = numbers and (ids <= 0 if 0 in numbers else ids < 0).any()
        return ids.cast(pl.Int64, strict=False).is_in(numbers) if may_have else pl.Series(dtype=pl.Boolean)
    if isinstance(ids.dtype, pl.Categorical):
        codes = []
        for text in texts:
            with suppress(KeyError):
                codes.append(ids.dtype.categories[text])
        return ids.to_physical().is_in(codes) if codes else pl.Series(dtype=pl.Boolean)
    return ids.cast(pl.String).is_in(texts)


def with_spare(ids: pl.Series, spare: pl.Series) -> pl.Series:
    """Rows without an id go by a second column, such as a product's name where it has no SKU.

    Where other rows pair that spare with exactly one id, they get that id.
    """
    rows = pl.DataFrame({"id": ids, "spare": spare})
    pairs = rows.drop_nulls().unique().unique("spare", keep="none")
    paired = rows.select("spare").join(pairs, "spare", how="left", maintain_order="left")["id"]
    found = ids.fill_null(paired)
    if not (found.is_null() & spare.is_not_null()).any():
        return found
    text = found.cast(pl.String).fill_null(spare.cast(pl.String))
    return text.cast(categorical()) if isinstance(ids.dtype, pl.Categorical) else text

"""The columns of a catalog: their usual names, and their values as text, labels, numbers, flags or times."""

from contextlib import suppress

import polars as pl

from lately.errors import InputError
from lately.reading import names
from lately.reading.baskets import separator_of, split
from lately.reading.faults import Faults
from lately.reading.raw import HEAD_ROWS, Note, Topic, as_text, by_value, only_where, without
from lately.reading.times import as_times, looks_like_times
from lately.reading.values import (
    MARKS,
    NEVER_NAMES,
    as_flags,
    as_money,
    as_numbers,
    cleaned,
    finite,
    stripped,
)
from lately.wording import counted, plain, quoted

TITLE = f"{names.ITEM_NAME}|g?title|(primary|display|original|track|song|artist)?(name|title)|titel|label"
# Google's feeds may put "g:" before each name.
NAMES = {
    "title": [names.ITEM_NAME, "g?title", TITLE, "bezeichnung|designation", "item|product|movie|film|book"],
    "description": [f"(g|{names.ITEM}|long)?(description|desc)", "body(html)?|summary|overview|beschreibung"],
    "category": [
        *names.NAMES["category"],
        "g?(product)?(type|class)|productgroup|kategorie|categoryl1",
        "g?googleproductcategory",
    ],
    "brand": [f"(g|{names.ITEM})?brands?(name)?", "vendor|manufacturer|marke|marque|marca"],
    "price": ["(g|item|product|unit|variant)?price|preis|prix|precio", "(regular|list)price"],
    "available": ["g?(is)?availab(le|ility)", "(is)?instock|stockstatus", "(is)?published(ononlinestore)?"],
    "published": ["published(at|on|date)?|publicationdate|creationtimestamp"],
    "group": ["group", "g?itemgroupid|(product)?groupid|parent(id|sku|asin)?"],
    "embedding": ["embeddings?|vector"],
}
# Both fit a value without its spaces, and without the address that schema.org puts before it.
_IN_STOCK = "(in|low|limited)(stock|availability)|available(fororder)?|active|(pre|(on)?back)order"
_SOLD_OUT = "outofstock|soldout|(un|not)available|discontinued|inactive|draft"
_LISTS = "tags|keywords|labels|genres|categories"
_WITH_YEAR = r"\b(19|20)\d\d\b"  # unlike the sizes 10-12-14
_PLAIN_NUMBER = r"^-?(0|[1-9]\d{0,14})([.,]\d+)?$|^-?[1-9]\d{0,2}([,.\s]\d{3})+([.,]\d+)?$"


def fits(role: str, column: pl.Series) -> bool:
    """Shopify's and WooCommerce's "Published" is yes or no. Elsewhere it is a date."""
    if role not in ("available", "published") or "published" not in plain(column.name):
        return True
    sample = cleaned(column.drop_nulls().head(HEAD_ROWS)).drop_nulls()
    is_flag = as_availability(sample).count() == len(sample) and not sample.str.contains(r"\d\d").any()
    return is_flag == (role == "available")


def typed(role: str, name: str, faults: Faults, notes: list[Note]) -> pl.Series:
    """The values of the column `name`, as the attribute `role`."""
    column = faults.cells[role]
    match role:
        case "title" | "brand":
            return tidy(column)
        case "description":
            return _without_marks(stripped(_joined(column)))
        case "group":
            return _as_groups(column, name)
        case "category":
            return as_labels(column, name)
        case "price":
            values = as_money(column)
        case "available":
            values = as_availability(column)
        case "published":
            values = _as_dates(column, faults)
        case "embedding":
            values = _as_vectors(column)
        case _:
            return _by_content(column, from_text=faults.tables[0].raw.text)
    if values.count() < column.count():
        unread = values.is_null() & (column if column.dtype.is_nested() else cleaned(column)).is_not_null()
        if role != "price":  # the others decide whether and where an item is listed
            faults.add(unread, role, f"cannot read {{}} as a value for {quoted([role])}. Correct it")
        elif unread.any():
            first = faults.place(unread.arg_true()[0], role)
            items = counted(int(unread.sum()), "item")
            notes.append(Note(f"Found no price for {items}: {first}.", Topic.LOSS))
    return values.alias(role)


def tidy(column: pl.Series) -> pl.Series:
    """Text that fits on one line."""
    text = _joined(column)
    if text.str.contains(r"[^!-~ ]|  |^ | $").any():
        text = text.str.replace_all(r"\x1b\[[\d;]*m", "")  # a terminal's colors
        text = stripped(text.str.replace_all(r"[\s\p{Cc}]+", " ")).str.normalize("NFC")
    return _without_marks(text)


def _joined(column: pl.Series) -> pl.Series:
    if column.dtype == pl.List(pl.String):
        return column.list.join(" ")
    return as_text(column)


def _without_marks(text: pl.Series) -> pl.Series:
    return without(text, text.is_in([*MARKS, *NEVER_NAMES]))


def _as_groups(column: pl.Series, name: str) -> pl.Series:
    """Shops give a product without a parent the parent 0."""
    groups = _without_marks(stripped(as_text(column)).str.replace(r"\.0$", ""))
    return without(groups, groups == "0") if "parent" in plain(name) else groups


def as_labels(column: pl.Series, name: str) -> pl.Series:
    """Lists of labels. One category may have a comma in its name, but a column of "genres" is a list."""
    if column.dtype == pl.List(pl.List(pl.String)):
        column = column.list.eval(pl.element().list.join("|"))
    if column.dtype == pl.List:
        text = tidy(column.cast(pl.List(pl.String)).list.join("|"))
    else:
        text = tidy(column).str.replace_all(";", "|")
        sample = text.drop_nulls().head(HEAD_ROWS).unique()
        is_plural = plain(name).endswith("s")
        has_paths = sample.str.contains(" > ").any()  # as in "Toys > Dolls, Playsets"
        if (is_plural or not has_paths) and separator_of(sample, plural=is_plural, among=[","]):
            text = split(text, ",").list.join("|")
    labels = text.str.split("|").list.eval(pl.element().str.strip_chars())
    return labels.list.filter(~pl.element().is_in(["", "(no genres listed)"])).alias(column.name)


def as_availability(column: pl.Series) -> pl.Series:
    def flags(text: pl.Series) -> pl.Series:
        text = cleaned(text)
        counts = finite(as_numbers(text))
        words = text.str.to_lowercase().str.replace_all(r"^https?://.*/|[ _-]", "")
        words = words.str.replace(f"^({_IN_STOCK})$", "yes").str.replace(f"^({_SOLD_OUT})$", "no")
        return (counts > 0).fill_null(as_flags(words))

    return column if column.dtype == pl.Boolean else by_value(column, flags)


def _as_dates(column: pl.Series, faults: Faults) -> pl.Series:
    is_years = column.count() and as_numbers(column.head(HEAD_ROWS)).is_between(1000, 2100).all()
    if is_years and as_numbers(column).count():
        column = as_numbers(column).cast(pl.Int64, strict=False).cast(pl.String) + "-01-01"
    try:
        times = as_times(column, from_text=faults.tables[0].raw.text)
    except InputError as error:
        raise InputError(error.message, place=faults.place(0, "published")) from None
    return times.cast(pl.Datetime("us", "UTC"))


def _as_vectors(column: pl.Series) -> pl.Series:
    if isinstance(column.dtype, pl.Array):
        return column
    if column.dtype != pl.List:
        column = cleaned(column).str.extract_all(r"[^\s,;|\[\]{}()]+")
    vectors = column.cast(pl.List(pl.Float32), strict=False)
    is_whole = vectors.list.len() == vectors.list.drop_nulls().list.len()
    return only_where(is_whole, vectors)


def _by_content(column: pl.Series, *, from_text: bool) -> pl.Series:
    """A typed column stays as it is. Text becomes whatever all of its values are."""
    name = column.name
    if column.dtype.is_nested():
        is_flat_list = isinstance(column.dtype, pl.List) and not column.dtype.inner.is_nested()
        return as_labels(column, name) if is_flat_list else as_text(column)
    if column.dtype.is_numeric() or column.dtype in (pl.Boolean, pl.Date, pl.Datetime):
        return column.cast(pl.Float64) if column.dtype.is_decimal() else column
    if names.is_named(name, _LISTS):
        return as_labels(column, name)
    text = _without_marks(stripped(as_text(column)))
    sample = text.drop_nulls().head(100)
    is_money = "price" in plain(name)
    if not (from_text or is_money) or sample.is_empty():
        return text
    values = text
    if is_money or (sample.str.contains(_PLAIN_NUMBER).all() and text.str.contains(_PLAIN_NUMBER).all()):
        values = as_money(text)
    elif sample.str.contains("(?i)^(true|false|yes|no)$").all():
        values = as_flags(text)
    elif sample.str.contains(_WITH_YEAR).all() and looks_like_times(sample):
        with suppress(InputError):  # day and month may be in doubt
            values = as_times(text, from_text=True).cast(pl.Datetime("us", "UTC"))
    return values.alias(name) if values.count() == text.count() else text

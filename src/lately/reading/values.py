"""Numbers, money and yes or no as people write them, and the ways of writing that there is no value."""

import math

import polars as pl

from lately.reading.faults import Faults
from lately.reading.names import WHEN_DONE, is_named
from lately.reading.raw import as_text, by_value, without

_NO_VALUE = "n/?a|na[nt]|null|nil|none|undefined"
NOTHING = (
    rf"(?i)^(-*|[–—?]|\\N|{_NO_VALUE}|[(\[<#]({_NO_VALUE}|not set|blank|empty)[)\]>!]?"
    r"|0000-00-00( 00:00:00)?)$"
)
"""For a column of numbers, times or flags, where no such word can be meant."""
MARKS = ("NULL", "null", "Null", "NA", "N/A", "n/a", "<NA>", "NaN", "nan", "None", "none", "undefined", "-")
"""What programs write for nothing, though it could also be a name."""
NEVER_NAMES = (
    *("", "\\N", "```"),
    *("(not set)", "(none)", "(blank)", "(null)", "(NULL)", "[null]", "[NULL]", "<null>", "<NULL>"),
    *("#N/A", "#NULL!", "#REF!", "#VALUE!", "#DIV/0!", "#NAME?", "#NUM!"),
)
# Where a field cannot be empty, it holds the first or the last date of its system, or a denial.
_NO_YEAR = "(0001|1753|1899|1900|1969|1970|9999)"
_NEVER = rf"(?i)^({_NO_YEAR}[-/]|\d\d?[-/.]\d\d?[-/.]{_NO_YEAR}|not?[ _](cancel|refund|return))"
_YES = "true|t|yes|y|recommended|liked?|(thumbs?[ _-]?)?up|positive"
_NO = "false|f|no|n|not[ _]recommended|disliked?|(thumbs?[ _-]?)?down|negative"
_FIRST_UNIX_TIME = 1e7
EXCEL_1970 = 25_569
"""The number that a workbook has for that year's first day."""
_OUT_OF = r"(?i) ?(?:(?:/|out of) ?(5|10|100)(?: stars)?|stars?)$"
_CURRENCY = r"\p{Sc}|\b[A-Z]{1,3}\b|\b(kr|zł|Kč|Rs)\b\.?"


def stripped(text: pl.Series) -> pl.Series:
    return text.str.strip_chars(" \t\r\n\0\x1a\xa0\u200b\u3000\ufeff")


def cleaned(column: pl.Series) -> pl.Series:
    """A column as text, with null for the ways of writing that there is no value."""
    text = stripped(as_text(column).alias(""))
    return without(text, text.str.contains(NOTHING))


def filled(column: pl.Series) -> pl.Series:
    """Flags the cells that hold a value."""
    if column.dtype == pl.String:
        return cleaned(column).is_not_null()
    if isinstance(column.dtype, pl.Categorical):
        return by_value(column, filled).fill_null(False)
    if column.dtype == pl.List:
        return (column.list.drop_nulls().list.len() > 0).fill_null(False)
    return (column.fill_nan(None) if column.dtype.is_float() else column).is_not_null()


def has_numbers(column: pl.Series) -> bool:
    """Whether any value has a digit, or is yes or no. A column of gaps alone may yet have some."""
    text = with_flags_as_digits(cleaned(column))
    return text.str.contains(r"\d").any() or not text.count()


def most_match(column: pl.Series, pattern: str, share: float = 0.9) -> bool:
    text = cleaned(column)
    return text.str.contains(pattern).sum() > share * text.count()


def read_numbers(column: pl.Series, role: str, faults: Faults) -> pl.Series:
    """A rating, quantity or weight as Float64, null where there is none."""
    if column.dtype.is_numeric() or column.dtype == pl.Boolean:
        numbers = column.cast(pl.Float64)
    elif role == "rating":
        numbers = by_value(column, lambda text: as_numbers(_without_scale(with_flags_as_digits(text))))
    else:
        numbers = by_value(column, lambda text: as_numbers(stripped(text), thousands=role == "quantity"))
    if role == "weight":
        is_weight = (numbers.fill_nan(0) > 0).fill_null(False)
        faults.add(~is_weight, role, "{} is no weight. Write a number above 0")
    if math.isfinite(numbers.sum()):
        return numbers
    problem = f"cannot read {{}} as a {role}. Write a number, or leave it empty"
    faults.add(numbers.is_infinite(), role, problem)
    return finite(numbers)


def finite(numbers: pl.Series) -> pl.Series:
    return without(numbers, ~numbers.is_finite())


def with_flags_as_digits(text: pl.Series) -> pl.Series:
    """With 1 for yes and 0 for no, where there are no other numbers."""
    if text.str.contains("[2-9]").any():
        return text
    return text.str.replace(rf"(?i)^\s*({_YES})\s*$", "1").str.replace(rf"(?i)^\s*({_NO})\s*$", "0")


def are_flags(column: pl.Series) -> bool:
    """Whether a column holds only yes and no, or 1, 0 and -1."""
    numbers = as_numbers(with_flags_as_digits(cleaned(column)))
    return numbers.drop_nulls().is_in([-1.0, 0.0, 1.0]).all()


def as_flags(text: pl.Series) -> pl.Series:
    """Null for what is neither yes nor no."""
    text = cleaned(text)
    is_yes = text.str.contains(rf"(?i)^({_YES}|1(\.0)?)$")
    is_no = text.str.contains(rf"(?i)^({_NO}|0(\.0)?)$")
    return without(is_yes, ~is_yes & ~is_no)


def is_set(column: pl.Series, name: str) -> pl.Series:
    """For a column such as "Cancelled at": yes, a date or a reason. An amount may be only a part."""
    first_time = EXCEL_1970 if is_named(name, WHEN_DONE) else _FIRST_UNIX_TIME

    def flags(text: pl.Series) -> pl.Series:
        text = text.str.replace(f"{_NEVER}.*", "no")
        return as_flags(text).fill_null(as_numbers(text) > first_time)

    return by_value(column, flags)


def _without_scale(text: pl.Series) -> pl.Series:
    """4 for "4/5" and "4 out of 5 stars", where all are out of the same."""
    tops = text.str.extract(_OUT_OF).drop_nulls()
    return text.str.replace(_OUT_OF, "") if tops.n_unique() <= 1 else text


def as_numbers(column: pl.Series, *, thousands: bool = False) -> pl.Series:
    """Text as numbers, and infinity where it is none."""
    if column.dtype == pl.String and not thousands:
        numbers = column.cast(pl.Float64, strict=False)
        if numbers.count() == column.count():
            return numbers.alias("").fill_nan(None)
    text = cleaned(column).str.normalize("NFKC").str.replace("−", "-")
    text = text.str.replace(r"^\((.+)\)$|^(.+)-$", "-$1$2")  # as accountants write a minus
    if thousands:
        text = ungrouped(text)
        grouped = text.str.contains(r"^-?[1-9]\d{0,2}([, ']\d{3})+([.,]\d\d?)?$|^-?\d+(\.\d{3})+,\d+$")
        text = text.str.replace_all(r"[,. '](\d{3})", "$1").zip_with(grouped.fill_null(False), text)
    numbers = text.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
    return numbers.set(numbers.is_null() & text.is_not_null(), math.inf)


def as_money(column: pl.Series) -> pl.Series:
    """15 for "15.00 USD" and "€ 15,00", and null where there is no amount."""

    def amounts(text: pl.Series) -> pl.Series:
        bare = cleaned(text).str.replace_all(_CURRENCY, "").str.replace(r"^- +", "-")
        return as_numbers(bare, thousands=True)

    return finite(column.cast(pl.Float64) if column.dtype.is_numeric() else by_value(column, amounts))


def ungrouped(text: pl.Series) -> pl.Series:
    """Without thousands separators, where the whole column has them. 1.200 alone may be a fraction."""
    dots_group = text.str.contains(r"^-?\d{1,3}((\.\d{3}){2,})?$").any()
    marks = "[,\xa0\u202f.]" if dots_group else "[,\xa0\u202f]"
    grouped = text.str.contains(rf"^(0|-?[1-9]\d{{0,2}}({marks}\d{{3}})*)$").all()
    return text.str.replace_all(marks, "") if grouped else text

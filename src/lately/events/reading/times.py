"""Times in any usual spelling, as microseconds since 1970 in UTC."""

import re
import time
from datetime import date, datetime

import polars as pl

from lately.errors import InputError
from lately.events.histories import DAY, SECOND
from lately.events.reading.frames import series
from lately.events.reading.raw import by_value, quoted
from lately.events.reading.values import Faults, cleaned

UNITS = {"s": SECOND, "ms": 1000, "us": 1, "ns": 0.001, "excel": DAY}
_EXCEL_1970 = 25_569
_MONTHS = "jan feb mar apr may jun jul aug sep oct nov dec".split()  # noqa: SIM905
# Rewriting a value's parts, in this order, gives its layout. `<` and `>` are day and month, either way round.
_PARTS = [
    (r"^(\d{8})T\d{6}", "%Y%m%dT%H%M%S"),
    (r"(?<!\d)\d\d?:\d\d:\d\d(\.\d+)?", "%H:%M:%S%.f"),
    (r"(?<![-+\d])\d\d?:\d\d", "%H:%M"),
    (r"%H(\S*?)( ?)[AaPp][Mm]\b", r"%I\1\2%p"),
    (r"(%[MSfp] ?(?:GMT|UTC)?)([-+]\d\d(:?\d\d)?|Z)", r"\1%#z"),
    (r"(?i)\b(mon|tues|wednes|thurs|fri|satur|sun)day\b", "%A"),
    (r"(?i)\b(mon|tue|wed|thu|fri|sat|sun)\b", "%a"),
    (rf"(?i)(?<![a-z%])({'|'.join(_MONTHS)})[a-z]+", "%B"),
    (rf"(?i)(?<![a-z%])({'|'.join(_MONTHS)})", "%b"),
    (r"\d{4}([-/.年] ?)\d\d?([-/.月] ?)\d\d?", r"%Y\1%m\2%d"),
    (r"\d{4}", "%Y"),
    (r"\d\d?([-/. ])\d\d?([-/., ]+)(%Y|\d\d)", r"<\1>\2\3"),
    (r"\d\d?", "%d"),
    (r"\d\d", "%y"),
]
_FIX = "Use Unix seconds or ISO 8601 (2021-04-03), or give the layout, as in --time-format '%d/%m/%Y'"


def parse_time(value: datetime | date | float | str, time_format: str | None = None) -> int:
    """One time, by the rules for a column. It may lie in the future."""
    try:
        found: int | None = _convert(series([value]), time_format)[0]
    except _Ambiguous:
        found = None
    if found is None:
        raise InputError(
            f"Cannot read {quoted([value])} as a time. Use ISO 8601 (2021-04-03) or Unix seconds."
        )
    return found


def read_times(column: pl.Series, time_format: str | None, faults: Faults) -> pl.Series:
    try:
        times = _convert(column, time_format)
    except _Ambiguous as doubt:
        row, layouts = doubt.args
        choices = " or ".join(f"--time-format '{layout}'" for layout in layouts)
        raise faults.error(row, "time", f"{{}} could be day first or month first. Give {choices}") from None
    if times.has_nulls():
        blank = cleaned(column).is_null()
        faults.add(blank, "time", "the time is missing. Fill it in, or ignore times with --time-column none")
        faults.add(times.is_null() & ~blank, "time", "cannot read {} as a time. " + _FIX)
    # A few days allow for zones and clocks. Only where much of the data lies ahead is it taken as planned.
    now = int(time.time()) * SECOND
    if (ahead := times > now + 7 * DAY).any():
        late = ahead if ahead.sum() * 100 < len(times) else times > now + 366 * DAY
        faults.add(late, "time", "{} is far in the future, and would make all else look old. Correct it")
    return times


def looks_like_times(column: pl.Series) -> bool:
    """Whether most values are dates, or Unix times since 1973."""
    values = cleaned(column).drop_nulls().head(100)
    if values.is_empty() or column.dtype == pl.Time:
        return False
    numbers = values.cast(pl.Float64, strict=False)
    if numbers.count() * 2 > len(values):
        middle = float(numbers.to_frame().median().item())
        return any(1e8 <= middle / scale < 2.2e9 for scale in (1, 1e3, 1e6, 1e9))
    return sum(_layout(value) is not None for value in values) * 2 > len(values)


def is_clock(column: pl.Series) -> bool:
    """Whether a column holds times of day. A workbook puts these on its day zero."""
    values = cleaned(column).drop_nulls()
    return len(values) > 0 and values.str.contains(r"^(1899-12-3\d )?\d\d?:\d\d[\d:.]*( ?[AaPp][Mm])?$").all()


def with_clock(days: pl.Series, clocks: pl.Series) -> pl.Series:
    day = cleaned(days).str.replace(r"[ T]00:00:00(\.0+)?$", "")
    return day + (" " + cleaned(clocks).str.replace(r"^1899-12-3\d ", "")).fill_null("")


class _Ambiguous(Exception):
    """Holds a row, and the layouts that read it differently."""


def _convert(column: pl.Series, time_format: str | None) -> pl.Series:
    if column.dtype in (pl.Datetime, pl.Date):
        return column.dt.epoch("us")
    if time_format and time_format not in (*UNITS, "%s"):
        if "%" not in time_format:
            raise InputError(
                f"--time-format takes a layout such as '%d/%m/%Y', or one of {', '.join(UNITS)}."
            )
        text = cleaned(column)
        times = _parsed(text, time_format.replace(".%f", "%.f"))
        # A layout without a clock still settles day and month, and cells that a workbook typed are ISO.
        order = "%d%m" if time_format.find("%d") < time_format.find("%m") else "%m%d"
        if times.null_count() > text.null_count() and re.match(r"%[dm].%[dm]", time_format):
            return times.fill_null(_from_text(text, order))
        return times
    if column.dtype.is_integer() or column.dtype.is_float():
        return _from_numbers(column, time_format)
    if column.dtype == pl.Categorical and len(column) > 1000:
        return by_value(column, lambda distinct: _convert(distinct, time_format))
    text = cleaned(column)
    numbers = text.cast(pl.Int64, strict=False)
    if numbers.count() < text.count() and not text.drop_nulls().head(100).str.contains(r"[:/]|\d-").all():
        numbers = text.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
    if not numbers.count():
        return _from_text(text)
    # Among dates, a stray number counts only if it is plausible as a Unix time or a workbook's day.
    times = _from_numbers(numbers, time_format)
    dates = _from_text(text.set(numbers.is_not_null(), None))
    return dates.fill_null(times.set(times < 365 * DAY, None) if dates.count() else times)


def _from_numbers(numbers: pl.Series, unit: str | None) -> pl.Series:
    numbers = (
        numbers.cast(pl.Float64).fill_nan(None)
        if numbers.dtype.is_float()
        else numbers.cast(pl.Int64, strict=False)
    )
    if not numbers.count():
        return numbers.cast(pl.Int64)
    low, high = numbers.to_frame().select(low=pl.first().min(), high=pl.first().max()).row(0)
    middle = numbers.drop_nulls().gather_every(len(numbers) // 1000 + 1).to_frame().median().item() or 0
    if not unit:
        for digits, layout in ((1, "%Y%m%d"), (10**6, "%Y%m%d%H%M%S")):
            if 19_700_101 <= middle / digits <= 20_991_231:
                times = _parsed(numbers.cast(pl.Int64, strict=False).cast(pl.String), layout)
                if times.count() >= 0.8 * numbers.count():
                    return times
        sizes = {"s": 1e11, "ms": 1e14, "us": 1e17}
        unit = next((unit for unit, limit in sizes.items() if middle < limit), "ns")
        unit = "excel" if low >= _EXCEL_1970 and middle < 55_000 else unit
        if (
            unit not in ("s", "excel") and low < middle / 100
        ):  # a value in a coarser unit is not a day in 1970
            numbers = numbers.set((numbers < middle / 100) & (numbers != 0), None)
    scale = UNITS.get(unit, SECOND)
    if low * scale < -6e16 or high * scale > 2.5e17:  # outside the years 69 to 9892
        numbers = numbers.set(numbers < int(-6e16 / scale) if unit != "ns" else numbers.is_null(), None)
        numbers = numbers.clip(upper_bound=min(int(2.5e17 / scale), 2**63 - 1))
    if unit == "excel":  # a day's fraction is good to a second
        return ((numbers - _EXCEL_1970) * 86_400.0).round().cast(pl.Int64) * SECOND
    if numbers.dtype.is_float():
        return (numbers * scale).round().cast(pl.Int64)
    return numbers // 1000 if unit == "ns" else numbers * scale


def _from_text(text: pl.Series, order: str | None = None) -> pl.Series:
    """Work out the layouts from a sample, and let polars apply each to what is still unread."""
    times = pl.repeat(None, len(text), dtype=pl.Int64, eager=True)
    tried: list[str] = []
    rest = text
    while len(tried) < 30:
        unread = rest.drop_nulls()
        sample = unread.gather_every(len(unread) // 1000 + 1)
        shapes = sample.filter(sample.str.replace_all(r"\d", "0").is_first_distinct())
        layouts = [found for found in dict.fromkeys(map(_layout, shapes)) if found and found not in tried]
        if not layouts:
            break
        tried += layouts
        for layout in layouts:
            found = _parsed(rest, _ordered(layout, "%d%m"))
            if "<" in layout:
                found = found.fill_null(_parsed(rest, _ordered(layout, "%m%d")))
            else:
                times = times.fill_null(found)
            rest = rest.set(found.is_not_null(), None)
    either = [layout for layout in tried if "<" in layout]
    if not either:
        return times
    orders = [order] if order else ["%d%m", "%m%d"]
    readings = [
        pl.select(pl.coalesce(times, *(_parsed(text, _ordered(e, o)) for e in either))).to_series()
        for o in orders
    ]
    differ = readings[0].ne_missing(readings[-1])
    if readings[0].count() == readings[-1].count() and differ.any():
        row = differ.arg_true()[0]
        raise _Ambiguous(row, [_ordered(_layout(text[row]) or either[0], order) for order in orders])
    return max(readings, key=pl.Series.count)


def _layout(value: str) -> str | None:
    if len(value) > 60 or re.search("[%<>]", value):
        return None
    for pattern, part in _PARTS:
        value = re.sub(pattern, part, value, count=1)
    literal = re.sub(r"%[.#]?\w|GMT|UTC|T|\bat\b|[年月日]", "", value)
    whole = re.search("%[Yy]", value) or ("<" in value and "%d" in value)
    if (
        re.search(r"\w", literal)
        or not whole
        or not re.search("<|%[mbB]", value)
        or not re.search("<|%d", value)
    ):
        return None
    return value.replace("%d", "%y") if "<" in value else value


def _ordered(layout: str, order: str) -> str:
    return layout.replace("<", order[:2]).replace(">", order[2:])


def _parsed(text: pl.Series, layout: str) -> pl.Series:
    try:
        times = text.str.to_datetime(layout, time_unit="us", strict=False).dt.epoch("us")
    except pl.exceptions.PolarsError as error:
        raise InputError(
            f"Cannot use the time layout {quoted([layout])}: {str(error).splitlines()[0]}"
        ) from error
    return times.set(times < -365 * 970 * DAY, None)  # %Y would take 21 for the year 21

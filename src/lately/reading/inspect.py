"""What a table of events holds, as it was understood."""

from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple, Unpack

import numpy as np
import polars as pl

from lately.events.histories import DAY, moment
from lately.events.table import Events
from lately.kernels.rows import count
from lately.reading import ReadOptions, Source
from lately.reading.events import understand
from lately.wording import counted

_SHOWN = 10
_MOST_ODD = 30
_MOST_RATINGS = 21


class Spread(NamedTuple):
    fewest: int
    median: int
    most: int


@dataclass(frozen=True, eq=False, repr=False)
class Inspection:
    columns: dict[str, str]
    """The column that each role was read from."""
    notes: list[str]
    """What was left out, and why."""
    events: int
    users: int
    items: int
    pairs: int
    """Distinct pairs of user and item."""
    period: tuple[datetime, datetime] | None
    scale: tuple[float, float] | None
    events_per_user: Spread
    events_per_item: Spread
    ratings: pl.DataFrame
    """`rating` and `events`. More than 21 distinct ratings are rounded to 11 steps."""
    months: pl.DataFrame
    """`month`, `events`, `users` and `items`, for each month that has events."""
    top_items: pl.DataFrame
    """`item`, `title`, `events` and `users`, like the next."""
    odd_items: pl.DataFrame
    """Items whose code is unlike the rest, which are often postage, fees or vouchers."""

    @property
    def sparsity(self) -> float:
        """The share of all possible pairs that have no event."""
        return 1 - self.pairs / max(self.users * self.items, 1)

    @property
    def repeats(self) -> int:
        """Events on an item that the user has had before."""
        return self.events - self.pairs

    def __repr__(self) -> str:
        facts = {
            "Columns": ", ".join(f"{role} = {name}" for role, name in self.columns.items()),
            "Events": f"{self.events:,}",
            "Users": _with_spread(self.users, self.events_per_user),
            "Items": _with_spread(self.items, self.events_per_item),
            "Period": " to ".join(str(time.date()) for time in self.period) if self.period else "no times",
            "Sparsity": f"{self.sparsity:.2%} of the pairs of user and item have no event",
            "Scale": "{:g} to {:g}".format(*self.scale) if self.scale else "no ratings",
            "Repeats": f"{counted(self.repeats, 'event')} ({self.repeats / max(self.events, 1):.1%})",
        }
        tables = {
            "Ratings": self.ratings,
            "Activity by month": self.months.with_columns(pl.col("month").dt.strftime("%Y-%m")),
            "Most frequent items": self.top_items,
            "Items whose code is unlike the rest (fit --deny keeps them out of lists)": self.odd_items,
        }
        parts = [listed(facts), "\n".join(self.notes)]
        parts += [f"{title}\n{_aligned(table)}" for title, table in tables.items() if len(table)]
        return "\n\n".join(filter(None, parts))


def inspect(source: Source, **options: Unpack[ReadOptions]) -> Inspection:
    """Read as `read` does, and describe the result."""
    understood = understand(source, options)
    events = understood.events
    log = events.log
    per_item = count(log.items, len(events.items))
    pair_items = log.items[log.pair_pointers()[:-1]]
    users_per_item = count(pair_items, len(events.items))
    ratings = pl.Series("rating", log.ratings if events.rated else [], pl.Float64).drop_nans()
    scale = (float(ratings.to_numpy().min()), float(ratings.to_numpy().max())) if events.rated else None
    if scale and ratings.n_unique() > _MOST_RATINGS:
        step = (scale[1] - scale[0]) / 10
        ratings = (((ratings - scale[0]) / step).round() * step + scale[0]).round_sig_figs(3)

    def items(rows: np.ndarray, most: int) -> pl.DataFrame:
        rows = rows[np.argsort(-per_item[rows], kind="stable")[:most]]
        titles = [""] * len(rows)
        if events.catalog:
            titles = events.catalog.texts("title", events.catalog.rows(events.items)[rows])
        return pl.DataFrame(
            {
                "item": events.items.series("item", rows),
                "title": pl.Series([title or None for title in titles], dtype=pl.String),
                "events": per_item[rows],
                "users": users_per_item[rows],
            }
        )

    return Inspection(
        columns=understood.columns,
        notes=list(events.notes) if source is events else [note.text for note in understood.notes],
        events=len(events),
        users=len(events.users),
        items=len(events.items),
        pairs=len(pair_items),
        period=(moment(log.times.min()), moment(log.times.max())) if events.timed and len(events) else None,
        scale=scale,
        events_per_user=_spread(log.sizes),
        events_per_item=_spread(per_item),
        ratings=ratings.value_counts(name="events").sort("rating"),
        months=_months(events),
        top_items=items(np.arange(len(events.items)), _SHOWN),
        odd_items=items(_odd(events.items.series("item")), _MOST_ODD),
    )


def listed(facts: dict[str, str]) -> str:
    return "\n".join(f"{name:<9} {fact}" for name, fact in facts.items() if fact)


def _spread(sizes: np.ndarray) -> Spread:
    return (
        Spread(int(sizes.min()), int(np.median(sizes)), int(sizes.max())) if len(sizes) else Spread(0, 0, 0)
    )


def _with_spread(count: int, events: Spread) -> str:
    return f"{count:,}, with {events.fewest:,} to {events.most:,} events each, median {events.median:,}"


def _months(events: Events) -> pl.DataFrame:
    log = events.log
    rows = pl.LazyFrame({"time": log.times, "users": log.rows(), "items": log.items}).filter(events.timed)
    month = (pl.col("time") // DAY).cast(pl.Date).dt.month_start()
    months = rows.group_by(month=month).agg(pl.len().alias("events"), pl.col("users", "items").n_unique())
    return months.sort("month").collect(engine="streaming")


def _odd(ids: pl.Series) -> np.ndarray:
    """The rows of codes that start as almost no other does, such as POST among 85123A and 71053."""
    if ids.dtype.is_integer():
        return np.empty(0, np.int64)
    codes = ids.cast(pl.String)
    if codes.str.contains(r"\d").sum() < 0.9 * len(codes):  # names, not codes
        return np.empty(0, np.int64)
    # A start is its first three characters, each a letter or a digit. In hashes, every start is common.
    starts = codes.str.head(3).str.replace_all(r"\p{L}", "a").str.replace_all(r"\d+", "0")
    shapes = pl.DataFrame({"start": starts, "digits": codes.str.contains(r"\d")})
    share = shapes.select(pl.len().over("start", "digits") / pl.len()).to_series().to_numpy()
    rare = share <= max(0.01, 1 / max(len(codes), 20))
    rare |= ~shapes["digits"].to_numpy()
    return np.flatnonzero(rare) if rare.mean() <= 0.1 and share.max() > 0.5 else np.empty(0, np.int64)


def _aligned(table: pl.DataFrame) -> str:
    """Numbers to the right, and text to the left."""
    columns = []
    for column in table:
        if not column.count():
            continue
        counts = column.dtype.is_integer() and column.name != "item"
        cells = [column.name, *(f"{v:,}" if counts else "" if v is None else str(v) for v in column)]
        cells = ["".join(c if c.isprintable() else " " for c in cell[:60]) for cell in cells]
        width = max(map(len, cells))
        columns.append([cell.rjust(width) if counts else cell.ljust(width) for cell in cells])
    return "\n".join("  " + "  ".join(row) for row in zip(*columns, strict=True))

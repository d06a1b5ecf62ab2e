"""A table as its source has it, before anyone knows what the columns mean."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import polars as pl

HEAD_ROWS = 1000
FLAW = "flaw"
"""A column that a table may add: what is wrong with a row as a whole."""

Types = Mapping[str, pl.DataType]


@dataclass
class Raw:
    name: str
    head: pl.DataFrame
    """The opening rows. Columns without a name are called "column 1" and so on."""
    load: Callable[[Mapping[str, str], Types], pl.DataFrame]
    """All rows, given a column for each role. Text that fits a role's type may come in that type."""
    named: bool = True
    text: bool = False
    """Whether the source has no types of its own."""
    records: bool = False
    unit: str = "row"
    numbers: Callable[[pl.Series], pl.Series] = lambda rows: rows + 1
    """From rows of `load` to the lines or rows that the user sees."""
    notes: list[str] = field(default_factory=list)


def column_names(header: Sequence[Any]) -> list[str]:
    """Distinct names for the cells of a header."""
    names: dict[str, None] = {}
    for position, cell in enumerate(header, 1):
        name = str(cell or "").strip() or f"column {position}"
        names[f"{name} ({position})" if name in names else name] = None
    return list(names)


def select(rows: pl.LazyFrame, columns: Mapping[str, pl.Expr], types: Types) -> pl.DataFrame:
    """Collect columns by role. Repetitive text becomes categorical as it streams by, to save memory."""
    rows = rows.select(**columns)
    schema = rows.collect_schema()
    repetitive = [r for r, kind in types.items() if kind == pl.Categorical and schema[r] == pl.String]
    return rows.cast({role: types[role] for role in repetitive}).collect(engine="streaming")


def categorical() -> pl.Categorical:
    return pl.Categorical(pl.Categories.random())


def by_value(column: pl.Series, change: Callable[[pl.Series], pl.Series]) -> pl.Series:
    """Apply a function of text to each distinct value once."""
    if column.dtype != pl.Categorical:
        column = column.cast(pl.String).cast(categorical())
    distinct = column.drop_nulls().unique()
    before = distinct.cast(pl.String)
    after = change(before)
    if after.dtype == pl.String:
        if after.equals(before):
            return column
        after = after.cast(categorical())
    codes = distinct.to_physical()
    places = pl.repeat(None, int(codes.to_numpy().max(initial=0)) + 1, dtype=pl.UInt32, eager=True)
    places = places.scatter(codes, pl.int_range(len(codes), dtype=pl.UInt32, eager=True))
    return after.gather(places).gather(column.to_physical()).alias(column.name)


def quoted(values: Sequence[Any], most: int = 12) -> str:
    """Users' text for a message: short, and with nothing that a terminal would act on."""
    texts = [repr(text if len(text) <= 60 else text[:60] + "…")[1:-1] for text in map(str, values[:most])]
    return ", ".join(f'"{text}"' for text in texts) + (" …" if len(values) > most else "")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"

"""Pairs and lists of ids, which are often this program's own earlier output."""

import logging
import os
import re
from typing import Unpack

import polars as pl

from lately.errors import InputError, Place
from lately.events.ids import Ids
from lately.events.rules import EventRules
from lately.events.writing import unguarded
from lately.reading.columns import find_columns
from lately.reading.ids import tidy_ids
from lately.reading.options import ReadOptions, Source
from lately.reading.raw import IDS, Note, Table, refusing
from lately.reading.rows import clean_rows
from lately.reading.sources import contents, open_source
from lately.reading.unpack import decode, lines_of, start_of


def read_pairs(source: Source, **options: Unpack[ReadOptions]) -> pl.DataFrame:
    """`user` and `item` in the order given, from any table that has both. It may be empty."""
    raws = [raw for raw in open_source(source, options, IDS) if not raw.head.is_empty()]
    if not raws:
        return pl.DataFrame(schema={"user": pl.String, "item": pl.String})
    tables = [Table(raw, find_columns(raw, options, IDS)) for raw in raws]
    rows = clean_rows(tables, options, EventRules(), infer=False)  # any user may be asked about
    _log(rows.notes)
    pairs = rows.frame
    for role in IDS if rows.from_text else ():
        text = pairs[role].cast(pl.String)
        ids, places = Ids.encode(unguarded(text) if raws[0].delimited else text, from_text=True)
        pairs = pairs.with_columns(ids.series(role).gather(places))
    return pairs


def read_ids(path: str | os.PathLike[str], encoding: str | None = None) -> list[str]:
    """One id a line, in order. "-" is standard input."""
    notes: list[Note] = []
    with refusing(os.fspath(path)):
        name, data = contents(os.fspath(path))
        text = decode(name, start_of(data), encoding, notes)
    _log(notes)
    if text.count("\0") > text.count("\n") + 1:
        raise InputError(f"{name} is not a list of ids. Give a text file with one id a line.")
    lines = lines_of(text)
    if broken := [number for number, line in enumerate(lines, 1) if "\ufffd" in line]:
        raise InputError("this is not text in utf-8. Correct it.", place=Place(name, f"line {broken[0]}"))
    # A spreadsheet saves an id that holds a comma in quotes.
    cells = [line[1:-1].replace('""', '"') if re.fullmatch('".*"', line) else line for line in lines]
    ids: list[str] = unguarded(tidy_ids(pl.Series(cells, dtype=pl.String))).drop_nulls().to_list()
    return ids


def _log(notes: list[Note]) -> None:
    for note in notes:
        logging.getLogger("lately").info(note.text)

"""Delimited text: CSV, TSV, `::`, columns lined up with spaces, and the Netflix Prize layout."""

import csv
import os
import re
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace

import numpy as np
import polars as pl

from lately.errors import InputError
from lately.events.reading.names import find_header
from lately.events.reading.options import ReadOptions
from lately.events.reading.raw import (
    FLAW,
    FORMATS,
    HEAD_ROWS,
    Raw,
    Types,
    categorical,
    column_names,
    counted,
    select,
)
from lately.events.reading.unpack import Data, decode, opened, start_of
from lately.kernels.threads import run_blocks

OPENING = 2**18
MAX_COLUMNS = 2000
_SEPARATORS = ["::", "\t", ";", "|", ",", " "]
# ASCII's own separators, which no export contains, stand in for those that polars cannot take.
_UNIT, _QUOTE = "\x1f", "\x1e"
_SURPLUS = "\x1fsurplus"


def read_delimited(name: str, data: Data, options: ReadOptions) -> Raw:
    file = _File(name, data, options)
    flaw = (
        f"the row does not have the table's {len(file.names)} fields. "
        "Correct it, with quotes around any value that holds the separator"
    )
    raw = Raw(name, file.head, file.load, file.named, True, True, flaw, "line", file.line_numbers)
    if file.titles:
        raw.notes.append(f"Skipped {counted(file.titles, 'line')} above the table.")
    return _by_movie(raw, file) if file.by_movie else raw


class _File:
    """polars streams a regular file as it is. Any other is first rewritten in memory, line for line."""

    def __init__(self, name: str, data: Data, options: ReadOptions) -> None:
        self.name, self.data, self.encoding, self.quote = name, data, options.get("encoding"), '"'
        start = start_of(data, OPENING)
        opening = start.decode("utf-8-sig", "replace")
        regular = not (self.encoding or re.search("\r(?!\n|$)|\ufffd(?!$)", opening))
        if not regular:
            text = re.sub("\r+\n|(?<!\"')\r", "\n", decode(name, start_of(data), self.encoding))
            self.data, self.encoding, opening = text.encode(), "utf-8", text[:OPENING]
        lines = opening.replace("\r\n", "\n").split("\n")
        lines = lines[:-1] if len(start) == OPENING else lines
        if not lines or len(re.findall("[\0-\x08]", opening[:4096])) * 50 > len(opening[:4096]) + 50:
            raise InputError(f"{name} is not a table. {FORMATS}")
        given = options.get("separator") or "".join(re.findall('^"?sep=(.)"?$', lines[0], re.IGNORECASE))
        self.separator = {"\\t": "\t", "tab": "\t"}.get(given, given) or _separator(lines[:100])
        self.by_movie = self.separator == "," and bool(re.fullmatch(r"\d+:", lines[0].strip()))
        self.rewritten = False
        if self.separator == " " or len(self.separator.encode()) > 1 or f'{self.separator} "' in opening:
            self._rewrite()
        rows = (
            _split(lines[: HEAD_ROWS + 50], self.separator) if not self.rewritten else self._rewritten_rows()
        )
        self._lay_out(rows, options)

    def _lay_out(self, rows: list[tuple[int, list[str]]], options: ReadOptions) -> None:
        cells = [row for _, row in rows]
        start, self.named = (0, False) if self.by_movie else find_header(cells, options)
        self.titles = sum(any(row) for row in cells[:start])
        body = [row for row in cells[start + self.named :] if any(row)]
        width = len(cells[start]) if self.named else _usual([len(row) for row in body if len(row) > 1] or [1])
        if not (self.named or self.by_movie) and sum(len(row) >= width for row in body) < len(body) / 2:
            raise InputError(f"{self.name} is not a table: its lines have no common layout. {FORMATS}")
        if width > MAX_COLUMNS:
            raise InputError(f"{self.name} has over {MAX_COLUMNS:,} columns. Give one row for each event.")
        header = cells[start] if self.named else [""] * width
        if self.named and body and all(len(row) == width + 1 and row[-1] for row in body):
            numbered = (
                all(row[0].isdigit() for row in body) and len({row[0] for row in body}) == len(body) > 2
            )
            header = ["", *header] if numbered else header  # R writes no name above its row numbers
        self.names = column_names(header)
        self.skipped = rows[start][0] if self.named else rows[start - 1][0] if start else 0
        columns = [
            [row[at].strip() or None if at < len(row) else None for row in body] for at in range(len(header))
        ]
        self.head = pl.DataFrame(columns, dict.fromkeys(self.names, pl.String), orient="col")

    def _rewritten_rows(self) -> list[tuple[int, list[str]]]:
        lines = start_of(self.data, OPENING).decode(errors="ignore").split("\n")
        return _split(lines[: min(HEAD_ROWS + 50, max(1, len(lines) - 1))], self.separator, self.quote)

    def _rewrite(self) -> None:
        """Give the file a one-byte separator, and a quote mark that is never part of a value."""
        text = decode(self.name, start_of(self.data), self.encoding).replace("\r\n", "\n") + "\n"
        if self.separator == " ":
            text = re.sub(r'(?m)("[^"\n]*")|^[ \t]+|[ \t]+$|([ \t]+)', _single_space, text)
        elif len(self.separator.encode()) > 1:
            text, self.separator = text.replace(self.separator, _UNIT), _UNIT
        if '"' in text:
            inner = f"[^{re.escape(self.separator)}\n]"
            pad = "" if self.separator == " " else " *"
            field = rf'(?<!{inner}){pad}"((?:[^"]++|""|(?<=\\)")*)"{pad}(?!{inner})'
            text = re.sub(field, lambda m: _QUOTE + re.sub(r'["\\]"', '"', m[1]) + _QUOTE, text)
        self.data, self.quote, self.rewritten = text.encode(), _QUOTE, True

    def scan(self, types: Mapping[str, pl.DataType], surplus: int = 1) -> pl.LazyFrame:
        names = [*self.names, *(_SURPLUS * (1 + at) for at in range(surplus))]
        return pl.scan_csv(
            self.data,
            has_header=False,
            separator=self.separator,
            quote_char=self.quote,
            skip_lines=self.skipped,
            schema={name: types.get(name, pl.String) for name in names},
            missing_columns="insert",
            extra_columns="ignore",
            truncate_ragged_lines=True,
            raise_if_empty=False,
            glob=False,
        )

    def load(self, columns: Mapping[str, str], types: Types) -> pl.DataFrame:
        if len(self.head) >= HEAD_ROWS and not self.by_movie:
            with suppress(pl.exceptions.PolarsError):  # a value that needs a closer look
                return self._load(columns, types, self._promised(columns))
        if not self.rewritten:
            with suppress(pl.exceptions.PolarsError):  # a stray quote mark, or a byte that is not UTF-8
                return self._load(columns, types, {})
            self._rewrite()
        return self._load(columns, types, {})

    def _promised(self, columns: Mapping[str, str]) -> dict[str, pl.DataType]:
        """The columns that open with plain numbers. Parsing them as such takes half the time."""
        whole = ("(0|[1-9][0-9]*)", pl.Int64())
        real = (r"-?[0-9]+(\.[0-9]+)?", pl.Float64())
        plain = {"user": whole, "item": whole, "time": whole, "rating": real, "quantity": real}
        fit = [
            r for r in plain if r in columns and self.head[columns[r]].str.contains(f"^{plain[r][0]}$").all()
        ]
        if {"user", "item"} & {*fit} and _pads_numbers(self.data, self.separator):
            fit = [role for role in fit if role not in ("user", "item")]
        return {columns[role]: plain[role][1] for role in fit}

    def _load(
        self, columns: Mapping[str, str], types: Types, parsed: Mapping[str, pl.DataType]
    ) -> pl.DataFrame:
        wanted = {role: pl.nth(self.names.index(name)) for role, name in columns.items()}
        last = max(columns, key=lambda role: self.names.index(columns[role]))
        if "user" not in columns and last == "title" and columns[last] == self.names[-1]:
            # Netflix's list of titles does not quote their commas.
            rest = pl.nth(range(len(self.names) - 1, len(self.names) + 9))
            title = pl.concat_str(rest, separator=self.separator, ignore_nulls=True)
            return select(self.scan({}, 9), wanted | {last: title}, types)
        if parsed:  # the cheapest type to leave empty; almost anything in it is an error
            parsed, wanted[FLAW] = {**parsed, _SURPLUS: pl.Boolean()}, pl.last().is_not_null()
        else:
            wanted[FLAW] = pl.last().str.contains(r"\S").fill_null(False)
        rows = select(self.scan(parsed), wanted, types)
        if rows[last].has_nulls() and "user" in columns and not self.by_movie:
            rows = rows.with_columns(rows[FLAW] | self._short(rows[last].is_null(), columns[last]))
        return rows

    def _short(self, suspects: pl.Series, column: str) -> pl.Series:
        """Which rows end before `column`. To polars they look like rows with empty cells."""
        text = pl.col("text")
        short = text.str.count_matches(self.separator, literal=True) < self.names.index(column)
        short &= text.str.contains(rf"[^\s`\x1a{re.escape(self.separator)}]") & ~pl.col("open")
        return suspects & self._records().select(short).collect(engine="streaming").to_series()

    def _records(self) -> pl.LazyFrame:
        """The first line of each row. A quoted value may run over several."""
        lines = pl.scan_lines(self.data, name="text", row_index_name="line", row_index_offset=1, glob=False)
        quotes = pl.col("text").str.count_matches(self.quote, literal=True)
        lines = lines.slice(self.skipped).with_columns(open=quotes.cum_sum() % 2 == 1)
        return lines.filter(~pl.col("open").shift(fill_value=False)).with_row_index("row")

    def line_numbers(self, rows: pl.Series) -> pl.Series:
        found = self._records().filter(pl.col("row").is_in(rows.implode())).select("line")
        return found.collect(engine="streaming")["line"]


def _pads_numbers(data: Data, separator: str) -> bool:
    """Whether any field starts as `007`, `+7` or `-0` do, which would not survive being read as a number."""
    found = []

    def search(start: int, stop: int) -> None:
        with opened(data) as file:
            file.seek(start)
            for _ in range(start, stop, OPENING):
                text = np.frombuffer(file.read(OPENING + 2), np.uint8)
                file.seek(-2, os.SEEK_CUR)
                before, first, second = text[:-2], text[1:-1], text[2:]
                padded = (first <= ord("0")) & ((second - ord("0") < 10) | (first == ord(" ")))
                found.append((padded & ((before == ord(separator)) | (before == ord("\n")))).any())

    run_blocks(search, len(data) if isinstance(data, bytes) else data.stat().st_size, 64 * OPENING)
    return any(found)


def _single_space(match: re.Match[str]) -> str:
    return match[1] or (" " if match[2] else "")


def _usual(widths: list[int]) -> int:
    return Counter(widths).most_common(1)[0][0]


def _split(lines: list[str], separator: str, quote: str = '"') -> list[tuple[int, list[str]]]:
    """Each row's last line, and its cells."""
    ends = (line.replace(separator, _UNIT).replace("\r", "") + "\n" for line in lines)
    reader = csv.reader(ends, delimiter=_UNIT, quotechar=quote)
    rows: list[tuple[int, list[str]]] = []
    with suppress(csv.Error):  # a cell of over 128 kB ends the sample
        rows.extend((reader.line_num, [cell.replace(_UNIT, separator) for cell in row]) for row in reader)
    return rows or [(1, [])]


def _separator(lines: list[str]) -> str:
    """The first usual separator that gives the most lines one width."""

    def agreeing(separator: str) -> float:
        cut = [" ".join(line.split()) for line in lines] if separator == " " else lines
        widths = [len(row) for _, row in _split(cut, separator) if len(row) > 1]
        return widths.count(_usual(widths)) * (0.2 if separator == " " else 1) if widths else 0

    text = "".join(lines)
    return max((s for s in _SEPARATORS if s in text), key=agreeing, default=",")


def _by_movie(raw: Raw, file: _File) -> Raw:
    """The Netflix Prize layout: a line such as `17:`, then lines of user, rating and date for movie 17."""
    names = {1: ["user"], 2: ["user", "date"]}.get(
        len(file.names), ["user", "rating", "date", *file.names[3:]]
    )
    file.names = names

    def with_movies(rows: pl.DataFrame) -> pl.DataFrame:
        user = pl.col("user").cast(pl.String).str.strip_chars()
        heading = user.str.ends_with(":").fill_null(False)
        movie = pl.when(heading).then(user.str.strip_suffix(":")).forward_fill()
        events = pl.when(~heading & (user != ""))
        return rows.with_columns(user=events.then(pl.col("user")), item=events.then(movie))

    def load(columns: Mapping[str, str], types: Types) -> pl.DataFrame:
        rows = with_movies(file.load({name: name for name in names}, {n: categorical() for n in names}))
        return rows.select(FLAW, **columns)

    head = with_movies(file.head.rename(dict(zip(file.head.columns, names, strict=True))))
    return replace(raw, head=head.drop_nulls("user"), load=load, named=True)

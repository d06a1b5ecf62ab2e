"""Several items in one row: in numbered columns, in one cell, or in a list. Each becomes an event."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from lately.reading.faults import Faults
from lately.reading.names import NAMES, SEVERAL_ITEMS, is_named, matches
from lately.reading.raw import HEAD_ROWS, IDS, Columns, Note, Raw, Types, as_text, only_where
from lately.reading.values import as_numbers, filled, stripped, ungrouped
from lately.wording import plain, quoted

_NEVER_IN_NAMES = ("\n", "|")
_SEPARATORS = (*_NEVER_IN_NAMES, ";", ",", " / ", " + ", " ")
# As in "2 x Tea", "Tea x2", "Tea (x2)", "Tea (Qty: 2)", "Tea (2)" and "Tea:2", but not "Heat (1995)".
_TIMES = r"\d+ ?[x×] "
_COUNT = rf"^{_TIMES}| \(?[x×] ?\d+\)?$| \((?i:qty|quantity):? ?\d+\)$| \(\d\d?\)$|: ?\d\d?$"
# As in "Matrix, The" and "Matrix, The (1999)". "A" may well be an item, so it counts only beside others.
_ARTICLES = "The|An|Les?|La|L'|Der|Die|Das|El|Los|Las|Il"
_SORTED_TITLE = r", ({})( \(|,|$)"
_CODE = r"^\S*\d\S*$"
_ENOUGH_CELLS = 5
_THOUSANDS = r"^\d\d?,|,0"
"""What tells 17,850 and 120,045 from a list of codes, such as 120,145."""
_PRINTED = r"^[\[{].*[\]}]$"
_TUPLE = r"""^\((['"].*['"]|\d+(, \d+)*),?\)$"""
_RECORD = r"^\[? ?\{.*:|\w:[^|]*\|\w+:"
_PER_ITEM = ("quantity", "price", "title", "category", "spare item")


def with_numbered_as_lists(raw: Raw) -> Raw:
    """Columns such as "Item 1", "Qty 1", "Item 2" and "Qty 2" as the lists "Item" and "Qty"."""
    series = _numbered_series(raw.head.columns) if raw.named else {}
    members = {name for names in series.values() for name in names}
    singles = [name for name in raw.head.columns if name not in members]
    claims = matches(NAMES["item"], [*series, *singles])
    if not claims or claims[0][0] not in series:
        return raw
    items = series[claims[0][0]]
    if all(as_numbers(raw.head[name]).is_between(-1, 5).all() for name in items):
        return raw  # a column for each item, which holds its rating
    series = {stem: names for stem, names in series.items() if len(names) == len(items)}
    singles = [name for name in raw.head.columns if not any(name in names for names in series.values())]

    def load(columns: Columns, types: Types) -> pl.DataFrame:
        lists = {role: series[name] for role, name in columns.items() if name in series}
        parts = {role: [f"{role} #{at}" for at in range(len(items))] for role in lists}
        wanted = {role: name for role, name in columns.items() if role not in lists}
        types = {role: dtype for role, dtype in types.items() if role in wanted}
        for role, names in lists.items():
            wanted.update(zip(parts[role], names, strict=True))
        rows = raw.load(wanted, types)
        rows = rows.with_columns(_joined(rows, names).alias(role) for role, names in parts.items())
        return rows.drop(name for names in parts.values() for name in names)

    head = raw.head.select(*singles, **{stem: _joined(raw.head, names) for stem, names in series.items()})
    raw.notes.append(Note(f"Read an item from each of {quoted(items, 3)}."))
    return replace(raw, head=head, load=load)


def _numbered_series(names: list[str]) -> dict[str, list[str]]:
    """Names that differ only in a number that counts up, by what they share. The first may lack it."""
    by_stem: dict[str, dict[int, str]] = defaultdict(dict)
    for name in names:
        number = re.search(r"\d+", plain(name))
        by_stem[re.sub(r"\d+", "", plain(name), count=1)][int(number[0]) if number else -1] = name
    return {
        re.sub(r"[ _.#-]*\d+", "", members[min(members)], count=1): [members[at] for at in sorted(members)]
        for members in by_stem.values()
        if len(members) > 1 and max(members) <= len(members)
    }


def _joined(rows: pl.DataFrame, names: list[str]) -> pl.Expr:
    """An empty column has no type of its own, and a gap makes pandas' integers floats."""
    if all(rows[name].dtype.is_numeric() or not rows[name].count() for name in names):
        return pl.concat_list(
            pl.col(name).cast(pl.Float64) if rows[name].is_null().all() else name for name in names
        )
    return pl.concat_list(pl.col(name).cast(pl.String) for name in names)


def split_cells(faults: Faults, notes: list[Note]) -> pl.DataFrame:
    """The cells, with lists in place of texts such as "2 x Tea, 1 x Jam"."""
    cells = faults.cells
    name = faults.tables[0].columns["item"]
    is_listed = cells["item"].dtype == pl.List(pl.String)
    written = cells["item"].list.first() if is_listed else cells["item"]
    if not isinstance(written.dtype, pl.String | pl.Categorical):
        return cells
    sample = as_text(written.gather_every(len(cells) // (10 * HEAD_ROWS) + 1).unique()).drop_nulls()
    if sample.str.contains(_RECORD).sum() * 2 > len(sample):
        row = as_text(written).str.contains(_RECORD).arg_true()[0]
        problem = "{} packs several items or fields into one cell. Export one row for each item"
        raise faults.error(row, "item", problem)
    if is_listed:
        return cells
    is_plural = is_named(name, SEVERAL_ITEMS) or name.endswith("(s)")
    separator = separator_of(sample, plural=is_plural)
    if separator is None:
        return cells
    items = split(cells["item"], separator)
    if separator == "," and _may_be_variants(sample):
        problem = (
            '{} may be one name or several items. For one name, call the column "item". '
            "Between several items, write | in place of the comma"
        )
        raise faults.error((items.list.len() > 1).arg_true()[0], "item", problem)
    lists = {"item": items}
    for role in _PER_ITEM:
        if role in cells.columns:
            lists[role] = _for_each_item(cells[role], items.list.len(), separator)
    if _are_counted(items.explode(empty_as_null=True)):
        lists["quantity"] = items.list.eval(pl.element().str.extract(f"({_COUNT})").str.extract(r"(\d+)"))
        lists["item"] = items.list.eval(pl.element().str.replace(_COUNT, ""))
    notes.append(Note(f"Read several items from each cell of {quoted([name])}."))
    return cells.with_columns(**lists)


def split(column: pl.Series, separator: str) -> pl.Series:
    """Lists of text, also from a list as Python, JSON or PostgreSQL prints it."""
    text = stripped(as_text(column)).str.replace(_TUPLE, "[$1]")
    is_printed = text.str.contains(_PRINTED).fill_null(False)
    unwrapped = text.str.replace_all(r"""^[\[{]+['"]?|['"]?[\]}]+$""", "")
    unwrapped = unwrapped.str.replace_all(r"""['"]\]?, ?\[?['"]""", separator)
    text = unwrapped.zip_with(is_printed, text)
    parts = _split_at_commas(text) if separator == "," else text.str.split(separator)
    return parts.list.eval(pl.element().str.strip_chars()).list.filter(pl.element() != "")


def _split_at_commas(text: pl.Series) -> pl.Series:
    """But for those that are part of a name, as in "Matrix, The, Heat" and "1× Cap - Red, M, 2× Tea"."""
    if text.str.contains(f"^{_TIMES}").all():
        return text.str.replace_all(f", ?({_TIMES})", "\n$1").str.split("\n")
    if not _has_sorted_titles(text):
        return text.str.split(",")
    hidden = text.str.replace_all(_SORTED_TITLE.format(f"{_ARTICLES}|A"), "\0 $1$2")
    return hidden.str.split(",").list.eval(pl.element().str.replace_all("\0", ","))


def _has_sorted_titles(text: pl.Series) -> bool:
    return text.str.contains(_SORTED_TITLE.format(_ARTICLES)).any()


def separator_of(distinct: pl.Series, *, plural: bool, among: Sequence[str] = _SEPARATORS) -> str | None:
    """What stands between the entries of cells that are lists. A comma may also be part of one name."""
    if not plural and distinct.str.contains(_THOUSANDS).any():
        distinct = ungrouped(distinct)
    printed = distinct.str.contains(_PRINTED).sum() * 2 > len(distinct)
    for separator in among:
        if not distinct.str.contains(separator, literal=True).any():
            continue
        lists = split(distinct, separator)
        if separator == " " and not lists.explode(empty_as_null=False).str.contains(r"\d").all():
            break
        if printed or (plural and separator in _NEVER_IN_NAMES):
            return separator
        if _look_like_lists(lists, expected=plural and not _has_sorted_titles(distinct)):
            return separator
    if plural and distinct.str.contains(_COUNT).all() and _are_counted(distinct):  # orders of one item each
        return "\n"
    return "," if printed else None


def _look_like_lists(lists: pl.Series, *, expected: bool) -> bool:
    """Many cells have several entries, and those turn up alone or first too, unlike "Red" in "Shirt, Red".

    Where lists are `expected`, one sign is enough. Elsewhere, a fixed number of codes are parts of one key.
    """
    entries = lists.explode(empty_as_null=False)
    is_counted = _are_counted(entries)
    if is_counted:
        lists = lists.list.eval(pl.element().str.replace(_COUNT, ""))
    sizes = lists.list.len()
    n_several = (sizes > 1).sum()
    are_many = n_several >= len(lists) / 5
    are_codes = lists.explode(empty_as_null=False).str.contains(_CODE).all()
    later = _later_entries(lists)
    stand_alone = later.is_in(lists.list.first().implode()).sum() * 2 > len(later)
    if expected:
        return are_many or stand_alone or are_codes or is_counted
    if not are_many or n_several < 2:
        return False
    return sizes.n_unique() > 2 if are_codes and sizes.n_unique() != 2 else stand_alone


def _may_be_variants(distinct: pl.Series) -> bool:
    """Whether the same few words keep following a comma, and never lead, as colors and sizes do."""
    lists = split(distinct.filter(~distinct.str.contains(f"{_PRINTED}|{_TUPLE}")), ",")
    later = _later_entries(lists)
    recur = (lists.list.len() > 1).sum() >= _ENOUGH_CELLS and later.n_unique() * 2 <= len(later)
    are_words = not later.str.contains(f"{_CODE}|{_COUNT}").all()
    return recur and are_words and not later.is_in(lists.list.first().implode()).any()


def _later_entries(lists: pl.Series) -> pl.Series:
    return lists.list.slice(1).explode(empty_as_null=False).drop_nulls()


def _are_counted(entries: pl.Series) -> bool:
    """The number in "sku:7" is an id. After a colon, it is a count only if many things have it as 1."""
    counted = entries.filter(entries.str.contains(_COUNT))
    if counted.str.contains(r": ?\d+$").all():
        ones = counted.filter(counted.str.contains(": ?1$"))
        if ones.n_unique() < 2 or len(ones) < len(counted) / 3:
            return False
    return len(counted) * 2 > entries.count()


def _for_each_item(column: pl.Series, sizes: pl.Series, separator: str) -> pl.Series:
    """A list as long as the items'. One value for several items is a total, which says nothing of each."""
    rows = pl.DataFrame({"whole": as_text(column), "parts": split(column, separator), "size": sizes})
    size = pl.col("size")
    lists = (
        pl.when(size == 1)
        .then(pl.concat_list("whole"))
        .when(pl.col("parts").list.len() == size)
        .then("parts")
    )
    return rows.select(lists.otherwise(pl.lit(None, pl.String).repeat_by(size))).to_series()


def exploded(cells: pl.DataFrame, columns: Columns) -> tuple[pl.DataFrame, pl.Series | None]:
    """A row for each entry of the lists of items or users, and the row that each came from."""
    cells = cells.with_columns(column.arr.to_list() for column in cells if column.dtype == pl.Array)
    ids = [role for role in IDS if role in cells.columns and cells[role].dtype == pl.List]
    if not ids:
        return cells, None
    sizes = cells[ids[0]].list.len().fill_null(0)
    lists = [role for role in cells.columns if cells[role].dtype == pl.List]
    if "category" in lists and "." not in columns["category"] and not _same_sizes(cells["category"], sizes):
        lists.remove("category")  # the row's categories, not one for each item
    misfits = [role for role in lists if role not in IDS and not _same_sizes(cells[role], sizes)]
    lists = [role for role in lists if role not in misfits]
    cells = cells.drop(misfits).with_row_index("origin")
    cells = cells.with_columns(only_where(sizes > 0, cells[role]) for role in lists)
    cells = cells.explode(lists, empty_as_null=True)
    # Unused places in a row are no rows without an item.
    cells = cells.filter(filled(cells[ids[0]]) | cells["origin"].is_first_distinct())
    return cells.drop("origin"), cells["origin"]


def _same_sizes(lists: pl.Series, sizes: pl.Series) -> bool:
    return (lists.list.len().fill_null(0) == sizes).all()

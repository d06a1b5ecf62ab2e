"""The catalog: from a table of items, or as far as the events' own columns give it."""

from collections.abc import Collection, Sequence
from functools import reduce

import polars as pl

from lately.errors import InputError, Place, option
from lately.events.catalog import Catalog
from lately.events.ids import Ids
from lately.events.table import Events
from lately.reading import attributes
from lately.reading.faults import Faults
from lately.reading.ids import as_ids, marks_in, tidy_ids, without_ids
from lately.reading.names import NAMES, all_matches, is_named
from lately.reading.options import Part, ReadOptions
from lately.reading.raw import FLAW, HEAD_ROWS, Columns, Note, Raw, Table, Topic, as_text
from lately.reading.rows import load
from lately.reading.shopify import is_product_export, one_row_a_variant
from lately.reading.sources import open_source
from lately.reading.times import looks_like_times
from lately.reading.values import cleaned, filled, most_match
from lately.wording import counted, plain, quoted

_IDS = [*NAMES["item"][:2], "g?id|code|key", *NAMES["item"][2:], "(url)?handle|name"]
# MovieLens 100K's `u.item` ends in one flag for each of these.
_GENRES = """Action Adventure Animation Children's Comedy Crime Documentary Drama Fantasy Film-Noir Horror
    Musical Mystery Romance Sci-Fi Thriller War Western""".split()  # noqa: SIM905
_U_ITEM_WIDTH = 24
_SUMS = ("total", "totals", "grandtotal", "sum", "summe", "gesamt")
_LONGEST_TITLE = 100


def with_items(
    events: Events, source: Part | Sequence[Part] | Catalog, options: ReadOptions, *, is_update: bool
) -> tuple[Events, list[Note]]:
    notes: list[Note] = []
    held = () if events.catalog is None else events.catalog.columns.keys()
    known = events.known_items if is_update else events.with_returns.items
    catalog = read_catalog(source, known, options.get("encoding"), notes, held=held)
    if not len(catalog.items):
        return events, notes
    missing = int((catalog.rows(known) < 0).sum())
    tells_of_new_items = not {"available", "published"}.isdisjoint(catalog.columns)
    adds_products = is_update and "title" in catalog.columns
    if missing == len(known) > 0 and not adds_products:
        mismatch = (
            f"No item of the events ({quoted(known.tolist(), 3)}) is among those of {option('items')} "
            f"({quoted(catalog.items.tolist(), 3)})."
        )
        if not (is_update or tells_of_new_items):
            raise InputError(f"{mismatch} Give a table with the same ids.", field="items")
        notes.append(Note(f"{mismatch} They are taken as new items.", Topic.LOSS))
    elif missing and not is_update:
        notes.append(Note(f"The table of items lacks {counted(missing, 'item')}."))
    return events.with_items(catalog), notes


def read_catalog(
    source: Part | Sequence[Part] | Catalog,
    known: Ids | None = None,
    encoding: str | None = None,
    notes: list[Note] | None = None,
    *,
    held: Collection[str] = (),
) -> Catalog:
    """A table with a row for each item, every column of which is an attribute.

    Of several columns of ids, the one with the most `known` ids is used. `held` are the attributes that
    are known so far. Where neither they nor the table have titles, a short description stands in.
    Of several tables, a later one changes what an earlier one says.
    """
    if isinstance(source, Catalog):
        return source
    notes = [] if notes is None else notes
    raws = open_source(source, {"encoding": encoding}, ("item", "title"))
    return reduce(Catalog.upsert, (Catalog.from_frame(_read(raw, known, notes, held)) for raw in raws))


def _read(raw: Raw, known: Ids | None, notes: list[Note], held: Collection[str]) -> pl.DataFrame:
    if raw.head.width < 2:
        raise _no_attributes(raw)
    faults = _all_columns(raw)
    faults.settle(
        pl.repeat(True, len(faults.cells), eager=True), can_skip=False
    )  # a broken row may lack its id
    is_shopifys = is_product_export(raw.head.columns)
    cells = one_row_a_variant(faults.cells) if is_shopifys else faults.cells
    id_column = _id_column(cells, None if "item" in raw.head.columns else known, named=raw.named)
    if is_shopifys:  # an item is on offer while any of its variants is, at any location
        cells = cells.with_columns(pl.col("available").max().over(id_column))
        cells = cells.drop({"name"} - {id_column})  # made up only to find the events' ids
    columns = _by_name(cells, id_column, held) if raw.named else _by_position(cells)
    if not raw.named and len(columns) == 1:
        raise _no_attributes(raw)
    faults.tables = [Table(raw, columns)]
    faults.cells = pl.DataFrame({role: cells[name] for role, name in columns.items()})
    ids = as_ids(faults.cells["item"], "item", faults, from_text=raw.text)
    ids = without_ids(ids, marks_in(ids))
    values = [attributes.typed(role, name, faults, notes) for role, name in columns.items() if role != "item"]
    frame = pl.DataFrame([ids, *values])
    frame = _with_drafts_unavailable(frame, cells, columns) if raw.named else _with_genres(frame, cells)
    is_item = _are_items(ids, id_column) if raw.text else ids.is_not_null()
    faults.settle(is_item, can_skip=False)
    notes.extend(note for note in raw.notes if note.topic != Topic.ROWS)
    if raw.named and not is_shopifys:
        notes.append(_note_on_columns(columns))
    return frame.filter(is_item).cast({"item": pl.String} if raw.text else {})


def _note_on_columns(columns: Columns) -> Note:
    meant = {role: name for role, name in columns.items() if role == "item" or role in attributes.NAMES}
    text = "Catalog: " + ", ".join(f"{role} = {quoted([name])}" for role, name in meant.items())
    if others := [name for role, name in columns.items() if role not in meant]:
        text += f"; also {quoted(others)}"
    if "price" in columns and "available" not in columns:
        text += '. Without a column "available", items that are sold out stay on lists'
    return Note(f"{text}.")


def _are_items(ids: pl.Series, header: str) -> pl.Series:
    """Files that were joined repeat their header, and a sheet may end in its sums."""
    is_item = (as_text(ids) != header).fill_null(False)
    if len(ids) and plain(str(ids[-1])) in _SUMS:
        is_item[-1] = False
    return is_item


def _with_drafts_unavailable(frame: pl.DataFrame, cells: pl.DataFrame, columns: Columns) -> pl.DataFrame:
    """WooCommerce has a flag "Published" beside its flag for the stock."""
    flags = [
        name for name in all_matches(["(is)?published"], cells.columns) if name != columns.get("published")
    ]
    if not flags or "available" not in columns:
        return frame
    is_published = attributes.as_availability(cells[flags[0]]).fill_null(True)
    return frame.with_columns(pl.col("available") & is_published)


def _with_genres(frame: pl.DataFrame, cells: pl.DataFrame) -> pl.DataFrame:
    if cells.width != _U_ITEM_WIDTH:
        return frame
    flags = zip(_GENRES, cells.columns[-len(_GENRES) :], strict=True)
    genres = pl.concat_list(pl.when(cells[name] == "1").then(pl.lit(genre)) for genre, name in flags)
    return frame.with_columns(category=genres.list.drop_nulls())


def _all_columns(raw: Raw) -> Faults:
    """The cells under the names of their columns."""
    roles = {str(at): name for at, name in enumerate(raw.head.columns)}
    last = raw.head.columns[-1]
    is_title = is_named(last, attributes.TITLE) if raw.named else _is_words(raw.head[last])
    if is_title:  # as such, it may hold the separator
        roles["title"] = roles.pop(str(len(roles) - 1))
    faults = load([Table(raw, roles)], compact=False)
    if FLAW in faults.cells.columns:
        faults.add(faults.cells[FLAW], None, raw.flaw)
    faults.cells = faults.cells[list(roles)].rename(roles)
    return faults


def _id_column(cells: pl.DataFrame, known: Ids | None, *, named: bool) -> str:
    claims = all_matches(_IDS, cells.columns) if named else []
    is_by_name = all(is_named(name, attributes.TITLE) for name in claims)
    if is_by_name:  # the first column may be an id under a name of its own
        claims = list(dict.fromkeys([cells.columns[0], *claims]))
    claims = [name for name in claims if len(claims) == 1 or filled(cells[name]).any()] or claims
    if known is None or len(claims) == 1:
        return claims[0]
    texts = known.series("").cast(pl.String).implode()
    return max(claims, key=lambda name: tidy_ids(cleaned(cells[name]).unique()).is_in(texts).sum())


def _by_name(cells: pl.DataFrame, id_column: str, held: Collection[str]) -> dict[str, str]:
    """The column for each attribute. Those without a meaning of their own keep their names.

    So does one that is `held` under its name: a "Type" that stood beside the category does not replace it.
    """
    own_names = {name.casefold() for name in held if name not in attributes.NAMES}
    settled = {name for name in cells.columns if name.casefold() in own_names}
    if not is_named(id_column, "title"):
        settled.add(id_column)
    fixed = _fixed_names(cells.drop(settled), needs_titles="title" not in held)
    columns = {"item": id_column} | {role: fixed[role] for role in attributes.NAMES if role in fixed}
    taken = {"item", *attributes.NAMES, *columns.values()}
    return columns | {name: name for name in cells.columns if name not in taken}


def _fixed_names(cells: pl.DataFrame, needs_titles: bool) -> dict[str, str]:
    found: dict[str, str] = {}
    for role, patterns in attributes.NAMES.items():
        free = [name for name in cells.columns if name not in found.values()]
        claims = sorted(all_matches(patterns, free), key=lambda name: name != role)
        claims = [name for name in claims if attributes.fits(role, cells[name])]
        if len(claims) > 1:  # exports keep columns that a shop hardly uses
            counts = {name: int(filled(cells[name]).sum()) for name in claims}
            claims = [name for name in claims if counts[name] * 2 >= max(counts.values())]
        if claims:
            found[role] = claims[0]
    if needs_titles and "title" not in found:
        stand_ins = [found["description"]] if "description" in found else []
        stand_ins += cells.columns if cells.width == 1 and not found else []
        if stand_ins and _like_titles(cells[stand_ins[0]].head(HEAD_ROWS), is_known=bool(found)):
            found.pop("description", None)
            found["title"] = stand_ins[0]
    return found


def _like_titles(column: pl.Series, *, is_known: bool) -> bool:
    """Short texts. Under an unknown name, they must also differ and have several words, unlike colors."""
    text = cleaned(column).drop_nulls()
    if not _is_words(text) or (text.str.len_chars() > _LONGEST_TITLE).sum() * 2 > len(text):
        return False
    return is_known or (text.n_unique() > 0.9 * len(text) and most_match(text, " ", 0.3))


def _by_position(cells: pl.DataFrame) -> dict[str, str]:
    worded = [column.name for column in cells[:HEAD_ROWS, 1:] if _is_words(column)]
    return dict(zip(("item", "title", "category"), [cells.columns[0], *worded], strict=False))


def _is_words(column: pl.Series) -> bool:
    text = cleaned(column).drop_nulls()
    words = text.str.contains(r"\p{L}") & ~text.str.contains("://")
    return words.sum() * 2 > len(text) and not looks_like_times(column)


def _no_attributes(raw: Raw) -> InputError:
    return InputError(
        f"found no titles or other attributes among {quoted(raw.head.columns) or 'no columns'}. "
        'Give a table with the column "item", and such as "title" and "category".',
        field="items",
        place=Place(raw.name),
    )


def commonest(rows: pl.DataFrame, category_column: str) -> Catalog | None:
    """Each item's commonest title and category among its events. The last is often a note like "damaged"."""
    table = None
    for role in ("title", "category"):
        if role not in rows.columns:
            continue
        counts = rows.group_by("item", role).len()
        if counts[role].dtype != pl.List:
            counts = counts.with_columns(attributes.tidy(counts[role])).group_by("item", role).sum()
        counts = counts.drop_nulls().sort("len", role, descending=[True, False])
        best = counts.unique("item", keep="first").drop("len")
        table = best if table is None else table.join(best, "item", how="full", coalesce=True)
    if table is None or table.is_empty():
        return None
    if "category" in table.columns:
        table = table.with_columns(attributes.as_labels(table["category"], category_column))
    return Catalog.from_frame(table.cast({pl.UInt32: pl.Int64}))

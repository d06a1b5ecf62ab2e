"""Shopify's exports of products and stock, which have a row for each variant, further image or location."""

import html
from collections import Counter

import polars as pl

from lately.reading.attributes import NAMES, as_availability
from lately.reading.names import all_matches
from lately.reading.values import as_flags, as_numbers, cleaned

_HANDLE = "(url)?handle"
_OPTION = r"option\dvalue"
_IN_STOCK = "available(noteditable)?"
_OPTION_NAME = r"option\dname"
_MOST_OPTIONS = 20  # each is a column, and a marketplace has thousands
_OF_VARIANT = (
    f"{_OPTION}|{_IN_STOCK}|variant.*|sku|barcode|(compareat)?price|inventory.*|image.*|weight.*|costperitem"
)


def is_product_export(names: list[str]) -> bool:
    return all(all_matches([pattern], names) for pattern in (_HANDLE, "title", "(variant)?(sku|price)"))


def one_row_a_variant(cells: pl.DataFrame) -> pl.DataFrame:
    """Each variant with its product's fields, its `item` as orders name it, its `group` and `available`.

    Rows stay in their places. Those of images get no item.
    """

    def names(pattern: str) -> list[str]:
        return all_matches([pattern], cells.columns)

    handle = names(_HANDLE)[0]
    of_product = [name for name in cells.columns if name not in (handle, *names(_OF_VARIANT))]
    cells = cells.with_columns(pl.col(pl.String).replace("", None))
    cells = cells.with_columns(pl.col(name).forward_fill().over(handle) for name in of_product)
    # Shopify writes ' before a SKU of digits, so that Excel keeps its zeros.
    sku = _values(cells, "(variant)?sku").str.replace(r"^'(\d)", "$1")
    options = [pl.col(name).cast(pl.String).replace("Default Title", None) for name in names(_OPTION)]
    variant = pl.concat_str(options or [pl.lit("")], separator=" / ", ignore_nulls=True).replace("", None)
    line_name = pl.concat_str(_values(cells, "title"), variant, separator=" - ", ignore_nulls=True)
    is_variant = (
        sku.is_not_null()
        | _values(cells, _OPTION).is_not_null()
        | _values(cells, "(variant)?price").is_not_null()
    )
    is_variant |= cells[handle].is_first_distinct()

    cells = cells.with_columns(
        *[_without_html(cells[name]) for name in names("body(html)?|description")],
        item=pl.when(is_variant).then(pl.coalesce(sku, line_name)),
        name=pl.when(is_variant).then(line_name),
        group=pl.col(handle),
        available=pl.when(is_variant).then(_availability(cells)),
    )
    cells = cells.with_columns(_options_by_name(cells))
    return cells.drop(names(f"published(ononlinestore)?|(variant)?sku|{_OPTION}|{_OPTION_NAME}"))


def _values(cells: pl.DataFrame, pattern: str) -> pl.Series:
    """The column of such a name, or nulls."""
    found = all_matches([pattern], cells.columns)
    return cleaned(cells[found[0]] if found else pl.repeat(None, len(cells), eager=True))


def _availability(cells: pl.DataFrame) -> pl.Expr:
    """False where any column speaks against it. Null where none speaks of it, as in a file of new prices."""
    policy = _values(cells, "variantinventorypolicy|continuesellingwhenoutofstock")
    is_tracked = _values(cells, "(variant)?inventorytracker").is_not_null()
    stops_at_zero = (is_tracked & policy.str.contains("(?i)deny|false")).fill_null(False)
    quantity = as_numbers(_values(cells, "(variant)?inventory(qty|quantity)"))
    signs = [
        ~_values(cells, "status").str.contains("(?i)draft|archived"),
        as_flags(_values(cells, "published(ononlinestore)?")),
        pl.when(quantity.is_not_null()).then((quantity > 0) | ~stops_at_zero),
        as_availability(_values(cells, _IN_STOCK).replace("not stocked", "0")),
    ]
    return pl.min_horizontal(signs)


def _options_by_name(cells: pl.DataFrame) -> list[pl.Series]:
    """A column for each option, such as "Size", which may be one product's first and another's second."""
    columns = zip(
        all_matches([_OPTION_NAME], cells.columns), all_matches([_OPTION], cells.columns), strict=False
    )
    options = [(cleaned(cells[name]), cleaned(cells[value])) for name, value in columns]
    counts = Counter(name for names, _ in options for name in names.drop_nulls())
    meaningful = all_matches([pattern for patterns in NAMES.values() for pattern in patterns], list(counts))
    taken = {name.lower() for name in (*cells.columns, *meaningful)}
    by_name = []
    for name, _ in counts.most_common(_MOST_OPTIONS):
        if name.lower() not in taken:
            taken.add(name.lower())
            choices = [
                pl.when(names.str.to_lowercase() == name.lower()).then(values) for names, values in options
            ]
            by_name.append(pl.select(pl.coalesce(choices)).to_series().alias(name))
    return by_name


def _without_html(body: pl.Series) -> pl.Series:
    text = body.cast(pl.String).str.replace_all(r"(?is)<(style|script).*?</(style|script)>|<[^<>]*>", " ")
    text = pl.Series(body.name, [cell and html.unescape(cell) for cell in text], pl.String)
    return text.str.replace_all(r"\s+", " ")

"""Conditions on attributes, such as `price<20` and `brand=Acme`. They are parsed, and never evaluated."""

import logging
import math
import operator
import re
from collections.abc import Callable
from typing import Any

import numpy as np

from lately.errors import InputError, option
from lately.events.attributes import ArrayColumn, Column, Labels, Text, Vectors
from lately.events.catalog import Catalog
from lately.model.options import CALL_NOTES
from lately.wording import quoted

_CONDITION = re.compile(r"([^=!<>]+)(==|!=|<=|>=|=|<|>)(.*)", re.DOTALL)
_ANOTHER = re.compile(r"(?i)(?:\b(?:and|or) |[,;&|])([^=!<>,;&|]{1,64})[=!<>]")
_ORDERS: dict[str, Callable[[Any, Any], Any]] = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
_MOST_NAMED = 40


def matching(catalog: Catalog, condition: object, field: str) -> np.ndarray:
    """Flags the items for which the condition holds. `field` is the option that it came in.

    Text is compared in any letter case. An item without a value passes only `!=`.
    """
    parts = _CONDITION.fullmatch(condition) if isinstance(condition, str) else None
    if parts is None:
        raise InputError(
            f"Cannot read the condition {quoted([condition])}. "
            "Write an attribute, one of = != < <= > >=, and a value, as in price<20.",
            field=field,
        )
    name, sign, wanted = (part.strip() for part in parts.groups())
    if sign in _ORDERS:
        ordered = _ordered(_column(catalog, name, field), name, field)
        return np.asarray(
            ordered.present & _ORDERS[sign](ordered.values, _value(ordered, name, wanted, field))
        )
    if name.casefold() == "item":
        equal = np.arange(len(catalog.items)) == catalog.items.rows([_unquoted(wanted)])[0]
    else:
        equal = _equal(_column(catalog, name, field), name, wanted, field)
    if wanted and not equal.any():
        _refuse_several(catalog, parts[0], field)
        logging.getLogger(CALL_NOTES).info(f"No item's {quoted([name])} is {quoted([wanted])}.")
    return np.asarray(~equal if sign == "!=" else equal)


def _equal(column: Column, name: str, wanted: str, field: str) -> np.ndarray:
    if not wanted:
        return ~column.present
    if isinstance(column, ArrayColumn):
        return np.asarray(column.values == _value(column, name, wanted, field))
    assert isinstance(column, Text | Labels)
    return column.has_any({wanted, _unquoted(wanted)})


def _unquoted(value: str) -> str:
    """As in SQL, a value may be quoted."""
    return value.strip("\"'")


def _refuse_several(catalog: Catalog, condition: str, field: str) -> None:
    """`brand=Acme and price<20` would pass for one odd brand, and leave every list empty."""
    if any(catalog.spelling(name.strip()) in catalog.columns for name in _ANOTHER.findall(condition)):
        raise InputError(
            f"{quoted([condition])} is several conditions. Give each by itself. "
            'There is no "or": rule out the other values with !=.',
            field=field,
        )


def _ordered(column: Column, name: str, field: str) -> ArrayColumn:
    """Of text such as sizes, those values that are numbers have an order."""
    if isinstance(column, ArrayColumn):
        return column
    if isinstance(column, Text) and column.numbers.present.any():
        return column.numbers
    raise InputError(f"{quoted([name])} is text, which has no order. Use = or !=.", field=field)


def _column(catalog: Catalog, name: str, field: str) -> Column:
    usable = {key: column for key, column in catalog.columns.items() if not isinstance(column, Vectors)}
    column = usable.get(catalog.spelling(name))
    if column is not None:
        return column
    known = f"The catalog has {quoted(sorted(usable), _MOST_NAMED)}."
    none = f"The model knows none: give it a table of items with {option('items')}."
    raise InputError(f"There is no attribute {quoted([name])}. {known if usable else none}", field=field)


def _value(column: ArrayColumn, name: str, text: str, field: str) -> Any:
    try:
        value = column.parse(text)
    except ValueError:
        value = math.nan
    if value != value:
        raise InputError(f"{quoted([name])} is {column.wanted}, and {quoted([text])} is not.", field=field)
    return value

"""The usual names of columns, and which row of a file holds them."""

import re
from collections.abc import Iterable, Sequence
from statistics import median_high
from typing import NamedTuple

from lately.reading.options import ReadOptions
from lately.wording import plain

ID = "(u?u?id|idx|no|nr|num|nummer|number|key|code|ref|hash)"
_ID_OF = "(id|no?|num|numero|code|codigo|ref|reference)(de|du|del)?"
CUSTOMER = "customer|cust|cliente?|shopper|buyer|kunden?"
_USER = (
    f"(user|usr|{CUSTOMER}|reviewer|visitor|member|patron|reader|listener|viewer|subscriber|player|student"
    "|learner|borrower|rater|guest|consumer|household|usuario|utilisateur|(be)?nutzer)"
)
ITEM = (
    "(item|product|prod|movie|film|book|track|song|article|business|game|anime|video|recipe|beer|joke"
    "|course|stock|goods|listing|offering|artikel|produkt|produit|producto)"
)
_OTHER_ITEM = (
    "(artist|album|app|show|series|episode|content|news|post|page|venue|place|location|poi|restaurant|hotel"
    "|variant|work|media|gmap|job|repo|object|document|doc|story|podcast|program|part|material|title)"
)
_LINE = "(line|lineitem|orderline|orderitem|productitem|item|product|ti)"
_WHEN = "(date|time|datetime|timestamp|ts|at|on|dt)"
_EVENT = (
    "(event|invoice|order|orderpurchase|purchased?|transaction|trans|txn|sales?|review(ed)?|rating|rated"
    "|created?|creation|interaction|view(ed)?|watch(ed)?|play(ed)?|listen(ed)?|click(ed)?|visit(ed)?"
    "|ordered|occurred|added|checkout|loan|borrow(ed)?|bestell|rechnungs)"
)

# Patterns that the rules in `columns` treat apart. Each fits a name as `plain` spells it.
DEVICE = "userpseudoid|anonymousid|domainuserid"
SKU = f"({_LINE}|variant)?sku{ID}?"
ITEM_ID = f"({ITEM}|{_LINE}){ID}|{_ID_OF}{ITEM}|iid|{SKU}|asin|isbn(10)?"
ITEM_NAME = f"({ITEM}|{_LINE})(name|title)"
SEVERAL_ITEMS = f"({ITEM}|lineitem|sku){ID}?(name)?(s|list)(purchased|ordered|bought)?|basket"
EVENT_VALUE = "(event|se)?value"
VAGUE_RATING = "note|grade|vote|thumbs?|rate|preference|feedback"
ANY_RATING = ".*(rating|stars|reviewscore).*"
VERDICT = "(is|would)?(recommend(ed|s|ation)?|liked?)(ind)?|(vot(ed?)|thumbs?)up"
VAGUE_EVENT = (
    "type|kind|verb|signal|(feedback|reaction|response)(type)?|vote|thumbs?|opinion|sentiment|seaction"
)
DISLIKE_FLAG = "(is)?(disliked?|thumbs?down|downvoted?|notinterested)(at)?"
WHEN_DONE = f"date.+|.+{_WHEN}"
RETURN_STATUS = "(return|refund)status"
RETURNED = "(is)?returned|isreturn|return(ed)?flag"
ORDER_ID = f"(ti)?(order|invoice|transaction|receipt|basket){ID}"
LINE_VALUE = f"{_LINE}(total|subtotal|revenue|amount|value)|rowtotal"
TOTAL = (
    "(order|net|gross)?(total|revenue|amount|sales?|spen[dt])(price|amount|value)?|ordervalue|umsatz|montant"
)

# For each role, patterns from the surest to the last resort. Two matches of one pattern are a tie.
NAMES = {
    "user": [
        f"{_USER}(unique)?{ID}|{_ID_OF}{_USER}|uid|fullvisitorid",
        f"{_USER}|u",
        f"(account|person|profile|contact|author|steam|distinct){ID}",
        f"({_USER}|contact|billing)?e?mail(address)?",
        DEVICE,
        f"({_USER}|(review)?profile)name|account|person|login",
        f"(user)?(session|anonymous|device|cookie|visit){ID}?",
    ],
    "item": [
        ITEM_ID,
        f"{ITEM}|lineitem|i",
        f"{_OTHER_ITEM}{ID}|parentasin|isbn13|ean|upc|gtin|barcode|tconst|imdbid",
        f"{ITEM_NAME}|(line)?{ITEM}description|title",
        SEVERAL_ITEMS,
        f"{_OTHER_ITEM}(name|url|path)?|url",
    ],
    "event": [
        "eventname",
        "(event|action|behaviou?r|interaction|activity|transaction)(type|name|kind)?",
        VAGUE_EVENT,
    ],
    "rating": [
        f"({ITEM}|user|my|review|star|overall|customer)?(ratings?|stars?)(value|score|given)?"
        "|(review)?overall|(user|my|review)?score|bewertung|valoracion",
        VAGUE_RATING,
        VERDICT,
        EVENT_VALUE,
        ANY_RATING,
    ],
    "time": [
        "unix.*time.*|(time(stamp)?)?(unix|epoch)(ms|s|seconds)?|derivedtstamp",
        f"({_EVENT}?({_WHEN}|datum)|date(of)?{_EVENT}|created)(utc|gmt|ms|us|ns|s|local)?"
        "|tdat|(collector)?tstamp|fecha|zeit|zeitstempel|when|t",
    ],
    "quantity": [
        f"({_LINE}|order|net)?(quantity|qty)(ordered|sold|purchased)?|units(sold)?"
        "|menge|anzahl|quantite|qte|cantidad"
    ],
    "status": [
        "(order|financial|payment|transaction|fulfill?ment|delivery|shipping|booking|line|item|bestell)?status"
        "|statut|(order)?state",
        RETURN_STATUS,
    ],
    "cancelled": [
        f"(is|order|date)?(cancell?ed|refunded|voided)({_WHEN}|flag)?|is(cancel|refund|void)",
        f"(cancel(l?ation)?|refund|void)({_WHEN}|flag)|cancel(l?ation)?reason",
        RETURNED,
    ],
    "undone": ["(qty|quantity)(cancell?ed|refunded|returned)|(cancell?ed|refunded|returned)(qty|quantity)"],
    "dislike": [DISLIKE_FLAG, VAGUE_EVENT],
    "order": ["name", ORDER_ID, "order|invoice"],
    "price": [f"({_LINE}|unit)?(price|cost)(perunit|each)?|(einzel)?preis|prix|precio"],
    "value": [LINE_VALUE, EVENT_VALUE, TOTAL],
    "title": [ITEM_NAME, "title", f"{ITEM}?(description|desc)|bezeichnung|designation", ITEM, "name"],
    "category": [f"({ITEM}|ti)?(categor(y|ies)|genres?)(name|code)?", "(main|primary)category|department"],
}

_TITLE_ROWS = 50
"""How far into a file its table may start."""
_LONGEST_NAME = 60


class TableStart(NamedTuple):
    row: int
    named: bool
    """Whether that row names the columns."""


def is_named(name: str, pattern: str) -> bool:
    """A nested `a.b` also goes by `b`."""
    return any(re.fullmatch(pattern, plain(spelling)) for spelling in {name, name.rpartition(".")[2]})


def matches(patterns: Sequence[str], names: Iterable[str]) -> list[list[str]]:
    """The names that fit each pattern, where any do."""
    names = list(names)
    groups = [[name for name in names if is_named(name, pattern)] for pattern in patterns]
    return [group for group in groups if group]


def all_matches(patterns: Sequence[str], names: Iterable[str]) -> list[str]:
    """The names that fit any pattern, the surest first."""
    return list(dict.fromkeys(name for group in matches(patterns, names) for name in group))


def count_roles(roles: Iterable[str], names: Sequence[str]) -> int:
    """How many of the roles have a column by a usual name."""
    return sum(bool(matches(NAMES[role], names)) for role in roles)


def owner_of(name: str) -> str:
    """The record that a nested field belongs to, or nothing."""
    return name.rpartition(".")[0]


def is_of_item(name: str, item: str) -> bool:
    """Whether a field describes the item in the column `item`, as `device.category` does not."""
    owner = owner_of(name)
    return item.startswith(owner) or bool(re.search(f"{ITEM}|categor|genre|meta|prop|attrib", plain(owner)))


def find_header(rows: Sequence[Sequence[str]], options: ReadOptions) -> TableStart:
    """Where the table starts, below any titles."""
    given = {plain(str(name)) for key, name in options.items() if key.endswith("_column") and name}
    filled = [[cell.strip() for cell in row if cell.strip()] for row in rows[:_TITLE_ROWS]]
    if not any(filled):
        return TableStart(0, named=False)
    if _opens_with_column_numbers(rows):
        return TableStart(1, named=False)
    usual_width = median_high(len(cells) for cells in filled if cells)
    first_wide = next(at for at, cells in enumerate(filled) if len(cells) * 2 > usual_width)
    for at, cells in enumerate(filled[: first_wide + 20]):
        if at <= first_wide and sum(map(_is_value, cells)) * 2 > len(cells) > 1:
            return TableStart(at, named=False)
        if _names_user_and_item(cells, given):
            return TableStart(at, named=True)
    below = filled[first_wide + 1 : first_wide + 4]
    return TableStart(first_wide, named=_is_header(filled[first_wide], below, given))


def _is_value(cell: str) -> bool:
    """Whether a cell is a number or a date, as no column name is."""
    return bool(re.fullmatch(r"[-+]?\d[-+\d.,:/ TZe]*", cell))


def _opens_with_column_numbers(rows: Sequence[Sequence[str]]) -> bool:
    """pandas writes 0, 1, 2 above columns without names. That may also be user 0 rating item 1 as 2."""
    first = [cell.strip() for cell in rows[0] if cell.strip()]
    if len(rows) < 2 or len(first) < 3 or first != [str(number) for number in range(len(first))]:
        return False
    gap_above_index = not rows[0][0]  # no event starts with a gap
    time_below_last = len(first) > 3 and len("".join(rows[1][-1:]).strip()) >= len("20210314")
    return gap_above_index or time_below_last


def _names_user_and_item(cells: list[str], given: set[str]) -> bool:
    words = [cell for cell in cells if len(cell) < _LONGEST_NAME and not _is_value(cell)]
    by_usual_name = count_roles(("user", "item"), words)
    by_option = len(given.intersection(map(plain, words)))
    return len(words) > 1 and by_usual_name + by_option >= 2


def _is_header(cells: list[str], below: list[list[str]], given: set[str]) -> bool:
    """It is all words, and either one is a known name or there are values below."""
    if any(map(_is_value, cells)):
        return False
    known = any(matches([*patterns, "id"], cells) for patterns in NAMES.values())
    asked_for = not given.isdisjoint(map(plain, cells))
    return known or asked_for or any(_is_value(cell) for row in below for cell in row)

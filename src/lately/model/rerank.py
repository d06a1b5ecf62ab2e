"""The caller's own items, such as search results, in the order that suits one user."""

from collections.abc import Iterable

import numpy as np
import polars as pl

from lately.events.ids import Id, id_list
from lately.kernels.lists import NO_ITEMS
from lately.model import results
from lately.model.filters import Filters, ItemFilter, check_names, listed_ids, whole_number
from lately.model.lists import Lists, user_lists
from lately.model.resolve import ResolvedQuery, distinct
from lately.model.scorer import Scorer

OPTIONS = [name for name in Filters.__annotations__ if name != "max_per_category"]
_UNAVAILABLE = "unavailable"
_UNKNOWN = "unknown"


def reranked(
    scorer: Scorer,
    source: str,
    item_filter: ItemFilter,
    asked: ResolvedQuery,
    items: Iterable[Id],
    n: int | None,
    filters: Filters,
) -> pl.DataFrame:
    """Those that a list could show, best first; then those that none would; then the unknown ones."""
    check_names(filters, OPTIONS)
    given, _ = distinct(list(id_list(items)))
    rows = item_filter.data.items.rows(given)
    rules = item_filter.rules({"boost": filters.get("boost"), "pin": filters.get("pin")})
    wanted = item_filter.wanted(filters)
    is_kept = np.ones(len(rows), bool)
    if wanted is not None:
        is_kept = ((rows >= 0) & wanted[rows]) | np.isin(rows, rules.pins)
    deny = filters.get("deny")
    if deny is not None:
        denied = set(distinct(list(listed_ids(deny, item_filter.data.items)))[0])
        is_kept &= np.array([item not in denied for item in given], bool)
    eligible = np.zeros(item_filter.data.n_items, bool)
    eligible[rows[is_kept & (rows >= 0)]] = True
    eligible &= item_filter.offer.available
    rules = rules._replace(eligible=eligible, groups=NO_ITEMS, pins=rules.pins[eligible[rules.pins]])
    lists = user_lists(scorer, asked.queries, max(int(eligible.sum()), 1), rules, None, repeats=True)
    order, scores, sources = _with_the_rest(lists._replace(source=source), rows, is_kept)

    offset = whole_number(filters.get("offset") or 0, "offset", 0)
    page = slice(offset, None if n is None else offset + whole_number(n, "n", 1))
    order = order[page]
    columns = [
        results.ids("user", asked.ids, np.zeros(len(order), np.intp)),
        item_filter.id_type.like([given[at] for at in order]).series("item"),
        pl.Series("rank", offset + 1 + np.arange(len(order))),
        pl.Series("score", scores[page], nan_to_null=True),
        pl.Series("source", sources[page], pl.String),
    ]
    return results.titled(columns, item_filter, rows[order])


def _with_the_rest(
    lists: Lists, rows: np.ndarray, is_kept: np.ndarray
) -> tuple[np.ndarray, np.ndarray, list[str]]:
    """For each item of the result: its place among the given ones, its score and its source."""
    listed = lists.flat()
    place_of = {row: place for place, row in enumerate(rows.tolist())}
    ranked = np.array([place_of[row] for row in listed.item.tolist()], np.intp)
    unavailable = np.flatnonzero(is_kept & (rows >= 0) & ~np.isin(rows, listed.item))
    unknown = np.flatnonzero(is_kept & (rows < 0))
    sources = [lists.source_names[source] for source in lists.sources(listed)]
    sources += [_UNAVAILABLE] * len(unavailable) + [_UNKNOWN] * len(unknown)
    scores = np.append(listed.score, np.full(len(unavailable) + len(unknown), np.nan))
    return np.concatenate([ranked, unavailable, unknown]), scores, sources

"""Bringing the tree of an older model file up to today's format, one version at a time.

Where learned tables cannot be converted, a migration sets `relearn` to the reason. `load` then gives
that reason as a warning, and learns again from the file's events.
"""

import json
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from lately.model.format import FORMAT, Tree

_SETTLED_SCALE = 100
"""Ratings, from which their lowest and highest can be trusted."""
_WEIGHTS_OF_FORMAT_1 = {
    "again": """constant variety habit absence orders slow_orders medium_orders fast_orders since_last
        since_first passed_over overdue off_schedule slow_demand medium_demand fast_demand repeat_rate
        repeaters disliked""",
    "rating": """constant user_bias user_drift user_last_few item_bias item_bias_by_spread item_drift
        item_popularity unrated_item traits factors""",
}
"""The signals whose weights stood in one array, in this order."""


def migrated(tree: Tree, version: int) -> Tree:
    for older in range(version, FORMAT):
        tree = MIGRATIONS[older](tree)
    return tree


def to_2(wrapped: Tree) -> Tree:
    old = _unwrapped(wrapped)
    events = old["events"]
    arrays = dict(old["tables"])
    served = arrays.pop("served", None)
    for model, signals in _WEIGHTS_OF_FORMAT_1.items():
        weights = arrays.pop(f"{model}_weights", None)
        if weights is not None:
            for at, signal in enumerate(signals.split()):
                arrays[f"{model}.{signal}.weight"] = weights[at : at + 1]
    relearn = "`auto` has new signals since it was saved" if old["method"] == "auto" else None
    return {
        "relearn": relearn,
        "method": old["method"],
        "settings": old["settings"],
        "config": old["givens"],
        "events": _events_of_1(events),
        "rules": _rules_of_1(events, old["givens"]["scale"]),
        "catalog": events["catalog"] and _catalog_of_1(events["catalog"]),
        "tables": {name: _table_of_1(name, values) for name, values in arrays.items()},
        "tables_lack_catalog_rows": True,  # only items with events had a row
        "journal": {} if served is None else _journal_of_1(json.loads(served.tobytes())),
    }


MIGRATIONS: Mapping[int, Callable[[Tree], Tree]] = {1: to_2}
"""By the version that each starts from."""


def _unwrapped(node: Any) -> Any:
    """Format 1 put every dict inside another, under the name of its class."""
    if not isinstance(node, dict):
        return node
    [fields] = node.values()
    return {name: _unwrapped(value) for name, value in fields.items()}


def _events_of_1(old: Tree) -> Tree:
    with_returns = old["ledger"] and _events_of_1(old["ledger"] | {"timed": old["timed"]})
    kept = {key: old[key] for key in ("users", "items", "log", "timed")}
    return kept | {"with_returns": with_returns, "guests": None}


def _rules_of_1(events: Tree, given_scale: list[float] | None) -> Tree:
    ratings = events["log"]["ratings"]
    scale = given_scale
    if scale is None and ratings is not None and np.count_nonzero(~np.isnan(ratings)) >= _SETTLED_SCALE:
        scale = [float(np.nanmin(ratings)), float(np.nanmax(ratings))]
    return {
        "weights": events["event_weights"],
        "has_types": events["log"]["weights"] is not None,
        "scale": scale,
        "scale_is_given": given_scale is not None,
    }


def _journal_of_1(mark: Tree) -> Tree:
    """Its place in the store is dropped: the service reads the whole log once, and pairs it with the rows."""
    integer_ids = {"users": mark["integer_users"], "items": mark["integer_items"]}
    return {"integer_ids": integer_ids, "unlearned_since": mark["unlearned_since"]}


def _catalog_of_1(old: Tree) -> Tree:
    columns = {}
    if len(old["titles"]["utf8"]):
        columns["title"] = {"kind": "text", "values": old["titles"]}
    if len(old["members"]):
        labels = {"names": old["categories"], "indptr": old["indptr"], "members": old["members"]}
        columns["category"] = {"kind": "labels", **labels}
    return {"items": old["items"], "columns": columns, "posted": np.zeros(len(old["indptr"]) - 1, bool)}


def _table_of_1(name: str, values: np.ndarray) -> Tree:
    return {
        "values": values,
        "rows": name.partition("_")[0] if name.startswith(("user_", "item_")) else None,
        "holds": "item" if name.endswith("_items") else None,
        "expires": name.startswith("stored_"),
    }

"""A score taken apart: what each signal added, in plain words."""

from collections.abc import Callable

import numpy as np
import polars as pl

from lately.events.histories import DAY, Histories
from lately.methods.auto.ranker import Ranker
from lately.methods.auto.signals import PRIOR, REASONS

_NAMES = list(dict.fromkeys(REASONS.tolist()))
_BY_REASON = REASONS[:, None] == np.array(_NAMES)
_LATELY = {1: "today", 7: "this week", 31: "this month"}


def reasons(
    ranker: Ranker, query: Histories, item: int, name: Callable[[int], str]
) -> list[tuple[str, str, float]]:
    """Each reason, its detail and its contribution, the largest first. They sum to the item's score."""
    _, context, signals_of = ranker.look_into(query)
    signals = signals_of(np.array([item]))[0]
    contributions = (signals * (context @ ranker.weights)) @ _BY_REASON
    # The prior says which way a group of signals points; the learned weights say what that is worth here.
    high = dict(zip(_NAMES, (signals * PRIOR[:2].sum(0)) @ _BY_REASON > 0, strict=True))
    behind = {
        reason: ", ".join(map(name, items)) for reason, items in _items_behind(ranker, query, item).items()
    }
    past = ranker.past
    lately = next((words for days, words in _LATELY.items() if past.span / 32 <= days * DAY), "lately")
    details = {
        "taken together": f"because you liked {behind['taken together']}",
        "taste": f"appeals to the same people as {behind['taste']}",
        "comes next": f"often chosen close after {behind['comes next']}",
        "passed over": "others were choosing it while you were active",
        "popularity": f"chosen by {past.counts[item]:,} of {len(past.pairs):,} users",
        "trend": f"rising {lately}" if high["trend"] else f"quieter than most {lately}",
        "item's age": "newer than most" if high["item's age"] else "older than most",
        "ratings": "rated better than most" if high["ratings"] else "rated worse than most",
        "audience": "reaches occasional users" if high["audience"] else "chosen mostly by heavy users",
    }
    found = [(n, details[n], float(c)) for n, c in zip(_NAMES, contributions, strict=True) if abs(c) > 1e-12]
    return sorted(found, key=lambda reason: -reason[2]) or [("popularity", details["popularity"], 0.0)]


def _items_behind(ranker: Ranker, query: Histories, item: int) -> dict[str, list[int]]:
    """For each personal reason, the three items of the history that add most to it."""
    tables = ranker.blend
    slots, slot = tables.slots[query.items], tables.slots[item]
    follows = (tables.followers[query.items] == item) * tables.follow_weights[query.items]
    links = {
        "taken together": tables.together[slots, slot],
        "taste": tables.factors[:, slot] @ tables.factors[:, slots],
        "comes next": follows.sum(1) * (0.2 + ranker.past.describe(query)[0]),
    }
    amounts = {reason: link * ranker.past.strengths(query) for reason, link in links.items()}
    return {
        reason: [int(query.items[at]) for at in np.argsort(-amount, kind="stable")[:3] if amount[at] > 0]
        for reason, amount in amounts.items()
    }


def shares(ranker: Ranker) -> pl.DataFrame:
    """How much each reason varies among a user's best 100 new items, as a share of all, over some users."""
    pairs, spreads = ranker.past.pairs, np.full(len(_NAMES), 1e-12)
    for row in range(0, len(pairs), 1 + len(pairs) // 200):
        query = pairs.between(row, row + 1)
        scores, context, signals_of = ranker.look_into(query)
        scores[query.items] = -np.inf
        best = np.argsort(-scores, kind="stable")[: min(100, len(scores) - len(query.items))]
        if len(best):
            spreads += (signals_of(best) * (context @ ranker.weights) @ _BY_REASON).std(0)
    table = pl.DataFrame({"signal": _NAMES, "share": spreads / spreads.sum()})
    return table.sort("share", descending=True, maintain_order=True)

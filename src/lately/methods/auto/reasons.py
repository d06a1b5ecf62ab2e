"""A score taken apart: what each signal added, in plain words."""

import numpy as np
import polars as pl

from lately.events.histories import DAY, Histories
from lately.kernels.top import best_first
from lately.methods.auto.ranker import Ranker
from lately.methods.auto.signals import PRIOR, REASONS
from lately.model.data import Data
from lately.model.queries import Queries
from lately.model.scorer import Reason
from lately.model.words import some_of
from lately.wording import counted

_NAMES = list(dict.fromkeys(REASONS.tolist()))
_BY_REASON = REASONS[:, None] == np.array(_NAMES)
_LATELY = {1: "today", 7: "this week", 31: "this month"}


def explain(data: Data, ranker: Ranker, query: Queries, item: int) -> list[Reason]:
    """The largest contribution comes first."""
    _, context, signals_of = ranker.look_into(query.pairs)
    signals = signals_of(np.array([item]))[0]
    contributions = (signals * (context @ ranker.weights)) @ _BY_REASON
    # The prior says which way a group of signals points; the learned weights say what that is worth here.
    high = dict(zip(_NAMES, (signals * PRIOR[:2].sum(0)) @ _BY_REASON > 0, strict=True))
    items = _items_behind(ranker, query.pairs, query.nameable(query.pairs.items), item)
    behind = {reason: some_of(data, some) or "your earlier choices" for reason, some in items.items()}
    lately = next((words for days, words in _LATELY.items() if data.stats.span / 32 <= days * DAY), "lately")
    details = {
        "taken together": f"Because you liked {behind['taken together']}.",
        "taste": f"Appeals to the same people as {behind['taste']}.",
        "comes next": f"Often chosen with or soon after {behind['comes next']}.",
        "passed over": "Others were choosing it around the time of your choices.",
        "popularity": f"Chosen by {data.audiences[item]:,} of {counted(data.n_users, 'user')}.",
        "trend": f"Rising {lately}." if high["trend"] else f"Quieter than most {lately}.",
        "item's age": "Newer than most." if high["item's age"] else "Older than most.",
        "ratings": "Rated better than most." if high["ratings"] else "Rated worse than most.",
        "audience": "Reaches occasional users." if high["audience"] else "Chosen mostly by heavy users.",
    }
    for name in ("trend", "item's age", "ratings", "audience"):
        if (helps := contributions[_NAMES.index(name)] > 0) != high[name]:
            details[name] += f" For users like this one, that counts {'for' if helps else 'against'} it."
    found = [
        Reason(name, details[name], float(contribution))
        for name, contribution in zip(_NAMES, contributions, strict=True)
        if abs(contribution) > 1e-12 or name == "popularity"
    ]
    return sorted(found, key=lambda reason: -(reason.contribution or 0))


def _items_behind(ranker: Ranker, query: Histories, nameable: np.ndarray, item: int) -> dict[str, np.ndarray]:
    """For each personal reason, the three liked items of the history that add most to it."""
    tables = ranker.blend
    slots, slot = tables.slots[query.items], tables.slots[item]
    follows = (tables.followers[query.items] == item) * tables.follow_weights[query.items]
    links = {
        "taken together": tables.together[slots, slot],
        "taste": tables.factors[:, slot] @ tables.factors[:, slots],
        "comes next": follows.sum(1) * (0.2 + ranker.past.describe(query)[0]),
    }
    strengths = ranker.past.strengths(query) * ranker.past.stats.likes(query) * nameable
    amounts = {reason: link * strengths for reason, link in links.items()}
    return {
        reason: query.items[best_first(amount)[: min(3, np.count_nonzero(amount > 0))]]
        for reason, amount in amounts.items()
    }


def shares(ranker: Ranker) -> pl.DataFrame:
    """How much each reason varies among a user's best 100 new items, as a share of all, over some users."""
    pairs, spreads = ranker.past.pairs, np.full(len(_NAMES), 1e-12)
    for row in range(0, len(pairs), 1 + len(pairs) // 200):
        query = pairs.between(row, row + 1)
        scores, context, signals_of = ranker.look_into(query)
        scores[query.items] = -np.inf
        best = best_first(scores)[: min(100, len(scores) - len(query.items))]
        if len(best):
            spreads += (signals_of(best) * (context @ ranker.weights) @ _BY_REASON).std(0)
    table = pl.DataFrame({"signal": _NAMES, "share": spreads / spreads.sum()})
    return table.sort("share", descending=True, maintain_order=True)

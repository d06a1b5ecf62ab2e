"""A score taken apart: what each signal added, in plain words."""

import numpy as np
import polars as pl

from lately.events.histories import DAY
from lately.kernels.top import best_first
from lately.methods.auto.batch import Batch
from lately.methods.auto.blend import Blend
from lately.methods.auto.signals.family import TracedFamily
from lately.model.data import Data
from lately.model.queries import Queries
from lately.model.scorer import Reason
from lately.model.words import date_in_words, with_dates
from lately.wording import counted

_NAMED = 3  # items of the history in one sentence
_NEGLIGIBLE = 1e-9
_TREND_PERIOD = 1 / 32  # in spans
_PERIODS = {1: "today", 7: "this week", 31: "this month"}  # by days
_HIGH_AND_LOW = {
    "trend": ("Rising {lately}.", "Quieter than most {lately}."),
    "item's age": ("Newer than most.", "Older than most."),
    "ratings": ("Rated better than most.", "Rated worse than most."),
    "audience": ("Reaches occasional users.", "Chosen mostly by heavy users."),
}
_SURVEYED_USERS = 200
_SURVEYED_ITEMS = 100  # a user's best


def explain(blend: Blend, query: Queries, item: int) -> list[Reason]:
    """The largest contribution comes first."""
    batch = Batch.of(blend.snapshot, query.pairs)
    evidence = blend.evidence(batch)
    candidates = np.array([[item]], np.int32)
    values = blend.values(evidence, candidates)[0, 0]
    parts = values * blend.weights_for(batch)[0].astype(np.float64)
    columns = _columns(blend)
    contributions = {reason: float(parts[own].sum()) for reason, own in columns.items()}

    # The score is summed in float32, and in another order. The largest part takes the last bits.
    scores = blend.scores(batch, evidence, candidates[0])
    [score] = scores.values[scores.items == item]
    largest = max(contributions, key=lambda reason: abs(contributions[reason]))
    contributions[largest] += float(score) - sum(contributions.values())

    found = []
    overlap = 0.0
    for reason, contribution in contributions.items():
        if abs(contribution) > _NEGLIGIBLE or reason == "popularity":
            is_high = bool(values[columns[reason][0]] > 0)
            detail = _detail(blend, query, batch, item, reason, contribution, is_high)
            if detail is None:
                overlap += contribution
            else:
                found.append(Reason(reason, detail, contribution))
    if overlap:
        found.append(
            Reason("overlap", "The reasons partly say the same, so together they count less.", overlap)
        )
    return sorted(found, key=lambda reason: -(reason.contribution or 0))


def _columns(blend: Blend) -> dict[str, list[int]]:
    """The signals of each reason."""
    columns: dict[str, list[int]] = {}
    for column, signal in enumerate(blend.signals.declared):
        columns.setdefault(signal.reason, []).append(column)
    return columns


def _detail(
    blend: Blend, query: Queries, batch: Batch, item: int, reason: str, contribution: float, is_high: bool
) -> str | None:
    """`is_high` says whether the reason's first signal is above its mean.

    None for a reason that speaks for the item and yet counts against it: signals overlap, so the best blend
    weighs some of them below 0.
    """
    data = blend.snapshot.data
    if reason == "popularity":
        return f"Chosen by {data.audiences[item]:,} of {counted(data.n_users, 'user')}."
    traced = [family for family in blend.signals.families if isinstance(family, TracedFamily)]
    families = [family for family in traced if family.reason == reason]
    if not families:
        high, low = _HIGH_AND_LOW.get(reason, ("Higher than for most.", "Lower than for most."))
        detail = (high if is_high else low).format(lately=_trend_period(data))
        if is_high == (contribution > 0):
            return detail
        return f"{detail} For users like you, that counts {'against' if is_high else 'for'} it."
    behind, is_linked = _items_behind(blend, query, batch, item, reason)
    if not is_linked:
        return "A change from what you have chosen." if contribution > 0 else "Unlike what you have chosen."
    return families[0].describe(data, item, behind) if contribution > 0 else None


def _trend_period(data: Data) -> str:
    if with_dates.get():
        return f"as of {date_in_words(data.stats.now)}"
    days = data.stats.span * _TREND_PERIOD / DAY
    return next((words for most_days, words in _PERIODS.items() if days <= most_days), "lately")


def _items_behind(
    blend: Blend, query: Queries, batch: Batch, item: int, reason: str
) -> tuple[np.ndarray, bool]:
    """The history's items that point most to the item for this reason, and whether all together do."""
    amounts = np.zeros(len(batch.latest.items))
    for family, source, _ in blend.contributors:
        if family.reason == reason and isinstance(family, TracedFamily):
            alone = batch.each_alone(family.depth)
            amounts[: len(alone)] += source(alone).links(item)
    is_linked = bool(amounts.sum() > 0)
    liked = batch.pairs.items[blend.snapshot.stats.likes(batch.pairs)]
    amounts *= query.nameable(batch.latest.items) & np.isin(batch.latest.items, liked)
    n_named = min(_NAMED, np.count_nonzero(amounts > 0))
    return batch.latest.items[best_first(amounts)[:n_named]], is_linked


def shares(blend: Blend) -> pl.DataFrame:
    """How much each reason varies among a user's best new items, as a share of all, over some users."""
    pairs = blend.snapshot.pairs
    batch = Batch.of(blend.snapshot, pairs.take(np.arange(0, len(pairs), 1 + len(pairs) // _SURVEYED_USERS)))
    evidence = blend.evidence(batch)
    candidates = blend.best(batch, evidence, blend.snapshot.counts > 0, _SURVEYED_ITEMS)
    is_candidate = candidates >= 0
    has_any = is_candidate.any(axis=1)
    parts = blend.values(evidence, np.maximum(candidates, 0)) * blend.weights_for(batch)[:, None]
    columns = _columns(blend)
    spreads = np.full(len(columns), 1e-12)  # so that the shares sum to 1 where nothing varies
    for at, own in enumerate(columns.values()):
        totals = parts[has_any][..., own].sum(axis=2)
        spreads[at] += totals.std(axis=1, where=is_candidate[has_any]).sum()
    table = pl.DataFrame({"signal": list(columns), "share": spreads / spreads.sum()})
    return table.sort("share", descending=True, maintain_order=True)

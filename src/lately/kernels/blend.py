"""`auto`'s scores: a history's signals for every item, and their weighted sum, in one call."""

from typing import NamedTuple

import numpy as np

from lately.kernels.jit import inlined, kernel
from lately.kernels.machine import unsigned
from lately.kernels.rows import first_at_least

TOGETHER, GENRE, TASTE, PASSED, NEXT, NEAR, NEAREST = range(7)
"""The personal signals. Only leading items have the first four."""
BROAD = 8  # the factors behind GENRE; TASTE takes them all
_LATEST = 48  # earlier events than these count as not recent at all
_ONE = np.float32(1)


class Blend(NamedTuple):
    """A leading item has a slot from 1. Slot 0 stands for all the others, and holds zeros."""

    slots: np.ndarray  # of each item
    leaders: np.ndarray  # the item in each slot, or -1
    base: np.ndarray  # contexts × items: the sum of the signals that are the same for everyone
    mix: np.ndarray  # contexts × personal signals: their weights
    together: np.ndarray  # slots × slots
    factors: np.ndarray  # factors × slots
    periods: np.ndarray  # periods × slots: each item's share of the period's events
    period_ends: np.ndarray
    followers: np.ndarray  # items × k, padded with -1
    follow_weights: np.ndarray


class Listed(NamedTuple):
    """The items that every query's row starts with, the leading ones among them. Those it reaches follow."""

    items: np.ndarray
    places: np.ndarray  # of each item among them, or -1
    base: np.ndarray  # their columns of `Blend.base`

    @classmethod
    def of(cls, flags: np.ndarray, base: np.ndarray) -> "Listed":
        places = np.where(flags, flags.cumsum(dtype=np.int32) - 1, -1)
        return cls(np.flatnonzero(flags).astype(np.int32), places, base.compress(flags, axis=1))


class Signals(NamedTuple):
    """Room for one query's personal signals. It holds the last query's when the kernel returns."""

    leading: np.ndarray  # 4 × slots
    reached: np.ndarray  # the items that follow any of the history's
    near: np.ndarray  # 3 × reached items


@kernel
def describe(
    indptr: np.ndarray, times: np.ndarray, now: int, span: float, recency: np.ndarray, contexts: np.ndarray
) -> None:
    """Each event's recency, halved for every ten later ones, and each history's 1, activity and absence."""
    latest = np.empty(_LATEST + 1, np.int64)
    for row in range(len(contexts)):
        kept = 0
        for at in range(indptr[row], indptr[row + 1]):
            place = kept
            while place > 0 and latest[place - 1] < times[at]:
                latest[place] = latest[place - 1]
                place -= 1
            latest[place] = times[at]
            kept += kept < _LATEST
        for at in range(indptr[row], indptr[row + 1]):
            recency[at] = times[at] >= latest[kept - 1]
            for place in range(kept if recency[at] else 0):
                if latest[place] <= times[at]:
                    recency[at] = 2.0 ** (-place / 10)
                    break
        away = (now - latest[0]) / span if kept and latest[0] < now else 0.0
        contexts[row, 0] = 1
        contexts[row, 1] = np.log(1.0 + indptr[row + 1] - indptr[row]) / 3
        contexts[row, 2] = np.log(1 + 500 * (away if away < 1 else 1.0)) / 3


@kernel
def score(
    blend: Blend,
    listed: Listed,
    indptr: np.ndarray,
    items: np.ndarray,
    times: np.ndarray,
    strengths: np.ndarray,
    recency: np.ndarray,
    contexts: np.ndarray,
    signals: Signals,
    out: tuple[np.ndarray, np.ndarray, np.ndarray],
) -> int:
    """Write a sparse row of scores for each query. Return how many items the last one reached."""
    new = np.empty(len(blend.leaders), np.float32)  # 1 where the history lacks the slot's item
    code = np.empty(len(blend.factors) + len(blend.periods), np.float32)
    sums, amounts = np.empty(len(new)), np.zeros((len(blend.slots), 2), np.float32)
    n_reached = 0
    for query in range(len(contexts)):
        start, stop, context = indptr[query], indptr[query + 1], contexts[query]
        own, strength = items[start:stop], strengths[start:stop]
        scored, scores, size = out[1][out[0][query] :], out[2][out[0][query] :], len(listed.items)
        for place in range(size):
            scored[place] = listed.items[place]
        for place in range(size):
            scores[place] = _in_context(listed.base, place, context)

        _lead(blend, own, times[start:stop], strength, code, new, signals.leading)
        _weigh_leading(blend, context, new, signals.leading, sums)
        for slot in range(len(new)):
            if blend.leaders[slot] >= 0:
                scores[listed.places[blend.leaders[slot]]] += sums[slot]

        n_reached = _follow(blend, own, strength, recency[start:stop], amounts, signals.reached)
        reached, near = signals.reached[:n_reached], signals.near
        _scale_near(amounts, reached, own, near)
        for_next, for_near = _in_context(blend.mix, NEXT, context), _in_context(blend.mix, NEAR, context)
        for_nearest = _in_context(blend.mix, NEAREST, context)
        for at in range(n_reached):
            place = listed.places[reached[at]]
            if place < 0:
                place, size = size, size + 1
                scored[place], scores[place] = reached[at], _in_context(blend.base, reached[at], context)
            scores[place] += for_next * near[0, at] + for_near * near[1, at] + for_nearest * near[2, at]
        out[0][query + 1] = out[0][query] + size
    return n_reached


@inlined
def _lead(
    blend: Blend,
    items: np.ndarray,
    times: np.ndarray,
    strengths: np.ndarray,
    code: np.ndarray,
    new: np.ndarray,
    leading: np.ndarray,
) -> None:
    rank = len(blend.factors)
    for at in range(len(code)):
        code[at] = 0
    for signal in range(len(leading)):
        for slot in range(len(new)):
            leading[signal, slot] = 0
    for slot in range(len(new)):
        new[slot] = blend.leaders[slot] >= 0
    for at in range(len(items)):
        slot, period = blend.slots[items[at]], 0
        for end in blend.period_ends:
            period += times[at] > end
        code[rank + period] += 1
        new[slot] = 0
        if slot:
            _add(leading[TOGETHER], blend.together[slot], strengths[at])
            for factor in range(rank):
                code[factor] += strengths[at] * blend.factors[factor, slot]
    for factor in range(rank):
        if factor < BROAD:
            _add(leading[GENRE], blend.factors[factor], code[factor])
        _add(leading[TASTE], blend.factors[factor], code[factor])
    for period in range(len(blend.periods)):
        _add(leading[PASSED], blend.periods[period], code[rank + period])


@inlined
def _weigh_leading(
    blend: Blend, context: np.ndarray, new: np.ndarray, leading: np.ndarray, sums: np.ndarray
) -> None:
    for slot in range(len(sums)):
        sums[slot] = 0
    for signal in range(len(leading)):
        values, peak, weight = leading[signal], np.float32(0), _in_context(blend.mix, signal, context)
        for slot in range(len(new)):
            if values[slot] > peak and new[slot]:
                peak = values[slot]
        for slot in range(len(new)):
            values[slot] = _bend(_share(values[slot], peak))
            sums[slot] += weight * values[slot]


@inlined
def _follow(
    blend: Blend,
    items: np.ndarray,
    strengths: np.ndarray,
    recency: np.ndarray,
    amounts: np.ndarray,
    reached: np.ndarray,
) -> int:
    """Add up each follower's two `amounts`: by the recency of the item that it follows, and plain."""
    n_reached = 0
    for at in range(len(items)):
        followers, weights = blend.followers[items[at]], blend.follow_weights[items[at]]
        strength, recent = strengths[at], recency[at]
        for place in range(len(followers) if strength > 0 else 0):
            item, amount = np.uint32(followers[place]), strength * weights[place]
            if followers[place] >= 0 and amount > 0:
                reached[unsigned(n_reached)] = item
                n_reached += amounts[item, 1] == 0
                amounts[item, 0] += amount * recent
                amounts[item, 1] += amount
    return n_reached


@inlined
def _scale_near(amounts: np.ndarray, reached: np.ndarray, own: np.ndarray, near: np.ndarray) -> None:
    """Turn `amounts` into signals, and leave them all 0 again."""
    latest, plain, nearest = near[0], near[1], near[2]
    for at in range(len(reached)):
        latest[at], plain[at] = amounts[reached[at], 0], amounts[reached[at], 1]
        amounts[reached[at], 0] = amounts[reached[at], 1] = 0
    latest_peak, plain_peak = _peak(latest, reached, own), _peak(plain, reached, own)
    for at in range(len(reached)):
        share = _share(plain[at], plain_peak)
        latest[at], plain[at], nearest[at] = _bend(_share(latest[at], latest_peak)), _bend(share), 2 * share


@inlined
def _add(total: np.ndarray, row: np.ndarray, weight: np.float32) -> None:
    if weight != 0:
        for at in range(len(total)):
            total[at] += weight * row[at]


@inlined
def _peak(values: np.ndarray, reached: np.ndarray, own: np.ndarray) -> np.float32:
    """The highest value of a reached item that is not among `own`, which is sorted."""
    peak = np.float32(0)
    for place, item in enumerate(reached):
        if values[place] > peak:
            at = first_at_least(own, 0, len(own), item)
            if at == len(own) or own[at] != item:
                peak = values[place]
    return peak


@inlined
def _in_context(weights: np.ndarray, at: int, context: np.ndarray) -> float:
    return float(weights[0, at] + weights[1, at] * context[1] + weights[2, at] * context[2])


@inlined
def _share(value: np.float32, peak: np.float32) -> np.float32:
    """Of the best new item's value, from 0 to 1. So a signal means the same for short and long histories."""
    share = value / (peak + np.float32(1e-9))
    return (share if share < _ONE else _ONE) if share > 0 else np.float32(0)


@inlined
def _bend(share: np.float32) -> np.float32:
    """Three roots bend it much as a logarithm would, and run as vector code."""
    return np.float32(3) * np.float32(np.sqrt(np.sqrt(np.sqrt(_ONE + np.float32(100) * share))) - _ONE)

"""How strongly two users are related, from four sums over the items that they share.

With `a` one user's value on an item and `b` the other's, the sums are n = Σ 1, ab = Σ a·b, aa = Σ a²
and bb = Σ b². Each formula is `top / √bottom`, so the search can rule out a candidate by comparing
squares, with no root or division.
"""

import math
from typing import Any

from lately.kernels.jit import inlined
from lately.kernels.machine import distance, fma, like, times, where_above

COSINE, JACCARD, MSD, JMSD, PRE, TRUST_PRE, MULTI_LEVEL, OVERLAP, TIMED_OVERLAP, TIMED_UNION = range(10)
"""For the two TIMED formulas, values are times and aa = bb = Σ item weight / (1 + alpha · |a - b|)."""

NO_RELATION = 1e-6
_HUGE, _TINY = 2.0**300, 2.0**-600

Sums = tuple[Any, Any, Any, Any]
"""Four numbers, or four vectors with a lane for each candidate."""


@inlined
def no_sums(formula: int) -> Sums:
    return 0.0, 0.0, 0.0, 1.0 if formula >= TIMED_OVERLAP else 0.0


@inlined
def step(
    formula: int, sums: Sums, a: float, b: Any, item_weight: float, alpha: float
) -> tuple[Sums, Sums, Sums]:
    """`x`, `y` and `z` such that x · y + z are the sums with one more shared item."""
    one, zero, mine = like(b, 1.0), like(b, -0.0), like(b, a)
    if formula < TIMED_OVERLAP:
        return (one, mine, mine, b), (one, b, mine, b), sums
    # Division is slow, so the sum is kept as the fraction aa / bb, and `totals` divides once.
    apart = fma(alpha, distance(a, b), 1.0)
    return sums, (one, one, apart, apart), (one, zero, times(item_weight, sums[3]), zero)


@inlined
def out_of_range(formula: int, sums: Sums) -> bool:
    return formula >= TIMED_OVERLAP and sums[3] > _HUGE


@inlined
def keep_in_range(formula: int, sums: Sums) -> Sums:
    """Reduce the fraction by a power of two, which changes no digit. Due at least every eighth item."""
    n, ab, aa, bb = sums
    if formula < TIMED_OVERLAP:
        return sums
    return n, ab, where_above(bb, _HUGE, times(aa, _TINY), aa), where_above(bb, _HUGE, times(bb, _TINY), bb)


@inlined
def totals(formula: int, sums: Sums) -> Sums:
    n, ab, aa, bb = sums
    return sums if formula < TIMED_OVERLAP else (n, ab, aa / bb, aa / bb)


@inlined
def ratio(
    formula: int, n: float, ab: float, aa: float, bb: float, mine: float, theirs: float, ceiling: bool
) -> tuple[float, float]:
    """`top` and `bottom` for users with `mine` and `theirs` items. With `ceiling`, `top` may be too high."""
    union = mine + theirs - n
    if formula == COSINE:
        return ab, aa * bb
    if formula == JACCARD:
        return n, union * union
    if formula == MSD:
        return n - (aa + bb - 2 * ab), n * n
    if formula == JMSD:
        return n - (aa + bb - 2 * ab), union * union
    if formula == PRE:
        # exp does not vectorize. On [0, 1], exp(x - 1) lies under its chord.
        closeness = 0.368 * theirs + 0.633 * n if ceiling else theirs * math.exp(n / theirs - 1)
        return n * closeness * ab, (mine * theirs) ** 2 * aa * bb
    if formula == TRUST_PRE:
        return n * ab, mine * mine * aa * bb
    if formula == MULTI_LEVEL:
        bonus = 0.5 if ceiling else 0.125 * (1 + (n >= 10) + (n >= 20) + (n >= 50))
        return ab + bonus * math.sqrt(aa * bb), aa * bb
    if formula == TIMED_UNION:
        return bb, union * union
    return bb, mine * theirs


@inlined
def relation(formula: int, n: float, ab: float, aa: float, bb: float, mine: float, theirs: float) -> float:
    """The formula's value, or 0 where the two are not related."""
    top, bottom = ratio(formula, n, ab, aa, bb, mine, theirs, False)
    if bottom <= 0 or top <= 0:
        return 0.0
    value = top / math.sqrt(bottom)
    if formula == PRE:
        related = ab / math.sqrt(aa * bb) > NO_RELATION and n < theirs
    elif formula == TRUST_PRE:
        related = ab / math.sqrt(aa * bb) > NO_RELATION
    elif formula == MULTI_LEVEL:
        related = ab / math.sqrt(aa * bb) >= 0.33 and n >= 5
    else:
        related = value > NO_RELATION
    return value if related else 0.0

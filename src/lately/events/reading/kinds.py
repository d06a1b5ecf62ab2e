"""What each event is: its type and weight, a purchase, a return or a cancelled order."""

import math
import re
from collections.abc import Mapping

import polars as pl

from lately.errors import InputError
from lately.events.reading.names import plain
from lately.events.reading.raw import by_value, counted, quoted
from lately.events.reading.values import cleaned

_PURCHASE = "purchased?|transaction|buy|bought|order(ed|completed|placed)?|sale|sold|checkoutcompleted"
_RETURN = "(order|item|product)?(return(ed)?|refund(ed)?|cancel(l?ed|l?ation)?)"
_CANCELLED = "cancell?ed|refunded|void(ed)?|failed"
USUAL_WEIGHTS = {
    "(page|product|item|detail)?(view(ed)?|click(ed)?)(item|product)?|pv|selectitem|play|listen|watch|read": 1.0,
    "(product)?add(ed)?(to)?(cart|basket|wishlist)?|cart|basket|wishlist|fav(ou?rite)?|like|begincheckout": 3.0,
    _PURCHASE: 5.0,
}


def known_share(column: pl.Series) -> float:
    """How much of a column is usual types of event."""
    names = cleaned(column).head(100).drop_nulls()
    return sum(bool(re.fullmatch("|".join([*USUAL_WEIGHTS, _RETURN]), plain(n))) for n in names) / max(
        len(names), 1
    )


def drop_cancelled(rows: pl.DataFrame) -> pl.Series:
    """Which rows belong to a cancelled order. Some exports give the status on an order's first line only."""
    shop = "quantity" in rows.columns  # a library's returned book was still read
    words = f"(?i)^({_CANCELLED}{'|returned' if shop else ''})$"
    cancelled = by_value(rows["status"], lambda status: cleaned(status).str.contains(words))
    if "order" in rows.columns:
        by_order = pl.when(pl.col("order").is_not_null()).then(pl.col("status").forward_fill().over("order"))
        cancelled = cancelled.fill_null(rows.select("order", status=cancelled).select(by_order).to_series())
    return (cancelled & (rows["quantity"].fill_null(1) > 0) if shop else cancelled).fill_null(False)


def weigh(
    rows: pl.DataFrame, given: Mapping[str, float] | None, notes: list[str], losses: list[str]
) -> tuple[pl.DataFrame, dict[str, float]]:
    """Turn `event` into `weight` and `quantity`, and leave out the types that have no weight."""
    kinds = by_value(
        rows["event"], lambda text: text.str.strip_chars().str.to_lowercase().str.replace(r"\.0$", "")
    ).fill_null("")
    counts = dict(sorted(kinds.value_counts().rows(), key=lambda pair: (-pair[1], pair[0])))
    asked = {plain(str(kind)): weight for kind, weight in (given or {}).items()}
    if not all(
        isinstance(weight, int | float) and math.isfinite(weight) and weight >= 0 for weight in asked.values()
    ):
        raise InputError("An event weight is a number from 0 up, as in --event-weight purchase=5.")
    returns = [kind for kind in counts if re.fullmatch(_RETURN, plain(kind)) and plain(kind) not in asked]
    if asked:
        weights = {kind: float(asked[plain(kind)]) for kind in counts if plain(kind) in asked}
    else:
        weights = {
            k: w for k in counts for names, w in USUAL_WEIGHTS.items() if re.fullmatch(names, plain(k))
        }
        if len(others := [kind for kind in counts if kind not in returns]) == 1:
            weights = weights or {others[0]: 1.0}
    unweighted = [kind for kind in counts if kind not in weights and kind not in returns]
    left_out = sum(counts[kind] for kind in unweighted)
    if unweighted:
        listed = ", ".join(f"{quoted([kind])} ({counts[kind]:,})" for kind in unweighted[:12])
        fix = "Give each a weight with --event-weight TYPE=WEIGHT"
        if left_out == len(rows) or (not asked and left_out * 2 > len(rows)):
            raise InputError(
                f"These types of event have no weight: {listed}. {fix}, or count all alike with --event-column none."
            )
        losses.append(f"Left out {counted(left_out, 'event')} of a type with no weight: {listed}. {fix}.")
    if weights:
        listed = ", ".join(f"{quoted([kind])[1:-1]}={weight:g}" for kind, weight in weights.items())
        notes.append(f"Weights: {listed}{'' if asked else ' (change them with --event-weight)'}.")
    if zero := sum(counts[kind] for kind, weight in weights.items() if not weight):
        notes.append(f"Left out {counted(zero, 'event')} of weight 0.")

    # A return undoes purchases, not views. Under other names, the weightiest type is the purchase.
    purchases = [kind for kind in weights if re.fullmatch(_PURCHASE, plain(kind))]
    if returns and not purchases:
        purchases = [
            k for k, w in weights.items() if w == max(weights.values()) and not known_share(pl.Series([k]))
        ]
    signs = dict.fromkeys(purchases, 1.0) | dict.fromkeys(returns, -1.0)
    kept = {kind: weight for kind, weight in weights.items() if weight} | dict.fromkeys(returns, 1.0)
    weight, sign = (
        by_value(
            kinds, lambda text, table=table: pl.Series([table.get(kind) for kind in text], dtype=pl.Float64)
        )  # type: ignore[misc]
        for table in (kept, signs)
    )
    amount = pl.col("quantity").fill_null(1.0) if "quantity" in rows.columns else pl.lit(1.0)
    quantity = pl.when((amount < 0) | (sign < 0)).then(-amount.abs()).otherwise(amount * sign)
    rows = rows.with_columns(weight=weight, quantity=quantity).filter(weight.is_not_null())
    return rows, {str(kind): float(weight) for kind, weight in (given or weights).items()}

"""A comparison in one sentence."""

import polars as pl

from lately.wording import counted

FEWEST_USERS = 20
"""With fewer, a few lucky lists decide, and an interval cannot be trusted."""
_SAME = 0.02  # a gap that is surely under this share of the best is of no account


def verdict(table: pl.DataFrame, n: int) -> str:
    users = table["users"][0]
    if users < FEWEST_USERS:
        tested = counted(users, "known user")
        return (
            f"There are too few users to tell: {tested} liked something after a cut, "
            f"and it takes {FEWEST_USERS}."
        )
    best, *rest = table.sort("ndcg", descending=True, maintain_order=True).iter_rows(named=True)
    # A method further down may still be within chance of the best, where its results vary more.
    second = next((row for row in rest if row["gap_high"] >= 0), rest[0])
    if best["ndcg"] == 0:
        return f"No method listed anything that these {users:,} users went on to like."
    names, score = f"{best['method']} and {second['method']}", f"NDCG@{n} {best['ndcg']:.4f}"
    low, high = -second["gap_high"], -second["gap_low"]
    if low > 0:
        lead = f"{best['ndcg'] / second['ndcg'] - 1:.1%} above" if second["ndcg"] else "ahead of"
        return (
            f"{best['method']} is best: {score}, {lead} {second['method']} "
            f"(a lead of {low:.4f} to {high:.4f} at 95%, over {users:,} users)."
        )
    if high <= _SAME * best["ndcg"]:
        return f"{names} are best, and as good as each other: {score}, over {users:,} users."
    return (
        f"There are too few users to tell {names} apart: {score} against {second['ndcg']:.4f} "
        f"(a lead of {low:.4f} to {high:.4f} at 95%, over {users:,} users)."
    )

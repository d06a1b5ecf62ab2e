"""Measure product pages and buy-again lists on the Online Retail data, with default settings.

    python benchmarks/shop.py online_retail.csv.gz

The data is by Chen, Sain and Guo (2012), from the UCI Machine Learning Repository.
"""

import sys
from datetime import datetime, timedelta

import polars as pl

import lately


def stale_pages(events: lately.Events) -> tuple[int, int]:
    """Of the pages of items sold in the last 30 days: those that show one unsold for 90, and all."""
    sales = events.to_frame().group_by("item").agg(pl.col("time").max())
    idle = sales.select("item", days=(pl.col("time").max() - pl.col("time")).dt.total_seconds() / 86_400)
    live, stale = (
        idle.filter(rule)["item"].to_list() for rule in (pl.col("days") <= 30, pl.col("days") > 90)
    )
    pages = lately.Popular().fit(events).similar()  # pages are the same for every method
    pages = pages.filter(pl.col("item").is_in(live))
    return pages.filter(pl.col("similar").is_in(stale))["item"].n_unique(), pages["item"].n_unique()


def bought_again(events: lately.Events, days_back: int = 30) -> tuple[float, float, int]:
    """Hits a list in the 30 days after a cut: of `again`, and of decayed order counts; and the customers."""
    sales = events.to_frame()
    cut: datetime = sales["time"].max() - timedelta(days=days_back)
    model = lately.Popular().fit(events, now=cut)
    bought = sales.filter(pl.col("time").is_between(cut, cut + timedelta(days=30), "right"))
    customers = sorted(set(bought["user"]) & set(model.users))
    orders = model.events.to_frame().unique(["user", "item", "time"])
    spans = (cut - pl.col("time")) / (cut - orders["time"].min())
    counts = orders.with_columns(count=0.5 ** (4 * spans)).group_by("user", "item").agg(pl.sum("count"))
    plain = counts.sort(pl.col("count").round(9), "item", descending=[True, False]).group_by("user").head(10)
    learned, counted = (
        len(lists.join(bought, on=["user", "item"], how="semi")) / len(customers)
        for lists in (model.recommend(customers, again=True), plain)
    )
    return learned, counted, len(customers)


if __name__ == "__main__":
    events = lately.read(sys.argv[1])
    stale, pages = stale_pages(events)
    print(f"Live pages that show an item unsold for 90 days: {stale} of {pages:,} ({stale / pages:.2%})")
    for days in (30, 90, 150):
        learned, counted, customers = bought_again(events, days)
        print(
            f"Cut {days} days before the end: {learned:.2f} of 10 bought again by {customers:,} customers "
            f"(decayed order counts: {counted:.2f})"
        )

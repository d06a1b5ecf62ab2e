"""Measure product pages, buy-again lists and audiences on the Online Retail data, with default settings.

    python benchmarks/shop.py online_retail.csv.gz

The data is by Chen, Sain and Guo (2012), from the UCI Machine Learning Repository.
"""

import sys
from datetime import datetime, timedelta

import polars as pl

import lately


def stale_pages(events: lately.Events) -> tuple[int, int]:
    """Of the pages of items sold in the last 30 days: those that show one unsold for 90, and all."""
    orders = [each.to_frame().select("item", "time") for each in (events, events.guests) if each is not None]
    sales = pl.concat(orders).group_by("item").agg(pl.col("time").max())
    idle = sales.select("item", days=(pl.col("time").max() - pl.col("time")).dt.total_seconds() / 86_400)
    live = idle.filter(pl.col("days") <= 30)["item"].to_list()
    stale = idle.filter(pl.col("days") > 90)["item"].to_list()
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


def audience_found(events: lately.Events, days_back: int = 60, items: int = 300) -> tuple[int, int, int]:
    """Of some items' first-time buyers after a cut: those among 100 by `audience`, among the 100 most
    active customers who lack the item, and all."""
    sales = events.to_frame()
    cut: datetime = sales["time"].max() - timedelta(days=days_back)
    model = lately.Popular().fit(events, now=cut)
    had = model.events.to_frame()
    activity = had.group_by("user").len().sort("len", "user", descending=True)
    later = sales.join(had, on="user", how="semi").join(had, on="item", how="semi")
    buyers = later.join(had, on=["user", "item"], how="anti").group_by("item").agg(pl.col("user").unique())
    counts = []
    for item, users in buyers.sort("item").sample(items, seed=0).rows():
        active = activity.join(had.filter(item=item), on="user", how="anti", maintain_order="left").head(100)
        found = [chosen["user"].is_in(users).sum() for chosen in (model.audience(item, 100), active)]
        counts.append([*found, len(users)])
    by_audience, by_activity, total = map(sum, zip(*counts, strict=True))
    return by_audience, by_activity, total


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
    by_audience, by_activity, total = audience_found(events)
    print(f"Of {total:,} new buyers, audiences hold {by_audience:,}, and the most active {by_activity:,}")

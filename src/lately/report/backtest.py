"""The page of a backtest."""

import os
from collections.abc import Sequence
from functools import partial
from itertools import pairwise

import polars as pl

from lately.evaluate.comparison import Comparison
from lately.evaluate.examples import Example
from lately.evaluate.replay import staleness
from lately.report import charts
from lately.report.page import callout, facts, note, panel, section, side_by_side, table, write_page
from lately.wording import counted

_WIDE, _HALF = 10.2, 5.0
_ACTIVITY = (1, 5, 20, 50, 100, 300)
_FEWEST_IN_BAND = 10


def write_backtest(
    comparison: Comparison, path: str | os.PathLike[str], replayed: pl.DataFrame | None = None
) -> None:
    """Write one offline page from what `compare`, and perhaps `replay`, gave."""
    events, results = comparison.events, comparison.table
    counts = {"Events": len(events), "Users": len(events.users), "Items": len(events.items)}
    counts |= {"Folds": comparison.runs["fold"].n_unique(), "Known users tested": results["users"][0]}
    tested = results["users"][0] > 0
    write_page(
        path,
        "Backtest of buy-again lists" if comparison.again else "Backtest",
        callout(comparison.verdict),
        *comparison.notes,
        facts({name: f"{count:,}" for name, count in counts.items()}),
        *([_methods(comparison), _over_time(comparison), _by_activity(comparison)] if tested else []),
        "" if comparison.again else _fallbacks(comparison),
        "" if replayed is None else _replay(replayed, comparison.n),
        "" if comparison.learned is None else _learned(comparison.learned),
        _examples(comparison.examples) if comparison.examples else "",
    )


def comparison_chart(comparison: Comparison, title: str = "", width: float = _WIDE) -> charts.Chart:
    """Each method's NDCG, best first, with the interval of its gap to the best."""
    results = _best_first(comparison)
    ends = results.select(pl.col("gap_low", "gap_high") + pl.max("ndcg")).fill_null(float("nan"))
    return charts.bars(
        results["method"].to_list(),
        results["ndcg"],
        intervals=ends.rows(),
        marked=0,
        x_label=f"NDCG@{comparison.n} (whiskers: paired 95% interval against the best)",
        title=title,
        width=width,
    )


def _methods(comparison: Comparison) -> str:
    shown = _best_first(comparison).select(pl.nth(range(10)), "gap_low", "gap_high")
    return section(
        "The methods side by side",
        f"Each method learned from the events up to a cut, and listed {counted(comparison.n, 'item')} for "
        "each user. A hit is an item that the user liked before the next cut. NDCG is 1 where the hits are "
        "as many and as high in the list as they could be.",
        comparison_chart(comparison),
        _table(shown, marked=[0]),
        note(
            "The gap is a method's NDCG less the best one's, user by user. Where its interval holds 0, so "
            "that the whisker reaches the end of the best bar, the gap may be chance."
        ),
    )


def _over_time(comparison: Comparison) -> str:
    folds = comparison.folds
    first = folds.unique("fold", keep="first", maintain_order=True)
    timed = not first["cut"].has_nulls()
    by_day = first["cut"].dt.date().n_unique() == len(first)
    cuts = (
        first["cut"].dt.strftime("%Y-%m-%d" if by_day else "%Y-%m-%d %H:%M:%S%.f") if timed else first["fold"]
    )
    chart = charts.lines(
        cuts.to_list(),
        _by_method(folds, "ndcg"),
        x_label="cut (UTC)" if timed else "fold",
        y_label=f"NDCG@{comparison.n}",
        width=_WIDE,
        from_zero=True,
    )
    sizes = {
        "events to learn from": "train_events",
        "events tested": "test_events",
        "known users tested": "users",
    }
    sized = first.select(cuts.cast(pl.String), **sizes)
    return section("Accuracy over time" if timed else "Accuracy by fold", chart, table(sized))


def _by_activity(comparison: Comparison) -> str:
    labels = [*(f"{low} to {high - 1}" for low, high in pairwise(_ACTIVITY)), f"{_ACTIVITY[-1]} or more"]
    band = pl.sum_horizontal(pl.col("history") >= low for low in _ACTIVITY[1:])
    bands = comparison.known.group_by("method", band=band).agg(pl.mean("ndcg"), users=pl.n_unique("user"))
    bands = bands.filter(pl.col("users") >= pl.max("users").clip(upper_bound=_FEWEST_IN_BAND))
    bands = bands.sort(pl.col("method").cast(pl.Enum(comparison.table["method"])), "band")
    sizes = bands.select("band", "users").unique(maintain_order=True).rows()
    chart = charts.lines(
        [f"{labels[at]}\n{counted(users, 'user')}" for at, users in sizes],
        _by_method(bands, "ndcg"),
        x_label="events in the user's history at the cut",
        y_label=f"NDCG@{comparison.n}",
        width=_WIDE,
        from_zero=True,
    )
    return section("By how active a user is", chart, note("A group too small to show anything is left out."))


def _fallbacks(comparison: Comparison) -> str:
    def share(name: str) -> pl.Expr:
        return (100 * pl.col(name)).round(1).cast(pl.Decimal(4, 1))

    columns = {
        "new users": pl.col("new_users"),
        "their ndcg": pl.col("new_user_ndcg"),
        "% of places filled by trending": share("filled"),
        "% of ratings that are only a mean": share("fallbacks"),
    }
    return section(
        "New users and fallbacks",
        "Users with no event before a cut are left out of the other figures, since a method knows nothing "
        "about them. The shares say how often a method had no answer of its own for a known user.",
        _table(_best_first(comparison).select("method", **columns)),
    )


def _replay(replayed: pl.DataFrame, n: int) -> str:
    if replayed.is_empty():
        return ""
    first = replayed.partition_by("method")[0]
    ages = [float(f"{age:.3g}") for age in first["age_days"]]
    draw = partial(charts.lines, ages, x_label="days since the cut", y_label=f"NDCG@{n}", width=_HALF)
    both = {"updated at each step": first["ndcg_updated"], "frozen at the cut": first["ndcg_frozen"]}
    drawn = side_by_side(
        draw(both, title=first["method"][0], from_zero=True),
        draw(_by_method(replayed, "gain"), title="What updating gains"),
    )
    return section("How quickly a model goes stale", staleness(replayed), drawn, _table(first))


def _learned(shares: pl.DataFrame) -> str:
    shares = shares.sort("share", descending=True, maintain_order=True)
    chart = charts.bars(
        shares["signal"].to_list(),
        shares["share"],
        x_label="share of the ranking",
        width=_WIDE,
        form="{:.0%}",
    )
    return section("What auto learned", "How much each signal moves its lists, on the last fold.", chart)


def _examples(examples: list[Example]) -> str:
    pairs = []
    for example in examples:
        history = example.history.with_columns(
            pl.col(pl.Datetime).dt.date(), pl.col(pl.Float64).cast(pl.String).str.strip_suffix(".0")
        )
        liked = pl.when("hit").then(pl.lit("yes")).otherwise(pl.lit("")).alias("liked next")
        listed = table(example.listed.select("rank", "item", liked), marked=example.listed["hit"].arg_true())
        heading = f"User {example.user}: {len(history)} of {counted(example.n_events, 'event')}"
        pairs.append(
            side_by_side(panel(heading, table(history)), panel(f"Listed by {example.method}", listed))
        )
    text = "Their latest events before the last cut, beside their lists. They were chosen by activity alone."
    return section("A few users", text, *pairs)


def _best_first(comparison: Comparison) -> pl.DataFrame:
    return comparison.table.sort("ndcg", descending=True, maintain_order=True)


def _by_method(rows: pl.DataFrame, name: str) -> dict[str, pl.Series]:
    return {part["method"][0]: part[name] for part in rows.partition_by("method")}


def _table(frame: pl.DataFrame, marked: Sequence[int] = ()) -> str:
    columns = [column.alias(column.name.replace("_", " ")) for column in frame if column.count()]
    return table(pl.DataFrame(columns), marked=marked)

"""What a backtest found, summed up by fold and by method."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import polars as pl

from lately.evaluate import metrics
from lately.evaluate.examples import Example
from lately.evaluate.judge import over_folds
from lately.evaluate.verdict import verdict
from lately.events.table import Events

MANY_REPEATS = 0.2
_LIST_METRICS = list(metrics.ListScores._fields)


@dataclass(frozen=True, eq=False)
class Comparison:
    """All that a backtest found."""

    events: Events
    n: int
    again: bool
    runs: pl.DataFrame
    """A row for each method and fold."""
    users: pl.DataFrame
    """A row for each method, fold and tested user, whose `history` is 0 if they are new."""
    learned: pl.DataFrame | None
    """The `share` of each `signal` in `auto`'s ranking, on the last fold."""
    examples: list[Example]

    @cached_property
    def known(self) -> pl.DataFrame:
        return self.users.filter(pl.col("history") > 0)

    @cached_property
    def folds(self) -> pl.DataFrame:
        """`runs` with the means over each one's known users."""
        means = self.known.group_by("method", "fold").agg(
            pl.col(_LIST_METRICS).mean(), users=pl.len(), filled=pl.sum("filled") / pl.sum("listed")
        )
        folds = self.runs.join(means, ["method", "fold"], "left", maintain_order="left").fill_nan(None)
        return folds.with_columns(pl.when(pl.col("users") > 0).then("coverage"), pl.col("users").fill_null(0))

    @cached_property
    def table(self) -> pl.DataFrame:
        """A row a method, in the order given."""
        means = self.folds.group_by("method", maintain_order=True).agg(
            pl.col(*_LIST_METRICS, "coverage", "mae", "rmse", "filled", "fallbacks").mean(),
            pl.median("fit_seconds"),  # the first fold's may include compiling
        )
        best = means["method"][means["ndcg"].arg_max() or 0]
        more = pl.DataFrame([self._more(row, best) for row in means.iter_rows(named=True)])
        first = ["method", "ndcg", "precision", "recall", "f1", "hit_rate", "coverage", "mae", "rmse"]
        table = means.hstack(more).select(*first, "fit_seconds", *more.columns[1:], "filled", "fallbacks")
        floats = pl.col(pl.Float64)
        return table.with_columns(pl.when(floats.is_finite()).then(floats))

    @cached_property
    def verdict(self) -> str:
        return verdict(self.table, self.n)

    @cached_property
    def notes(self) -> list[str]:
        """What the reader should know about how these events were tested."""
        notes = []
        if self.runs["cut"].has_nulls():
            notes.append(
                "These events have no order in time, so the folds are random. That flatters every method."
            )
        repeats = 1 - (len(self.events.log.pair_pointers()) - 1) / len(self.events)
        if repeats >= MANY_REPEATS and not self.again and not notes:
            notes.append(
                f"{repeats:.0%} of the events repeat an item that the user has had, and only first ones "
                "count here. To measure buy-again lists, use backtest --again."
            )
        return notes

    def _more(self, means: dict[str, Any], best: str) -> dict[str, float]:
        mine, leader = (self.known.filter(method=name) for name in (means["method"], best))
        gap = over_folds(mine, mine["ndcg"] - leader["ndcg"])
        new = self.users.filter(method=means["method"], history=0)
        return {
            "f1": metrics.f1(means["precision"], means["recall"]) if len(mine) else float("nan"),
            **dict(zip(["gap", "gap_low", "gap_high"], gap, strict=True)),
            "users": mine["user"].n_unique(),
            "new_users": len(new),
            "new_user_ndcg": over_folds(new, new["ndcg"]).mean,
        }

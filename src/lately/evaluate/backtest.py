"""Several methods side by side on rolling folds."""

import logging
import time
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Unpack

import polars as pl

from lately import progress
from lately.errors import InputError
from lately.evaluate import metrics
from lately.evaluate.entrants import Contenders, entrants
from lately.evaluate.examples import Example, examples
from lately.evaluate.judge import Judge, over_folds
from lately.evaluate.verdict import verdict
from lately.events.reading import Source
from lately.events.table import Events, moment
from lately.model.method import FitOptions
from lately.model.model import Model

log = logging.getLogger("lately")

MANY_REPEATS = 0.2
_LIST_METRICS = list(metrics.ListScores._fields)
_FOLD: dict[str, Any] = {
    "method": pl.String,
    "fold": pl.Int64,
    "cut": pl.Datetime("us", "UTC"),
    "train_events": pl.Int64,
    "test_events": pl.Int64,
    **dict.fromkeys(["coverage", "mae", "rmse", "fallbacks", "fit_seconds"], pl.Float64),
}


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


def backtest(
    source: Source,
    methods: Contenders = None,
    *,
    n: int = 10,
    again: bool = False,
    **options: Unpack[FitOptions],
) -> pl.DataFrame:
    """Compare methods, by default `auto`, with `trending` and `popular` on rolling folds by time.

    A row a method: `method, ndcg, precision, recall, f1, hit_rate, coverage, mae, rmse, fit_seconds`, then
    its `gap` in NDCG to the best with a paired 95% interval, new users' results, and shares of fallbacks.
    `again` measures buy-again lists instead. The other options are those of `fit`.
    """
    comparison = compare(source, methods, n=n, again=again, **options)
    for line in [*comparison.notes, comparison.verdict]:
        log.info(line)
    return comparison.table


def compare(
    source: Source,
    methods: Contenders = None,
    *,
    n: int = 10,
    again: bool = False,
    **options: Unpack[FitOptions],
) -> Comparison:
    """`backtest` in full: with its verdict, and the results by fold and by user."""
    judge = Judge(source, n, dict(options), repeats=again)
    if again and not judge.folds.timed:
        raise InputError("These events have no order in time, so no repeat can be foreseen. Drop --again.")
    if again and judge.events.log.latest() is judge.events.log:
        raise InputError("No user has an item twice in these events. Drop --again.")
    fitters = entrants(methods, judge.fitting, again=again)
    runs, users, learned = [], [], None
    shown: list[Example] = []
    with progress.task("Backtesting", len(judge.folds) * len(fitters)) as advance:
        for fold, (train, test, cut) in enumerate(judge.folds, 1):
            for name, fit in fitters.items():
                started = time.perf_counter()
                model = fit(train)
                run = {"method": name, "fold": fold, "fit_seconds": time.perf_counter() - started}
                listed = judge.lists(model, train, test)
                users.append(listed.users.with_columns(method=pl.lit(name), fold=pl.lit(fold, pl.Int64)))
                run |= {"cut": None if cut is None else moment(cut), "coverage": listed.coverage}
                run |= {"train_events": len(train), "test_events": len(test)}
                runs.append(run | _rating_errors(judge.ratings(model, train, test)))
                if fold == len(judge.folds) and isinstance(model, Model):
                    shown = shown or examples(name, model, test, judge)
                    if learned is None and hasattr(model.scorer, "learned"):
                        learned = model.scorer.learned()
                del model  # so that two are never in memory
                advance(1)
    return Comparison(judge.events, n, again, pl.DataFrame(runs, _FOLD), pl.concat(users), learned, shown)


def _rating_errors(ratings: pl.DataFrame | None) -> dict[str, Any]:
    if ratings is None:
        return {}
    errors = ratings["error"].to_numpy()
    return {"mae": metrics.mae(errors), "rmse": metrics.rmse(errors), "fallbacks": ratings["fallback"].mean()}

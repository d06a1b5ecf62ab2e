"""Who takes part in a backtest: the package's methods, a user's own, and the ways to rank repeats."""

import logging
from collections.abc import Callable, Iterable
from typing import Any, ClassVar, Literal, NamedTuple, Protocol

import numpy as np
import polars as pl

from lately.errors import InputError
from lately.events.table import Events
from lately.methods import as_method
from lately.methods.trending import Popular, Trending
from lately.model.data import Data, Givens
from lately.model.method import Method
from lately.model.model import Model
from lately.model.queries import Queries
from lately.model.scorer import Reason, Scorer, Scores, Tables
from lately.model.trend import trend


class Recommender(Protocol):
    """It may also have `predict(pairs)`, which adds a column `prediction`, and `update(events)`."""

    def recommend(self, users: Any, n: int) -> Any:
        """A frame with the columns `user` and `item`, each user's best first."""


class OwnMethod(Protocol):
    def fit(self, events: pl.DataFrame, /) -> Recommender: ...


Contender = Method | OwnMethod | str
Contenders = Contender | Iterable[Contender] | None
Entrants = dict[str, Callable[[Events], Recommender]]
"""How to fit each one, by its name in the results."""


def entrants(methods: Contenders, options: dict[str, Any], *, again: bool = False) -> Entrants:
    """The given methods in their order, then the baselines."""
    several = isinstance(methods, Iterable) and not isinstance(methods, str) and not hasattr(methods, "fit")
    given: list[Any] = list(methods) if several else [methods]  # type: ignore[arg-type]
    given = [as_method(m) if m is None or isinstance(m, str) else m for m in given or [None]]
    found: Entrants = {}
    if again:
        if methods and any(isinstance(method, Method) for method in given):
            logging.getLogger("lately").info("Every method ranks repeats alike, so one row stands for all.")
        found["again"] = lambda events: _Again(Trending().fit(events, **options))
        given = [method for method in given if not isinstance(method, Method)]
        given += [_Had(by=by) for by in ("most-often", "most-recent", "trending", "popular")]
    else:
        given += [Trending(), Popular()]
    for at, method in enumerate(given):
        if isinstance(method, type) or not hasattr(method, "fit"):
            raise InputError(f"{method!r} is not a method. Give one like lately.Auto(), or its name.")
        if isinstance(method, Method) and any(method == other for other in given[:at]):
            continue
        name = str(method if isinstance(method, Method) else getattr(method, "name", type(method).__name__))
        found[f"{name} #{at + 1}" if name in found else name] = _fitter(method, options)
    return found


def _fitter(method: Method | OwnMethod, options: dict[str, Any]) -> Callable[[Events], Recommender]:
    if isinstance(method, _Had):
        givens = Givens(None, options.get("scale"), options.get("liked"))
        return lambda events: _OnlyHad(
            Model(method, events, givens, {}, Data.of(events, givens)), options.get("deny")
        )
    if isinstance(method, Method):
        return lambda events: method.fit(events, **options)
    return lambda events: method.fit(events.to_frame())


class _Again(NamedTuple):
    model: Model

    def recommend(self, users: Any, n: int) -> pl.DataFrame:
        return self.model.recommend(users, n, again=True)


class _OnlyHad(NamedTuple):
    model: Model
    deny: Any

    def recommend(self, users: Any, n: int) -> pl.DataFrame:
        return self.model.recommend(users, n, repeats=True, deny=self.deny).drop_nulls("score")


class _Had(Method, frozen=True):
    """A plain way to rank what a user has had, for `again` to be measured against."""

    name: ClassVar[str] = "had"
    by: Literal["most-often", "most-recent", "trending", "popular"]

    def __str__(self) -> str:
        return self.by

    def scorer(self, data: Data, tables: Tables) -> Scorer:
        half_life = self.fill_half_life(data) if self.by == "trending" else 0.0
        return _HadScorer(self.by, trend(data, half_life)[0])


class _HadScorer(NamedTuple):
    by: str
    popularity: np.ndarray

    def score(self, queries: Queries, eligible: np.ndarray) -> Scores:
        pairs, stats = queries.pairs, queries.data.stats
        freshness = 1 / (2 + stats.ages(pairs.times) / max(stats.span, 1))  # under 1, so it only breaks ties
        values = {"most-often": np.diff(queries.log.pair_pointers()) + freshness, "most-recent": freshness}
        return Scores(pairs.indptr, pairs.items, values.get(self.by, self.popularity[pairs.items]))

    def explain(self, query: Queries, item: int) -> list[Reason]:
        return []

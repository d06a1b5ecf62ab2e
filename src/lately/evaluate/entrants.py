"""Who takes part in a backtest: the package's methods, a user's own, and the baselines."""

import logging
from collections.abc import Callable, Iterable
from typing import Any, Protocol

import polars as pl

from lately.errors import InputError
from lately.evaluate.repeats import repeat_rankers
from lately.events.table import Events
from lately.methods import as_method
from lately.methods.trending import Popular, Trending
from lately.model.method import Method


class Recommender(Protocol):
    """It may also have `predict(pairs)`, which adds a column `prediction`, and `update(events)`."""

    def recommend(self, users: Any, n: int, /) -> Any:
        """A frame with the columns `user` and `item`, each user's best first."""


class OwnMethod(Protocol):
    def fit(self, events: pl.DataFrame, /) -> Recommender: ...


Contender = Method | OwnMethod | str
Contenders = Contender | Iterable[Contender] | None
Entrants = dict[str, Callable[[Events], Recommender]]
"""How to fit each one, by its name in the results."""


def entrants(methods: Contenders, options: dict[str, Any], *, again: bool = False) -> Entrants:
    """The given methods in their order, then the baselines. With `again`, the ways to rank repeats lead."""
    several = isinstance(methods, Iterable) and not isinstance(methods, str) and not hasattr(methods, "fit")
    given: list[Any] = list(methods) if several else [methods]  # type: ignore[arg-type]
    given = [as_method(m) if m is None or isinstance(m, str) else m for m in given or [None]]
    if again:
        if methods and any(isinstance(method, Method) for method in given):
            logging.getLogger("lately").info("Every method ranks repeats alike, so one row stands for all.")
        given = [method for method in given if not isinstance(method, Method)]
    else:
        given += [Trending(), Popular()]
    found: Entrants = dict(repeat_rankers(options)) if again else {}
    for at, method in enumerate(given):
        if isinstance(method, type) or not hasattr(method, "fit"):
            raise InputError(f"{method!r} is not a method. Give one like lately.Auto(), or its name.")
        if isinstance(method, Method) and any(method == other for other in given[:at]):
            continue
        name = str(method if isinstance(method, Method) else getattr(method, "name", type(method).__name__))
        found[f"{name} #{at + 1}" if name in found else name] = _fitter(method, options)
    return found


def _fitter(method: Method | OwnMethod, options: dict[str, Any]) -> Callable[[Events], Recommender]:
    if isinstance(method, Method):
        return lambda events: method.fit(events, **options)
    return lambda events: method.fit(events.to_frame())

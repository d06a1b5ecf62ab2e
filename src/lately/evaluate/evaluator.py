"""Judging any recommender on one fold: its lists, and its predicted ratings."""

from collections.abc import Sequence
from enum import Enum
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from lately.errors import InputError, option
from lately.evaluate import metrics
from lately.evaluate.cases import Cases, history_sizes, later_cases, next_cases
from lately.evaluate.competitors import Recommender, updated
from lately.evaluate.splits import Fold, Folds, first_events, is_first
from lately.events.histories import moment
from lately.events.rules import EventRules
from lately.events.table import Events
from lately.model.data import FitConfig, Stats
from lately.model.method import FitOptions
from lately.model.model import Model
from lately.model.resolve import distinct
from lately.reading import Source, parse_time, read

NEXT_STEPS = 20
"""In a next-event test, the parts of each test period. The model is updated after each."""
MOST_STEPS = 100


class Target(Enum):
    """What a list should hold."""

    LATER = "later"
    """The new items that its user likes during the test period."""
    AGAIN = "again"
    """What its user has had, and takes again during the test period."""
    NEXT = "next"
    """The new item that its user takes next."""


class Judged(NamedTuple):
    cases: pl.DataFrame
    """The cases' own columns, the list metrics, and how many places were `listed` and `filled`."""
    coverage: float


class _Places(NamedTuple):
    """Every place of some lists, each list's in order."""

    case: np.ndarray
    item: np.ndarray
    """A position in `item_ids`."""
    filled: np.ndarray
    """Whether the trend filled it."""
    item_ids: Sequence[Any]


class Evaluator:
    """What every fold of one run shares: the events, what counts as liked, and the length of a list."""

    events: Events
    folds: Folds
    stats: Stats
    n: int
    target: Target
    n_steps: int
    fit_options: dict[str, Any]
    """Those that every fold's `fit` gets."""

    def __init__(
        self,
        source: Source,
        n: int,
        options: FitOptions,
        target: Target = Target.LATER,
        n_steps: int = NEXT_STEPS,
    ) -> None:
        if not isinstance(n, Integral) or n < 1:
            raise InputError(f"The length of a list, {n!r}, must be a whole number from 1.", field="n")
        if not isinstance(n_steps, Integral) or not 2 <= n_steps <= MOST_STEPS:
            raise InputError(
                f"The number of steps, {n_steps!r}, must be a whole number from 2 to {MOST_STEPS}.",
                field="steps",
            )
        self.n = n
        self.target = target
        self.n_steps = n_steps

        read_options: dict[str, Any] = dict(options)
        now = read_options.pop("now", None)
        self.fit_options = {name: read_options.pop(name, None) for name in ("scale", "liked", "deny")}
        events = read(source, rules=EventRules.with_scale(self.fit_options["scale"]), **read_options)
        self.events = events if now is None else events.as_of(parse_time(now))
        self.folds = Folds(
            self.events, repeats=target is not Target.LATER, tests_repeats=target is Target.AGAIN
        )
        self._check_target()

        # Only the evaluator knows the whole data's scale. A model sees its own fold's.
        pairs = self.events.log.latest() if target is Target.AGAIN else first_events(self.events).log
        config = FitConfig(scale=self.fit_options["scale"], liked=self.fit_options["liked"])
        self.stats = Stats.of(pairs, config)

    def steps(self, fold: Fold) -> list[Cases]:
        """A fold's cases, in groups between which the model is updated."""
        if self.target is Target.NEXT:
            return next_cases(self.events, self.folds, fold, self.stats, self.n_steps)
        return [later_cases(fold.train, fold.test, self.stats)]

    def lists(self, model: Recommender, fold: Fold, steps: Sequence[Cases]) -> Judged:
        """Judge the lists of a model that was fitted to `fold.train`."""
        results = []
        listed_rows = []
        for cases in steps:
            # Only our own models promise a list for a user whom they have never seen.
            asked = cases if isinstance(model, Model) else cases.of_known_users()
            places = self._ask(model, asked)
            results.append(self._score(asked, places))
            for_known_user = asked.table["history"].to_numpy()[places.case] > 0
            listed_rows.append(fold.train.items.rows(places.item_ids)[places.item[for_known_user]])
            if cases.unseen is not None and cases is not steps[-1]:
                model = updated(model, cases.unseen)
        coverage = metrics.coverage(np.concatenate(listed_rows), len(fold.train.items))
        return Judged(pl.concat(results), coverage)

    def ratings(self, model: Any, fold: Fold) -> pl.DataFrame | None:
        """`user, error, fallback` for each test rating of a known user, if the model predicts ratings."""
        predicts = model.predicts if isinstance(model, Model) else hasattr(model, "predict")
        if not predicts or self.target is Target.NEXT:
            return None
        test = fold.test
        of_known_user = np.repeat(history_sizes(fold.train, test.users) > 0, test.log.sizes)
        rated = test.log.select(of_known_user & ~np.isnan(test.log.column("ratings")))
        if not len(rated.items):
            return None
        users = test.users.series("user").gather(rated.rows())
        items = test.items.series("item").gather(rated.items)
        answer = model.predict(pl.DataFrame([users, items]))
        if "prediction" not in getattr(answer, "columns", ()) or len(answer) != len(rated.items):
            raise InputError("`predict` must give a frame with a `prediction` for each pair, in their order.")
        errors = np.asarray(answer["prediction"], float) - rated.column("ratings")
        if np.isnan(errors).any():
            raise InputError("`predict` left some pairs without a prediction. Fall back on a mean for them.")
        fallback = answer["source"] != model.source if isinstance(model, Model) else None
        found = pl.DataFrame({"user": users, "error": errors})
        return found.with_columns(fallback=pl.lit(fallback, pl.Boolean))

    def _check_target(self) -> None:
        if self.target is Target.LATER:
            return
        keyword = self.target.value
        fix = f"Drop {option(keyword, True)}."
        if not self.folds.timed:
            foreseen = "repeat" if self.target is Target.AGAIN else "next event"
            raise InputError(
                f"These events have no order in time, so no {foreseen} can be foreseen. {fix}", field=keyword
            )
        if self.target is Target.AGAIN and is_first(self.events.log).all():
            raise InputError(f"No user has an item twice in these events. {fix}", field=keyword)

    def _ask(self, model: Recommender, cases: Cases) -> _Places:
        if not len(cases):
            return _own_places(np.empty(0, np.int32), [])
        if not isinstance(model, Model):
            return _ask_own(model, cases, self.n)
        lists = model.lists(cases.queries(model.data), self.n)
        in_use = lists.items >= 0
        rows, positions = np.unique(lists.items[in_use], return_inverse=True)
        return _Places(
            case=np.nonzero(in_use)[0],
            item=positions,
            filled=np.isnan(lists.scores[in_use]),
            item_ids=model.data.items.tolist(rows),
        )

    def _score(self, cases: Cases, places: _Places) -> pl.DataFrame:
        """A row a case. An item that a list repeats, or holds past its length, counts for nothing."""
        every = pl.DataFrame({"case": places.case, "item": places.item, "filled": places.filled})
        counted = every.with_columns(place=pl.int_range(pl.len()).over("case")).filter(
            pl.col("place") < self.n, pl.struct("case", "item").is_first_distinct()
        )
        case = counted["case"].to_numpy()
        place = counted["place"].to_numpy()
        lists = np.full((len(cases), place.max(initial=0) + 1), -1, np.int32)
        lists[case, place] = cases.items.rows(places.item_ids)[counted["item"].to_numpy()]
        return cases.table.with_columns(
            **metrics.score_lists(lists, cases.wanted, self.n)._asdict(),
            listed=np.bincount(case, minlength=len(cases)),
            filled=np.bincount(case[counted["filled"].to_numpy()], minlength=len(cases)),
        )


def _ask_own(model: Any, cases: Cases, n: int) -> _Places:
    """Ask a user's own model, which speaks in frames."""
    users = cases.table["user"].to_list()
    if cases.unseen is None:
        answer = _checked(model.recommend(users, n))
        named, positions = distinct(answer["user"])
        case_of_user = {str(user): case for case, user in enumerate(users)}
        case_of_named = np.array([case_of_user.get(str(user), -1) for user in named], np.int32)
        return _own_places(case_of_named[positions], answer["item"])

    # A call a case, since one case's history may hold another's answer.
    unseen = cases.unseen.to_frame().sort("time", maintain_order=True)
    lists = []
    for user, time in zip(users, cases.table["time"], strict=True):
        history = unseen.filter(pl.col("user") == user, pl.col("time") < moment(time))
        lists.append(list(_checked(model.recommend([user], n, history=history))["item"]))
    case = np.repeat(np.arange(len(cases)), [len(items) for items in lists])
    return _own_places(case, [item for items in lists for item in items])


def _checked(answer: Any) -> Any:
    if not len(answer):
        return {"user": [], "item": []}
    if not {"user", "item"} <= set(getattr(answer, "columns", ())):
        raise InputError("`recommend` must give a frame with the columns `user` and `item`.")
    return answer


def _own_places(case: np.ndarray, items: Sequence[Any]) -> _Places:
    """Case -1 stands for a user who was not asked for."""
    item_ids, positions = distinct(items)
    asked = case >= 0
    return _Places(case[asked], positions[asked], np.zeros(asked.sum(), bool), item_ids)

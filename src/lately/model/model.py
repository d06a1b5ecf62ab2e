"""`Model`: settings, events and learned tables. The user's ids go in, and tidy frames come out."""

import copy
import logging
import os
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any, Unpack

import numpy as np
import polars as pl

from lately import progress
from lately.errors import InputError, option
from lately.events.catalog import Catalog
from lately.events.histories import Histories
from lately.events.ids import Id, Ids, id_list
from lately.events.table import Events
from lately.kernels.lists import NO_ITEMS
from lately.kernels.threads import release_freed_memory, run_blocks
from lately.model import results
from lately.model.again import Again, learn_again
from lately.model.algorithm import Algorithm
from lately.model.audience import Audiences
from lately.model.data import Data, FitConfig
from lately.model.explanations import reasons_for
from lately.model.filters import Filters, IdsOrFile, ItemFilter, listed_ids, whole_number
from lately.model.lists import FILLED, Block, Lists, block_size, rank, user_lists
from lately.model.options import CALL_NOTES
from lately.model.pages import SOURCES, Pages
from lately.model.queries import Queries
from lately.model.ratings import FALLBACKS, predict_ratings
from lately.model.rerank import reranked
from lately.model.resolve import History, Pairs, ResolvedQuery, distinct, exclusions, known_items, split_pairs
from lately.model.scorer import NeighborFinder, Predictor, Reason, Scorer
from lately.model.state import ModelState
from lately.model.storage import write_model
from lately.model.tables import Learned, Table, arrays, carry_over, with_learned
from lately.model.text import index_text
from lately.model.trend import trend
from lately.model.update import updated
from lately.reading import ReadOptions, Source

LARGE_BATCH = 2048
"""Queries from which it can pay to find all users' neighbors in one go."""

logger = logging.getLogger("lately")


class Model:
    """A fitted method. It never changes, so threads share it freely.

    Get one from `lately.fit` or `lately.load`.
    """

    def __init__(self, state: ModelState, data: Data) -> None:
        self.state = state
        self.data = data
        self.tables = arrays(state.tables)
        self.scorer = state.method.scorer(data, self.tables)
        self.source = state.method.source or state.method.name
        self.item_filter = self._new_item_filter()
        self.lags_catalog = False
        """Whether the catalog has items or text that the scorer has not seen: see `with_item_changes`."""
        self._finder = self.scorer if isinstance(self.scorer, NeighborFinder) else None

    @classmethod
    def learned(cls, state: ModelState) -> "Model":
        """With tables that the method learns from the state's events, in the place of any that it has."""
        with progress.task(f"Fitting {state.method.name}"):
            data = state.prepared()
            index_text(data)
            tables = with_learned({}, {**state.method.learn(data), **learn_again(data)})
            journal = replace(state.journal, unlearned_since=None)
            return cls(replace(state, tables=tables, journal=journal), data)

    @classmethod
    def of(
        cls, method: Algorithm, data: Data, tables: Learned | None = None, config: FitConfig | None = None
    ) -> "Model":
        """From data and tables that are at hand, without learning anything."""
        state = ModelState(method, data.events, config or FitConfig(), with_learned({}, tables or {}))
        return cls(state, data)

    def __repr__(self) -> str:
        return f"<Model {self.method}: {replace(self.events, notes=()).summary()}>"

    @property
    def method(self) -> Algorithm:
        """The method, with its settings."""
        return self.state.method

    @property
    def events(self) -> Events:
        """The events that the model holds, with their catalog."""
        return self.state.events

    @property
    def config(self) -> FitConfig:
        return self.state.config

    @property
    def users(self) -> pl.Series:
        """The users who have events."""
        return self.data.users.series("user")

    @property
    def items(self) -> pl.Series:
        """The items that have events. `events.catalog` has the others too."""
        return results.item_ids("item", self.item_filter, np.flatnonzero(self.data.has_events))

    @property
    def predicts(self) -> bool:
        """Whether `predict` works."""
        return isinstance(self.scorer, Predictor) and self.data.events.rated

    def recommend(
        self,
        users: Id | Iterable[Id] | None = None,
        n: int = 10,
        *,
        history: History | None = None,
        repeats: bool = False,
        again: bool = False,
        exclude: Pairs | None = None,
        **filters: Unpack[Filters],
    ) -> pl.DataFrame:
        """The best items for users or for a visitor: `user, item, rank, score, source`, and any `title`.

        Args:
            users: One id or several. By default everyone, or those whom `history` is about.
            n: The items in each list.
            history: What the model has not seen: items in their order, the latest last; ratings by item;
                or a table of events, with or without their users.
            repeats: Let a list hold what the user has had.
            again: Rank only what the user has had.
            exclude: Pairs of user and item to leave out, such as an earlier result.
            **filters: Any of these:
                allow, deny: Only, or never, these items: ids, or a file with one a line.
                category: Only items in this category, or in one of these.
                active_within: Only items with an event this recent, as in "30d".
                max_per_category: At most so many items of one category.
                where: Only items for which all these hold, as in ["price<20", "brand=Acme"].
                boost: Factors by condition, as in {"brand=Acme": 2}. Below 1 lowers what matches.
                pin: These items first, in this order.
                offset: Skip so many places, for a later page.

        Example:
            >>> model.recommend(42, n=5, where=["price<20"])
            >>> model.recommend(history=["tea", "jam"])
        """
        asked = ResolvedQuery.of(self.data, users, history)
        barred = exclusions(self.data, asked.ids, exclude, "user")
        lists = self.lists(asked.queries, n, repeats=repeats, again=again, exclude=barred, **filters)
        return results.recommended(asked.ids, lists, self.item_filter)

    def rerank(
        self,
        user: Id | None = None,
        items: Iterable[Id] = (),
        n: int | None = None,
        *,
        history: History | None = None,
        **filters: Unpack[Filters],
    ) -> pl.DataFrame:
        """The given items, each once, best first for one user, with the columns of `recommend`.

        Those that no list would show follow the others, and those that the model lacks come last.

        Args:
            user: An id, or None for a visitor.
            items: Such as search results. Those that the user has had are ranked like any other.
            n: The items to give. By default, all.
            history: As for `recommend`.
            **filters: As for `recommend`, but for `max_per_category`.

        Example:
            >>> model.rerank(42, ["tea", "jam", "mug"])
        """
        asked = ResolvedQuery.one(self.data, user, history)
        return reranked(self.scorer, self.source, self.item_filter, asked, items, n, filters)

    def trending(self, n: int = 10, **filters: Unpack[Filters]) -> pl.DataFrame:
        """What is liked lately, the same for everyone: `item, rank, score, source`, and any `title`.

        Args:
            n: The items in the list.
            **filters: As for `recommend`.

        Example:
            >>> model.trending(5, category="Tea")
        """
        return results.recommended(None, self.trending_list(n, **filters), self.item_filter).drop("user")

    def predict(
        self, pairs: Pairs, *, history: History | None = None, **options: Unpack[ReadOptions]
    ) -> pl.DataFrame:
        """Predicted ratings, in the order asked: `user, item, prediction, source`.

        Args:
            pairs: Of user and item: a list, a frame or a file.
            history: Events that the model has not seen, as for `recommend`.
            **options: For reading `pairs`, as for `lately.read`.

        Example:
            >>> model.predict([(42, "tea"), (42, "jam")])
        """
        if not isinstance(self.scorer, Predictor):
            raise InputError(
                f"{self.method.name} does not predict ratings. Use auto or dynamic-neighbors.", field="method"
            )
        if not self.data.events.rated:
            raise InputError(
                "These events have no ratings to predict from. Use `recommend` for lists.", field="method"
            )
        users, items = split_pairs(pairs, **options)
        names, askers = distinct(users)
        asked = ResolvedQuery.of(self.data, names, history)
        scorer = self._scorer_for(asked.queries)
        ratings, sources = predict_ratings(scorer, asked.queries, askers, self.data.items.rows(items))
        columns = [
            results.ids("user", asked.ids, askers),
            self.item_filter.id_type.like(items).series("item"),
            pl.Series("prediction", ratings),
            results.labels([self.source, *FALLBACKS], sources),
        ]
        return pl.DataFrame(columns)

    def neighbors(
        self, users: Id | Iterable[Id] | None = None, *, history: History | None = None
    ) -> pl.DataFrame:
        """The users whose taste a list draws on: `user, rank, neighbor, weight`, then the method's own.

        Args:
            users: One id or several. By default, everyone.
            history: As for `recommend`.

        Example:
            >>> lately.fit("ratings.csv", "time-usercf").neighbors(42)
        """
        self._require_neighbors()
        queries, ids = ResolvedQuery.of(self.data, users, history)
        finder = self._scorer_for(queries, for_neighbors=True)
        if len(queries) >= LARGE_BATCH:
            release_freed_memory()  # the result can be several times as large as the model
        name_users = results.namer("user", ids, len(queries))
        name_neighbors = results.namer("neighbor", self.data.users, len(queries))

        def block(start: int, stop: int) -> pl.DataFrame:
            found = finder.neighbors(queries.between(start, stop))
            return results.neighbor_rows(np.arange(start, stop), found, name_users, name_neighbors)

        return pl.concat(run_blocks(block, len(queries), block_size(len(queries)), "Listing neighbors"))

    def similar(
        self,
        items: Id | Iterable[Id] | None = None,
        n: int = 10,
        *,
        min_shared: int | None = None,
        exclude: Pairs | None = None,
        **filters: Unpack[Filters],
    ) -> pl.DataFrame:
        """What goes with an item, for its product page: `item, rank, similar, score, source`.

        `source` is "events" where at least 3 users like both items, and "text" where a row rests only on
        what the catalog says of them.

        Args:
            items: An id or several. By default, all.
            n: The length of each page. It may come out shorter.
            min_shared: Ignore the catalog, and list only pairs that so many users like.
            exclude: Pairs of items to leave out, such as an earlier result.
            **filters: As for `recommend`.

        Example:
            >>> model.similar("tea", n=5, where="price<20")
        """
        known = self.data.items
        rows = np.arange(len(known), dtype=np.int32) if items is None else known_items(known, id_list(items))
        if min_shared is not None:
            min_shared = whole_number(min_shared, "min_shared", 1)
        rules = self.item_filter.rules(filters, fill=False)
        barred = exclusions(self.data, Ids(known.values.take(rows)), exclude, "item")
        lists = self._pages.lists(rows, n, min_shared, rules, barred, self.item_filter)
        places = lists.flat()
        if self.data.has_events[rows].any() and not len(places.item) and min_shared != 1:
            logging.getLogger(CALL_NOTES).info(
                f"No eligible item shares enough users. {option('min_shared', 1)} asks for the fewest."
            )
        sources = results.labels(SOURCES, self._pages.sources(rows, places, min_shared))
        return results.similar(rows, places, sources, self.item_filter)

    def audience(
        self,
        item: Id,
        n: int = 100,
        *,
        repeats: bool = False,
        offset: int = 0,
        exclude: IdsOrFile | None = None,
    ) -> pl.DataFrame:
        """Who is likeliest to take an item, for a campaign: `item, rank, user, score`.

        A score is the chance that, of all known users, this one is the next to take it.

        Args:
            item: An id. An item of the catalog needs no events.
            n: How many users.
            repeats: Also list those who have had it, or another item of its group.
            offset: Skip so many users, for a later page.
            exclude: Users to leave out, such as those who have unsubscribed.

        Example:
            >>> model.audience("tea", n=500)
        """
        [row] = known_items(self.data.items, [item]).tolist()
        n = whole_number(n, "n", 1)
        offset = whole_number(offset, "offset", 0)
        barred = self._audiences.barred(row, self.item_filter.offer.rules.groups, repeats=repeats)
        if exclude is not None:
            excluded = self.data.users.rows(listed_ids(exclude, self.data.users))
            barred[excluded[excluded >= 0]] = True
        users, chances = self._audiences.best(row, offset + n, barred)
        return results.audience(row, users, chances, self.item_filter).slice(offset)

    def explain(
        self,
        user: Id | None,
        item: Id,
        *,
        history: History | None = None,
        again: bool = False,
        boost: Mapping[str, float] | None = None,
    ) -> pl.DataFrame:
        """Why an item scores as it does: `reason, detail, contribution`, which sums to the score.

        Rows without a contribution say why lists leave the item out.

        Args:
            user: An id, or None for a visitor.
            item: An id.
            history: As for `recommend`.
            again: Explain its place among what the user has had.
            boost: As given to `recommend`. Each that applies has a row.

        Example:
            >>> model.explain(42, "tea")
        """
        query = ResolvedQuery.one(self.data, user, history).queries
        [row] = known_items(self.data.items, [item]).tolist()
        return results.explanation(self.reasons(query, row, again=again, boost=boost))

    def update(
        self,
        source: Source | None = None,
        *,
        remove_users: IdsOrFile = (),
        remove_items: IdsOrFile = (),
        **options: Unpack[ReadOptions],
    ) -> "Model":
        """A new model, with more events or a changed catalog, and without the removed users and items.

        Histories, trends and neighbors are as after a fresh fit. What a method has learned stays.
        A row that the model holds already counts once, and those of an erased user stay out.

        Args:
            source: New events: anything that `lately.read` takes.
            remove_users: Users to erase: ids, or a file with one a line.
            remove_items: Items to erase, likewise.
            **options: Those of `lately.read`. `items` changes only the fields that it has a value for.

        Example:
            >>> model = model.update("today.csv", items="stock.csv")
        """
        return self.with_state(updated(self.state, source, remove_users, remove_items, options))

    def refit(self) -> "Model":
        """A new model, learned afresh from this one's events."""
        return Model.learned(self.state)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model to one file, which is replaced whole or not at all. `lately.load` opens it."""
        with progress.task("Saving"):
            model = self.caught_up()
            write_model(path, model.state, model.data)

    # The rest is for the interfaces that are built on a model. It speaks in row numbers.

    def lists(
        self,
        queries: Queries,
        n: int,
        *,
        repeats: bool = False,
        again: bool = False,
        exclude: Histories | None = None,
        **filters: Unpack[Filters],
    ) -> Lists:
        """`recommend`, before `results` makes a frame or records of it."""
        if repeats and again:
            raise InputError(
                f"{option('repeats', True)} adds what a user has had, and {option('again', True)} ranks "
                "only that. Choose one.",
                field="again",
            )
        rules = self.item_filter.rules(filters, fill=not again)
        if again:
            lists = user_lists(
                self._again, queries, n, rules._replace(groups=NO_ITEMS), exclude, repeats=True
            )
            return lists._replace(source="again")
        lists = user_lists(self._scorer_for(queries), queries, n, rules, exclude, repeats=repeats)
        return lists._replace(source=self.source)

    def trending_list(self, n: int, **filters: Unpack[Filters]) -> Lists:
        """`trending`, likewise."""
        block = Block(self.item_filter.trend.liked(), np.ones(1, bool))
        return rank(1, n, self.item_filter.rules(filters), lambda *_: block, None)._replace(source=FILLED)

    def reasons(
        self, query: Queries, item: int, *, again: bool = False, boost: Mapping[str, float] | None = None
    ) -> list[Reason]:
        """`explain`, likewise."""
        scorer = self._again if again else self.scorer
        return reasons_for(scorer, self.item_filter, query, item, boost, again=again)

    def replace(self, **changes: Any) -> "Model":
        """With other values for fields of the state, or another `catalog`. Only what they touch is rebuilt.

        What the method has learned is carried over to other events, as in `update`.
        """
        if "catalog" in changes:
            changes["events"] = replace(changes.get("events", self.events), catalog=changes.pop("catalog"))
        if "tables" in changes:
            changes["tables"] = with_learned({}, changes["tables"])
        state = replace(self.state, **changes)
        if not state.scores_like(self.state):
            return self._on_new_data(state)
        model = self._with_same_scorer(state)
        if "tables" not in changes:
            return model
        rescored = Model(state, model.data)
        rescored.lags_catalog = model.lags_catalog
        return rescored

    def with_state(self, state: ModelState) -> "Model":
        """With the events, config and journal of a state that was settled from this model's."""
        if state is self.state:
            return self
        return self.replace(events=state.events, config=state.config, journal=state.journal)

    def with_item_changes(self, changes: Catalog) -> "Model":
        """With a stock feed, at once: the scorer and its tables stay as they are.

        Availability, titles and all that filters read are current. New items and changed text reach
        the scorer with `caught_up`, or with the next events.
        """
        catalog = (self.state.catalog or Catalog.bare(self.events.items)).upsert(changes)
        state = replace(self.state, events=replace(self.events, catalog=catalog))
        model = self._with_same_scorer(state)
        model.lags_catalog = self.lags_catalog or not state.scores_like(self.state)
        return model

    def caught_up(self) -> "Model":
        return self._on_new_data(self.state) if self.lags_catalog else self

    def with_stored_neighbors(self) -> "Model":
        found = self._require_neighbors().everyone()
        stored = {name: Table(values, expires=True) for name, values in found.items()}
        return self.replace(tables={**self.state.tables, **stored})

    def in_memory(self) -> "Model":
        """A copy that does not map its file, and so survives that file being written over."""
        model = self.caught_up()
        return Model(*copy.deepcopy((model.state, model.data)))

    def _on_new_data(self, state: ModelState) -> "Model":
        lasting = {name: table for name, table in state.tables.items() if not table.expires}
        if len(lasting) < len(state.tables):
            logger.warning(
                "Dropped the stored neighbors, which are out of date. Fit again to store new ones."
            )
        data = state.prepared()
        index_text(data, previous=self.data)
        tables = carry_over(lasting, self.data, data)
        tables = with_learned(tables, state.method.updated(data, arrays(tables), self.data))
        return Model(replace(state, tables=tables), data)

    def _with_same_scorer(self, state: ModelState) -> "Model":
        model = copy.copy(self)
        model.state = state
        if state.events is not self.events:
            model.data = self.data.with_catalog(state.catalog)
        if state.events is not self.events or state.config.deny != self.config.deny:
            model.item_filter = model._new_item_filter()
        return model

    def _new_item_filter(self) -> ItemFilter:
        fill = trend(self.data, self.method.fill_half_life(self.data))
        return ItemFilter(self.data, self.config.deny, fill, self.events.items)

    @cached_property
    def _again(self) -> Scorer:
        return Again(self.data, self.tables)

    @cached_property
    def _pages(self) -> Pages:
        return Pages(self.data)

    @cached_property
    def _audiences(self) -> Audiences:
        return Audiences(self.data, self._pages)

    def _require_neighbors(self) -> NeighborFinder:
        if self._finder is None:
            raise InputError(
                f"{self.method.name} has no neighbors. Use dynamic-neighbors or time-usercf.", field="method"
            )
        return self._finder

    def _scorer_for(self, queries: Queries, *, for_neighbors: bool = False) -> Any:
        """For a large batch, a scorer that has found everyone's neighbors in one go."""
        finder = self._finder
        if finder is None or len(queries) < LARGE_BATCH:
            return self.scorer
        if queries.stored.sum() < finder.break_even(for_neighbors) * self.data.n_users:
            return self.scorer
        return self.method.scorer(self.data, {**self.tables, **finder.everyone()})

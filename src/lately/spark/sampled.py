"""`auto` for events that no one machine holds.

A query is a history, so a model need not have seen the user whom it scores. This one learns from a sample
of users, takes each item's counts and trends from all events, and goes to the executors as a model file.
"""

import logging
import math
from collections.abc import Iterator
from functools import reduce

import numpy as np
import polars as pl
from pyspark.sql import DataFrame

from lately.methods.auto.item_stats import ItemStats
from lately.methods.auto.snapshot import Snapshot, set_mean_weight
from lately.model.data import Data, FitConfig
from lately.model.method import Method
from lately.model.model import Model
from lately.model.queries import Queries
from lately.spark.groups import Groups, SomeUsers, Users
from lately.spark.saved import ShippedModel
from lately.spark.shuffle import Inbox
from lately.spark.stats import GlobalStats

_GOLDEN = (math.sqrt(5) - 1) / 2  # the fractions of its multiples spread evenly, whatever the order of ids


def sampled_model(
    groups: Groups, whole: GlobalStats, method: Method, config: FitConfig, share: float
) -> Model:
    """A model that holds the events of that share of the users, and the item counts of all."""
    n_groups = groups.count

    def sample_of(users: Users) -> Users:
        places = users.keys // n_groups
        return users.take(np.flatnonzero(places * _GOLDEN % 1 < share))

    def own_data(users: Users) -> Data:
        data = whole.own_data(users)
        set_mean_weight(data, whole.totals.mean_weight)
        return data

    def item_stats_of(users: Users) -> ItemStats:
        return ItemStats.of(Snapshot.of(own_data(users)))

    sample = Users.joined(groups.collect(sample_of))
    if share < 1:
        logging.getLogger("lately").info(f"Learning from {len(sample.keys):,} users, {share:.2%} of all.")
    learned_from = own_data(sample)
    tables = method.learn(learned_from)
    data = whole.with_counts(learned_from, method)
    groups.reduce(item_stats_of, lambda parts: reduce(ItemStats.plus, parts)).set_in(data)
    return Model.of(method, data, tables, config)


def score_groups(groups: Groups, model: Model, n: int, repeats: bool, schema: pl.Schema) -> DataFrame:
    """Every user's list, from their own history."""
    shipped = ShippedModel.of(model, groups.messages.frame.sparkSession.sparkContext)
    n_pairs = model.data.audiences.sum()

    def score(inbox: Inbox) -> Iterator[pl.DataFrame]:
        for group in inbox.take(SomeUsers):
            opened = shipped.open()
            if opened.data.audiences.sum() != n_pairs:  # other code counts anew, and has only the sample
                raise RuntimeError("The driver and this executor run different releases of lately.")
            strangers = np.full(len(group.users.keys), -1, np.int32)
            yield group.users.recommended(
                opened, Queries(opened.data, strangers, group.users.log), n, repeats
            )

    return groups.messages.to_rows(score, schema)

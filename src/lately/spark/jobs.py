"""`neighbors` and `recommend` for all users of a Spark DataFrame of events."""

import math
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from typing import Any, Unpack

import polars as pl
from pyspark.sql import DataFrame

from lately.errors import InputError
from lately.methods import as_method
from lately.model.filters import whole_number
from lately.model.method import FitOptions, Method, check_liked, denied_ids, take_config
from lately.model.model import Model
from lately.model.state import ModelState
from lately.spark.reading import OPTIONS, Reader
from lately.spark.requirements import check_frame
from lately.spark.sampled import sampled_model, score_groups
from lately.spark.search import Batch, search, square_side
from lately.spark.stats import read_groups

BLOCK_SIZE = 10_000_000
SAMPLE_SIZE = 10_000_000
NEIGHBOR_METHODS = ("dynamic-neighbors", "time-usercf", "user-knn")

_FIT_OPTIONS = (*OPTIONS, "items", "now", "scale", "liked", "deny")
_MOST_TASKS = 1_000_000


def recommend(
    events: DataFrame,
    method: Method | str = "auto",
    n: int = 10,
    *,
    repeats: bool = False,
    sample_size: int = SAMPLE_SIZE,
    block_size: int = BLOCK_SIZE,
    **options: Unpack[FitOptions],
) -> DataFrame:
    """The rows of `method.fit(events).recommend(n=n)`, in any order, computed now and left cached.

    Args:
        events: A Spark DataFrame with a user and an item in each row.
        method: `auto`, `dynamic-neighbors`, `time-usercf` or `user-knn`, by name or with settings.
        n: The items in each list.
        repeats: Let a list hold what the user has had.
        sample_size: About how many events `auto` learns from, on the driver. With more events than that,
            it learns from a sample of users, and its lists differ from those of one machine.
        block_size: About how many events one task works on. The results do not depend on it.
        **options: Those of `fit` that apply to a frame, such as `user_column`, `items`, `now` and `deny`.

    Example:
        >>> lately.spark.recommend(spark.read.parquet("events.parquet")).write.parquet("lists")
    """
    method = _one_of(method, ("auto", *NEIGHBOR_METHODS))
    n = whole_number(n, "n", 1)
    sample_size = whole_number(sample_size, "sample_size", 1)
    with ExitStack() as until:
        job = _Job(events, method, block_size, dict(options), until)
        job.whole = job.whole.with_trend(job.groups, method)
        schema = job.whole.list_schema(job.config)
        if method.name in NEIGHBOR_METHODS:
            rows_of = partial(Batch.lists, config=job.config, n=n, repeats=repeats)
            return job.search(rows_of, schema)
        share = min(sample_size / job.n_rows, 1)
        model = sampled_model(job.groups, job.whole, method, job.config, share)
        return _computed(score_groups(job.groups, model, n, repeats, schema))


def neighbors(
    events: DataFrame,
    method: Method | str = "dynamic-neighbors",
    *,
    block_size: int = BLOCK_SIZE,
    **options: Unpack[FitOptions],
) -> DataFrame:
    """The rows of `method.fit(events).neighbors()`, in any order, computed now and left cached.

    Args:
        events: A Spark DataFrame with a user and an item in each row.
        method: `dynamic-neighbors`, `time-usercf` or `user-knn`, by name or with settings.
        block_size: About how many events one task searches. The results do not depend on it.
        **options: Those of `fit` that apply to a frame, such as `user_column`, `now` and `scale`.

    Example:
        >>> lately.spark.neighbors(spark.read.parquet("ratings.parquet"), lately.TimeUserCF(k=80))
    """
    with ExitStack() as until:
        job = _Job(events, _one_of(method, NEIGHBOR_METHODS), block_size, dict(options), until)
        return job.search(Batch.neighbors, job.neighbor_schema())


class _Job:
    """The events of a call, checked, read and dealt into groups. The executors keep them `until` it ends."""

    def __init__(
        self, events: DataFrame, method: Method, block_size: int, options: Any, until: ExitStack
    ) -> None:
        check_frame(events, "events")
        _check_names(options)
        self.method = method
        self.block_size = whole_number(block_size, "block_size", 1)
        self.until = until
        deny = options.pop("deny", None)
        catalog = options.pop("items", None)
        config = take_config(options)
        self.n_rows = events.count()
        n_groups = self._count_groups(events.sparkSession.sparkContext.defaultParallelism)
        reader = Reader.of(events, self.n_rows, options, config.scale)
        self.groups, self.whole = read_groups(events, reader, method, config, catalog, n_groups, until)
        if self.whole.stats.high:
            check_liked(config, self.whole.stats.high)
        self.config = replace(config, deny=denied_ids(deny, self.whole.no_events.items))

    def search(self, rows_of: Callable[[Batch], pl.DataFrame], schema: pl.Schema) -> DataFrame:
        return _computed(
            search(self.groups, self.whole, self.method, self.block_size, rows_of, schema, self.until)
        )

    def neighbor_schema(self) -> pl.Schema:
        """Each method has columns of its own, which a model of just one of the events shows."""
        totals = self.whole.totals
        example = Model.learned(ModelState(self.method, totals.one_event)).neighbors()
        return example.cast({"user": totals.user_type, "neighbor": totals.user_type}).schema

    def _count_groups(self, cores: int) -> int:
        if not self.n_rows:
            raise InputError("The frame is empty. Give one with a user and an item in each row.")
        is_search = self.method.name in NEIGHBOR_METHODS
        most_blocks = math.isqrt(_MOST_TASKS) if is_search else _MOST_TASKS
        n_blocks = math.ceil(self.n_rows / self.block_size)
        if n_blocks > most_blocks:
            raise InputError(
                f"Blocks of {self.block_size:,} events would take over {_MOST_TASKS:,} tasks. "
                f"Give a block_size of at least {math.ceil(self.n_rows / most_blocks):,}.",
                field="block_size",
            )
        return square_side(n_blocks, cores) ** 2 if is_search else max(n_blocks, cores)


def _one_of(method: Method | str, names: Sequence[str]) -> Method:
    method = as_method(method)
    if method.name not in names:
        raise InputError(
            f"Spark cannot do this with {method.name}. Use one of {', '.join(names)}, "
            "or fit it on one machine and give the model to lately.spark.score.",
            field="method",
        )
    return method


def _check_names(options: dict[str, Any]) -> None:
    unknown = options.keys() - _FIT_OPTIONS
    if unknown:
        name = min(unknown)
        raise InputError(f"There is no option {name!r} on Spark. Use {', '.join(_FIT_OPTIONS)}.", field=name)


def _computed(result: DataFrame) -> DataFrame:
    """So that what the job kept on the executors can go."""
    result.persist().count()
    return result

"""Messages between tasks. Spark spends its time by the row, so arrays travel packed in a few large ones."""

import gc
import os
import pickle
import sys
import uuid
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cache
from typing import Any, TypeVar
from zipimport import zipimporter

import polars as pl
import pyarrow as pa
from pyspark import StorageLevel, TaskContext
from pyspark.sql import DataFrame
from pyspark.sql import functions as sql
from pyspark.sql.pandas.types import from_arrow_schema, to_arrow_schema
from pyspark.sql.types import StructType

_BYTES_A_ROW = 1 << 18  # much larger rows strain the JVM's heap
_BYTES_A_BATCH = 1 << 23  # that the JVM takes at a time
_RESULTS_A_BATCH = 1 << 16
_PROTOCOL = 4  # 5 would keep arrays read-only, and numba would compile its kernels again for those
_ROWS = pa.schema(
    {
        "kind": pa.string(),
        "to": pa.int32(),
        "message": pa.binary(),
        "part": pa.int32(),
        "n_parts": pa.int32(),
        "content": pa.binary(),
    }
)


@dataclass(frozen=True)
class Message:
    """Each kind of message is a subclass, with its content as fields."""

    to: int
    """The number of the task that it is for."""


M = TypeVar("M", bound=Message)
Batches = Iterator[Any]
"""A partition, as Arrow record batches."""


class Inbox:
    """The messages of one task."""

    def __init__(self, batches: Iterable[Any]) -> None:
        self._arriving = _unpacked(batches)
        self._set_aside: dict[type, list[Any]] = defaultdict(list)

    def take(self, kind: type[M]) -> Iterator[M]:
        """Those of one kind, each as it arrives. The others wait until they are asked for."""
        yield from self._set_aside.pop(kind, [])
        for message in self._arriving:
            if isinstance(message, kind):
                yield message
            else:
                self._set_aside[type(message)].append(message)


@dataclass(frozen=True)
class Messages:
    """Messages all over the cluster. As with any DataFrame, nothing runs until a result is asked for."""

    frame: DataFrame

    @classmethod
    def from_rows(cls, rows: DataFrame, write: Callable[[Batches], Iterable[Message]]) -> "Messages":
        """What `write` makes of each partition."""
        return cls(_map(rows, lambda batches: map(_packed, write(batches)), from_arrow_schema(_ROWS)))

    def map(self, work: Callable[[Inbox], Iterable[Message]]) -> "Messages":
        """What `work` makes of each task's messages, where they are."""
        return Messages.from_rows(self.frame, lambda batches: work(Inbox(batches)))

    def shuffled(self, n_tasks: int) -> "Messages":
        """Each in the task that it is for."""
        return Messages(self.frame.repartitionById(n_tasks, "to"))

    def only(self, *kinds: type[Message]) -> "Messages":
        return Messages(self.frame.where(self.frame["kind"].isin([kind.__name__ for kind in kinds])))

    def plus(self, other: "Messages") -> "Messages":
        return Messages(self.frame.union(other.frame))

    def kept(self, until: ExitStack) -> "Messages":
        """For messages that are read twice. Unlike a checkpoint, what a worker loses is made again."""
        until.callback(self.frame.unpersist)
        return Messages(self.frame.persist(StorageLevel.DISK_ONLY))

    def count_tasks(self) -> int:
        """How many it takes for each message to have the task that it is for."""
        [[last]] = self.frame.select(sql.max("to")).collect()
        return int(last) + 1

    def collect(self, kind: type[M]) -> list[M]:
        """Those of one kind, on the driver."""
        return list(Inbox(self.only(kind).frame.toArrow().to_batches()).take(kind))

    def to_rows(self, work: Callable[[Inbox], Iterable[pl.DataFrame]], schema: pl.Schema) -> DataFrame:
        """The rows that `work` makes of each task's messages."""
        return map_rows(self.frame, lambda batches: work(Inbox(batches)), schema)


def map_rows(
    frame: DataFrame, work: Callable[[Batches], Iterable[pl.DataFrame]], schema: pl.Schema
) -> DataFrame:
    """The rows that `work` makes of each partition."""
    empty = pl.DataFrame(schema=schema).cast({pl.Categorical: pl.String})
    spark_schema = from_arrow_schema(empty.to_arrow().schema)

    def rows(batches: Batches) -> Batches:
        for part in work(batches):
            table = part.cast(empty.schema).to_arrow().cast(to_arrow_schema(spark_schema))
            yield from table.to_batches(_RESULTS_A_BATCH)

    return _map(frame, rows, spark_schema)


def task_number() -> int:
    return _task().partitionId()


def _packed(message: Message) -> Any:
    whole = pickle.dumps(message, _PROTOCOL)
    starts = range(0, len(whole), _BYTES_A_ROW)
    n_parts = len(starts)
    offsets = pa.array([*starts, len(whole)], pa.int32()).buffers()[1]
    columns = {
        "kind": [type(message).__name__] * n_parts,
        "to": [message.to] * n_parts,
        "message": [uuid.uuid4().bytes] * n_parts,
        "part": range(n_parts),
        "n_parts": [n_parts] * n_parts,
        "content": pa.Array.from_buffers(pa.binary(), n_parts, [None, offsets, pa.py_buffer(whole)]),
    }
    return pa.record_batch(columns, _ROWS)


def _unpacked(batches: Iterable[Any]) -> Iterator[Message]:
    """Each message as soon as all its parts are in."""
    waiting: dict[bytes, dict[int, Any]] = defaultdict(dict)
    for batch in batches:
        labels = [batch[name].to_pylist() for name in ("message", "part", "n_parts")]
        for message, part, n_parts, content in zip(*labels, batch["content"], strict=True):
            waiting[message][part] = content.as_buffer()
            if len(waiting[message]) == n_parts:
                parts = waiting.pop(message)
                yield pickle.loads(b"".join(parts[number] for number in range(n_parts)))


def _map(frame: DataFrame, work: Callable[[Batches], Iterable[Any]], schema: StructType) -> DataFrame:
    def task(batches: Iterable[Any]) -> Batches:
        os.environ["LATELY_THREADS"] = str(max(1, int(_task().cpus())))
        _spare_later_tasks()
        for batch in work(iter(batches)):
            n_rows = max(1, len(batch) * _BYTES_A_BATCH // max(batch.nbytes, 1))
            for start in range(0, len(batch), n_rows):
                yield batch.slice(start, n_rows)

    return frame.mapInArrow(task, schema)


def _spare_later_tasks() -> None:
    """Between tasks PySpark collects garbage and rereads its archives, which can outlast a small task."""
    _freeze_once(len(sys.modules))
    for path, finder in list(sys.path_importer_cache.items()):
        if isinstance(finder, zipimporter):
            del sys.path_importer_cache[path]


@cache
def _freeze_once(n_modules: int) -> None:
    """Exempt what has been imported so far from collection. It runs again once there are more modules."""
    gc.freeze()


def _task() -> TaskContext:
    context = TaskContext.get()
    assert context is not None
    return context

"""Arrays between tasks. Spark spends its time by the row, so they travel packed in a few large ones."""

import gc
import io
import os
import pickle
import sys
import uuid
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from functools import cache
from typing import Any
from zipimport import zipimporter

import numpy as np
import polars as pl
import pyarrow as pa
from pyspark import StorageLevel, TaskContext
from pyspark.sql import DataFrame
from pyspark.sql.pandas.types import from_arrow_schema, to_arrow_schema
from pyspark.sql.types import StructType

from lately.errors import InputError
from lately.events.histories import SECOND

Letter = tuple[str, int, Any]
"""A topic, the number of the task that it is for, and any content."""

_PART = 1 << 18  # bytes a row; much larger ones strain the JVM's heap
_NARROWER = {"float64": (np.float32, 1), "int32": (np.uint16, 1), "int64": (np.uint32, SECOND)}
_ROWS = pa.schema(
    {
        "topic": pa.string(),
        "to": pa.int32(),
        "letter": pa.binary(),
        "part": pa.int32(),
        "parts": pa.int32(),
        "content": pa.binary(),
    }
)


def send(frame: DataFrame, write: Callable[[Iterator[Any]], Iterable[Letter]]) -> DataFrame:
    """The letters that `write` makes of each partition's Arrow batches."""
    return _map(frame, lambda batches: map(_packed, write(batches)), from_arrow_schema(_ROWS))


def answer(mail: DataFrame, work: Callable[[Iterator[Letter]], Iterable[Letter]]) -> DataFrame:
    """The letters that `work` makes of each partition's letters."""
    return send(mail, lambda batches: work(opened(batches)))


def results(
    frame: DataFrame, work: Callable[[Iterator[Any]], Iterable[pl.DataFrame]], like: pl.DataFrame
) -> DataFrame:
    """The rows that `work` makes of each partition's Arrow batches, with the columns of `like`."""
    schema = from_arrow_schema(like.to_arrow().schema)

    def rows(batches: Iterator[Any]) -> Iterator[Any]:
        for table in work(batches):
            yield from table.cast(like.schema).to_arrow().cast(to_arrow_schema(schema)).to_batches(1 << 16)

    return _map(frame, rows, schema)


def about(mail: DataFrame, topic: str) -> DataFrame:
    return mail.where(mail["topic"] == topic)


def deliver(mail: DataFrame, tasks: int) -> DataFrame:
    """One partition for each addressee."""
    return mail.repartitionById(tasks, "to")


def collect(mail: DataFrame) -> Any:
    """The content of the only letter, on the driver."""
    [(_, _, content)] = opened(mail.toArrow().to_batches())
    return content


def keep(mail: DataFrame, until: ExitStack) -> DataFrame:
    """For mail that is read twice. Unlike a checkpoint, what is lost with a worker is made again."""
    until.callback(mail.unpersist)
    return mail.persist(StorageLevel.DISK_ONLY)


def opened(batches: Iterable[Any]) -> Iterator[Letter]:
    """Each letter as soon as all its parts are in."""
    waiting: dict[bytes, dict[int, Any]] = defaultdict(dict)
    for batch in batches:
        labels = (batch[name].to_pylist() for name in _ROWS.names[:-1])
        for topic, to, letter, part, parts, content in zip(*labels, batch["content"], strict=True):
            waiting[letter][part] = content.as_buffer()
            if len(waiting[letter]) == parts:
                whole = b"".join(piece for _, piece in sorted(waiting.pop(letter).items()))
                yield topic, to, pickle.loads(whole)


def by_topic(letters: Iterable[Letter]) -> dict[str, list[Any]]:
    contents = defaultdict(list)
    for topic, _, content in letters:
        contents[topic].append(content)
    return contents


def task_number() -> int:
    return _task().partitionId()


def require_frame(frame: object, what: str) -> None:
    if not isinstance(frame, DataFrame):
        raise InputError(
            f"The {what} must be a Spark DataFrame, not a {type(frame).__name__}. "
            "Read them with Spark, as in spark.read.parquet(path)."
        )


class _Narrowing(pickle.Pickler):
    """Ratings, items and whole seconds need half their bytes, and the JVM copies each byte several times."""

    def reducer_override(self, value: Any) -> Any:
        if not isinstance(value, np.ndarray) or value.size < 1000 or value.dtype.name not in _NARROWER:
            return NotImplemented
        kind, unit = _NARROWER[value.dtype.name]
        with np.errstate(over="ignore"):
            narrow = (value if unit == 1 else value // unit).astype(kind)
        exact = np.array_equal(_widened(narrow, value.dtype, unit), value)
        return (_widened, (narrow, value.dtype, unit)) if exact else NotImplemented


def _widened(narrow: np.ndarray, kind: np.dtype[Any], unit: int) -> np.ndarray:
    wide: np.ndarray = np.multiply(narrow, unit, dtype=kind)
    return wide


def _packed(letter: Letter) -> Any:
    topic, to, content = letter
    # Protocol 5 would keep arrays read-only, and numba would compile its kernels again for those.
    _Narrowing(file := io.BytesIO(), protocol=4).dump(content)
    whole = file.getbuffer()
    starts = range(0, len(whole), _PART)
    n, offsets = len(starts), pa.array([*starts, len(whole)], pa.int32()).buffers()[1]
    parts = pa.Array.from_buffers(pa.binary(), n, [None, offsets, pa.py_buffer(whole)])
    return pa.record_batch([[topic] * n, [to] * n, [uuid.uuid4().bytes] * n, range(n), [n] * n, parts], _ROWS)


def _map(frame: DataFrame, work: Callable[[Iterator[Any]], Iterable[Any]], schema: StructType) -> DataFrame:
    def task(batches: Iterable[Any]) -> Iterator[Any]:
        os.environ["LATELY_THREADS"] = str(max(1, int(_task().cpus())))
        _spare_later_tasks()
        for batch in work(iter(batches)):
            step = max(1, (len(batch) << 23) // max(batch.nbytes, 1))  # the JVM takes 8 MB at a time
            yield from (batch.slice(start, step) for start in range(0, len(batch), step))

    return frame.mapInArrow(task, schema)


def _spare_later_tasks() -> None:
    """Between tasks PySpark collects garbage and rereads its archives, which can outlast a small task."""
    _freeze_once(len(sys.modules))
    for path, finder in list(sys.path_importer_cache.items()):
        if isinstance(finder, zipimporter):
            del sys.path_importer_cache[path]


@cache
def _freeze_once(modules: int) -> None:
    """Exempt what has been imported so far from collection."""
    gc.freeze()


def _task() -> TaskContext:
    context = TaskContext.get()
    assert context is not None
    return context

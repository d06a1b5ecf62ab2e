"""Large polars columns as numpy, without a whole copy: fresh memory costs more than the work done in it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from lately.kernels.threads import run_blocks

_BLOCK = 1 << 17


@dataclass(frozen=True, eq=False)
class Sliced:
    """A column that turns into an array a slice at a time, by way of `convert`."""

    column: pl.Series
    convert: Callable[[np.ndarray], np.ndarray] = np.asarray

    def __len__(self) -> int:
        return len(self.column)

    def __getitem__(self, span: slice) -> np.ndarray:
        return self.convert(self.column[span].to_numpy())


def numbered(column: pl.Series) -> tuple[np.ndarray, pl.Series, np.ndarray]:
    """The distinct integers in order, a code for each entry, and each code's place among the distinct."""
    low, high = span(column)
    if low is None or low < 0 or high >= min(4 * len(column), 2**31):
        distinct = column.unique().sort()
        places = np.arange(len(distinct), dtype=np.int32)
        codes = column.replace_strict(distinct, pl.Series(places), return_dtype=pl.Int32).cast(pl.Int32)
        return distinct.to_numpy(writable=True), codes, places

    def mark(start: int, stop: int) -> np.ndarray:
        seen = np.zeros(high + 1, bool)
        for at in range(start, stop, _BLOCK):
            seen[column[at : at + _BLOCK].to_numpy().astype(np.intp)] = True
        return seen

    seen = np.any(run_blocks(mark, len(column), _BLOCK * max(16, high // _BLOCK)), axis=0)
    return np.flatnonzero(seen).astype(column[:0].to_numpy().dtype), column, seen.cumsum(dtype=np.int32) - 1


def span(column: pl.Series) -> tuple[Any, Any]:
    """The least and the greatest value, or None twice."""
    low, high = column.to_frame().select(low=pl.first().min(), high=pl.first().max()).row(0)
    return low, high

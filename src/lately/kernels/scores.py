"""Turning neighbors into scores."""

from typing import NamedTuple

import numpy as np

from lately.kernels.jit import inlined, kernel
from lately.kernels.rows import first_at_least

MIN_SUM = 1e-9
"""A sum must exceed this to count as support for an item."""


class Ballots(NamedTuple):
    """Sparse rows of votes. A vote is a value less its row's center, so ratings serve without a copy."""

    indptr: np.ndarray
    columns: np.ndarray
    values: np.ndarray
    centers: np.ndarray
    tolerance: float  # a vote up to this size is 0

    @classmethod
    def plain(cls, indptr: np.ndarray, columns: np.ndarray, votes: np.ndarray) -> "Ballots":
        return cls(indptr, columns, votes, np.zeros(len(indptr) - 1), 0.0)

    def votes(self, start: int = 0, stop: int | None = None) -> np.ndarray:
        """Those of the rows from `start` to `stop`."""
        stop = len(self.centers) if stop is None else stop
        votes = np.empty(self.indptr[stop] - self.indptr[start])
        _write_votes(self, start, stop, votes)
        return votes


@inlined
def _vote(value: float, center: float, tolerance: float) -> float:
    return value - center if abs(value - center) > tolerance else 0.0


@kernel
def _write_votes(table: Ballots, start: int, stop: int, votes: np.ndarray) -> None:
    for row in range(start, stop):
        for at in range(table.indptr[row], table.indptr[row + 1]):
            votes[at - table.indptr[start]] = _vote(table.values[at], table.centers[row], table.tolerance)


def sum_rows(
    table: Ballots, n_columns: int, indptr: np.ndarray, rows: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each query, the weighted sum of its `rows` of votes, where that exceeds MIN_SUM.

    Rows and columns of -1 are skipped. The columns of a result are in no particular order.
    """
    sizes = np.where(rows < 0, 0, table.indptr[rows + 1] - table.indptr[rows])
    room = min(int(sizes.sum()), (len(indptr) - 1) * n_columns) + 1
    out_indptr = np.zeros(len(indptr), np.int64)
    out_columns = np.empty(room, np.int32)
    out_values = np.empty(room)
    sums = np.zeros(n_columns)
    met = np.zeros(n_columns, np.uint8)
    _sum_rows(table, indptr, rows, weights, sums, met, out_indptr, out_columns, out_values)
    size = out_indptr[-1]
    return out_indptr, out_columns[:size], out_values[:size]


@kernel
def _sum_rows(
    table: Ballots,
    indptr: np.ndarray,
    rows: np.ndarray,
    weights: np.ndarray,
    sums: np.ndarray,
    met: np.ndarray,
    out_indptr: np.ndarray,
    out_columns: np.ndarray,
    out_values: np.ndarray,
) -> None:
    table_indptr, columns, values, centers, tolerance = table
    for query in range(len(indptr) - 1):
        start = end = out_indptr[query]
        steps = 0
        for row in rows[indptr[query] : indptr[query + 1]]:
            steps += table_indptr[row + 1] - table_indptr[row] if row >= 0 else 0
        crowded = steps > len(sums)  # then looking at every column costs less than noting those that are met
        for entry in range(indptr[query], indptr[query + 1]):
            if rows[entry] < 0:
                continue
            weight = weights[entry]
            center = centers[rows[entry]]
            for at in range(np.uint64(table_indptr[rows[entry]]), np.uint64(table_indptr[rows[entry] + 1])):
                if columns[at] >= 0:
                    column = np.uint32(columns[at])
                    sums[column] += weight * _vote(values[at], center, tolerance)
                    if not crowded:
                        out_columns[np.uint64(end)] = column
                        end += 1 - np.int64(met[column])
                        met[column] = 1
        kept = start
        for place in range(len(sums) if crowded else end - start):
            column = np.uint32(place if crowded else out_columns[start + place])
            out_columns[np.uint64(kept)] = column  # and overwritten if its sum is too low
            out_values[np.uint64(kept)] = sums[column]
            kept += sums[column] > MIN_SUM
            sums[column] = 0.0
            met[column] = 0
        out_indptr[query + 1] = kept


@kernel
def weighted_means(
    table: Ballots, neighbors: np.ndarray, weights: np.ndarray, indptr: np.ndarray, items: np.ndarray
) -> np.ndarray:
    """For each query's items, the weighted mean vote among its neighbors who have the item, or NaN."""
    table_indptr, columns, values, centers, tolerance = table
    means = np.empty(len(items))
    for query in range(len(indptr) - 1):
        for asked in range(indptr[query], indptr[query + 1]):
            total = weight = 0.0
            for rank in range(neighbors.shape[1]):
                neighbor = neighbors[query, rank]
                if neighbor < 0:
                    break
                at = first_at_least(columns, table_indptr[neighbor], table_indptr[neighbor + 1], items[asked])
                if at < table_indptr[neighbor + 1] and columns[at] == items[asked]:
                    total += weights[query, rank] * _vote(values[at], centers[neighbor], tolerance)
                    weight += weights[query, rank]
            means[asked] = total / weight if weight > 0 else np.nan
    return means

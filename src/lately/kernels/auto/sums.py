"""Sparse signals: four sums for each item that a history reaches, and the values that come of them.

A sum spans orders of magnitude, so its value is about its logarithm. It counts in two forms: as it is,
which tells how strong the evidence is, and as a share of the history's best, which tells its rank.
"""

from typing import NamedTuple

import numpy as np

from lately.kernels.jit import inlined, kernel, lean_kernel
from lately.kernels.machine import float32_bits, signed, unsigned
from lately.kernels.vectors import larger, like, load, store, zeros_for

LANES = 4
FORMS = 2

_LEAST_SHARE = 0.03  # of the best; smaller shares are all much alike
_LEAST_BEST = np.float32(1e-12)
_BITS_OF_ONE = np.float32(1).view(np.int32)
_PER_BIT = np.float32(np.log(2) / 2 / 2**23)
_ONE = np.float32(1)


class Sums(NamedTuple):
    """A sparse row a query. A kernel fills it from the start, and the rest is room."""

    indptr: np.ndarray  # int64
    items: np.ndarray  # int32
    values: np.ndarray  # float32, flat: `LANES` for each item
    best: np.ndarray  # float32, flat: each query's highest sums among the items that it has not had
    had_indptr: np.ndarray
    had: np.ndarray


class Scratch(NamedTuple):
    """Room for each item, which every kernel finds all 0 and leaves so."""

    marks: np.ndarray  # int32
    sums: np.ndarray  # float32, flat: `LANES` for each item


@inlined
def reach(item: int, scratch: Scratch, items: np.ndarray, size: int) -> int:
    """Give the item an entry unless it has one, and return the new size.

    It writes one entry ahead, since a branch would be mispredicted.
    """
    items[unsigned(size)] = item
    size += 1 - int(scratch.marks[unsigned(item)])
    scratch.marks[unsigned(item)] = 1
    return size


@inlined
def end_row(query: int, scratch: Scratch, out: Sums, size: int) -> None:
    """Move the sums of the items that the query has reached into its row, and note the best."""
    out.indptr[query + 1] = size
    for item in out.had[out.had_indptr[query] : out.had_indptr[query + 1]]:
        scratch.marks[unsigned(item)] = 0
    nothing = zeros_for(scratch.sums, LANES)
    best = like(nothing, _LEAST_BEST)
    for entry in range(out.indptr[query], size):
        item = signed(out.items[unsigned(entry)])
        sums = load(scratch.sums, LANES * item, nothing)
        best = larger(sums * scratch.marks[unsigned(item)], best)
        store(out.values, LANES * entry, sums)
        store(scratch.sums, LANES * item, nothing)
        scratch.marks[unsigned(item)] = 0
    store(out.best, LANES * query, best)


@kernel
def weigh(sums: Sums, scale: np.float32, weights: np.ndarray, columns: np.ndarray, out: np.ndarray) -> None:
    """The weighted sum of each entry's values. `weights` is queries × these `columns` of lanes · forms."""
    by_lane = np.zeros(LANES * FORMS, np.float32)
    for query in range(len(weights)):
        for term, column in enumerate(columns):
            by_lane[column] = weights[query, term]
        start = sums.indptr[query]
        values = sums.values[LANES * start :]
        totals = out[start : sums.indptr[query + 1]]
        best = sums.best[LANES * query :]
        first = _terms(best, by_lane, 0)
        second = _terms(best, by_lane, 1)
        third = _terms(best, by_lane, 2)
        fourth = _terms(best, by_lane, 3)
        for entry in range(len(totals)):
            totals[entry] = (
                _weighed(values[unsigned(LANES * entry)], scale, first)
                + _weighed(values[unsigned(LANES * entry + 1)], scale, second)
                + _weighed(values[unsigned(LANES * entry + 2)], scale, third)
                + _weighed(values[unsigned(LANES * entry + 3)], scale, fourth)
            )


@lean_kernel
def values_at(
    sums: Sums, scale: np.float32, candidates: np.ndarray, places: np.ndarray, out: np.ndarray
) -> None:
    """Fill `out`, queries × candidates × (lanes · forms) and all 0, for each query's candidates."""
    for query in range(len(out)):
        best = sums.best[LANES * query :]
        entries = range(sums.indptr[query], sums.indptr[query + 1])
        for entry in entries:
            places[sums.items[entry]] = entry + 1
        for candidate in range(candidates.shape[1]):
            entry = places[candidates[query, candidate]] - 1
            for lane in range(LANES if entry >= 0 else 0):
                value = sums.values[LANES * entry + lane]
                out[query, candidate, FORMS * lane] = _log(value * scale)
                out[query, candidate, FORMS * lane + 1] = _log_share(value, _share_scale(best[lane]))
        for entry in entries:
            places[sums.items[entry]] = 0


@inlined
def _terms(best: np.ndarray, weights: np.ndarray, lane: int) -> tuple[np.float32, ...]:
    return weights[FORMS * lane], weights[FORMS * lane + 1], _share_scale(best[lane])


@inlined
def _weighed(value: np.float32, scale: np.float32, terms: tuple[np.float32, ...]) -> np.float32:
    weight, share_weight, share_scale = terms
    return weight * _log(value * scale) + share_weight * _log_share(value, share_scale)


@inlined
def _share_scale(best: np.float32) -> np.float32:
    return np.float32(1 / _LEAST_SHARE) / best


@inlined
def _log_share(value: np.float32, share_scale: np.float32) -> np.float32:
    scaled = value * share_scale
    whole = np.float32(1 / _LEAST_SHARE)
    return _log(scaled if scaled < whole else whole)


@inlined
def _log(value: np.float32) -> np.float32:
    """About ln(1 + value) / 2. A float's bits are its logarithm, drawn in straight pieces."""
    return np.float32(np.int32(float32_bits(_ONE + value) - _BITS_OF_ONE)) * _PER_BIT

"""Items as vectors: a history's profiles, their products with every item, and the steps of training."""

from typing import NamedTuple

import numpy as np

from lately.kernels.auto.sequences import Latest
from lately.kernels.jit import inlined, kernel, lean_kernel
from lately.kernels.machine import prefetch_span, unsigned
from lately.kernels.vectors import WIDE_REGISTERS, aligned, fma, load, store, zeros_for

_LANES = 64 if WIDE_REGISTERS else 16  # items in a tile; the sums of all its queries stay in registers
_QUERIES = 4  # that share one pass over a tile
_ROW_LANES = 8  # rows are too short for the loops that the compiler would make


@lean_kernel
def add_profiles(
    vectors: np.ndarray,
    slots: np.ndarray,
    latest: Latest,
    decays: np.ndarray,
    depth: int,
    is_cosine: bool,
    scale: float,
    profiles: np.ndarray,
) -> None:
    """Fill queries × `decays` × dimensions, all 0: the weighted sum of vectors, over the weights' norm.

    With `is_cosine` it is over its own norm. Either is then multiplied by `scale`.
    """
    for query in range(len(profiles)):
        start = latest.indptr[query]
        events = range(start, min(latest.indptr[query + 1], start + depth))
        for event in events:
            row = slots[unsigned(latest.items[unsigned(event)])] * vectors.shape[1]
            prefetch_span(vectors, row, row + vectors.shape[1])
        for term, decay in enumerate(decays):
            profile = profiles[query, term]
            squares = np.float32(1e-12)
            for event in events:
                weight = latest.weights[unsigned(event), unsigned(decay)]
                if weight > 0:
                    slot = unsigned(slots[unsigned(latest.items[unsigned(event)])])
                    squares += weight * weight if slot else np.float32(0)
                    add_row(profile, vectors[slot], weight)
            if is_cosine:
                squares = squared_length(profile) + np.float32(1e-18) * squares
            factor = np.float32(scale / np.sqrt(squares))
            for at in range(len(profile)):
                profile[at] *= factor


@inlined
def squared_length(row: np.ndarray) -> np.float32:
    total = np.float32(0)
    for value in row:
        total += value * value
    return total


@inlined
def add_row(total: np.ndarray, row: np.ndarray, weight: np.float32) -> None:
    lanes = zeros_for(total, _ROW_LANES)
    whole = len(total) - len(total) % _ROW_LANES
    for at in range(0, whole, _ROW_LANES):
        store(total, at, fma(load(row, at, lanes), weight, load(total, at, lanes)))
    for at in range(whole, len(total)):
        total[unsigned(at)] += weight * row[unsigned(at)]


def tiled(vectors: np.ndarray) -> np.ndarray:
    """The vectors as `add_products` reads them: tiles × dimensions × lanes, flat, padded with zeros."""
    n_tiles = -(-len(vectors) // _LANES)
    padded = np.pad(vectors, [(0, n_tiles * _LANES - len(vectors)), (0, 0)])
    tiles = aligned(padded.size, np.float32)
    by_tile = padded.reshape(n_tiles, _LANES, vectors.shape[1])
    tiles.reshape(n_tiles, vectors.shape[1], _LANES)[:] = by_tile.transpose(0, 2, 1)
    return tiles


def room_for_products(n_queries: int, n_items: int) -> np.ndarray:
    """Queries × items, all 0, with the padding that `add_products` needs."""
    shape = n_queries + -n_queries % _QUERIES, n_items + -n_items % _LANES
    return np.zeros(shape, np.float32)


@kernel
def add_products(profiles: np.ndarray, weights: np.ndarray, tiles: np.ndarray, out: np.ndarray) -> None:
    """Add to queries × items each item's vector times the weighted sum of the query's profiles.

    Unlike BLAS, it gives a query the same bits in any batch.
    """
    summed = np.zeros((len(out), profiles.shape[2]), np.float32)
    for query in range(len(profiles)):
        for term in range(profiles.shape[1]):
            add_row(summed[query], profiles[query, term], weights[query, term])
    _add_tiles(summed, tiles, out)


@inlined
def _add_tiles(summed: np.ndarray, tiles: np.ndarray, out: np.ndarray) -> None:
    n_dimensions = summed.shape[1]
    nothing = zeros_for(tiles, _LANES)
    for column in range(0, len(tiles) // n_dimensions, _LANES):
        for query in range(0, len(out), _QUERIES):
            for row in range(query, query + _QUERIES):
                prefetch_span(out[row], column, column + _LANES)
            first = second = third = fourth = nothing
            for at in range(n_dimensions):
                values = load(tiles, column * n_dimensions + at * _LANES, nothing)
                first = fma(values, summed[query, at], first)
                second = fma(values, summed[query + 1, at], second)
                third = fma(values, summed[query + 2, at], third)
                fourth = fma(values, summed[query + 3, at], fourth)
            for row, products in enumerate((first, second, third, fourth), query):
                store(out[row], column, load(out[row], column, nothing) + products)


class Trained(NamedTuple):
    """Vectors that AdaGrad moves, with each one's sum of squared gradients."""

    vectors: np.ndarray
    squares: np.ndarray


@lean_kernel
def sum_rows(vectors: np.ndarray, rows: np.ndarray, weights: np.ndarray, out: np.ndarray) -> None:
    """Add to each row of `out` its `rows` of the vectors, weighted. Both are examples × places."""
    for example in range(len(rows)):
        for place in range(rows.shape[1]):
            if weights[example, place] > 0:
                add_row(out[example], vectors[rows[example, place]], weights[example, place])


@lean_kernel
def descend(
    trained: Trained,
    rows: np.ndarray,
    weights: np.ndarray,
    gradients: np.ndarray,
    mean_squares: np.ndarray,
    rate: float,
    penalty: float,
) -> None:
    """The reverse of `sum_rows`: move each of an example's rows against the example's gradient."""
    for example in range(len(rows)):
        gradient = gradients[example]
        for place in range(rows.shape[1]):
            weight = weights[example, place]
            if weight > 0:
                row = rows[example, place]
                trained.squares[row] += weight * weight * mean_squares[example]
                step = np.float32(rate * weight / np.sqrt(trained.squares[row]))
                kept = np.float32(1 - step * penalty)
                vector = trained.vectors[row]
                for at in range(len(vector)):
                    vector[at] = kept * vector[at] - step * gradient[at]

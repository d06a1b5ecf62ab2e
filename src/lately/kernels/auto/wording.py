"""A history's terms as one profile, and its cosine with the items that have those terms."""

import numpy as np

from lately.kernels.auto.sequences import Latest
from lately.kernels.jit import kernel, lean_kernel
from lately.kernels.machine import unsigned
from lately.kernels.terms import TermRows

_FAINT = 0.04  # of a profile's length in one field; fainter terms are many, and add little


@kernel
def sum_profiles(
    rows: TermRows, fields: np.ndarray, n_fields: int, latest: Latest, decay: int, depth: int, out: TermRows
) -> None:
    """Fill `out` with the weighted sum of each query's latest items' rows, of length 1 in each field."""
    sums = np.zeros(len(fields), np.float32)
    squares = np.empty(n_fields, np.float32)
    size = 0
    for query in range(len(latest.indptr) - 1):
        first = size
        start = latest.indptr[query]
        for event in range(start, min(latest.indptr[query + 1], start + depth)):
            item = latest.items[event]
            for entry in range(rows.indptr[item], rows.indptr[item + 1]):
                amount = latest.weights[event, decay] * rows.weights[entry]
                if amount > 0:
                    term = rows.columns[entry]
                    out.columns[size] = term
                    size += 1 if sums[term] == 0 else 0
                    sums[term] += amount
        for field in range(n_fields):
            squares[field] = 0
        for term in out.columns[first:size]:
            squares[fields[term]] += sums[term] * sums[term]
        kept = first
        for term in out.columns[first:size]:
            weight = sums[term] / np.sqrt(squares[fields[term]])
            sums[term] = 0
            if weight > _FAINT:
                out.columns[kept] = term
                out.weights[kept] = weight
                kept += 1
        size = kept
        out.indptr[query + 1] = size


@lean_kernel
def add_cosines(
    profiles: TermRows, postings: TermRows, fields: np.ndarray, weights: np.ndarray, out: np.ndarray
) -> None:
    """Add to queries × items each field's cosine, times the query's weight for that field."""
    for query in range(len(weights)):
        row = out[query]
        for at in range(profiles.indptr[query], profiles.indptr[query + 1]):
            term = profiles.columns[at]
            weight = profiles.weights[at] * weights[query, fields[term]]
            for entry in range(postings.indptr[term], postings.indptr[term + 1]):
                row[unsigned(postings.columns[unsigned(entry)])] += weight * postings.weights[unsigned(entry)]

"""Sorting millions of events by row and item, in steps that each stay within the cache."""

import numpy as np

from lately.kernels.jit import kernel
from lately.kernels.rows import count, pointers
from lately.kernels.threads import run_blocks

_BUCKET, _CHUNK = 1 << 16, 1 << 20


def sort_events(
    n_rows: int, rows: np.ndarray, columns: dict[str, np.ndarray]
) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """The rows' pointers, and new columns in order of row and then of `items`. It is stable."""
    shift = (n_rows * _BUCKET // max(len(rows), _BUCKET)).bit_length()  # a bucket holds 2^shift rows
    indptr = pointers(count(rows, n_rows))
    edges = np.append(indptr[: -1 : 1 << shift], len(rows))
    dealt = _deal(rows, shift, edges, {**columns, "rows": rows})
    rows, items = dealt.pop("rows"), dealt["items"]
    item_bits = int(items.max(initial=0)).bit_length()

    def sort(first: int, last: int) -> None:
        bucket = slice(edges[first], edges[last])
        keys = (rows[bucket] & ((1 << shift) - 1)).astype(np.int64)
        keys <<= item_bits
        keys |= items[bucket]
        if (keys[1:] >= keys[:-1]).all():
            return
        place_bits = len(keys).bit_length()
        if shift + item_bits + place_bits > 63:
            order = keys.argsort(kind="stable")
        else:  # several times quicker: sort the keys themselves, with each one's place in its low bits
            keys <<= place_bits
            keys |= np.arange(len(keys))
            keys.sort()
            order = keys & ((1 << place_bits) - 1)
        for values in dealt.values():
            values[bucket] = values[bucket].take(order)

    run_blocks(sort, len(edges) - 1, 1)
    return indptr, dealt


def _deal(
    rows: np.ndarray, shift: int, edges: np.ndarray, columns: dict[str, np.ndarray]
) -> dict[str, np.ndarray]:
    """Copies of the columns with each bucket's events together."""
    n_buckets = len(edges) - 1
    if n_buckets <= 1 or (rows[1:] >= rows[:-1]).all():
        return {name: values.copy() for name, values in columns.items()}
    counts = np.array(run_blocks(lambda a, b: count(rows[a:b] >> shift, n_buckets), len(rows), _CHUNK))
    starts = edges[:-1] + counts.cumsum(axis=0) - counts
    dealt = {name: np.empty_like(values) for name, values in columns.items()}

    def deal(start: int, stop: int) -> None:
        for name, values in columns.items():
            _scatter(rows[start:stop], shift, starts[start // _CHUNK].copy(), values[start:stop], dealt[name])

    run_blocks(deal, len(rows), _CHUNK)
    return dealt


@kernel
def _scatter(rows: np.ndarray, shift: int, cursors: np.ndarray, values: np.ndarray, out: np.ndarray) -> None:
    for at in range(len(rows)):
        bucket = np.uint64(rows[at] >> shift)
        out[np.uint64(cursors[bucket])] = values[at]
        cursors[bucket] += 1

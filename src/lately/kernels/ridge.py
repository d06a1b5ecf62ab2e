"""One small ridge regression for each sparse row."""

import numpy as np

from lately.kernels.jit import inlined, kernel
from lately.kernels.machine import unsigned
from lately.kernels.threads import run_blocks
from lately.kernels.vectors import EXACT_LANES, exact_zeros, load, store

WIDTH = 16


def fit_rows(
    indptr: np.ndarray, columns: np.ndarray, targets: np.ndarray, vectors: np.ndarray, penalty: float
) -> np.ndarray:
    """For each row, the `x` with the least `Σ (target - x · vectors[column])² + penalty · |x|²`."""
    out = np.zeros((len(indptr) - 1, WIDTH), np.float32)
    flat = vectors.reshape(-1)

    def fit(start: int, stop: int) -> None:
        _fit(indptr[start : stop + 1], columns, targets, flat, penalty, out[start:stop])

    run_blocks(fit, len(out), 2048)
    return out


@kernel
def _fit(
    indptr: np.ndarray,
    columns: np.ndarray,
    targets: np.ndarray,
    vectors: np.ndarray,
    penalty: float,
    out: np.ndarray,
) -> None:
    system = np.empty(WIDTH * WIDTH)  # the normal equations, of which only the upper half counts
    right = np.empty(WIDTH)
    for row in range(len(out)):
        if indptr[row] == indptr[row + 1]:  # as most are at an early moment, or in a large catalog
            continue
        for a in range(WIDTH):
            right[a] = 0
            for b in range(WIDTH):
                system[a * WIDTH + b] = penalty * (a == b)
        _gather(system, right, columns, targets, vectors, indptr[row], indptr[row + 1])
        _solve(system, right)
        for a in range(WIDTH):
            out[row, a] = right[a]


@inlined
def _gather(
    system: np.ndarray,
    right: np.ndarray,
    columns: np.ndarray,
    targets: np.ndarray,
    vectors: np.ndarray,
    start: int,
    stop: int,
) -> None:
    """Add these entries to the equations, four at a time to spare most trips to `system`."""
    lanes = exact_zeros()
    for i in range(start, stop, 4):
        has_j, has_k, has_m = int(i + 1 < stop), int(i + 2 < stop), int(i + 3 < stop)
        j, k, m = i + has_j, i + 2 * has_k, i + 3 * has_m
        p, q, r, s = columns[i] * WIDTH, columns[j] * WIDTH, columns[k] * WIDTH, columns[m] * WIDTH
        for b in range(0, WIDTH, EXACT_LANES):
            w, x = load(vectors, p + b, lanes), load(vectors, q + b, lanes) * has_j
            y, z = load(vectors, r + b, lanes) * has_k, load(vectors, s + b, lanes) * has_m
            step = (w * targets[i] + x * targets[j]) + (y * targets[k] + z * targets[m])
            store(right, b, load(right, b, lanes) + step)
            for a in range(b + EXACT_LANES):
                step = w * vectors[unsigned(p + a)] + x * vectors[unsigned(q + a)]
                step = step + (y * vectors[unsigned(r + a)] + z * vectors[unsigned(s + a)])
                store(system, a * WIDTH + b, load(system, a * WIDTH + b, lanes) + step)


@inlined
def _solve(system: np.ndarray, right: np.ndarray) -> None:
    """Turn `right` into the solution. The system is positive definite, so elimination needs no pivoting."""
    lanes = exact_zeros()
    for a in range(WIDTH):
        for below in range(a + 1, WIDTH):
            ratio = system[a * WIDTH + below] / system[a * WIDTH + a]
            right[below] -= ratio * right[a]
            for b in range(below - below % EXACT_LANES, WIDTH, EXACT_LANES):
                step = ratio * load(system, a * WIDTH + b, lanes)
                store(system, below * WIDTH + b, load(system, below * WIDTH + b, lanes) - step)
    for a in range(WIDTH - 1, -1, -1):
        for b in range(a + 1, WIDTH):
            right[a] -= system[a * WIDTH + b] * right[b]
        right[a] /= system[a * WIDTH + a]

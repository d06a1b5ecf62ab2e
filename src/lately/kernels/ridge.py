"""One small ridge regression for each sparse row."""

import numpy as np

from lately.kernels.jit import kernel
from lately.kernels.threads import run_blocks

WIDTH = 16


def fit_rows(
    indptr: np.ndarray, columns: np.ndarray, targets: np.ndarray, vectors: np.ndarray, penalty: float
) -> np.ndarray:
    """For each row, the `x` with the least `Σ (target - x · vectors[column])² + penalty · |x|²`."""
    out = np.empty((len(indptr) - 1, WIDTH), np.float32)

    def fit(start: int, stop: int) -> None:
        _fit(indptr[start : stop + 1], columns, targets, vectors, penalty, out[start:stop])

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
    system = np.empty((WIDTH, WIDTH + 1))  # the upper half of the normal equations, and their right side
    four = np.empty((WIDTH + 1, 4))  # four entries at a time spare most trips to `system`
    for row in range(len(out)):
        for a in range(WIDTH):
            for b in range(WIDTH + 1):
                system[a, b] = penalty * (a == b)
        for first in range(indptr[row], indptr[row + 1], 4):
            for lane in range(4):
                present = first + lane < indptr[row + 1]
                at = first + lane * present
                for a in range(WIDTH):
                    four[a, lane] = vectors[columns[at], a] * present
                four[WIDTH, lane] = targets[at]
            for a in range(WIDTH):
                w, x, y, z = four[a, 0], four[a, 1], four[a, 2], four[a, 3]
                for b in range(np.uint64(a), np.uint64(WIDTH + 1)):
                    system[a, b] += (w * four[b, 0] + x * four[b, 1]) + (y * four[b, 2] + z * four[b, 3])
        for a in range(WIDTH):  # positive definite, so elimination needs no pivoting
            for below in range(a + 1, WIDTH):
                ratio = system[a, below] / system[a, a]
                for b in range(np.uint64(below), np.uint64(WIDTH + 1)):
                    system[below, b] -= ratio * system[a, b]
        for a in range(WIDTH - 1, -1, -1):
            for b in range(a + 1, WIDTH):
                system[a, WIDTH] -= system[a, b] * system[b, WIDTH]
            system[a, WIDTH] /= system[a, a]
            out[row, a] = system[a, WIDTH]

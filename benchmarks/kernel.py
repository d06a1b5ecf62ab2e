"""How much the neighbor search does in a cycle of one core.

    python benchmarks/kernel.py RATINGS.parquet

An update is one shared item in one user's sums with another. A step of the sweep is one item for one strip.
"""

import os
import sys

import numba
import numpy as np
from timing import QUERIES, seconds, warm

import lately
from lately.kernels.search.sweep import strip_lanes
from lately.kernels.threads import thread_count
from lately.model.queries import Queries


@numba.njit
def square(value, times):
    for _ in range(times):
        value *= value
    return value


def measure(events, name, hertz):
    scorer = lately.fit(events, name).scorer
    data = scorer.data
    search = scorer.search
    k = scorer.shortlist_size
    cycles = warm(lambda: search.best_for_all(k)) * thread_count() * hertz
    updates = np.square(data.audiences).sum()
    steps = np.sort(data.pairs.sizes).cumsum()[:: -strip_lanes(search.formula)].sum()
    print(f"{name}, all users: {updates / cycles:.2f} updates a cycle, {cycles / steps:.1f} cycles a step")
    users = np.random.default_rng(0).integers(data.n_users, size=(QUERIES, 1), dtype=np.int32)
    queries = [(scorer.rows(Queries(data, user)), user) for user in users]
    os.environ["LATELY_THREADS"] = "1"
    cycles = warm(lambda: [search.best(*query, k) for query in queries]) * hertz
    del os.environ["LATELY_THREADS"]
    updates = sum(data.audiences[items].sum() for (_, items, _), _ in queries)
    print(f"{name}, one user: {updates / cycles:.2f} updates a cycle")


if __name__ == "__main__":
    square(3, 1)
    hertz = 3e9 / seconds(lambda: square(3, 10**9))  # each multiplication waits three cycles for the last
    print(f"{hertz / 1e9:.1f} GHz")
    for name in ("dynamic-neighbors", "time-usercf"):
        measure(lately.read(sys.argv[1]), name, hertz)

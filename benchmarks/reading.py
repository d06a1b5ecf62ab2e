"""Time `lately.read` on a large CSV beside polars' `read_csv` with a given schema.

    python benchmarks/reading.py [RATINGS.csv or .parquet]

The file has the columns user, item, rating and timestamp. Without one, 20 million random rows are made.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl
from timing import seconds

import lately

SCHEMA = {"user": pl.Int64, "item": pl.Int64, "rating": pl.Float64, "timestamp": pl.Int64}


def random_ratings(rows: int = 20_000_000) -> pl.DataFrame:
    random = np.random.default_rng(0)
    ranges = {
        "user": (1, 138_494),
        "item": (1, 26_745),
        "rating": (1, 11),
        "timestamp": (8 * 10**8, 14 * 10**8),
    }
    ratings = pl.DataFrame({name: random.integers(*span, rows) for name, span in ranges.items()})
    return ratings.with_columns(pl.col("rating") / 2)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        given = Path(sys.argv[1]) if len(sys.argv) > 1 else None
        path = given if given and given.suffix == ".csv" else Path(folder) / "ratings.csv"
        if path != given:
            (pl.read_parquet(given) if given else random_ratings()).write_csv(path)
        jobs = {
            "polars.read_csv": lambda: pl.read_csv(path, schema=SCHEMA),
            "lately.read": lambda: lately.read(path),
        }
        rounds = [[seconds(job) for job in jobs.values()] for _ in range(8)]
    times = np.median(rounds[1:], axis=0)  # the first round warms up
    for name, taken in zip(jobs, times, strict=True):
        print(f"{name:<16} {taken:6.2f} s   {times[0] / taken:.2f} times polars' speed")


if __name__ == "__main__":
    main()

"""Time Spark beside one machine on the same cores, measure the driver's memory, and estimate larger jobs.

    python benchmarks/spark_cluster.py EVENTS.parquet [--method NAME] [--job neighbors|recommend]

The file has the columns user, item, rating and timestamp. Both sides go from Parquet to Parquet, after a
warm-up on a sample. Spark runs in local mode, where the executor shares the driver's JVM; with --master
spark://HOST:PORT it does not, and the JVM's figure is the driver's alone. Memory is read from Linux's /proc.
"""

import argparse
import math
import os
import re
import sys
import tempfile
from pathlib import Path

import polars as pl
from pyspark.sql import SparkSession
from timing import seconds

import lately.spark
from lately.kernels.threads import thread_count
from lately.spark.jobs import BLOCK_SIZE
from lately.spark.search import square_side


def peak_megabytes(process: int) -> float:
    return int(re.findall(r"VmHWM:\s+(\d+)", Path(f"/proc/{process}/status").read_text())[0]) / 1024


def quiet_session(master: str) -> SparkSession:
    os.environ |= {"SPARK_LOCAL_IP": "127.0.0.1", "PYSPARK_PYTHON": sys.executable}
    settings = {"spark.ui.enabled": "false", "spark.ui.showConsoleProgress": "false"}
    spark = SparkSession.builder.master(master).config(map=settings).getOrCreate()
    spark.sparkContext.setLogLevel("ERROR")
    return spark


def on_spark(asked: argparse.Namespace, folder: Path) -> float:
    with quiet_session(asked.master) as spark:
        jvm = spark.sparkContext._jvm.ProcessHandle.current().pid()

        def run(path: Path) -> None:
            events = spark.read.parquet(str(path))
            found = getattr(lately.spark, asked.job)(events, asked.method, block_size=asked.block_size)
            found.write.parquet(str(folder / "spark"), mode="overwrite")
            found.unpersist()

        def report(label: str) -> None:
            python = peak_megabytes(os.getpid())
            java = peak_megabytes(jvm)
            print(f"driver's peak after {label}: Python {python:,.0f} MB, JVM {java:,.0f} MB")

        Path("/proc/self/clear_refs").write_text("5")  # forget the peak of making the sample
        run(folder / "sample.parquet")
        report("the sample")
        taken = seconds(lambda: run(asked.events))
        report("all events")
        return taken


def on_one_machine(asked: argparse.Namespace, folder: Path) -> tuple[float, float | None]:
    """The time of the whole job, and of the search alone, where the method has one."""

    def run(path: Path) -> None:
        getattr(lately.fit(path, asked.method), asked.job)().write_parquet(folder / "alone.parquet")

    run(folder / "sample.parquet")
    whole = seconds(lambda: run(asked.events))
    if asked.method == "auto":
        return whole, None
    scorer = lately.fit(asked.events, asked.method).scorer
    return whole, seconds(lambda: scorer.search.best_for_all(scorer.shortlist_size))


def estimate(events: int, side: int, search: float, whole: float) -> None:
    """Both times are in core-seconds. All that is not the search is put down to moving events."""
    a = search / events**2
    b = max(whole - search * (1 + 1 / side), 0) / (events * (side + 1))
    print(f"core-seconds = {a:.2e} · N² · (1 + 1/q) + {b:.2e} · N · (q + 1); estimates, not measurements:")
    for size in (10**8, 10**9):
        q = square_side(math.ceil(size / BLOCK_SIZE), 1)
        hours = (a * size**2 * (1 + 1 / q) + b * size * (q + 1)) / 3600
        print(f"{size:>15,} events: q = {q}, {hours:,.1f} core-hours, {hours * 60 / 64:,.0f} min on 64 cores")


def main() -> None:
    cores = thread_count()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("events", type=Path)
    parser.add_argument("--method", default="dynamic-neighbors")
    parser.add_argument("--job", choices=["neighbors", "recommend"], default="neighbors")
    parser.add_argument("--block-size", type=int, default=BLOCK_SIZE)
    parser.add_argument("--master", default=f"local[{cores}]")
    asked = parser.parse_args()
    events = pl.scan_parquet(asked.events).select(pl.len()).collect().item()
    print(f"{asked.job} of {asked.method}, {events:,} events, {cores} cores")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        pl.scan_parquet(asked.events).head(500_000).sink_parquet(folder / "sample.parquet")
        spread = on_spark(asked, folder)
        alone, search = on_one_machine(asked, folder)
        ours = pl.read_parquet(folder / "spark/*.parquet").sort("user", "rank")
        theirs = pl.read_parquet(folder / "alone.parquet").sort("user", "rank")
    print(f"one machine {alone:.1f} s, Spark {spread:.1f} s: {spread / alone:.2f}×")
    print(f"Spark: {events / spread / cores:,.0f} events a core-second; same results: {ours.equals(theirs)}")
    if search is not None:
        side = square_side(math.ceil(events / asked.block_size), cores)
        estimate(events, side, search * cores, spread * cores)


if __name__ == "__main__":
    main()

"""Spark against one machine, on a standalone cluster of a master and two workers."""

import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from programs import ROOT, free_port

import lately
from lately.errors import InputError

pyspark = pytest.importorskip("pyspark")
HOME = Path(pyspark.__file__).parent
COLUMNS = ["user", "item", "rating", "timestamp"]
QUICK_JVM = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"
SETTINGS = {
    "spark.ui.enabled": "false",
    "spark.ui.showConsoleProgress": "false",
    "spark.driver.host": "127.0.0.1",
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.driver.extraJavaOptions": QUICK_JVM,
    "spark.executor.extraJavaOptions": QUICK_JVM,
    "spark.locality.wait": "0",
    "spark.shuffle.io.maxRetries": "0",
}


def wait_for(condition, what):
    deadline = time.monotonic() + 180
    while not condition():
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.02)


def count_executors(spark):
    """Without the driver. Spark 4.1 tells this only through Java."""
    return len(spark.sparkContext._jsc.sc().statusTracker().getExecutorInfos()) - 1


def kill(process):
    """With a worker goes its executor, as when a machine fails."""
    if process.returncode is None:
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    if not shutil.which("java"):
        pytest.skip("Java is not installed")
    folder, port = tmp_path_factory.mktemp("spark"), free_port()
    url = f"spark://127.0.0.1:{port}"
    environment = {
        "SPARK_HOME": HOME,
        "SPARK_LOCAL_IP": "127.0.0.1",
        "SPARK_LOCAL_DIRS": folder,
        "SPARK_DAEMON_JAVA_OPTS": f"{QUICK_JVM} -Dspark.master.rest.enabled=false",
        "PYSPARK_PYTHON": sys.executable,
    }

    def start(role, *words):
        command = [HOME / "bin/spark-class", f"org.apache.spark.deploy.{role}", *words]
        command += ["--host", "127.0.0.1", "--webui-port", "0"]
        log = stack.enter_context((folder / "cluster.log").open("a"))
        process = subprocess.Popen(command, stdout=log, stderr=log, cwd=folder, process_group=0)
        stack.callback(kill, process)
        return process

    def listening():
        with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
            return True

    with ExitStack() as stack:
        patch = stack.enter_context(pytest.MonkeyPatch.context())
        for name, value in environment.items():
            patch.setenv(name, str(value))
        start("master.Master", "--port", str(port))
        wait_for(listening, "the master")
        workers = [start("worker.Worker", url, "-c", "1", "-m", "1g", "-d", folder / name) for name in "ab"]
        from pyspark.sql import SparkSession

        spark = stack.enter_context(SparkSession.builder.master(url).config(map=SETTINGS).getOrCreate())
        spark.sparkContext.setLogLevel("OFF")
        wait_for(lambda: count_executors(spark) == 2, "two executors")
        yield SimpleNamespace(spark=spark, workers=workers, folder=folder)


@pytest.fixture
def spread(cluster, tmp_path_factory):
    """A polars frame as a Spark one."""

    def spread(frame):
        path = tmp_path_factory.mktemp("frame") / "rows.parquet"
        frame.write_parquet(path)
        return cluster.spark.read.parquet(str(path))

    return spread


@pytest.fixture(scope="module")
def movielens(data):
    return pl.read_csv(data / "ml-100k/u.data", separator="\t", has_header=False, new_columns=COLUMNS)


@pytest.fixture(scope="module")
def tweets(data):
    """With string ids: the users' sort as numbers, and the items' by code point."""
    lines = (data / "movietweetings-100k/ratings.dat").read_text().split()
    frame = pl.DataFrame([line.split("::") for line in lines], COLUMNS, orient="row")
    return frame.cast({"rating": pl.Int32, "timestamp": pl.Int64}).with_columns(item="tt" + pl.col("item"))


@pytest.fixture(scope="module")
def untidy():
    """Repeated pairs, unrated rows, missing ids, many ties, and one id that puts "10" before "9"."""
    random, rows = np.random.default_rng(0), 1500
    return pl.DataFrame(
        {
            "Customer ID": random.choice([*map(str, range(200)), "zoë", "", None], rows).tolist(),
            "product.id": pl.Series(random.choice([*range(30), None], rows).tolist(), dtype=pl.Int32),
            "stars": random.choice([1.0, 3.0, 5.0, np.nan], rows),
            "created_at": pl.Series(16 * 10**14 + random.integers(0, 9, rows) * 10**11).cast(
                pl.Datetime("us")
            ),
        }
    )


def collected(found):
    rows = pl.DataFrame(found.toArrow()).sort("user", "rank")
    found.unpersist()
    return rows


ROUNDING = 1e-5
"""Of `auto`'s scores, which sum float32 values, and may lie near 0. The cluster adds up in another order."""


def assert_same(found, expected, tolerance=0):
    assert len(expected)
    assert_frame_equal(collected(found), expected.sort("user", "rank"), rel_tol=1e-12, abs_tol=tolerance)


@pytest.mark.parametrize(
    ("name", "method", "job", "block_size"),
    [
        ("movielens", "dynamic-neighbors", "neighbors", 34_000),
        ("movielens", "time-usercf", "recommend", 50_000),
        ("tweets", "dynamic-neighbors", "recommend", 10_000_000),
    ],
)
def test_results_equal_those_of_one_machine(request, spread, name, method, job, block_size):
    events = request.getfixturevalue(name)
    found = getattr(lately.spark, job)(spread(events), method, block_size=block_size)
    assert_same(found, getattr(lately.fit(events, method), job)())


def test_auto_is_the_default_and_equals_one_machine_where_it_learns_from_everyone(spread, movielens):
    events = movielens.head(30_000)
    found = lately.spark.recommend(spread(events), block_size=10_000)
    assert_same(found, lately.fit(events).recommend(), tolerance=ROUNDING)


def test_auto_with_a_catalog_dislikes_and_a_stray_date(spread, untidy):
    kinds = np.random.default_rng(1).choice(["view", "cart", "purchase", "return", "dislike"], len(untidy))
    events = untidy.drop("stars").with_columns(event=kinds).drop_nulls()
    stray = events.filter(event="view").head(1).with_columns(pl.col("created_at").dt.offset_by("3y"))
    events = pl.concat([events, stray])
    items = pl.DataFrame({"item": range(33)}).with_columns(
        title=pl.format("tea {} blend {}", pl.col("item") % 4, "item"), available=pl.col("item") != 3
    )
    model = lately.fit(events, items=items, deny=[7])
    expected = model.recommend(n=33, repeats=True)
    assert model.config.now is not None
    assert {*range(33)} - {*expected["item"]} == {3, 7}
    found = lately.spark.recommend(spread(events), n=33, repeats=True, items=items, deny=[7])
    assert_same(found, expected, tolerance=ROUNDING)


def test_auto_from_a_sample_scores_everyone_and_counts_all_events(spread):
    """Tea lovers and coffee lovers. Item 99 is the one that most of the users outside the sample have."""
    users = np.arange(400)
    is_sampled = users * (np.sqrt(5) - 1) / 2 % 1 < 0.3  # with room to spare
    random = np.random.default_rng(3)
    rows = [(user, item + 10 * (user % 2)) for user in users for item in random.permutation(10)[:5]]
    rows += [(user, 99) for user in users[~is_sampled]]
    rows += [(400, 50)]  # who shares nothing with anyone, so that only counts can rank their list
    events = pl.DataFrame(np.array(rows), ["user", "item"], orient="row")
    method = lately.Auto(cuts=0)  # where all items are alike, the worth of popularity cannot be learned
    lists = collected(lately.spark.recommend(spread(events), method, 3, sample_size=len(events) // 4))
    assert lists["user"].unique().to_list() == [*users, 400]
    assert lists.join(events, on=["user", "item"]).is_empty()
    drinks = lists.filter(pl.col("user") < 400, pl.col("item") < 20)
    assert (drinks["item"] // 10 == drinks["user"] % 2).all()
    assert lists.filter(user=400, rank=1)["item"].item() == 99


def test_untidy_events_and_the_options_of_fit(spread, untidy):
    method, options = (
        lately.UserKNN(k=3, similarity="msd"),
        {"now": 1_600_700_000, "scale": (0, 5), "deny": [7]},
    )
    expected = method.fit(untidy, **options).recommend(n=12)
    assert {*expected["source"]} == {"neighbors", "trending"}
    assert_same(lately.spark.recommend(spread(untidy), method, 12, **options), expected)


def test_a_shops_types_of_event_and_returns(spread, untidy):
    kinds = np.random.default_rng(1).choice(["view", "cart", "purchase", "return"], len(untidy))
    events, method = untidy.drop("stars").with_columns(event=kinds), lately.TimeUserCF(k=2)
    expected = method.fit(events).recommend(n=40, repeats=True)
    assert_same(lately.spark.recommend(spread(events), method, 40, repeats=True), expected)


def test_marks_for_guests_and_for_no_rating_are_found_in_the_whole(spread):
    random, rows = np.random.default_rng(2), 900
    events = pl.DataFrame(
        {
            "customer": np.maximum(random.integers(-20, 80, rows), 0),
            "item": random.integers(0, 30, rows),
            "rating": random.choice([0, 6, 7, 8, 9, 10], rows, p=[0.05] + 5 * [0.19]),  # few 0s a group
        }
    )
    model = lately.fit(events, "dynamic-neighbors")
    assert 0 not in model.users
    assert model.data.stats.low == 6
    assert_same(lately.spark.neighbors(spread(events)), model.neighbors())


def test_a_saved_model_scores_users_also_after_its_file_is_replaced(spread, movielens, tmp_path):
    users, path = pl.DataFrame({"user_id": [*range(1, 200), 5000, None]}), tmp_path / "shop.lately"
    for method in ("auto", "trending"):
        model = lately.fit(movielens.head(20_000), method)
        model.save(path)
        expected = model.recommend(users["user_id"].drop_nulls(), 5, deny=[50])
        assert_same(lately.spark.score(spread(users), path, 5, deny=[50]), expected)


@pytest.mark.parametrize(
    ("change", "call", "message"),
    [
        ({}, {"method": "mf"}, "with mf. Use one of auto, dynamic-neighbors, time-usercf, user-knn"),
        ({}, {"sample_size": 0.25}, "sample_size=0.25 must be a whole number"),
        ({}, {"n": 0}, "whole number from 1"),
        ({}, {"method": "user-knn", "block_size": 1}, "block_size of at least 2"),
        ({}, {"sheet": 1}, "no option 'sheet'"),
        ({}, {"user_column": "nobody"}, 'no column "nobody"'),
        ({}, {"method": "user-knn", "rating_column": "none"}, "no event that has a rating"),
        ({"stars": pl.lit("good")}, {}, 'The frame, column "stars": cannot read "good" as a rating'),
    ],
)
def test_a_fault_is_named(spread, untidy, change, call, message):
    with pytest.raises(InputError, match=message):
        lately.spark.recommend(spread(untidy.with_columns(**change)), **call)


def test_killing_a_worker_in_mid_search_changes_nothing(cluster, spread, movielens):
    status = cluster.spark.sparkContext.statusTracker()

    def searching():
        stages = filter(None, map(status.getStageInfo, status.getActiveStageIds()))
        return any(stage.numTasks == 3 * 4 and 3 <= stage.numCompletedTasks < 12 for stage in stages)

    with ThreadPoolExecutor(1) as pool:
        job = pool.submit(lately.spark.recommend, spread(movielens), "dynamic-neighbors", block_size=40_000)
        wait_for(lambda: searching() or job.done(), "the search")
        assert not job.done()
        kill(cluster.workers[0])
        assert_same(job.result(), lately.DynamicNeighbors().fit(movielens).recommend())
    assert count_executors(cluster.spark) == 1


def test_the_example_reads_and_writes_parquet(cluster, untidy, tmp_path):
    untidy.write_parquet(tmp_path / "events.parquet")
    settings = [f"--conf={name}={value}" for name, value in SETTINGS.items()]
    command = [HOME / "bin/spark-submit", "--master", "local[2]", *settings, ROOT / "examples/spark_job.py"]
    done = subprocess.run([*command, "events.parquet", "lists"], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    found = pl.read_parquet(tmp_path / "lists/*.parquet")
    expected = lately.fit(untidy).recommend()
    assert_frame_equal(found.sort("user", "rank"), expected.sort("user", "rank"), abs_tol=ROUNDING)


@pytest.mark.parametrize(
    ("before", "advice"),
    [
        ("sys.modules['pyspark'] = None", "pip install '.[spark]'"),
        ("import pyspark; pyspark.__version__ = '3.5.6'", "needs Spark 4.1 or later, and this is 3.5.6"),
        ("os.environ.clear(); os.environ['PATH'] = 'nowhere'", "install Java 17"),
    ],
)
def test_one_sentence_says_what_to_install(before, advice):
    code = f"import os, sys, lately; {before}; lately.spark"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert advice in done.stderr.splitlines()[-1]


def test_importing_lately_does_not_import_spark():
    code = "import sys; from lately import *; import lately.cli; assert 'pyspark' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)

"""Our side of speed.py, through the public library, one job a process."""

import math
from statistics import median

import polars as pl
from timing import (
    LISTED_USERS,
    PREDICTIONS,
    QUERIES,
    mean_time,
    peak_gigabytes,
    seconds,
    serve_job,
    some_rows,
    timed,
    warm,
)

import lately

WARM_UP_ROWS = 100_000
CATALOG_ITEMS = 300_000


def warm_up(path, name, **options):
    """Load the compiled code, for sparse data and for dense."""
    sparse = pl.scan_parquet(path).head(WARM_UP_ROWS).collect()
    dense = sparse.with_columns(pl.col("item") % 100, pl.int_range(pl.len()).alias("user") % 3000)
    for events in (sparse, dense):
        model = lately.fit(events, name, **options)
        model.recommend(model.users[:3000])
        model.recommend(model.users[0])


def some_users(model, most):
    return model.users.gather(some_rows(len(model.users), most))


def one_user(model):
    return mean_time(model.recommend, some_users(model, QUERIES).to_list())


def all_lists(model):
    users = some_users(model, LISTED_USERS)
    model.recommend(users[:100])
    return seconds(lambda: model.recommend(users)) * len(model.users) / len(users)


def compile_neighbors(path, name):
    """In a process of its own, since one that compiles holds on to the compiler's memory."""
    warm_up(path, name, store_neighbors=True)
    return {}


def neighbors(path, name):
    warm_up(path, name, store_neighbors=True)
    model, fit = timed(lambda: lately.fit(path, name))
    return {"fit": fit, "query": one_user(model), "neighbors": seconds(model.neighbors)}


def item_knn(path):
    """By default it counts only liked pairs. With `liked=0` it counts every pair, as the peers do."""
    warm_up(path, "item-knn", liked=0)
    events = lately.read(path)
    model, fit = timed(lambda: lately.ItemKNN(k=100).fit(events, liked=0))
    return {"fit": fit, "lists": all_lists(model)}


def auto(path, model_file=None):
    warm_up(path, "auto")
    model, fit = timed(lambda: lately.fit(path))
    times = {"fit": fit, "fit GB": peak_gigabytes(), "query": one_user(model), "lists": all_lists(model)}
    latest = pl.scan_parquet(path).tail(2).collect()
    live = [
        (user, latest.with_columns(user=pl.lit(user, latest["user"].dtype)))
        for user in some_users(model, QUERIES)
    ]
    times["live"] = mean_time(lambda asked: model.recommend(asked[0], history=asked[1]), live)
    if model_file:
        model.save(model_file)
    return times


def auto_with_every_signal(path):
    """Synthetic ratings have no order, so a fit drops most signals. Real data keeps more, and at most all."""
    from lately.methods.auto import training

    training._LARGE = math.inf
    warm_up(path, "auto")
    model = lately.fit(path)
    return {"query": one_user(model), "lists": all_lists(model)}


def write_catalog(path):
    from catalog import shop

    _, items = shop(CATALOG_ITEMS)
    items.with_columns(pl.col("item") + 1).write_parquet(path)
    return {}


def fit_with_catalog(path, catalog):
    warm_up(path, "auto", items=pl.scan_parquet(catalog).head(5000).collect())
    return {"fit": seconds(lambda: lately.fit(path, items=catalog))}


def baselines(path):
    events = lately.read(path)
    pairs = pl.read_parquet(path, columns=["user", "item"]).sample(PREDICTIONS, seed=0)
    return {
        "knn": warm(lambda: lately.UserKNN(k=40, per_item=True).fit(events).predict(pairs)),
        "mf": warm(lambda: lately.MF().fit(events)),
    }


def reading(path):
    schema = {"user": pl.Int64, "item": pl.Int64, "rating": pl.Float64, "timestamp": pl.Int64}
    jobs = {"polars": lambda: pl.read_csv(path, schema=schema), "read": lambda: lately.read(path)}
    rounds = [{name: seconds(job) for name, job in jobs.items()} for _ in range(4)]
    return {name: median(times[name] for times in rounds[1:]) for name in jobs}  # the first round warms up


if __name__ == "__main__":
    serve_job(globals())

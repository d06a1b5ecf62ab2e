"""Our side of speed.py, through the public library, one job a process."""

import numpy as np
import polars as pl
from timing import PREDICTIONS, QUERIES, mean_time, seconds, serve_job, warm

import lately


def fitted(path, name):
    """A model and the time from the file to it, after a small fit has loaded the compiled code."""
    small = lately.fit(pl.scan_parquet(path).head(50_000), name)
    small.recommend(small.users[:3000])
    models = []
    time = seconds(lambda: models.append(lately.fit(path, name)))
    return models[0], time


def one_user(model):
    return mean_time(
        model.recommend, np.random.default_rng(0).choice(model.users.to_numpy(), QUERIES).tolist()
    )


def neighbors(path, name):
    dense = pl.scan_parquet(path).head(500_000).with_columns(pl.col("item") % 100)
    lately.fit(dense, name, store_neighbors=True)  # loads the sweep's compiled code
    model, fit = fitted(path, name)
    return {"fit": fit, "query": one_user(model), "neighbors": seconds(model.neighbors)}


def item_knn(path):
    """By default it counts only liked pairs. With `liked=0` it counts every pair, as the peers do."""
    events = lately.read(path)
    lately.ItemKNN(k=100).fit(events, liked=0).recommend(1)
    models = []
    fit = seconds(lambda: models.append(lately.ItemKNN(k=100).fit(events, liked=0)))
    return {"fit": fit, "lists": seconds(models[0].recommend)}


def auto(path):
    model, fit = fitted(path, "auto")
    return {"fit": fit, "query": one_user(model)}


def baselines(path):
    events, pairs = (
        lately.read(path),
        pl.read_parquet(path, columns=["user", "item"]).sample(PREDICTIONS, seed=0),
    )
    return {
        "knn": warm(lambda: lately.UserKNN(k=40, per_item=True).fit(events).predict(pairs)),
        "mf": warm(lambda: lately.MF().fit(events)),
    }


if __name__ == "__main__":
    serve_job(globals())

"""What a large catalog, a list's options and a live history cost, in processor time.

python benchmarks/catalog.py [--items 300000] [--method auto] [--text-ids]
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl
from timing import peak_gigabytes

import lately
from lately.events.catalog import Catalog

EVENTS_AN_ITEM = 3
WORDS_A_TEXT = 86  # about 600 characters
CHANGES = 10_000
START = 1_700_000_000


def shop(n_items):
    """Events with a long tail, and a catalog in which many items have none."""
    random = np.random.default_rng(0)
    size = EVENTS_AN_ITEM * n_items
    events = pl.DataFrame(
        {
            "user": random.integers(size // 10, size=size),
            "item": (n_items * random.random(size) ** 3).astype(int),
            "time": START + random.integers(365 * 86_400, size=size),
        }
    )
    words = pl.Series([f"w{number:05}" for number in range(30_000)])

    def texts(length):
        chosen = (len(words) * random.random(n_items * length, np.float32) ** 3).astype(np.uint32)
        blocks = np.array_split(chosen.reshape(n_items, length), 100)
        return pl.concat(words.gather(block.ravel()).reshape((-1, length)).arr.join(" ") for block in blocks)

    items = pl.DataFrame({"title": texts(4), "description": texts(WORDS_A_TEXT)}).with_row_index("item")
    return events, items.with_columns(
        category=pl.format("c{}", pl.col("item") % 200),
        brand=pl.format("b{}", pl.col("item") % 1000),
        price=pl.col("item") % 100,
        available=True,
    )


def once(job, call):
    start = time.process_time()
    result = call()
    print(f"{job:40} {time.process_time() - start:9.3f} s")
    return result


def typical(job, call, repeats=200):
    call()
    start = time.process_time()
    for _ in range(repeats):
        call()
    print(f"{job:40} {(time.process_time() - start) / repeats * 1000:9.3f} ms")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--items", type=int, default=300_000)
    parser.add_argument("--method", default="auto")
    parser.add_argument("--text-ids", action="store_true")
    given = parser.parse_args()
    events, items = shop(given.items)
    item = "sku-{}".format if given.text_ids else int
    if given.text_ids:
        events, items = (frame.with_columns(item=pl.format("sku-{}", "item")) for frame in (events, items))
    lately.fit(events.head(5000), given.method, items=items.head(5000)).recommend(1)  # compiles

    bare = once("fit without the catalog", lambda: lately.fit(events, given.method))
    typical("top 10 without the catalog", lambda: bare.recommend(1))
    model = once("fit with it", lambda: lately.fit(events, given.method, items=items))
    with tempfile.TemporaryDirectory() as folder:
        once("save", lambda: model.save(Path(folder, "model")))
        once("load, and a first list", lambda: lately.load(Path(folder, "model")).recommend(1))

    feed = items.sample(min(CHANGES, given.items), seed=0).select("item", available=False, price=1)
    once(f"update with {len(feed):,} changes of stock", lambda: model.update(items=feed))
    once("the same, as posted", lambda: model.with_item_changes(Catalog.from_records(feed.to_dicts())))
    new = pl.DataFrame({"item": [item(given.items)], "title": ["w00001 w00002"], "available": [True]})
    once("update with a new item", lambda: model.update(items=new))
    once("update with 1,000 events", lambda: model.update(events.tail(1000).with_columns(pl.col("time") + 1)))

    live = events.tail(2).with_columns(user=1, time=START + 366 * 86_400)
    typical("top 10", lambda: model.recommend(1))
    for name, options in {
        "history= a frame of two events": {"history": live},
        "history= two ids": {"history": [item(5), item(6)]},
        "where": {"where": ["price<50", "category!=c7"]},
        "boost": {"boost": {"brand=b7": 2}},
        "pin and offset": {"pin": [item(5)], "offset": 10},
    }.items():
        typical(f"  with {name}", lambda options=options: model.recommend(1, **options))
    typical("rerank 100 items", lambda: model.rerank(1, map(item, range(100))))
    typical("trending in a category", lambda: model.trending(category="c7"))
    print(f"peak memory {peak_gigabytes():.2f} GB")


if __name__ == "__main__":
    main()

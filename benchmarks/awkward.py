"""Time every feature, by library and by command, on inputs that nothing was tuned to.

    awkward.py RATINGS.parquet [--method NAME] [--shape SHAPE ...] [--only REGEX]

It prints seconds, a column for each shape, and each figure to stderr as it comes.
Apart from the fit, a job under a second is run again, and that run counts.
"""

import argparse
import re
import subprocess
import sys
import tempfile
from collections import defaultdict
from functools import cache
from pathlib import Path

import polars as pl
from timing import seconds

import lately

HEAVY = 100_000


def long_ids(events):
    return events.with_columns(
        pl.format(f"https://shop.example/{name}s/{{}}/{{}}", pl.col(name).hash(), name).alias(name)
        for name in ("user", "item")
    )


def heavy(events):
    """The first row's user gets 100,000 items, and its item as many users."""
    first = events[[0] * HEAVY]
    many = pl.int_range(0, 2 * HEAVY, 2)
    spread = events.sample(HEAVY, seed=0).drop("user", "item")
    more = [first.with_columns(*spread, many.alias(name)) for name in ("user", "item")]
    return pl.concat([events, *more], how="vertical_relaxed")


SHAPES = {"plain": lambda events: events, "long-ids": long_ids, "heavy": heavy}


def jobs(events, method, folder):
    """Yield each job's name and its work. The user and the item are those of the first row."""
    user, item = events.select("user", "item").row(0)
    items = events["item"].unique(maintain_order=True)
    pairs = events.select("user", "item").sample(HEAVY, seed=0)
    allowed = items.gather_every(2).to_list()
    catalog = items.to_frame().with_columns(
        title=pl.format("Title of {}", "item"), category=pl.format("c{}", pl.col("item").hash() % 20)
    )
    source = folder / "events.parquet"
    new = folder / "new.csv"
    asked = folder / "pairs.csv"
    allow = folder / "allow.txt"
    path = folder / "model.lately"
    events.write_parquet(source)
    events.tail(1000).write_csv(new)
    pairs.write_csv(asked)
    allow.write_text("\n".join(map(str, allowed)))
    lately.fit(events.head(20_000), method).recommend()  # loads the compiled code

    @cache
    def fit():
        return lately.fit(source, method, items=catalog)

    def command(*words):
        line = [sys.executable, "-m", "lately", words[0], path, *map(str, words[1:])]
        return lambda: subprocess.run(line, check=True, capture_output=True)

    yield "fit", fit
    model = fit()
    model.save(path)
    best = model.recommend(user, 1)["item"][0]
    some = model.users.tail(1000)
    yield "save", lambda: model.save(path)
    yield "load", lambda: lately.load(path)
    yield "update, 1,000 events", lambda: model.update(new)
    yield "erase a user", lambda: model.update(remove_users=[user])
    yield "one list", lambda: model.recommend(user)
    yield "one list, half allowed", lambda: model.recommend(user, allow=allowed)
    yield "one list, one a category", lambda: model.recommend(user, max_per_category=1)
    yield "one list, 100,000 excluded", lambda: model.recommend(user, exclude=pairs)
    yield "one list, buy again", lambda: model.recommend(user, again=True)
    yield "one list, a basket", lambda: model.recommend(history=[item, best])
    yield "one explanation", lambda: model.explain(user, best)
    yield "one item's similar", lambda: model.similar(item)
    yield "1,000 lists", lambda: model.recommend(some)
    yield "all lists", model.recommend
    yield "all lists, half allowed", lambda: model.recommend(allow=allowed)
    yield "all lists, buy again", lambda: model.recommend(again=True)
    yield "all items' similar", model.similar
    if model.predicts:
        yield "one prediction", lambda: model.predict([(user, best)])
        yield "100,000 predictions", lambda: model.predict(pairs)
        yield "command: 100,000 predictions", command("predict", asked)
    yield (
        "python: import numba, polars",
        lambda: subprocess.run([sys.executable, "-c", "import numba, polars"], check=True),
    )
    yield "command: one list", command("recommend", "--user", user)
    yield "command: one list, half allowed", command("recommend", "--user", user, "--allow", allow)
    yield "command: one explanation", command("explain", "--user", user, "--item", best)
    yield "command: one item's similar", command("similar", "--item", item)
    yield "command: update", command("update", new, "-o", folder / "updated.lately")
    yield "command: all lists as CSV", command("recommend", "--all", "-o", folder / "lists.csv")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ratings")
    parser.add_argument("--method", default="auto")
    parser.add_argument("--shape", nargs="+", choices=SHAPES, default=list(SHAPES))
    parser.add_argument("--only", default="", help="Run the jobs whose names match.")
    options = parser.parse_args()
    rows = defaultdict(list)
    for shape in options.shape:
        events = SHAPES[shape](pl.read_parquet(options.ratings))
        with tempfile.TemporaryDirectory() as folder:
            for name, work in jobs(events, options.method, Path(folder)):
                if re.search(options.only, name):
                    time = seconds(work)
                    if time < 1 and name != "fit":
                        time = seconds(work)
                    print(f"{shape}, {name}: {time:.4f}", file=sys.stderr)
                    rows[name].append(f"{time:.4f}")
    print(f"| {options.method}, seconds | {' | '.join(options.shape)} |\n|---|{'--:|' * len(options.shape)}")
    for name, times in rows.items():
        print(f"| {name} | {' | '.join(times)} |")


if __name__ == "__main__":
    main()

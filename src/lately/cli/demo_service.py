"""`lately demo --serve`: the bookshop up to today, with a catalog and four weeks of simulated visits.

The visitors see the model's real lists, or the trending list, and take more to books of their own genre.
So the lift is measured as any other is, but of people who were made up to have one.
"""

import logging
import shutil
import statistics
import sys
import threading
import webbrowser
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
import polars as pl

from lately.events.histories import DAY, HOUR, MINUTE, SECOND
from lately.methods import fit
from lately.model.facts.journal import clock
from lately.model.model import Model
from lately.serve.impact.recording import Recorder
from lately.serve.opening import Settings
from lately.serve.server import Hooks, run
from lately.serve.store import Store
from lately.serve.store.impact.tables import Arm, Experiment

Bookshop = Callable[[int], tuple[pl.DataFrame, pl.DataFrame]]

log = logging.getLogger("lately")

_READERS = 2_000
_EXPERIMENT = Experiment(number=1, share=0.3)
_TRAFFIC_DAYS = 28
_VISITS = 4  # a reader's, on average
_LIST_LENGTH = 4
_CANDIDATES = 20
_CLICK_IN_GENRE = 0.11
_CLICK_ELSEWHERE = 0.02
_BUY_AFTER_CLICK = 0.45
_BUY_UNPROMPTED = 0.22
_RATED_SHARE = 0.4
_LATEST_BOOKS = 8  # they show a reader's genre
_SOLD_OUT_SHARE = 0.04
_PUBLISHERS = ["Alder Press", "Harbor House", "Lantern Books", "Quill & Thistle"]
_USUAL_PRICES = {"Paperback": 11, "Hardback": 24}


class _Placement(NamedTuple):
    name: str
    share_of_visits: float
    attention: float
    """Multiplies the chance of a click."""


_PLACEMENTS = [_Placement("home", 0.5, 1), _Placement("basket", 0.3, 1.3), _Placement("email", 0.2, 0.5)]


class _Shown(NamedTuple):
    time: int
    user: str
    placement: str
    arm: Arm
    items: list[int]


class _Event(NamedTuple):
    user: int
    item: int
    type: str
    time: int


def serve_shop(bookshop: Bookshop, port: int) -> None:
    with TemporaryDirectory(prefix="lately-demo-") as folder:
        shop = _Shop(bookshop, Path(folder))
        settings = Settings(refresh_every=60, refit_every=21_600, holdout=_EXPERIMENT.share, made_up=True)
        run(shop.simulate, shop.folder / "shop.db", ("127.0.0.1", port), settings, shop)


class _Shop(Hooks):
    def __init__(self, bookshop: Bookshop, folder: Path) -> None:
        self.folder = folder
        self._bookshop = bookshop
        self._rng = np.random.default_rng(0)
        self._start = clock() - _TRAFFIC_DAYS * DAY
        self._shown: list[_Shown] = []

    def simulate(self) -> Model:
        """Return a model of the year before the traffic, and of the traffic too."""
        log.info("Making up a bookshop and its visitors. That takes a moment. Ctrl-C ends it all.")
        ratings, books = self._bookshop(_READERS)
        seconds_before = pl.col("timestamp").max() - pl.col("timestamp")
        past = ratings.select(
            "user",
            "item",
            type=pl.lit("purchase"),
            time=self._start - seconds_before * SECOND,
            rating=pl.when(pl.Series(self._rng.random(len(ratings)) < _RATED_SHARE)).then("rating"),
        )
        catalog = self._catalog(books, past)
        log.setLevel(logging.WARNING)  # how the tables were read is of no interest here
        model = fit(_priced(past, catalog), items=catalog)
        traffic = pl.DataFrame(self._visits(model, past, catalog))
        model = model.update(_priced(traffic, catalog))
        log.setLevel(logging.INFO)
        return model

    def store_opened(self, store: Store) -> None:
        recorder = Recorder(store, _EXPERIMENT.share, self._start)
        for shown in sorted(self._shown):
            recorder.record(shown.user, shown.placement, shown.arm, shown.items, shown.time)
        recorder.flush()

    def listening(self, url: str) -> None:
        if sys.stdout.isatty():
            threading.Thread(target=webbrowser.open, args=[url], daemon=True).start()

    def stopped(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)

    def _catalog(self, books: pl.DataFrame, past: pl.DataFrame) -> pl.DataFrame:
        rng = self._rng
        formats = rng.choice(list(_USUAL_PRICES), len(books), p=[0.7, 0.3])
        usual_prices = np.array([_USUAL_PRICES[name] for name in formats])
        first_sales = past.group_by("item").agg(published=pl.col("time").min().cast(pl.Datetime).dt.date())
        return books.with_columns(
            brand=rng.choice(_PUBLISHERS, len(books)),
            price=np.round(usual_prices * rng.uniform(0.7, 1.4, len(books))) - 0.01,
            format=formats,
            pages=rng.integers(120, 520, len(books)),
            available=rng.random(len(books)) > _SOLD_OUT_SHARE,
        ).join(first_sales, "item", how="left", maintain_order="left")

    def _visits(self, model: Model, past: pl.DataFrame, catalog: pl.DataFrame) -> list[_Event]:
        rng = self._rng
        genre_of = dict(catalog.select("item", "category").iter_rows())
        in_stock = catalog.filter("available")["item"].to_list()
        lists = dict(model.recommend(n=_CANDIDATES).group_by("user").agg("item").iter_rows())
        trending = model.trending(len(catalog))["item"].to_list()
        shares = [placement.share_of_visits for placement in _PLACEMENTS]
        events = []
        for user, read in past.group_by("user").agg("item").sort("user").iter_rows():
            genre = statistics.mode(genre_of[item] for item in read[-_LATEST_BOOKS:])
            arm = _EXPERIMENT.draw(str(user))
            had = set(read)
            for time in self._visit_times():
                candidates = lists[user] if arm == "model" else trending
                items = [item for item in candidates if item not in had][:_LIST_LENGTH]
                placement = _PLACEMENTS[rng.choice(len(shares), p=shares)]
                self._shown.append(_Shown(time, str(user), placement.name, arm, items))
                own_finds = [item for item in in_stock if genre_of[item] == genre and item not in had]
                deeds = self._deeds(items, own_finds, placement.attention)
                for minute, (item, type_) in enumerate(deeds, 1):
                    events.append(_Event(user, item, type_, time + minute * MINUTE))
                    had.add(item)
        return events

    def _visit_times(self) -> list[int]:
        period = _TRAFFIC_DAYS * DAY - HOUR  # so that no visit goes on past now
        offsets = self._rng.integers(period, size=self._rng.poisson(_VISITS))
        return sorted(self._start + int(offset) for offset in offsets)

    def _deeds(self, shown: list[int], of_their_genre: list[int], attention: float) -> list[tuple[int, str]]:
        """The items that a reader views and buys in one visit, in order."""
        rng = self._rng
        deeds = []
        for item in shown:
            if rng.random() < attention * (_CLICK_IN_GENRE if item in of_their_genre else _CLICK_ELSEWHERE):
                deeds.append((item, "view"))
                if rng.random() < _BUY_AFTER_CLICK:
                    deeds.append((item, "purchase"))
        not_shown = [item for item in of_their_genre if item not in shown]
        if not_shown and rng.random() < _BUY_UNPROMPTED:
            deeds.append((int(rng.choice(not_shown)), "purchase"))
        return deeds


def _priced(events: pl.DataFrame, catalog: pl.DataFrame) -> pl.DataFrame:
    """As a shop's export has them."""
    is_purchase = pl.col("type") == "purchase"
    return events.with_columns(
        time=pl.col("time").cast(pl.Datetime),
        quantity=pl.when(is_purchase).then(1),
        price=pl.when(is_purchase).then(pl.col("item").replace_strict(catalog["item"], catalog["price"])),
    )

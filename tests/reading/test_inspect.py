import os
import subprocess
from datetime import date, datetime

import polars as pl
import pytest
from programs import COMMAND

from lately.reading.inspect import inspect

EVENTS = pl.DataFrame(
    [
        (1, "tea", 5.0, datetime(2021, 1, 1)),
        (1, "tea", 4.0, datetime(2021, 1, 31, 23)),
        (2, "tea", 4.0, datetime(2021, 3, 1)),
        (2, "jam", 1.0, datetime(2021, 3, 2)),
        (None, "jam", 1.0, datetime(2021, 3, 2)),
    ],
    ["customer", "sku", "stars", "date"],
    orient="row",
)


def test_counts():
    found = inspect(EVENTS, items=pl.DataFrame({"sku": ["tea"], "name": ["Green tea"]}))
    assert found.columns == {"user": "customer", "item": "sku", "rating": "stars", "time": "date"}
    assert (found.events, found.users, found.items, found.repeats, found.sparsity) == (4, 2, 2, 1, 0.25)
    assert found.scale == (1, 5)
    assert found.ratings.rows() == [(1, 1), (4, 2), (5, 1)]
    assert found.months.rows() == [(date(2021, 1, 1), 2, 1, 1), (date(2021, 3, 1), 2, 1, 2)]
    assert found.top_items.rows() == [("tea", "Green tea", 3, 2), ("jam", None, 1, 1)]
    assert found.odd_items.is_empty()
    assert "Left out 1 row without a user." in str(found)


@pytest.mark.slow
def test_a_terminal_that_lacks_a_titles_letters(save):
    path = save("user,item,title\n1,7,Łódź mug")
    shown = subprocess.check_output(
        [*COMMAND, "inspect", path], env=os.environ | {"PYTHONIOENCODING": "ascii"}
    )
    assert b" mug" in shown


def test_without_times_or_ratings():
    found = inspect(EVENTS.select("customer", "sku"))
    assert found.period is found.scale is None
    assert found.months.is_empty()
    assert "no times" in str(found)


def test_codes_unlike_the_rest():
    codes = [f"{20_000 + n}{'AB'[n % 2] * (n % 3)}" for n in range(50)]
    found = inspect(pl.DataFrame({"user": 1, "item": [*codes, "POST", "POST", "C2"]}))
    assert found.odd_items["item"].to_list() == ["POST", "C2"]


def test_the_shop_owner_sees_postage(data):
    found = inspect(data / "online-retail/online_retail.csv.gz")
    assert found.odd_items["title"].to_list()[:3] == ["POSTAGE", "Manual", "CARRIAGE"]
    assert len(found.odd_items) < 10


def test_it_says_how_the_catalog_was_understood():
    items = pl.DataFrame({"SKU": ["tea"], "Name": ["Green tea"], "Price": [3], "Stock": [0]})
    shown = str(inspect(EVENTS, items=items))
    assert 'Catalog: item = "SKU", title = "Name", price = "Price"; also "Stock".' in shown
    assert "sold out" in shown
    assert "sold out" not in str(inspect(EVENTS, items=items.rename({"Stock": "In stock"})))

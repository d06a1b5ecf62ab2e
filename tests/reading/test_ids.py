"""Ids, and the marks for nobody."""

from datetime import UTC, datetime
from uuid import UUID

import numpy as np
import polars as pl
import pytest

from lately.errors import InputError
from lately.reading import read

T = 1_615_717_230
WHEN = datetime(2021, 3, 14, 10, 20, 30, tzinfo=UTC)
DAY = datetime(2021, 3, 14, tzinfo=UTC)


@pytest.mark.parametrize("guest", ["NA", "NULL", "nan"])
def test_guests_are_not_one_busy_customer(rows, guest):
    start = "customer,item\n17850,1\n13047,1\n"
    assert rows(start + f"{guest},2\n" * 5) == [(13047, 1), (17850, 1)]
    assert len(rows(start + "ann,1\n" + f"{guest},2\n" * 5)) == 3
    assert ((guest, 2) in rows(start + f"{guest},2\n")) == (guest != "NULL")


@pytest.mark.parametrize("guests", [5, 1500])
@pytest.mark.parametrize(
    ("name", "number", "is_guest"),
    [
        ("customer_id", 0, True),
        ("Kunden-Nr", 0, True),
        ("customer_id", -1, True),
        ("user_id", -1, True),
        ("visitor", -1, True),
        ("user_id", 0, False),
    ],
)
def test_a_number_may_be_every_guest(rows, guests, name, number, is_guest):
    found = rows(f"{name},item\n7,1\n" + f"{number},2\n" * guests)
    assert len(found) == (1 if is_guest else guests + 1)


@pytest.mark.parametrize(
    ("odd", "kept"),
    [
        (["-1"], []),
        (["NULL", "NA", "-1"], []),
        (["guest", "undefined"], []),
        (["None", "nan", "STAFF"], ["STAFF"]),
        (["-1", "-2"], ["-1", "-2"]),
        (["NA", "null", "Zoë"], ["NA", "null", "Zoë"]),
    ],
)
def test_rare_marks_are_nobody_unless_other_ids_are_like_them(rows, odd, kept):
    numbers = [str(number) for number in range(20)]
    found = rows("user,item\n" + "".join(f"{user},1\n" for user in numbers + odd))
    assert {str(user) for user, _ in found} == {*numbers, *kept}


@pytest.mark.parametrize("order", [None, "time", ["user", "item"]])
@pytest.mark.parametrize(("users", "items"), [(3, 100_000), (5000, 20), (200_000, 5000)])
def test_many_events_in_any_order(tmp_path, order, users, items):
    sizes = {"user": users, "item": items, "rating": 5, "time": 50}
    draw = np.random.default_rng(0).integers
    frame = pl.DataFrame({name: 1 + draw(size, size=300_000) for name, size in sizes.items()})
    frame = frame.with_columns(pl.col("time") + T)
    (frame.sort(order) if order else frame).write_csv(tmp_path / "e.csv")
    found = read(tmp_path / "e.csv").to_frame()
    found = found.with_columns(pl.col("time").dt.epoch("s"), pl.col("rating").cast(pl.Int64))
    assert found.equals(frame.sort("user", "item", "time", "rating"))


@pytest.mark.parametrize("last", [7, 2**40])
def test_a_long_file_gives_the_types_of_a_short_one(tmp_path, last):
    (tmp_path / "e.csv").write_text("user,item,title,time\n" + f"1,2,Tea,{T}\n" * 1500 + f"{last},3,Jam,{T}")
    events = read(tmp_path / "e.csv")
    assert events.to_frame().row(-1) == (last, 3, WHEN)
    assert events.to_frame().dtypes[:2] == [pl.Int64, pl.Int64]


@pytest.mark.parametrize("before", [0, 1500])
@pytest.mark.parametrize(
    ("written", "ids"),
    [
        (["007", "7"], {"007", "7"}),
        *(([way % id_, "7"], {id_, "7"}) for id_ in ("+7", "-0", "07") for way in ("%s", '"%s"', "\t%s")),
        (["1234567890123456789", "7"], {1234567890123456789, 7}),
        (["9999999999999999999", "7"], {"9999999999999999999", "7"}),
        (["NA", "null", "NaN", "Zoë", "=1+1", "7"], {"NA", "null", "NaN", "Zoë", "=1+1", "7"}),
        (["17850.0", "17850", " 7 ", "1e+05"], {17850, 7, 100_000}),
        (['"1,001"', '"2,000"', "7"], {1001, 2000, 7}),
        (["1.001", "2.000", "7"], {1001, 2000, 7}),
        (["302.263.280", "7"], {"302.263.280", "7"}),
        (["100.200", "1000", "7"], {"100.200", "1000", "7"}),
        (["1.0", "1.5", "1.50", "7"], {"1.0", "1.5", "1.50", "7"}),
        (["Zoë", "Zoe\u0308", '="007"', "7"], {"Zoë", "007", "7"}),
    ],
)
def test_ids_survive_as_written(rows, before, written, ids):
    text = "user,item\n" + "7,1\n" * before + "".join(f"{user},1\n" for user in written)
    assert {user for user, _ in rows(text)} == ids


@pytest.mark.parametrize("kind", [pl.Int16, pl.UInt64, pl.String, pl.Categorical])
def test_a_typed_column_keeps_its_type(kind):
    frame = pl.DataFrame({"user": ["1", "2"], "item": [17850.0, float("nan")]}).cast({"user": kind})
    result = read(frame).to_frame()
    assert [column.dtype.base_type() for column in result] == [kind, pl.Int64]
    assert result["item"].to_list() == [17850]


def test_a_float_too_large_to_be_an_exact_id():
    with pytest.raises(InputError, match=r"row 2.*lost digits"):
        read(pl.DataFrame({"user": [1.0, 1234567890123456789.0], "item": [1, 2]}))


@pytest.mark.parametrize(
    "mark",
    [
        "NULL",
        "null",
        "None",
        "N/A",
        "undefined",
        "nan",
        "nil",
        "[NULL]",
        "#REF!",
        "#NAME?",
        "unknown",
        str(UUID(int=0)),
    ],
)
@pytest.mark.parametrize("code", ["{}", "C-{}", "u{}@example.org"])
def test_a_mark_among_codes_is_nobody_and_nothing(rows, mark, code):
    text = "user,item\n" + "".join(f"{code.format(n)},{code.format(n)}\n" for n in range(1, 13))
    marked = text + f"{mark},{code.format(1)}\n{code.format(1)},{mark}\n"
    assert rows(marked) == rows(text)
    assert len(read(pl.read_csv(marked.encode(), infer_schema=False))) == 12


@pytest.mark.parametrize("mark", ["NULL", "\\N", "nan", "(not set)"])
def test_a_mark_is_no_title_or_category(save, mark):
    events = read(save(f"user,item,title,category\n1,7,{mark},{mark}\n2,7,{mark},{mark}\n3,7,Tea,Hot"))
    assert events.catalog.to_frame().rows() == [("7", "Tea", ["Hot"])]


def test_a_product_without_a_sku_goes_by_its_name(rows):
    text = "email,sku,product_name\na,T1,Tea\nb,,Tea\nb,,Jam\nc,,"
    assert rows(text) == [("a", "T1"), ("b", "Jam"), ("b", "T1")]
    assert rows(text, item_column="sku") == [("a", "T1")]


def test_a_visitor_goes_by_their_device_until_they_sign_in(rows):
    text = "user_id,anonymous_id,item\n,d1,1\nann,d1,2\n,d2,3\nann,d3,4\nbob,d3,5\n,d3,6"
    assert rows(text) == [("ann", 1), ("ann", 2), ("ann", 4), ("bob", 5), ("d2", 3), ("d3", 6)]


def test_an_order_without_a_user_is_a_guests(save):
    events = read(
        save("order_id,customer_id,item,date\nA,1,7,2021-03-14\nA,,8,\nB,,7,2021-03-14\nB,,9,\nC,,9,x")
    )
    assert events.to_frame().rows() == [(1, 7, DAY), (1, 8, DAY)]
    assert events.guests.to_frame().rows() == [("B", 7, DAY), ("B", 9, DAY)]


def test_a_running_number_gives_no_one_the_rows_of_others(save):
    events = read(save("order,user,item\n1,ann,7\n1,bob,8\n1,,9"))
    assert events.to_frame().rows() == [("ann", 7), ("bob", 8)]
    assert events.guests is None

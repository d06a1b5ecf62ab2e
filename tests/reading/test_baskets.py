"""Several items in one row."""

import pandas as pd
import polars as pl
import pytest

from lately.errors import InputError
from lately.reading import read

BASKETS = {"ann": ["Green tea", "Jam"], "bob": ["Jam"], "cyd": ["Pie", "Green tea", "Jam"]}
PAIRS = sorted((user, item) for user, items in BASKETS.items() for item in items)


@pytest.mark.parametrize("name", ["item", "Products"])
@pytest.mark.parametrize("written", [", ".join, ";".join, " | ".join, "\n".join, repr], ids=range(5))
def test_items_in_one_cell(rows, name, written):
    assert (
        rows(f"user,{name}\n" + "".join(f'{user},"{written(items)}"\n' for user, items in BASKETS.items()))
        == PAIRS
    )


@pytest.mark.parametrize("cells", [["7 8", "9"], ["7 / 8", "9"], ['"{7,8}"', "{9}"], ['"[7, 8]"', "[9]"]])
def test_codes_in_one_cell(rows, cells):
    assert rows("user,item_ids\n1,{}\n2,{}\n3,".format(*cells)) == [(1, 7), (1, 8), (2, 9)]


@pytest.mark.parametrize(
    "text",
    [
        'user,products\n1,"2 x Tea, 1 x Jam"\n2,3 x Tea',
        'user,products\n1,"Tea (x2), Jam (x1)"\n2,Tea (x3)',
        'user,products\n1,"Tea (2), Jam (1)"\n2,Tea (3)',
        "user,products\n1,Tea (Qty: 2); Jam (Qty: 1)\n2,Tea (Qty: 3)",
        "user,products,qty\n1,Tea|Jam,2|1\n2,Tea,3",
        "user,Product 1 name,Product 1 qty,Product 2 name,Product 2 qty\n1,Tea,2,Jam,1\n2,Tea,3,,",
    ],
)
def test_each_item_has_its_own_quantity(rows, text):
    assert rows(text) == [(1, "Jam", 1), (1, "Tea", 2), (2, "Tea", 3)]


@pytest.mark.parametrize(
    "items",
    [
        ["Matrix, The", "Godfather, The", "Heat", "Good, the Bad, and the Ugly"],
        ["Shirt", "Shirt, Red", "Shirt, Red, M", "Cap, Red", "Cap, Blue, M"],
        ["12|13", "13|12", "12|12"],
        ["Tea + Jam", "Jam + Tea", "Tea", "Jam", *"abcdefghij"],
        ["Tea", "Green Tea", "Tea Pot", "Pot"],
    ],
)
def test_a_name_may_hold_a_separator(rows, items):
    assert rows("user,item\n" + "".join(f'1,"{item}"\n' for item in items)) == [
        (1, item) for item in sorted(items)
    ]


@pytest.mark.parametrize("names", ["item_1,item_2,item_3", "Product,Product 2,Product 3", "sku0,sku1,sku2"])
@pytest.mark.parametrize("padded", [True, False])
def test_numbered_columns(save, names, padded):
    lines = [
        ",".join([user, *items, *[""] * (3 - len(items) if padded else 0)]) for user, items in BASKETS.items()
    ]
    path = save("\n".join([f"user,{names}", *lines]))
    for source in (path, pd.read_csv(path)):
        events = read(source)
        assert events.to_frame().rows() == PAIRS
        assert "Left out" not in events.summary()


def test_numbered_ids_with_gaps_stay_whole_numbers():
    frame = pd.DataFrame({"user": [1, 2], "item_1": [70, 80], "item_2": [90, None], "item_3": None})
    assert read(frame).to_frame().rows() == [(1, 70), (1, 90), (2, 80)]


def test_a_line_for_each_user(rows):
    assert rows("1 9 8\n2 7\n3 7 9 8\n", "user", "item")[:3] == [(1, 8), (1, 9), (2, 7)]
    (_, later), (_, earlier) = rows("1 9 8\n2 7\n3 7 9 8\n", "user", "time")[:2]
    assert earlier < later


def test_a_fault_names_the_baskets_line(rows):
    with pytest.raises(InputError, match="line 3, "):
        rows("user,items,date\n1,7|8|9,2021-03-14\n2,7|8,never")


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("user,line_items\n1,name:Tea|id:7|qty:2", "line 2.*several items"),
        ('user,items\n1,"[{""id"": 7}]"', "line 2.*several items"),
        ("user,item1,item2,item3\n1,5,,3\n2,,4,1", "which column is the item"),
        ("milk,tea,jam\nmilk,pie\ntea\nmilk,tea,jam,pie,egg\npie,tea", "several items"),
    ],
)
def test_what_cannot_be_taken_apart_is_refused(rows, text, words):
    with pytest.raises(InputError, match=words):
        rows(text)


@pytest.mark.parametrize(
    "items",
    [
        ["Matrix, The", "Heat"],
        ["Matrix, The (1999)", "Beautiful Mind, A (2001)", "Boot, Das (1981)", "Monsters, Inc. (2001)"],
        ["Romeo + Juliet", "Steins;Gate", "I, Robot", "Heat", "Up", "Jaws"],
        ["sku:1", "sku:2", "sku:3"],
    ],
)
def test_a_plural_header_splits_no_name(rows, items):
    assert rows("user,movies\n" + "".join(f'1,"{item}"\n' for item in items)) == [
        (1, item) for item in sorted(items)
    ]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["Matrix, The, Heat", "Heat, Matrix, The"], [("Heat",), ("Matrix, The",)] * 2),
        (["B, A", "C"], [("A",), ("B",), ("C",)]),
        (["sku:1,sku:2", "sku:1"], [("sku:1",), ("sku:2",), ("sku:1",)]),
        (["cap:42,tee:1", "tee:38"], [("cap:42",), ("tee:1",), ("tee:38",)]),
        (["T7:2;J4:1", "T7:1"], [("J4", 1), ("T7", 2), ("T7", 1)]),
        (["1× Cap - Red, M, 2× Tea"], [("Cap - Red, M", 1), ("Tea", 2)]),
        (["2× Tea", "1× Jam"], [("Tea", 2), ("Jam", 1)]),
    ],
)
def test_a_list_is_split_only_between_its_items(rows, cells, expected):
    found = rows("user,products\n" + "".join(f'{user},"{cell}"\n' for user, cell in enumerate(cells)))
    assert [row[1:] for row in found] == expected


def test_names_that_may_be_lists_are_refused_with_advice_that_works(rows):
    body = "".join(f'1,"{kind}, {color}"\n' for kind in ("Cap", "Mug", "Tee") for color in ("Red", "Blue"))
    with pytest.raises(InputError, match=r'line 2.*"Cap, Red" may be one name or several'):
        rows("user,products\n" + body)
    assert len(rows("user,item\n" + body)) == 6
    assert len(rows("user,products\n" + body.replace(", ", "|"))) == 12
    assert len(rows("user,products\n" + body.replace(',"', ',"[').replace('"\n', ']"\n'))) == 12


def test_a_year_is_no_count(rows):
    assert rows("user,movies\n1,Heat (1995)|Up (2009)") == [(1, "Heat (1995)"), (1, "Up (2009)")]


def test_codes_of_three_digits_are_no_thousands(rows):
    text = 'user,item\n1,"120,145"\n2,"145,120"\n3,120\n'
    assert rows(text) == [(1, 120), (1, 145), (2, 120), (2, 145), (3, 120)]
    assert rows(text + '4,"17,850"') == [(1, 120145), (2, 145120), (3, 120), (4, 17850)]


@pytest.mark.parametrize(
    "frame",
    [
        pd.DataFrame({"user": [1, 2], "items": [("7", "8"), ("9",)]}),
        pd.DataFrame({"user": [1, 2], "items": [(7, 8), (9,)]}),
        pl.DataFrame({"user": [1, 2], "items": pl.Series([[7, 8], [9, None]], dtype=pl.Array(pl.Int64, 2))}),
    ],
)
def test_tuples_and_arrays_are_lists(frame):
    assert read(frame).to_frame().cast(pl.Int64).rows() == [(1, 7), (1, 8), (2, 9)]


def test_records_and_lists_in_a_list_are_no_ids(rows):
    with pytest.raises(InputError, match="several items"):
        read(pd.DataFrame({"user": [1], "items": [[{"sku": "a"}, {"sku": "b"}]]}))
    with pytest.raises(InputError, match="one record for each row or order"):
        rows('{"orders": [{"user": 1, "lines": [{"sku": "a"}, {"sku": "b"}]}]}')

"""Tables of items."""

from datetime import UTC, datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest

import lately
from lately.errors import InputError
from lately.reading import read, read_catalog


def records(catalog):
    return {item: catalog.record(row) for row, item in enumerate(catalog.items.tolist())}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('movieId,title,genres\n1,"Tea, Iced",Drama|Comedy', ("1", "Tea, Iced", ["Comedy", "Drama"])),
        ("movieId,title,genres\n1,Tea,(no genres listed)", ("1", "Tea")),
        ('007::"Tea" for Two::Drama', ("007", '"Tea" for Two', ["Drama"])),
        ("1,2003,Tea, Iced, Please\n2,NULL,Jam\n3,2004,Pie", ("1", "Tea, Iced, Please")),
        ('ID;Name;Price;Category\n1;Tea;2,50;Food, Drink', ("1", "Tea", ["Food, Drink"], 2.5)),
        ('{"business_id": "a", "name": "Tea", "categories": "Bars, Cafes"}', ("a", "Tea", ["Bars", "Cafes"])),
        ('{"asin": "a", "title": "Tea", "categories": [["Food", "Hot"]]}', ("a", "Tea", ["Food", "Hot"])),
        ("sku,description,genres\na,Tea,\"['Hot', 'Wet']\"", ("a", "Tea", ["Hot", "Wet"])),
        ("item,category\n1,Food", ("1", ["Food"])),
        ("item,title\n1,1984", ("1", "1984")),
    ],
)  # fmt: skip
def test_tables_of_items(save, text, expected):
    assert read_catalog(save(text)).to_frame().row(0) == expected


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("ml-100k/u.item", ("543", "Misérables, Les (1995)", ["Drama", "Musical"])),
        ("ml-latest-small/movies.csv", ("3", "Grumpier Old Men (1995)", ["Comedy", "Romance"])),
        ("movietweetings-100k/movies.dat", ("0004936", "The Bank (1915)", ["Comedy", "Short"])),
        ("netflix-sample/movie_titles.csv", ("72", "At Home Among Strangers, A Stranger Among His Own")),
    ],
)
def test_public_tables_of_items(data, name, expected):
    assert expected in read_catalog(data / name).to_frame().rows()


def test_the_commonest_title_unless_a_table_gives_one(save):
    titles = ["Tea ", "Tea", "check", "damaged", "Jam"]
    events = pl.DataFrame({"user": 1, "sku": ["t", "t", "t", "t", "j"], "description": titles})
    assert read(events).catalog.to_frame()["title"].to_list() == ["Jam", "Tea"]
    items = save("product_id,sku,name\n1,j,Plum jam")
    for source in (events, read(events)):
        assert read(source, items=items).catalog.to_frame()["title"].to_list() == ["Plum jam", "Tea"]
    with pytest.raises(InputError, match="same ids"):
        read(events, items=save("id,name\n1,Plum jam"))


def test_the_title_of_a_review_is_not_the_items():
    assert (
        read(pl.DataFrame({"user_id": [1], "asin": "a", "title": "Awful", "text": "Broke"})).catalog is None
    )


def test_every_column_is_a_typed_attribute(save):
    text = """\
item,title,description,brand,price,published,available,group,embedding,tags,size,code,vegan,until
1,Tea,A <b>fine</b> leaf,Acme,"$1,200.50",2021-03-14,yes,g,"[0.5, 1]","hot, leaf",42,007,true,2022-01-01
2,NULL,,N/A,ask,,0,,,,1.5,8,false,
"""
    frame = read_catalog(save(text)).to_frame()
    day = datetime(2021, 3, 14, tzinfo=UTC)
    assert frame.row(0, named=True) == {
        "item": "1", "title": "Tea", "description": "A <b>fine</b> leaf", "brand": "Acme", "price": 1200.5,
        "published": day, "available": True, "group": "g", "embedding": [0.5, 1], "tags": ["hot", "leaf"],
        "size": 42, "code": "007", "vegan": True, "until": datetime(2022, 1, 1, tzinfo=UTC),
    }  # fmt: skip
    assert records(read_catalog(save(text)))["2"] == {
        "available": False,
        "size": 1.5,
        "code": "8",
        "vegan": False,
    }


@pytest.mark.parametrize("library", [pl, pd])
def test_a_frame_keeps_its_types(library):
    columns = {"item": [7, 8], "published": [1_615_717_230, None], "size": ["42", "44"], "year": [1999, 2001]}
    vectors = [np.array([0.5, 1.0]), None] if library is pd else [[0.5, 1.0], None]
    catalog = read_catalog(library.DataFrame(columns | {"embedding": vectors}))
    assert catalog.embedding.tolist() == [[0.5, 1], [0, 0]]
    assert catalog.published[0] == 1_615_717_230 * 10**6
    assert records(catalog)[8] == {"size": "44", "year": 2001}


@pytest.mark.parametrize(
    ("name", "value"), [("available", "maybe"), ("published", "soon"), ("embedding", "[a]")]
)
def test_a_value_that_decides_a_listing_must_be_readable(save, name, value):
    with pytest.raises(InputError, match=f'line 3, column "{name}": cannot read'):
        read_catalog(save(f"item,title,{name}\n1,Tea,\n2,Jam,{value}"))


def test_a_sheet_with_thousands_and_sums(save):
    for thousand in ("1,200", "1.200", "1\xa0200"):
        catalog = read_catalog(save(f"item;grams\nT;250\nJ;{thousand}\nTotal;"))
        assert records(catalog) == {"J": {"grams": 1200}, "T": {"grams": 250}}


def test_commas_part_categories_only_where_the_parts_recur(save):
    text = 'item,category\n1,"tea, green"\n2,green\n3,"green, tea, hot"\n4,"hot, tea"'
    assert records(read_catalog(save(text)))["1"] == {"category": ["green", "tea"]}
    text = 'item,category\n1,"Home, Garden"\n2,"Toys, Games"\n3,Books'
    assert records(read_catalog(save(text)))["1"] == {"category": ["Home, Garden"]}


SHOPIFY = """tea,Tea,"<p>Fine &amp; hot,</p>
<p>in a tin</p>",Acme,,Drinks,"hot, leaf",TRUE,Color,Green,TG,shopify,4,deny,2.50,t.jpg,active
tea,,,,,,,,,Black,,shopify,0,deny,3.00,,
tea,,,,,,,,,,,,,,,t2.jpg,
jam,Jam,,Farm,,Food,,FALSE,Title,Default Title,'007,,0,deny,4.00,,active
pie,Pie,,Farm,,Food,,TRUE,Title,Default Title,,,0,deny,5.00,,active
pot,Pot,,Acme,,Ware,,TRUE,Title,Default Title,P,,0,deny,9.00,,draft
"""


@pytest.mark.parametrize(
    "header",
    [
        "Handle,Title,Body (HTML),Vendor,Product Category,Type,Tags,Published,Option1 Name,Option1 Value,"
        "Variant SKU,Variant Inventory Tracker,Variant Inventory Qty,Variant Inventory Policy,Variant Price,"
        "Image Src,Status",
        "URL handle,Title,Description,Vendor,Product category,Type,Tags,Published on online store,"
        "Option1 name,Option1 value,SKU,Inventory tracker,Inventory quantity,"
        "Continue selling when out of stock,Price,Product image URL,Status",
    ],
    ids=["older", "newer"],
)
def test_shopify_products(save, header):
    path = save(f"{header}\n{SHOPIFY}")
    frame = read_catalog(path).to_frame()
    assert frame.select("item", "title", "category", "brand", "price", "available", "group").rows() == [
        ("007", "Jam", ["Food"], "Farm", 4, False, "jam"),
        ("P", "Pot", ["Ware"], "Acme", 9, False, "pot"),
        ("Pie", "Pie", ["Food"], "Farm", 5, True, "pie"),
        ("TG", "Tea", ["Drinks"], "Acme", 2.5, True, "tea"),
        ("Tea - Black", "Tea", ["Drinks"], "Acme", 3, False, "tea"),
    ]
    assert frame["description"][-1] == "Fine & hot, in a tin"
    for ids in (["pie", "tea"], ["Pie", "Tea - Green"]):
        catalog = read(pl.DataFrame({"user": 1, "item": ids}), items=path).catalog
        assert [records(catalog)[item]["price"] for item in ids] == [5, 2.5]


def test_shopifys_options_are_attributes_by_their_names(save):
    text = """Handle,Title,Option1 Name,Option1 Value,Option2 Name,Option2 Value,Variant SKU,Variant Price
hat,Hat,Size,S,Color,Red,H1,5
hat,,,M,,Blue,H2,5
cap,Cap,color,Red,Brand,Acme,C,4
pin,Pin,Title,Default Title,,,P,1"""
    frame = read_catalog(save(text)).to_frame().rename(str.lower)
    assert frame.select("item", "title", "size", "color").rows() == [
        ("C", "Cap", None, "Red"),
        ("H1", "Hat", "S", "Red"),
        ("H2", "Hat", "M", "Blue"),
        ("P", "Pin", None, None),
    ]
    assert {"brand", "name", "option1 value"}.isdisjoint(frame.columns)


def test_a_shopify_file_of_prices_says_nothing_of_stock(save):
    catalog = read_catalog(save("Handle,Title,Variant SKU,Variant Price\ntea,Tea,T,3"))
    assert "available" not in catalog.columns


@pytest.mark.parametrize("header", ["Available", "Available (not editable)"])
def test_shopifys_inventory_export(save, header):
    text = f"""Handle,Title,Option1 Name,Option1 Value,SKU,Location,{header}
tea,Tea,Size,S,T1,Shop,0
tea,Tea,Size,S,T1,Depot,7
tea,Tea,Size,M,T2,Shop,-2
tea,Tea,Size,M,T2,Depot,not stocked"""
    assert read_catalog(save(text)).to_frame().select("item", "available").rows() == [
        ("T1", True),
        ("T2", False),
    ]


def test_a_later_table_changes_what_an_earlier_one_says():
    products = pl.DataFrame({"item": [1, 2], "title": ["Tea", "Jam"], "available": True})
    stock = pl.DataFrame({"sku": [2], "in stock": ["no"]})
    assert read_catalog([products, stock]).to_frame().rows() == [(1, "Tea", True), (2, "Jam", False)]


def test_woocommerce_products(save):
    text = """ID,Type,SKU,Name,Published,In stock?,Regular price,Categories,Parent
1,variation,T-1,Tea - Green,1,1,2.5,"Food > Tea, Sale",T
2,simple,J,Jam,-1,1,3,Food,
3,simple,P,Pie,1,0,3,Food,"""
    found = records(read_catalog(save(text)))
    assert [found[item]["available"] for item in ("T-1", "J", "P")] == [True, False, False]
    assert (found["T-1"]["group"], found["T-1"]["category"]) == ("T", ["Food > Tea", "Sale"])
    assert "published" not in found["J"]


FEED = [
    {"id": "T1", "title": "Tea", "description": '12" tin', "availability": "in_stock", "price": "15.00 USD",
     "sale_price": "12.00 USD", "brand": "Acme", "gtin": "0123", "item_group_id": "T",
     "product_type": "Food > Tea"},
    {"id": "T2", "title": "Tea", "description": "Bag", "availability": "out of stock", "price": "1500.00 USD",
     "sale_price": "", "brand": "Acme", "gtin": "0124", "item_group_id": "T", "product_type": "Food > Tea"},
]  # fmt: skip


def as_xml(wrapper, record):
    shipping = "<g:shipping><g:price>4 USD</g:price></g:shipping>"
    items = ["".join(f"<g:{key}>{value}</g:{key}>" for key, value in item.items()) for item in FEED]
    body = "".join(f"<{record}>{shipping}{item}</{record}>" for item in items)
    return '<?xml version="1.0"?>\n' + wrapper.format('xmlns:g="http://base.google.com/ns/1.0"', body)


@pytest.mark.parametrize(
    "text",
    [
        "\n".join("\t".join(row) for row in [FEED[0], *(item.values() for item in FEED)]),
        as_xml("<rss {}><channel><title>Shop</title>{}</channel></rss>", "item"),
        as_xml('<feed xmlns="http://www.w3.org/2005/Atom" {}>{}</feed>', "entry"),
    ],
    ids=["tsv", "rss", "atom"],
)
def test_a_google_merchant_feed(save, text):
    found = records(read_catalog(save(text)))
    assert found["T1"] == {
        "title": "Tea", "description": '12" tin', "category": ["Food > Tea"], "brand": "Acme", "price": 15,
        "available": True, "group": "T", "sale_price": 12, "gtin": "0123",
    }  # fmt: skip
    assert (found["T2"]["available"], found["T2"]["price"]) == (False, 1500)


def test_a_feed_that_is_cut_short(save):
    with pytest.raises(InputError, match=r"cut short.*line 2"):
        read_catalog(save(as_xml("<rss {}>{}</rss>", "item")[:-30]))


def test_a_corrected_title_wins_and_other_fields_leave_it_alone():
    events = pl.DataFrame({"user": [1, 2], "item": [7, 8], "title": ["Tae", "Jam"]})
    model = lately.fit(events, "popular")
    corrected = pl.DataFrame({"item": [7], "title": "Tea"})
    for updated in (
        model.update(items=corrected),
        model.update(events.with_columns(user=3), items=corrected),
    ):
        updated = updated.update(items=pl.DataFrame({"item": [7, 9], "description": "A leaf"}))
        assert updated.recommend(0).sort("item")["title"].to_list() == ["Tea", "Jam"]


@pytest.mark.parametrize(
    ("name", "attribute", "cells", "values"),
    [
        (
            "availability",
            "available",
            ["https://schema.org/InStock", "http://schema.org/SoldOut"],
            [True, False],
        ),
        ("availability", "available", ["available for order", "Low stock", "-1"], [True, True, False]),
        ("parent_id", "group", ["0", "12"], [None, "12"]),
        ("group", "group", ["0", "12"], ["0", "12"]),
        ("restock", "restock", ["2021-03-14"] * 150 + ["03/04/2021"], ["2021-03-14"] * 150 + ["03/04/2021"]),
    ],
)
def test_attributes_as_shops_write_them(save, name, attribute, cells, values):
    items = save(
        f"sku,{name}\n" + "".join(f"P{at:03},{cell}\n" for at, cell in enumerate(cells)), "items.csv"
    )
    catalog = read(save("user,item\n1,P000"), items=items).catalog
    assert catalog.to_frame()[attribute].to_list() == values


@pytest.mark.parametrize(
    ("first", "second", "is_date"),
    [
        ("11/05/2023", "13/05/2023", True),
        ("11 May 2023", "13 May 2023", True),
        ("11/05/2023", "12/05/2023", False),
        ("10-12-14", "12-14-16", False),
    ],
)
def test_an_attribute_is_a_date_in_any_spelling_that_leaves_no_doubt(save, first, second, is_date):
    values = read_catalog(save(f"item,title,launch\n1,Tea,{first}\n2,Jam,{second}")).to_frame()["launch"]
    assert str(values[0]).startswith("2023-05-11" if is_date else first)


def test_a_broken_record_does_not_lose_its_item_silently(save):
    with pytest.raises(InputError, match=r"line 2.*not a JSON object"):
        read_catalog(save('{"item": 1, "title": "Tea"}\n{"item": 2, "available": false,}\n'))

"""Product pages."""

import numpy as np
import polars as pl
import pytest
from sales import sales

import lately


def test_a_pair_needs_three_shared_users():
    rows = [(user, item, 0) for user in "abc" for item in ("sideboard", "table")] + [("a", "earrings", 0)]
    model = lately.Popular().fit(sales(rows))
    assert model.similar("sideboard")["similar"].to_list() == ["table"]
    assert model.similar("sideboard", min_shared=1)["similar"].to_list() == ["table", "earrings"]


@pytest.mark.parametrize(("day", "expected"), [(0, ["teapot", "cup"]), (100, ["cup", "teapot"])])
def test_a_page_prefers_what_sells_now(day, expected):
    rows = [(user, *sale) for user in "abc" for sale in [("tea", 0), ("cup", day), ("teapot", 100)]]
    assert lately.Popular().fit(sales(rows)).similar("tea")["similar"].to_list() == expected


def test_a_buyer_of_everything_counts_less():
    rows = [(user, item, 0) for user in "abc" for item in ("tea", "teapot")]
    rows += [(user, item, 0) for user in "xyz" for item in ("tea", *"0123456789")]
    assert lately.Popular().fit(sales(rows)).similar("tea")["similar"][0] == "teapot"


TITLES = {
    "cup": "Regency teacup, green",
    "saucer": "Regency saucer",
    "spade": "Garden spade",
    "rake": "Garden rake",
    "cake": "Lemon cake",
    "new": "Regency teacup, blue",
}
BOUGHT = [(user, item, 0) for user in "abc" for item in ("cup", "cake")] + [
    ("d", item, 0) for item in ("saucer", "spade", "rake")
]


def catalog(titles=TITLES, **columns):
    return pl.DataFrame({"item": list(titles), "title": list(titles.values()), **columns}).with_columns(
        available=True
    )


def page(model, item, **options):
    return model.similar(item, **options).select("similar", "source").rows()


@pytest.fixture(scope="module")
def shop():
    return lately.Popular().fit(sales(BOUGHT), items=catalog())


def test_text_fills_a_thin_page_and_says_so(shop):
    assert page(shop, "cup") == [("cake", "events"), ("new", "text"), ("saucer", "text")]


def test_an_item_without_events_has_a_page(shop):
    assert page(shop, "new") == [("cup", "text"), ("saucer", "text")]


def test_an_explicit_min_shared_turns_text_off(shop):
    plain = lately.Popular().fit(sales(BOUGHT)).similar("cup")
    assert shop.similar("cup", min_shared=3).drop("title").equals(plain)
    assert page(shop, "new", min_shared=1) == []


def test_text_decides_between_pairs_that_users_share_alike():
    events = sales([(user, item, 0) for user in "abc" for item in ("spade", "cake", "rake")])
    assert page(lately.Popular().fit(events), "spade") == [("cake", "events"), ("rake", "events")]
    assert page(lately.Popular().fit(events, items=catalog()), "spade") == [
        ("rake", "events"),
        ("cake", "events"),
    ]


@pytest.mark.parametrize(("times", "expected"), [(1, ["rake", "cake"]), (100, ["cake", "rake"])])
def test_an_unlike_item_leads_a_page_only_on_the_word_of_many_users(times, expected):
    baskets = [("spade", "cake")] * 5 + [("spade", "rake")] * 3 + [("rake",)] * 5
    events = sales([(user, item, 0) for user, basket in enumerate(baskets * times) for item in basket])
    model = lately.Popular().fit(events, items=catalog())
    assert model.similar("spade", min_shared=3)["similar"].to_list() == ["cake", "rake"]
    assert model.similar("spade")["similar"].to_list() == expected


def test_a_new_color_of_a_bestseller_is_high_on_its_page():
    random = np.random.default_rng(0)
    titles = {f"other{n}": f"kind{n % 20} no{n}" for n in range(100)}
    rows = [(user, f"other{n}", 0) for user in range(2000) for n in random.integers(100, size=3)]
    rows += [(user, "green", 0) for user in range(300)]
    titles |= {color: f"Regency bone china teacup and saucer, {color}" for color in ("green", "blue")}
    model = lately.Popular().fit(sales(rows), items=catalog(titles))
    assert ("blue", "text") in page(model, "green")


def test_a_page_takes_the_options_of_lists(shop):
    assert page(shop, "cup", deny="new", pin="rake") == [
        ("rake", "pinned"),
        ("cake", "events"),
        ("saucer", "text"),
    ]
    assert shop.similar("cup", n=1, offset=2).select("rank", "similar").rows() == [(3, "saucer")]


def test_an_item_that_is_not_on_offer_is_listed_only_when_allowed():
    model = lately.Popular().fit(sales(BOUGHT), items=catalog().drop("available"))
    assert "new" not in model.similar("cup")["similar"]
    assert page(model, "cup", allow=["new"]) == [("new", "text")]


def test_text_alone_does_not_bring_up_an_item_that_stopped_selling_unless_it_is_in_stock():
    events = sales([("a", "saucer", 0), ("b", "cup", 200)])
    assert page(lately.Popular().fit(events, items=catalog().drop("available")), "new") == [("cup", "text")]
    assert ("saucer", "text") in page(lately.Popular().fit(events, items=catalog()), "new")


@pytest.mark.parametrize("method", [lately.ItemKNN(), lately.TimeUserCF(), lately.Auto()], ids=str)
def test_pages_are_the_same_under_every_method_alone_and_saved(shop, method, tmp_path):
    method.fit(sales(BOUGHT), items=catalog()).save(tmp_path / "shop.lately")
    model = lately.load(tmp_path / "shop.lately")
    assert model.similar("cup").equals(shop.similar().filter(item="cup"))
    assert model.similar().equals(shop.similar())


@pytest.mark.parametrize(("taste", "expected"), [("brand", "same brand"), ("title", "same title")])
def test_the_events_teach_which_field_matters(taste, expected):
    """Each user keeps to one brand, or to one kind of product. An item without events follows suit."""
    kinds = ["teapot", "spade", "candle", "basket", "mirror", "pillow", "kettle", "ladder"]
    grid = [(kind, brand) for kind in kinds for brand in "ABCDEFGH"]
    items = pl.DataFrame(
        [(f"{kind}-{brand}", f"{kind} no{at}", brand) for at, (kind, brand) in enumerate(grid)]
        + [("new", "teapot", "A"), ("same brand", "spade", "A"), ("same title", "teapot no99", "B")],
        ["item", "title", "brand"],
        orient="row",
    )
    rows = [
        (f"{brand if taste == 'brand' else kind}{copy}", f"{kind}-{brand}", 0)
        for kind, brand in grid
        for copy in range(9)
    ]
    model = lately.Popular().fit(sales(rows), items=items)
    assert page(model, "new", allow=["same brand", "same title"])[0] == (expected, "text")


def test_every_film_with_a_title_and_genres_has_a_page(data):
    folder = data / "movietweetings-100k"
    model = lately.Popular().fit(folder / "ratings.dat", items=folder / "movies.dat", now="2013-07-20")
    films = model.events.catalog.to_frame().drop_nulls(["title", "category"])["item"]
    assert len(films) > 9000
    assert model.similar(films, n=1)["item"].n_unique() == len(films)

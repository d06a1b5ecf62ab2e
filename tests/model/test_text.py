"""What counts as alike in a catalog, as pages show it, and how an update keeps that current."""

import numpy as np
import polars as pl
import pytest
from sales import sales

import lately
from lately.model import text

EVENTS = sales([("ann", "a", 0), ("bob", "b", 0)])


def fit(**columns):
    """Items a, b, c and so on, all on offer."""
    size = len(next(iter(columns.values())))
    items = pl.DataFrame({"item": list("abcdefghijklmnopqrstuvwxyz")[:size], **columns})
    return lately.Popular().fit(EVENTS, items=items.with_columns(available=True))


def alike(model, item="a", n=10):
    return model.similar(item, n)["similar"].to_list()


@pytest.mark.parametrize(
    "titles",
    [
        ["Чайная ЧАШКА", "чашка, синяя", "Лопата"],
        ["فنجان شاي", "فنجان قهوة", "مجرفة"],
        ["चाय प्याला", "नीला प्याला", "प्यार"],
        ["Café noir", "CAFE\u0301 crème", "Cafard"],
        ["«Tea»—cup", "tea☕pot", "Team"],
        ["绿茶杯", "红茶", "铁锹"],
        ["Ocean's 2", "Ocean blue", "Let's go 2"],
    ],
)
def test_words_match_in_any_script_whatever_their_case(titles):
    assert alike(fit(title=titles)) == ["b"]


def test_markup_and_links_are_not_words():
    descriptions = [
        '<div class="story">Fine china &amp; gold</div> https://shop.example/a',
        "Bone china",
        '<div class="story">Steel &amp; ash</div> https://shop.example/c',
    ]
    assert alike(fit(description=descriptions)) == ["b"]


@pytest.mark.parametrize(
    ("column", "values", "phrase"),
    [
        ("title", ["Regency teacup", "Regency plate", "Spade"], "“regency” in the title"),
        ("category", ["Home > Tea Sets", "Gifts > tea sets", "Tea"], "the category Tea Sets"),
        ("title", ["Brave (2012)", "Argo (2012)", "Up (2009)"], "the year 2012"),
        ("title", ["Diary 2012", "Planner 2012", "Spade"], "“2012” in the title"),
        ("title", ["Red Dawn (2012)", "Red Tails (2012)", "Up"], "“red” in the title; the year 2012"),
        ("category", ["Family|Fantasy", "Family|Fantasy", "War"], "the categories Family and Fantasy"),
        ("color", ["red, blue", "red, blue", "green"], "the colors red and blue"),
        ("tags", ["gift, tea", "gift, tea", "tool"], "the tags gift and tea"),
        ("brand", ["Acme, Inc.", "ACME, Inc.", "Bolt, Inc."], "the brand Acme, Inc."),
        ("color", ["dark red", "dark red", "dark blue"], "the color dark red"),
        ("care", ["wash by hand " * 9, "hand made", "steel " * 30], "“hand” in the care"),
        ("embedding", [[9.0, 1, 0], [9.0, 1, 0.1], [9.0, -1, 0]], "a like embedding"),
    ],
)
def test_each_kind_of_attribute_counts_and_is_named(column, values, phrase):
    model = fit(**{column: values})
    assert alike(model) == ["b"]
    assert text.shared(model.data, 0, 1) == phrase
    assert text.shared(model.data, 0, 2) == ""


def test_what_nearly_all_items_have_is_not_named():
    model = fit(brand=["Acme"] * 2 + ["Bolt"] * 24, status=["active"] * 25 + ["draft"])
    assert text.shared(model.data, 0, 1) == "the brand Acme"


def test_a_value_counts_only_within_its_attribute():
    assert alike(fit(color=["red", "blue", "green"], wine=["white", "red", "rosé"])) == []


def test_what_all_items_share_makes_none_alike():
    titles = [f"Product no{number}" for number in range(26)]
    assert alike(fit(title=titles, brand=["Our shop"] * 26)) == []


@pytest.fixture(scope="module")
def large():
    """Too large to be indexed again at each update. Items with one number modulo 300 are a family."""
    random = np.random.default_rng(0)
    numbers = np.arange(0, 6000, 2)
    families = random.standard_normal((300, 80))
    vectors = families[numbers % 300] + 0.3 * random.standard_normal((len(numbers), 80))
    items = pl.DataFrame(
        {"item": numbers, "title": [f"model{n} range{n % 14}" for n in numbers], "embedding": vectors}
    )
    return lately.Popular().fit(sales([(1, 0, 0)]), items=items.with_columns(available=True)), families


def test_near_embeddings_are_found_in_a_large_catalog(large):
    model, _ = large
    pages = model.similar(range(0, 300, 2), n=5)
    assert (pages["similar"] % 300 == pages["item"]).mean() > 0.9


def test_an_update_reads_only_what_is_new_or_changed(large, monkeypatch):
    model, families = large
    read = []
    terms_of = text.index.terms_of
    monkeypatch.setattr(text.index, "terms_of", lambda *given: read.extend(given[2]) or terms_of(*given))

    model = model.update(
        sales([(2, 4, 1), (2, 5, 1)]), items=pl.DataFrame({"item": [10], "available": [False]})
    )
    assert not read
    model = model.update(
        items=pl.DataFrame(
            {"item": [1, 3, 40], "title": ["Zinc pail", "Pail", "Red pail"], "available": True}
        )
    )
    assert len(read) == 3
    assert set(alike(model, 1)) == {3, 40}
    assert 40 not in alike(model.update(remove_items=[40]), 1)

    model = model.update(items=pl.DataFrame({"item": [7], "embedding": families[[20]]}))
    assert {item % 300 for item in alike(model, 7)} == {20}
    assert alike(model, 100) == alike(large[0], 100)


def test_a_small_catalog_is_the_same_after_an_update_as_after_a_fit():
    titles = ["Regency teacup", "Regency plate", "Garden spade", "Blue teacup"]
    updated = fit(title=titles[:3]).update(
        items=pl.DataFrame({"item": ["d"], "title": titles[3:], "available": True})
    )
    assert updated.similar().equals(fit(title=titles).similar())

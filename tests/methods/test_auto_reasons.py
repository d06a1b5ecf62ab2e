"""Each reason in `auto`'s explanations answers to the cause that its name gives, and no other reason does.

One shop holds every planted cause, beside a twin that lacks it. "like text" is in `test_auto_text.py`.
"""

from dataclasses import replace

import numpy as np
import pytest
from sales import sales

import lately

MINUTE = 1 / 1440  # in days
DAYS = np.linspace(1, 90, 20)


def crowd():
    """Four clubs, which give the other items something to be measured against."""
    random = np.random.default_rng(0)
    return [
        (f"member {user}", f"club {user % 4} book {book}", random.uniform(0, 100), 4)
        for user in range(200)
        for book in random.choice(10, 5, replace=False)
    ]


def chosen_alone(item, days=DAYS, rating=4):
    """Each of the item's users has nothing else."""
    return [(f"{item} {user}", item, day, rating) for user, day in enumerate(days)]


def chosen_in_turn(*items, gap):
    return [
        (f"{items[0]} {user}", item, day + step * gap, 4)
        for user, day in enumerate(DAYS)
        for step, item in enumerate(items)
    ]


@pytest.fixture(scope="module")
def shop():
    rows = [
        *crowd(),
        *chosen_alone("plain"),
        *chosen_alone("hit", DAYS.repeat(5)),
        *chosen_alone("rising", [DAYS[0], *np.linspace(90, 100, 19)]),
        *((f"critic {user}", "loved", day, 5) for user, day in enumerate(DAYS)),
        *((f"critic {user}", "loathed", day, 1) for user, day in enumerate(DAYS)),
        *chosen_alone("launched", np.linspace(98, 100, 20)),
        *chosen_alone("revived", [0, *np.linspace(98, 100, 20)[1:]]),
        *chosen_in_turn("volume 1", "volume 2", gap=3),
        *chosen_in_turn("torch", "battery", gap=MINUTE),
        *chosen_in_turn("atlas", *(f"map {number}" for number in range(60)), "globe", gap=0.1),
        *chosen_in_turn("oar", "boat", gap=3),
        *chosen_in_turn("sail", "boat", gap=3),
    ]
    return lately.Auto(cuts=0).fit(sales(rows, "rating"))


def explanation(model, item, *, after="club 0 book 0"):
    """For a visitor who has just chosen `after`."""
    return model.explain(None, item, history=[after])


def contributions(model, item, **whose):
    return dict(explanation(model, item, **whose).select("reason", "contribution").rows())


def detail(model, reason, item, **whose):
    return explanation(model, item, **whose).filter(reason=reason)["detail"].item()


def gains(planted, twin):
    """What each reason adds to the one beyond what it adds to the other."""
    return {reason: planted.get(reason, 0) - twin.get(reason, 0) for reason in planted | twin}


def greatest(amounts):
    return max(amounts, key=amounts.get)


@pytest.mark.parametrize(
    ("reason", "item", "twin", "words"),
    [
        ("popularity", "hit", "plain", "Chosen by 100 of"),
        ("trend", "rising", "plain", "Rising"),
        ("item's age", "launched", "revived", "Newer than most"),
        ("ratings", "loved", "loathed", "Rated better"),
        ("audience", "plain", "atlas", "Reaches occasional users"),
    ],
)
def test_twins_that_differ_in_one_way_differ_most_in_that_reason(shop, reason, item, twin, words):
    gained = gains(contributions(shop, item), contributions(shop, twin))
    assert greatest(gained) == reason
    assert gained[reason] > 0
    assert words in detail(shop, reason, item)
    assert detail(shop, reason, twin) != detail(shop, reason, item)


def test_comes_next_points_only_forward(shop):
    assert contributions(shop, "volume 2", after="volume 1")["comes next"] > 0
    assert "comes next" not in contributions(shop, "volume 1", after="volume 2")
    assert "soon after item volume 1" in detail(shop, "comes next", "volume 2", after="volume 1")


def test_same_visit_links_both_ways_but_not_across_days(shop):
    across_days = abs(contributions(shop, "volume 2", after="volume 1").get("close together", 0))
    assert contributions(shop, "battery", after="torch")["close together"] > 5 * across_days
    assert contributions(shop, "torch", after="battery")["close together"] > 5 * across_days
    assert "just before or after item torch" in detail(shop, "close together", "battery", after="torch")


def test_taken_together_links_the_far_ends_of_a_history_and_needs_a_shared_user(shop):
    assert contributions(shop, "globe", after="atlas")["taken together"] > 0
    assert contributions(shop, "atlas", after="globe")["taken together"] > 0
    assert "taken together" not in contributions(shop, "sail", after="oar")
    assert "you liked item atlas" in detail(shop, "taken together", "globe", after="atlas")


def test_taste_links_items_that_share_no_user_but_keep_the_same_company(shop):
    gained = gains(contributions(shop, "sail", after="oar"), contributions(shop, "sail", after="torch"))
    assert greatest(gained) == "taste"
    assert gained["taste"] > 0
    assert "same people as item oar" in detail(shop, "taste", "sail", after="oar")


def test_similar_users_count_as_soon_as_an_update_brings_them(shop):
    updated = shop.update(sales(chosen_in_turn("oar", "torch", gap=3), "rating"))
    before = contributions(shop, "torch", after="oar")
    assert "similar users" not in before
    assert contributions(updated, "torch", after="oar")["similar users"] > 1
    assert "also chose item oar" in detail(updated, "similar users", "torch", after="oar")


def test_an_item_from_after_the_fit_takes_on_the_taste_of_its_first_users(shop):
    first_readers = [(f"member {user}", "sequel", 100, 4) for user in range(0, 40, 4)]  # all of club 0
    updated = shop.update(sales(first_readers, "rating"))
    inside = contributions(updated, "sequel", after="club 0 book 1")
    outside = contributions(updated, "sequel", after="club 1 book 1")
    assert inside["taste"] > 2 * abs(outside.get("taste", 0))


def test_taste_goes_most_by_an_item_s_latest_users(shop):
    rows = [(f"member {user}", "fad", 1 if user % 4 else 100, 4) for user in range(80) if user % 4 < 2]
    updated = shop.update(sales(rows, "rating"))
    lately_chosen = contributions(updated, "fad", after="club 0 book 1")["taste"]
    assert lately_chosen > 2 * contributions(updated, "fad", after="club 1 book 1")["taste"]


def test_reasons_that_weigh_below_zero_share_one_row(shop):
    doubted = ("soon_after.", "close_together.")
    turned = {
        name: replace(table, values=-table.values)
        for name, table in shop.state.tables.items()
        if name.removeprefix("auto.").startswith(doubted) and name.endswith(".weight")
    }
    before = contributions(shop, "battery", after="torch")
    after = contributions(shop.replace(tables={**shop.state.tables, **turned}), "battery", after="torch")
    assert after["overlap"] == pytest.approx(-before["comes next"] - before["close together"], abs=1e-4)
    assert "comes next" not in after


def test_without_times_no_reason_speaks_of_order():
    model = lately.Auto(cuts=0).fit(
        sales(chosen_in_turn("oar", "boat", gap=3), "rating").select("user", "item")
    )
    details = " ".join(explanation(model, "boat", after="oar")["detail"])
    assert "together with item oar" in details
    assert "after" not in details


def test_same_sort_follows_the_fame_of_the_latest_item(shop):
    after_a_hit = contributions(shop, "plain", after="hit")["same sort"]
    assert contributions(shop, "plain", after="loved")["same sort"] > after_a_hit
    assert "Much like item hit" in detail(shop, "same sort", "plain", after="hit")


def test_an_item_that_all_its_users_like_is_not_called_worse():
    rows = [*crowd(), *chosen_alone("loved", rating=5), *chosen_alone("loathed", rating=1)]
    model = lately.Auto(cuts=0).fit(sales(rows, "rating"))
    assert detail(model, "ratings", "loved") == "Rated better than most."

"""Buy-again lists."""

import numpy as np
import polars as pl
import pytest
from sales import DAY, START, habits, sales

import lately


def again(events, user, **options):
    return lately.Popular().fit(events, **options).recommend(user, again=True)


def test_again_counts_every_order_but_not_every_line():
    rows = [("ann", "tea", day) for day in (0, 10, 20)] + [("ann", "jam", 20)] * 5 + [("bob", "pie", 20)]
    assert again(sales(rows), "ann")["item"].to_list() == ["tea", "jam"]
    assert again(sales(rows).drop("time"), "ann")["item"].to_list() == ["jam", "tea"]
    assert again(sales(rows), "stranger").is_empty()


def test_a_view_is_not_a_purchase():
    rows = [("ann", "sofa", day, "view") for day in range(9)] + [("bob", "sofa", 3, "view")]
    events = sales([*rows, ("ann", "tea", 1, "purchase")], "event")
    assert again(events, ["ann", "bob"]).select("user", "item").rows() == [("ann", "tea")]


@pytest.mark.parametrize("amounts", [{}, {"quantity": 2}])
def test_an_exports_orders_still_count_beside_typed_events(amounts):
    model = lately.Popular().fit(sales([("ann", "tea", 0), ("bob", "jam", 1)]).with_columns(**amounts))
    later = sales([("ann", "jam", 2, "view"), ("bob", "tea", 2, "purchase")], "event")
    lists = model.update(later).recommend(again=True)
    assert sorted(lists.select("user", "item").rows()) == [("ann", "tea"), ("bob", "jam"), ("bob", "tea")]


def test_a_return_undoes_an_order_of_an_export_without_quantities():
    model = lately.Popular().fit(sales([("ann", "tea", 0), ("ann", "tea", 1), ("ann", "jam", 1)]))
    returns = sales([("ann", "tea", 2, "return"), ("ann", "jam", 2, "return")], "event")
    assert model.recommend("ann", again=True, history=returns)["item"].to_list() == ["tea"]
    assert model.update(returns).events.to_frame().select("item", "quantity").rows() == [("tea", None)]


def test_a_view_is_no_order_before_any_update():
    model = lately.Popular().fit(sales([("ann", "tea", 0), ("bob", "jam", 1)]).with_columns(quantity=1))
    viewed = sales([("ann", "jam", 2, "view")], "event")
    assert model.recommend("ann", again=True, history=viewed)["item"].to_list() == ["tea"]


def test_without_purchases_plays_count():
    rows = [("ann", "waltz", day, "play") for day in range(9)] + [("ann", "march", 1, "like")]
    assert again(sales(rows, "event"), "ann")["item"].to_list() == ["waltz", "march"]


def test_what_was_disliked_comes_last():
    events = sales([("ann", "jam", 9, 1), ("ann", "tea", 0, 5)], "rating")
    assert again(events, "ann")["item"].to_list() == ["tea", "jam"]


@pytest.mark.parametrize("kind", ["rotate", "stay"])
def test_again_learns_the_habits_in_the_data(kind):
    """No fixed rule wins both: the latest item is the least likely in one, and the most in the other."""
    events = habits(kind)
    firsts = again(events, None, now=START + 150 * DAY).filter(rank=1)
    assert len(firsts.join(events.filter(time=START + 160 * DAY), on=["user", "item"])) > 160


def test_again_sees_nothing_after_now():
    events, now = habits("stay"), START + 100 * DAY
    assert again(events, None, now=now).equals(again(events.filter(pl.col("time") <= now), None))


def test_again_is_the_same_alone_saved_and_explained(tmp_path):
    model = lately.Popular().fit(habits("stay"))
    model.save(tmp_path / "shop.lately")
    alone = lately.load(tmp_path / "shop.lately").recommend(7, again=True)
    assert alone.equals(model.recommend(again=True).filter(user=7))
    for item, score in alone.select("item", "score").rows():
        assert 0 < score < 1
        assert model.explain(7, item, again=True)["contribution"].sum() == pytest.approx(score)
    later = model.update(sales([(7, 99, 161)]))
    assert set(later.recommend(7, again=True)["item"]) == {99, *alone["item"]}


@pytest.mark.filterwarnings("error")
def test_again_on_any_small_history():
    random = np.random.default_rng(0)
    for _ in range(100):
        size, days = random.integers(1, 12), random.choice([1, 2, 400])
        rows = random.integers(0, [3, 3, days], (size, 3)).tolist()
        events = sales([(*row, random.choice(["view", "purchase"]).item()) for row in rows], "event")
        bought = events.filter(event="purchase")
        lists = again(events, None)
        assert set(lists.select("user", "item").rows()) == set(
            (bought if len(bought) else events).select("user", "item").rows()
        )
        assert lists["score"].is_between(0, 1).all()


def parts(events, user, item):
    explanation = lately.Popular().fit(events).explain(user, item, again=True)
    return {
        reason: (detail, part)
        for reason, detail, part in explanation.select("reason", "detail", "contribution").rows()
    }


# Ann's tea and jam are alike, until a case changes one thing. No one comes back within the last days
# of the data, so the weights stay at their priors.
ALIKE = [("ann", "tea", 40, 5), ("ann", "jam", 40, 5), ("old", "pie", 0, 1), ("new", "pie", 100, 5)]


@pytest.mark.parametrize(
    ("reason", "more", "detail"),
    [
        ("had before", [("ann", "tea", 38, 5), ("ann", "tea", 39, 5)], "You have had it 3 times."),
        ("in demand", [(user, "tea", 99, 5) for user in "abc"], "It was chosen 3 times in the last 6 days."),
        (
            "others repeat it",
            [(user, item, day, 5) for user in "abc" for item, day in [("tea", 0), ("tea", 1), ("jam", 0)]],
            "3 of its 4 users had it again.",
        ),
    ],
)
def test_a_reason_is_the_one_that_sets_two_items_apart(reason, more, detail):
    events = sales(ALIKE + more, "rating")
    tea = parts(events, "ann", "tea")
    jam = parts(events, "ann", "jam")
    leads = {name: part - jam.get(name, ("", 0))[1] for name, (_, part) in tea.items()}
    assert max(leads, key=leads.get) == reason
    assert tea[reason][0] == detail


def test_a_long_wait_is_called_timing():
    events = sales([*ALIKE, ("bob", "tea", 99, 5), ("cyd", "tea", 1, 5)], "rating")
    detail, long_wait = parts(events, "cyd", "tea")["timing"]
    assert detail == "You last had it 3 months ago."
    assert long_wait < 0
    assert "timing" not in parts(events, "new", "pie")


def test_only_a_low_rating_is_a_reason():
    events = sales(ALIKE, "rating")
    detail, part = parts(events, "old", "pie")["your rating"]
    assert detail == "You gave it a 1."
    assert part < 0
    assert "your rating" not in parts(events, "new", "pie")


def test_coming_back_is_the_same_for_all_of_a_users_items():
    events = sales([*ALIKE, ("ann", "tea", 39, 5)], "rating")
    tea = parts(events, "ann", "tea")["coming back"]
    assert tea == parts(events, "ann", "jam")["coming back"]
    assert tea[0] == "You have had 2 items, and 1 more than once."

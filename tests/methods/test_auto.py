"""`auto` on data with a planted answer. The promises that all methods keep are tested with all methods."""

import itertools
import re

import numpy as np
import polars as pl
import pytest

import lately

DAY = 86_400


def table(users, items, days=None, **columns):
    frame = pl.DataFrame({"user": users, "item": items, **columns})
    return (
        frame if days is None else frame.with_columns(time=1_600_000_000 + (np.array(days) * DAY).astype(int))
    )


def clubs(n_users=300, size=12, n_clubs=5):
    """Each user takes half the items of one club, at random times. Item // 100 and user % n_clubs name it."""
    rng = np.random.default_rng(0)
    users = np.repeat(np.arange(n_users), size // 2)
    places = rng.random((n_users, size)).argsort()[:, : size // 2].ravel()
    return table(users, users % n_clubs * 100 + places, rng.uniform(0, 100, len(users)))


def top(model, *args, **options):
    return model.recommend(*args, **options)["item"].to_list()


def share_of(model, signal):
    return dict(model.scorer.learned().iter_rows())[signal]


@pytest.fixture(scope="module")
def clubs_model():
    return lately.fit(clubs())


@pytest.mark.parametrize("timed", [True, False], ids=["timed", "untimed"])
def test_finds_each_users_club(clubs_model, timed):
    model = clubs_model if timed else lately.Auto(cuts=2).fit(clubs().drop("time"))
    lists = model.recommend(list(range(300)), n=6)
    assert (lists["item"] // 100 == lists["user"] % 5).all()
    assert set(lists["source"]) == {"auto"}
    assert {item // 100 for item in top(model, history=[300, 301], n=6)} == {3}


def test_items_beyond_the_leading_ones_are_personal_too():
    lists = lately.Auto(leading_items=5, cuts=2).fit(clubs()).recommend(list(range(300)), n=3)
    assert (lists["item"] // 100 == lists["user"] % 5).mean() > 0.95


def fashions(shuffled):
    """A new item every day, in demand for a few days. Items 0 to 4 were the greatest hits, long ago."""
    rng = np.random.default_rng(0)
    days = np.append(rng.uniform(0, 100, 6000), rng.uniform(0, 5, 2000))
    items = np.maximum(days - rng.exponential(3, len(days)), 0).astype(int)
    return table(rng.integers(2000, size=len(days)), items, rng.permutation(days) if shuffled else days)


@pytest.fixture(scope="module")
def fickle():
    return lately.Auto(cuts=2).fit(fashions(shuffled=False))


def test_learns_how_much_time_matters(fickle):
    steady = lately.Auto(cuts=2).fit(fashions(shuffled=True))
    assert min(top(fickle, history=[50], n=3)) >= 93
    assert max(top(steady, history=[50], n=3)) <= 4
    assert share_of(fickle, "trend") > 2 * share_of(steady, "trend")
    assert fickle.scorer.learned()["share"].sum() == pytest.approx(1)


def test_follows_the_order_of_a_series():
    rng = np.random.default_rng(0)
    starts, began, step = rng.integers(200, size=(800, 1)), rng.uniform(0, 100, (800, 1)), np.arange(8)
    events = table(np.repeat(np.arange(800), 8), ((starts + step) % 200).ravel(), (began + 3 * step).ravel())
    lists = lately.Auto(cuts=2).fit(events).recommend(list(range(800)), n=1)
    assert (lists["item"].to_numpy() == (starts[:, 0] + 8) % 200).mean() > 0.8


def test_with_little_to_learn_from_a_user_who_left_gets_more_of_their_lasting_taste():
    """Both users' last three items were of another club."""
    items = [0, 1, 2, 3, 4, 5, 100, 101, 102]
    steps = np.arange(9) / 1000
    left = table([1000] * 9, items, 50 + steps)
    here = table([1001] * 9, items, 100 + steps)
    model = lately.Auto(cuts=0).fit(pl.concat([clubs(), left, here]))
    assert sum(item < 100 for item in top(model, 1000, n=5)) >= 3
    assert all(item >= 100 for item in top(model, 1001, n=5))


def test_learns_that_users_work_down_the_alphabet():
    """Too few users take the same steps for that to show the way."""
    rng = np.random.default_rng(0)
    by_title = rng.permutation(3000)
    places = rng.integers(2800, size=(500, 1)) + rng.integers(1, 30, (500, 6)).cumsum(axis=1)
    days = rng.uniform(0, 100, (500, 1)) + np.arange(6) / 1000
    events = table(np.repeat(np.arange(500), 6), by_title[places].ravel(), days.ravel())
    titles = ["".join(letters) for letters in itertools.product("abcdefghijklmno", repeat=3)][:3000]
    model = lately.Auto(cuts=4).fit(events, items=pl.DataFrame({"item": by_title, "title": titles}))
    last = int(by_title[places[0, -1]])
    listed = top(model, history=[last])
    steps = by_title.argsort()[listed] - places[0, -1]
    assert np.mean((steps > 0) & (steps < 100)) >= 0.8
    assert "from A to Z" in "".join(model.explain(None, listed[0], history=[last])["detail"])


def test_a_fit_of_much_data_drops_the_signals_that_add_nothing_and_keeps_the_rest(monkeypatch):
    monkeypatch.setattr("lately.methods.auto.training._LARGE", 1000)
    model = lately.Auto(cuts=4).fit(clubs(n_users=3000))  # their order is chance
    lists = model.recommend(list(range(300)), n=6)
    assert (lists["item"] // 100 == lists["user"] % 5).all()
    assert share_of(model, "close together") < 1e-6
    assert not any(name.startswith("close_together") for name in model.tables)
    assert {item // 100 for item in top(model.update(table([-1], [400], [100])), -1, n=5)} == {4}


@pytest.mark.parametrize(("column", "low", "high"), [("rating", 1, 5), ("event", "view", "purchase")])
def test_the_stronger_event_decides(column, low, high):
    """Two users have the same items, and differ only in which of them they endorse."""
    items = [0, 1, 2, 100, 101, 102]
    torn = table(
        [1000] * 6 + [1001] * 6, items * 2, [50] * 12, **{column: [high] * 3 + [low] * 6 + [high] * 3}
    )
    events = pl.concat([clubs().with_columns(pl.lit(high).alias(column)), torn], how="diagonal_relaxed")
    options = {"event_weights": {"view": 1, "purchase": 10}} if column == "event" else {}
    model = lately.Auto(cuts=2).fit(lately.read(events, **options))
    assert {item // 100 for item in top(model, 1000, n=5)} == {0}
    assert {item // 100 for item in top(model, 1001, n=5)} == {1}


def test_a_one_star_rating_is_no_endorsement():
    critic = table([1000], [300], [50], rating=[1])
    events = pl.concat([clubs().with_columns(rating=5), critic], how="diagonal_relaxed")
    model = lately.Auto(cuts=0).fit(events)
    assert not {"taken together", "taste", "comes next"} & set(model.explain(1000, 301)["reason"])


def test_explanation_sums_to_the_score_and_names_the_users_items(clubs_model):
    model = clubs_model
    own = clubs().filter(user=2)["item"].to_list()
    for item, score in model.recommend(2, n=20).select("item", "score").iter_rows():
        assert model.explain(2, item)["contribution"].sum() == pytest.approx(score, abs=1e-6)
    detail = model.explain(2, top(model, 2)[0]).filter(reason="taken together")["detail"].item()
    named = [int(item) for item in re.findall(r"item (\d+)", detail)]
    assert len(named) == 3
    assert set(named) <= set(own)


def test_predicts_tastes_that_biases_cannot():
    rng = np.random.default_rng(0)
    users, items = np.nonzero(rng.random((200, 60)) < 0.5)
    events = table(users, items, rng.uniform(0, 100, len(users)), rating=np.where((users + items) % 2, 2, 4))
    held_out = events[::10]
    model = lately.fit(events.join(held_out, on=["user", "item"], how="anti"))
    errors = model.predict(held_out.select("user", "item"))["prediction"] - held_out["rating"]
    assert errors.abs().mean() < 0.1  # any sum of biases is off by 1


def test_update_brings_new_items_and_histories_at_once(fickle, clubs_model):
    updated = fickle.update(table(np.arange(3000, 3200), [-7] * 200, [101] * 200))
    assert top(updated, history=[50], n=1) == [-7]
    joined = clubs_model.update(table([999, 999], [400, 401], [100, 100]))
    assert {item // 100 for item in top(joined, 999, n=5)} == {4}


def test_one_event_a_user_gives_what_is_rising():
    days = np.append(np.linspace(0, 50, 60), np.linspace(95, 100, 30))
    model = lately.fit(table([*range(91)], ["old"] * 60 + ["new"] * 30 + ["odd"], [*days, 70]))
    assert top(model, 90) == ["new", "old"]


@pytest.mark.parametrize("seed", range(30))
def test_any_tiny_table_gives_full_lists_and_finite_numbers(seed):
    rng = np.random.default_rng(seed)
    n = rng.choice([1, 2, 5, 50])
    ratings = rng.choice(np.array([[3, 3, 3], [1, 1, 5], [-2, 0, np.nan]])[seed % 3], n)
    ratings[0] = 3
    days = rng.integers(rng.choice([1, 2, 100]), size=n)
    events = table(rng.integers(8, size=n), rng.integers(12, size=n), days, rating=ratings).fill_nan(None)
    model = lately.fit(events.drop("time") if seed % 5 == 0 else events)
    user, item = events.row(0)[:2]
    lists = model.recommend(user, n=20, repeats=True)
    assert len(lists) == events["item"].n_unique()
    assert lists["score"].is_finite().all()
    assert model.predict(events.select("user", "item"))["prediction"].is_finite().all()
    assert model.explain(user, item)["contribution"].is_finite().all()
    assert model.scorer.learned()["share"].sum() == pytest.approx(1)


def test_estimates_an_unrated_item_from_the_users_habits():
    rng = np.random.default_rng(0)
    events = table(np.arange(2000) // 2, np.arange(2000) % 50, rng.uniform(0, 100, 2000))
    events = events.with_columns(rating=np.append([5, 5], rng.integers(1, 6, 1998)))
    [prediction] = lately.fit(events).predict([(0, "unheard of")])["prediction"]
    assert 2.8 < prediction < 4  # two top marks, where ratings are pure chance, say little about the next


def test_tables_do_not_depend_on_the_number_of_threads(monkeypatch):
    fitted = []
    for threads in "1", "3":
        monkeypatch.setenv("LATELY_THREADS", threads)
        fitted.append(lately.Auto(cuts=2).fit(fashions(shuffled=False)).tables)
    np.testing.assert_equal(*fitted)


@pytest.mark.parametrize(
    "options", [{}, {"n": 150}, {"repeats": True}, {"max_per_category": 1}, {"allow": range(0, 9000, 900)}]
)
def test_a_large_batch_of_a_large_catalog_gets_the_lists_of_small_ones(wide, options):
    users = [*wide.users[:400], -1]
    exclude = [(user, item) for user in users[1:4] for item in top(wide, user, n=4000)]
    parts = [wide.recommend(users[at : at + 100], exclude=exclude, **options) for at in range(0, 401, 100)]
    assert wide.recommend(users, exclude=exclude, **options).equals(pl.concat(parts))


@pytest.fixture(scope="module")
def wide():
    rng = np.random.default_rng(0)
    users, items = np.append([0] * 3000, rng.integers(4000, size=27_000)), 9000 * rng.random(30_000) ** 2
    events = table(users, items.astype(int), rng.uniform(0, 100, len(users)))
    catalog = pl.DataFrame({"item": range(9000), "category": [f"c{item // 1000}" for item in range(9000)]})
    return lately.Auto(leading_items=50, cuts=1).fit(events, items=catalog.with_columns(title="category"))

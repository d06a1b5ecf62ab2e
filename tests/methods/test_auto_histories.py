"""What `auto` makes of a history: its order, its age, its length, its repeats, and events since the fit."""

import numpy as np
import polars as pl
import pytest
from sales import sales

import lately

MINUTE = 1 / 1440  # in days
N_EPISODES = 100
FRONT_PAGE = range(1000, 1010)


def top(model, *args, **options):
    return model.recommend(*args, **options)["item"].to_list()


def visits():
    """A visit opens with an item of the front page, and goes on with three episodes in a row."""
    random = np.random.default_rng(0)
    rows = []
    for user in range(250):
        for opening in random.choice(FRONT_PAGE, 4, replace=False):
            episodes = (random.integers(N_EPISODES) + np.arange(3)) % N_EPISODES
            day = random.uniform(0, 100)
            rows += [(user, int(item), day + step * MINUTE) for step, item in enumerate([opening, *episodes])]
    return sales(rows)


@pytest.fixture(scope="module")
def learned():
    return lately.Auto(cuts=2).fit(visits())


@pytest.fixture(scope="module")
def unlearned():
    return lately.Auto(cuts=0).fit(visits())


@pytest.mark.parametrize(
    ("history", "expected"),
    [([20, 21, 60, 61], 62), ([60, 61, 20, 21], 22), ([20, 21, 60, 61, 20, 21], 22)],
    ids=["one order", "the other", "a repeat comes last"],
)
def test_the_end_of_a_listed_history_decides_what_comes_first(learned, history, expected):
    assert top(learned, history=history, n=1) == [expected]


def test_a_user_in_mid_visit_goes_on_and_one_who_has_been_away_starts_anew(learned, unlearned):
    watching, away = 5000, 5001
    latest = sales(
        [
            (watching, 20, 101 - MINUTE),
            (watching, 21, 101.0),
            (away, 20, 99 - MINUTE),
            (away, 21, 99.0),
        ]
    )
    model = learned.update(latest)
    assert top(model, watching, n=1) == [22]
    assert top(model, away, n=1)[0] in FRONT_PAGE

    assert top(unlearned.update(latest), away, n=1)[0] not in FRONT_PAGE


@pytest.mark.parametrize(("followed", "other"), [(20, 60), (60, 20)])
def test_after_an_update_a_new_item_goes_to_the_users_of_the_item_that_it_followed(learned, followed, other):
    sequel = 2000
    rows = []
    for user in range(5000, 5015):
        rows += [(user, followed, 100.0), (user, sequel, 100 + MINUTE)]
    model = learned.update(sales(rows))
    assert sequel in top(model, history=[followed], n=3)
    assert sequel not in top(model, history=[other], n=3)


def test_a_very_long_history_is_judged_by_its_latest_events():
    """Two users share thousands of items that no one else has, and then watch different episodes."""
    n_items = 3000
    rows = [(user, 10_000 + at, 99 * at / n_items) for user in (5000, 5001) for at in range(n_items)]
    rows += [(5000, 20, 100.0), (5000, 21, 100 + MINUTE), (5001, 60, 100.0), (5001, 61, 100 + MINUTE)]
    model = lately.Auto(cuts=1, leading_items=200).fit(pl.concat([visits(), sales(rows)]))
    assert top(model, 5000, n=1) == [22]
    assert top(model, 5001, n=1) == [62]

    everything = model.recommend(5000, n=5000)
    assert set(everything["item"]) == {*range(N_EPISODES), *FRONT_PAGE} - {20, 21}
    assert model.explain(5000, 22)["contribution"].sum() == pytest.approx(everything["score"][0], abs=1e-5)


def browsing():
    """Each user looks twice at three items of one club, and buys two of them. Item // 100 names the club."""
    random = np.random.default_rng(0)
    rows = []
    for user in range(200):
        items = (user % 4 * 100 + random.choice(10, 3, replace=False)).tolist()
        day = random.uniform(0, 94)
        rows += [(user, item, day + step, "view") for step, item in enumerate(items * 2)]
        rows += [(user, item, day + 6, "purchase") for item in items[:2]]
    return rows


@pytest.mark.parametrize(("purchase_weight", "club"), [(100, 0), (1, 1)])
def test_a_purchase_outweighs_later_repeated_views_only_by_its_weight(purchase_weight, club):
    """The user also looks again at what they bought, which must not turn it into a view."""
    shopper = 5000
    rows = [(shopper, item, 96.0, "purchase") for item in (0, 1)]
    rows += [(shopper, item, 97.0, "view") for item in (0, 1)]
    rows += [(shopper, item, day, "view") for item in (100, 101, 102) for day in (98.0, 99.0, 100.0)]
    weights = {"view": 1, "purchase": purchase_weight}
    events = lately.read(sales([*browsing(), *rows], "event"), event_weights=weights)
    items = top(lately.Auto(cuts=0).fit(events), shopper, n=40)
    assert {item // 100 for item in items[:3]} == {club}
    assert len(items) == len(set(items)) == 40 - 5


def test_weights_learned_from_repeats_and_types_of_event_find_each_users_club():
    lists = lately.Auto(cuts=2).fit(sales(browsing(), "event")).recommend(range(200), n=3)
    assert (lists["item"] // 100 == lists["user"] % 4).mean() > 0.95


@pytest.mark.parametrize("kind", ["item_signals", "families"])
def test_a_model_saved_before_a_signal_was_added_keeps_its_lists(kind, unlearned, tmp_path, monkeypatch):
    users = range(50)
    with monkeypatch.context() as earlier_release:
        earlier_release.setattr(lately.Auto, kind, getattr(lately.Auto, kind)[1:])
        old = lately.Auto(cuts=0).fit(visits())
        old.save(tmp_path / "old.lately")
        expected = old.recommend(users)
    lists = lately.load(tmp_path / "old.lately").recommend(users)
    assert lists["item"].equals(expected["item"])
    assert lists["score"].to_list() == pytest.approx(expected["score"].to_list(), abs=1e-5)
    assert not unlearned.recommend(users)["item"].equals(expected["item"])  # the signal does matter


def test_one_odd_user_does_not_overturn_the_weights():
    """All the others come once and take one item, early on, so he alone gives cases to learn from."""
    clubs = [(user, user % 4 * 100 + (user // 4 + book) % 8, 0.0) for user in range(200) for book in range(3)]
    passers_by = [(1000 + user, 999, 1 + user / 6) for user in range(600)]
    odd = [(5000, item, 80.0 + day) for day, item in enumerate([0, 1, 100, 201, 302, 103, 204, 305])]
    lists = lately.fit(sales([*clubs, *passers_by, *odd])).recommend(range(200), n=3, deny=[999])
    assert (lists["item"] // 100 == lists["user"] % 4).mean() > 0.95


def test_learns_from_baskets_whose_items_share_one_time():
    """Every basket has a bestseller or two, and three items of one range."""
    random = np.random.default_rng(0)
    rows = [
        (user, item, user / 6)
        for user in range(600)
        for item in [*random.choice(3, 2), *(100 * (1 + user % 20) + random.choice(8, 3, replace=False))]
    ]
    ranked = lately.fit(sales(rows)).recommend(history=[500], n=10)["item"]
    assert set(ranked) == {0, 1, 2, *range(501, 508)}


def test_an_old_item_that_its_users_come_back_to_is_not_rising():
    first_reads = [(user, item, 1 + user / 50) for user in range(40) for item in ("old", "done")]
    fresh = [(100 + user, "fresh", 99 + user / 50) for user in range(20)]
    rereads = [(user, "old", 99 + user / 50) for user in range(40)]
    model = lately.Auto(cuts=0).fit(sales([*first_reads, *fresh, *rereads, (999, "other", 50)]))
    assert model.recommend(999, n=1)["item"].item() == "fresh"
    assert model.explain(999, "old").filter(reason="trend")["detail"].item().startswith("Quieter")

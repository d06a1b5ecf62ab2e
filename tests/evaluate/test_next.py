"""`backtest(next=True)`: each list against its user's very next event."""

import io
from datetime import timedelta

import numpy as np
import polars as pl
import pytest
from evaluating import START, Fixed, fashions, row, visits
from polars.testing import assert_frame_equal

import lately
from lately.evaluate.backtest import compare


class Successor:
    """A method of the user's own: the item after the user's latest. It notes the latest time that it knew."""

    def __init__(self, events=None, calls=None):
        self.events = events
        self.calls = [] if calls is None else calls

    def fit(self, events):
        return Successor(events, self.calls)

    def update(self, events):
        return Successor(pl.concat([self.events, events]), self.calls)

    def recommend(self, users, n, history):
        known = pl.concat([self.events, history])
        self.calls.append(known["time"].max())
        latest = known.filter(pl.col("user").is_in(users)).sort("time").tail(1)
        return latest.select("user", item=pl.col("item") + 1)


def shop():
    """Visits with repeats, types of event, baskets at one time, and returns."""
    random = np.random.default_rng(1)
    events = visits(90, users=12, items=40).with_columns(
        pl.col("time").dt.truncate("2m"), event=random.choice(["view", "purchase"], 360), quantity=1
    )
    returns = events.filter(event="purchase").gather_every(15)
    return pl.concat([events, returns.with_columns(pl.col("time") + timedelta(minutes=70), quantity=-1)])


@pytest.mark.parametrize(
    ("events", "method"),
    [(shop(), lately.ItemKNN()), (shop(), lately.Auto()), (fashions(500, 15), lately.TimeUserCF())],
    ids=["shop", "shop with auto", "ratings"],
)
def test_the_batches_give_what_updates_and_single_calls_do(events, method):
    time = pl.col("time")
    comparison = compare(events, method, next=True, steps=2)
    cut = comparison.folds["cut"].max()
    firsts = lately.read(events).to_frame().sort("time").unique(["user", "item"], keep="first")
    later = firsts.filter(time > cut)["time"].sort()
    middle = later[(len(later) - 1) // 2]
    fitted = method.fit(events.filter(time <= cut))
    updated = fitted.update(events.filter(time > cut, time <= middle))

    liked = firsts.filter(pl.col("rating") >= 4) if "rating" in events else firsts
    expected = []
    for user, item, moment in liked.filter(time > cut).select("user", "item", "time").rows():
        model, known_until = (fitted, cut) if moment <= middle else (updated, middle)
        unseen = events.filter(time > known_until, time < moment, user=user)
        listed = model.recommend(user, history=unseen if len(unseen) else None)
        expected.append((1 / np.log2(listed.filter(item=item)["rank"].to_numpy() + 1)).sum())
    found = comparison.users.filter(method=method.name, fold=4)["ndcg"]
    assert sorted(found) == pytest.approx(sorted(expected))
    assert sum(expected) > 0


def test_repeats_change_neither_the_folds_nor_the_cases():
    firsts = visits().sort("time").unique(["user", "item"], keep="first", maintain_order=True)
    repeats = firsts.head(len(firsts) // 2).with_columns(pl.col("time") + timedelta(seconds=1))
    plain = compare(firsts, "popular", next=True, steps=3)
    whole = compare(pl.concat([firsts, repeats]), "popular", next=True, steps=3)
    assert whole.folds["cut"].equals(plain.folds["cut"])
    assert_frame_equal(whole.known.select("user", "time", "ndcg"), plain.known.select("user", "time", "ndcg"))


def test_an_own_method_gets_all_before_an_event_and_nothing_else():
    successor = Successor()
    comparison = compare(visits(items=10**6), [successor], next=True, steps=3)
    cases = comparison.known.filter(method="Successor")
    assert (pl.Series(successor.calls).dt.epoch("us") < cases["time"]).all()
    in_visit = pl.col("pause") == 60_000_000
    assert cases.filter(in_visit)["ndcg"].min() == 1
    assert cases.filter(~in_visit)["ndcg"].max() == 0
    assert comparison.verdict.startswith("Successor is best")
    assert comparison.notes[0].startswith("100% of the tested events are on an item whose first event")
    assert f"over {len(cases):,} next events of {cases['user'].n_unique()} users" in comparison.verdict


def test_rows_with_equal_times_tell_nothing_of_each_other():
    baskets = visits().with_columns(pl.col("time").dt.truncate("1h"))
    in_order, at_once, backwards = (
        lately.backtest(events, "item-knn", next=True, steps=2).drop("fit_seconds")
        for events in (visits(), baskets, baskets.reverse())
    )
    assert in_order["ndcg"][0] > 3 * at_once["ndcg"][0]
    assert_frame_equal(at_once, backwards)


def test_updates_keep_the_model_current():
    few, many = (compare(fashions(), "trending", next=True, steps=steps) for steps in (2, 10))
    assert many.table["ndcg"][0] > 1.1 * few.table["ndcg"][0]
    assert few.known["new_item"].mean() > 2 * many.known["new_item"].mean()


def test_more_events_of_the_same_users_are_little_new_evidence():
    """Half of the users follow the rule and half never do, so the users decide, however long they click."""
    rows = [
        (user, user * 1000 + click * (1 + user % 2), START + timedelta(minutes=click, seconds=user))
        for user in range(20)
        for click in range(20)
    ]
    events = pl.DataFrame(rows, ["user", "item", "time"], orient="row")
    popular = row(lately.backtest(events, [Successor()], next=True, steps=2), "popular")
    assert popular["gap"] == pytest.approx(-0.5, abs=0.01)
    assert popular["gap_high"] - popular["gap"] == pytest.approx(2.093 * 0.5 / 19**0.5, abs=0.01)


def test_a_large_fold_is_sampled(monkeypatch):
    monkeypatch.setattr("lately.evaluate.cases.MOST_CASES", 100)
    comparison = compare(visits(1000, users=30, items=10**6), "trending", next=True, steps=2)
    assert len(comparison.known.filter(method="trending")) == 4 * 100


def test_a_plain_backtest_points_here_only_where_events_come_in_visits():
    [note] = compare(visits(items=10**6), "trending").notes
    assert note.startswith("75% of the events come in visits")
    assert "backtest(next=True)" in note
    baskets = visits(items=10**6).with_columns(pl.col("time").dt.truncate("1h"))
    assert compare(baskets, "trending").notes == []


def test_tuning_scores_the_same_test():
    tuning = lately.tune(fashions(600, 30), "trending", trials=1, next=True)
    folds = compare(fashions(600, 30), tuning.method, next=True).folds.filter(method=str(tuning.method))
    assert tuning.after == pytest.approx(folds["ndcg"][3])


@pytest.mark.parametrize("rows", [2, 3, 12])
@pytest.mark.parametrize("users", [1, 10**6])
def test_tiny_data_says_too_few_users(rows, users):
    assert (
        "too few users" in compare(fashions(rows, users), ["auto", Successor()], next=True, steps=2).verdict
    )


class WithoutHistory(Fixed):
    def update(self, events):
        return WithoutHistory(self.items)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda e: lately.backtest(e.drop("time"), next=True), "no next event.*Drop next=True"),
        (lambda e: lately.backtest(e, next=True, again=True), "Drop again=True or next=True"),
        (lambda e: lately.backtest(e, next=True, steps=0), "from 2 to 100"),
        (lambda e: lately.backtest(e, [Fixed([1])], next=True), "needs a model with `update"),
        (lambda e: lately.backtest(e, [WithoutHistory([1])], next=True), r"recommend\(users, n, history\)"),
        (lambda e: lately.tune(e, "trending", next=True, metric="mae"), "not ratings"),
    ],
)
def test_what_cannot_run_says_why(call, message):
    with pytest.raises(lately.InputError, match=message):
        call(visits())


def test_the_command(run, tmp_path):
    path = tmp_path / "events.csv"
    visits().write_csv(path)
    done = run("backtest", path, "--method", "item-knn", "--next", "--steps", 2)
    expected = lately.backtest(path, "item-knn", next=True, steps=2)
    assert_frame_equal(pl.read_csv(io.StringIO(done.stdout)).select("ndcg"), expected.select("ndcg"))
    assert done.stderr.splitlines()[-1].startswith("item-knn is best")
    assert "use backtest --next" in run("backtest", path, "--method", "trending").stderr
    assert "different tests" in run("backtest", path, "--next", "--replay", status=2).stderr
    assert "is for --next" in run("backtest", path, "--steps", 2, status=2).stderr

"""The running totals, against a plain count of every list and event."""

import random
from collections import Counter
from types import SimpleNamespace

import polars as pl
import pytest
import sqlalchemy as sql

from lately.events.histories import DAY, SECOND
from lately.serve.impact import recording
from lately.serve.impact.outcomes import KnownEvents, tally
from lately.serve.impact.recording import Recorder
from lately.serve.impact.summary import summarize
from lately.serve.store import Store, StoreDown
from lately.serve.store.impact import tables, upkeep

SCHEMA = {
    "user": pl.String,
    "item": pl.String,
    "time": pl.Int64,
    "quantity": pl.Float64,
    "value": pl.Float64,
    "list_id": pl.String,
}


class Shop:
    """Two replicas' recorders on one store, with a clock that the test moves."""

    def __init__(self, store):
        self.store = store
        self.now = 1_700_000_000 * SECOND + 1
        self.lists = []
        self.events = []
        self.replicas = []

    def start(self, share):
        self.replicas = [Recorder(self.store, share) for _ in range(2)]

    def show(self, user, items, placement="home", replica=0):
        self.now += SECOND
        recorder = self.replicas[replica]
        arm = recorder.arm_of(user)
        list_id = recorder.record(user, placement, arm, items)
        self.lists.append(
            SimpleNamespace(id=list_id, user=user, items=items, placement=placement, arm=arm, time=self.now)
        )
        return list_id

    def act(self, user, item, value=None, quantity=None, list_id=None):
        self.now += SECOND
        self.events.append(
            {
                "user": user,
                "item": item,
                "time": self.now,
                "quantity": quantity,
                "value": value,
                "list_id": list_id,
            }
        )

    def erase(self, user):
        with self.store.transaction() as connection:
            upkeep.erase(connection, self.store.digest(user))
        self.lists = [shown for shown in self.lists if shown.user != user]
        self.events = [event for event in self.events if event["user"] != user]

    def merge(self, visitor, user):
        self.flush()
        with self.store.transaction() as connection:
            upkeep.merge(connection, self.store, visitor, user)
        self.flush()
        for shown in self.lists:
            shown.user = user if shown.user == visitor else shown.user
        self.events = [event | {"user": user} if event["user"] == visitor else event for event in self.events]

    def flush(self):
        for recorder in self.replicas:
            recorder.flush()
            recorder.follow_merges()

    def tally(self, window=0):
        def events_since(time):
            start = max(time, window)
            return KnownEvents(start, pl.DataFrame(self.events, SCHEMA).filter(pl.col("time") >= start))

        tally(self.store, events_since)

    def impact(self, window=0):
        self.flush()
        self.tally(window)
        with self.store.transaction() as connection:
            return summarize(connection)

    def user_in(self, arm, prefix):
        return next(user for n in range(99) if self.replicas[0].arm_of(user := f"{prefix}{n}") == arm)


@pytest.fixture(params=["sqlite", "postgres"])
def shop(request, tmp_path, monkeypatch):
    address = request.getfixturevalue("postgres") if request.param == "postgres" else tmp_path / "shop.db"
    shop = Shop(Store(address))
    for module in (recording, upkeep):
        monkeypatch.setattr(module, "clock", lambda: shop.now)
    shop.start(0.5)
    return shop


def credited_list(lists, event):
    named = [shown for shown in lists if shown.id == event["list_id"]]
    recent = [
        shown
        for shown in lists
        if shown.user == event["user"] is not None
        and event["item"] in shown.items
        and 0 <= event["time"] - shown.time <= 7 * DAY
    ]
    return (named or recent or [None])[-1]


def plain_totals(shop):
    totals = Counter()
    clicked = set()
    for shown in shop.lists:
        totals[shown.placement, shown.time // DAY, "lists"] += 1
    for event in shop.events:
        if shown := credited_list(shop.lists, event):
            totals[shown.placement, shown.time // DAY, "clicked"] += shown.id not in clicked
            totals[shown.placement, shown.time // DAY, "credited_events"] += 1
            totals[shown.placement, shown.time // DAY, "credited_value"] += event["value"] or 0
            clicked.add(shown.id)
    for user in {shown.user for shown in shop.lists} - {None}:
        first = min(shown.time for shown in shop.lists if shown.user == user)
        later = [event for event in shop.events if event["user"] == user and event["time"] >= first]
        arm = shop.replicas[1].arm_of(user)
        totals[arm, "users"] += 1
        totals[arm, "events"] += len(later)
        totals[arm, "value"] += sum(event["value"] or 0 for event in later)
    return +totals


def reported_totals(impact):
    totals = Counter()
    for placement in impact.placements:
        for day in placement.days:
            for name in ("lists", "clicked", "credited_events", "credited_value"):
                totals[placement.placement, day.day.toordinal() - 719_163, name] = getattr(day, name)
    for arm, sums in impact.arms.items():
        for name in ("users", "events", "value"):
            totals[arm, name] = getattr(sums, name)
    return Counter({key: total for key, total in totals.items() if total})


@pytest.mark.parametrize("seed", range(3))
def test_any_run_of_lists_events_merges_and_erasures_adds_up(shop, seed):
    chance = random.Random(seed)
    users = [f"u{n}" for n in range(8)]
    for step in range(250):
        user = chance.choice([*users, None])
        draw = chance.random()
        if draw < 0.35:
            shop.show(user, chance.sample("abcdeA", 2), chance.choice(["home", "cart"]), chance.randrange(2))
        elif draw < 0.75:
            named = chance.choice([None, None, "unknown", *(shown.id for shown in shop.lists[-3:])])
            shop.act(user, chance.choice("abcdeA"), chance.choice([None, 5, 20]), list_id=named)
            if draw < 0.4:
                shop.events.append(shop.events[-1])
        elif draw < 0.8 and shop.events:
            shop.events.remove(chance.choice(shop.events))
        elif draw < 0.85:
            shop.now += chance.randrange(4) * DAY
        elif draw < 0.92:
            shop.replicas[0].flush()  # the other's lists come late
            shop.tally()
        elif draw < 0.94 and user:
            shop.impact()
            shop.erase(user)
            shop.events = [event for event in shop.events if event["list_id"] in (None, "unknown")]
            shop.flush()
        elif draw < 0.97 and user not in (None, users[0]):
            shop.merge(user, users[0])
            users[users.index(user)] = f"v{step}"
    assert reported_totals(shop.impact()) == plain_totals(shop)


def test_a_return_takes_its_value_from_the_list_of_its_purchase(shop):
    user = shop.user_in("model", "u")
    shop.show(user, ["tea"], "home")
    shop.act(user, "tea", value=30, quantity=3)
    shop.now += 20 * DAY
    shop.show(user, ["tea"], "cart")
    shop.act(user, "tea")
    shop.act(user, "tea", quantity=-1)
    impact = shop.impact()
    assert {credit.placement: credit.credited_value for credit in impact.placements} == {
        "home": 20,
        "cart": 0,
    }
    assert impact.arms["model"].value == 20


def test_an_erasure_reaches_lists_that_are_still_in_memory(shop):
    shop.show("ann", ["tea"], "before", replica=1)
    shop.erase("ann")
    shop.show("ann", ["tea"], "after", replica=1)
    assert [credit.placement for credit in shop.impact().placements] == ["after"]


def test_events_read_before_an_erasure_are_not_written_after_it(shop):
    shop.show("bob", ["tea"])
    shop.act("ann", "tea")
    shop.flush()

    def events_since(time):
        frame = pl.DataFrame(shop.events, SCHEMA)
        shop.erase("ann")
        return KnownEvents(time, frame)

    tally(shop.store, events_since)
    with shop.store.transaction() as connection:
        assert connection.execute(tables.outcomes.select()).all() == []


def test_a_user_keeps_their_first_arm_through_merges(shop):
    user = shop.user_in("model", "user")
    first = shop.user_in("holdout", "phone")
    second = shop.user_in("model", "laptop")
    for visitor, crossed in ((first, 0), (second, 1)):
        shop.show(visitor, ["tea"])
        shop.merge(visitor, user)
        assert [recorder.arm_of(user) for recorder in shop.replicas] == ["holdout"] * 2
        impact = shop.impact()
        assert (impact.arms["holdout"].users, impact.arms["model"].users) == (1, 0)
        assert impact.crossed_over == crossed
    shop.start(0.5)
    assert shop.replicas[0].arm_of(user) == "holdout"


def test_another_share_ends_the_experiment(shop):
    user = shop.user_in("model", "u")
    shop.show(user, ["tea"])
    shop.act(user, "jam", value=5)
    shop.flush()
    shop.start(0)
    shop.act(user, "jam", value=7)
    ended = shop.impact()
    assert (ended.arms["model"].value, ended.holdout) == (5, 0.5)
    assert "ended" in ended.verdict
    shop.start(0.2)
    assert [arm.users for arm in shop.impact().arms.values()] == [0, 0]
    assert sum(shop.replicas[0].arm_of(str(n)) == "holdout" for n in range(5000)) == pytest.approx(
        1000, abs=90
    )


def test_a_window_hides_nothing_from_the_totals_and_trimming_does(shop):
    for user in ("ann", "bob"):
        shop.show(user, ["tea"])
        shop.act(user, "tea", value=5)
        shop.now += 10 * DAY
    whole = shop.impact()
    cut = shop.now - 15 * DAY
    assert shop.impact(window=cut) == whole
    with shop.store.transaction() as connection:
        upkeep.trim(connection, cut)
    del shop.lists[0], shop.events[0]
    assert reported_totals(shop.impact()) == plain_totals(shop)


def test_lists_outlast_an_outage_and_count_once(shop, monkeypatch):
    """The failure comes after the commit, as when a connection is lost just then."""

    def fail(count):
        raise StoreDown

    shop.show("ann", ["tea"])
    with monkeypatch.context() as patch:
        patch.setattr(recording.metrics.LISTS, "inc", fail)
        with pytest.raises(StoreDown):
            shop.flush()
    shop.show("ann", ["jam"])
    assert shop.impact().placements[0].lists == 2


def test_a_full_buffer_drops_lists_and_fails_none(shop, monkeypatch):
    monkeypatch.setattr(recording, "BUFFER_BYTES", 1000)
    assert len({shop.show("ann", ["tea"]) for _ in range(10)}) == 10
    assert shop.impact().placements[0].lists == 3


def test_absurd_values_leave_the_figures_readable(shop):
    for user, value in (("ann", 1e300), ("bob", 1e-300)):
        shop.show(user, ["tea"])
        shop.act(user, "tea", value=value)
    assert shop.impact().status == "too_early"


@pytest.mark.parametrize("shop", ["sqlite"], indirect=True)
def test_the_figures_take_no_more_work_for_more_lists(shop):
    """Work is counted in steps of SQLite's own machine."""
    steps = []

    def count_steps(connection, *_):
        connection.connection.set_progress_handler(lambda: steps.append(1), 1)

    def steps_after(n_lists):
        for n in range(n_lists):
            shop.show(f"u{n % 20}", ["tea"])
        shop.act("u0", "tea", value=5)
        shop.flush()
        steps.clear()
        sql.event.listen(sql.Engine, "begin", count_steps)
        try:
            shop.impact()
        finally:
            sql.event.remove(sql.Engine, "begin", count_steps)
        return len(steps)

    few = steps_after(100)
    assert 0 < steps_after(10_000) < 1.5 * few

"""Placements, the holdout and the impact, against real servers."""

import sqlite3
import time
from contextlib import closing

import polars as pl
import pytest
from serving import eventually, serve, shop  # noqa: F401

import lately
from lately.serve.store.impact.tables import Experiment

# ruff: noqa: F811 (`serve` is a fixture)

OPTIONS = "--refresh-every", 1e6, "--holdout", 0.5
RECORDING_LAST_MONTH = """
import time
from lately.serve.impact import recording
recording.clock = lambda: time.time_ns() // 1000 - 30 * 86_400 * 10**6
"""


def show(server, user, placement="home", **options):
    return server.about(user, "recommendations", placement=placement, **options)


def show_many(server, users, **options):
    asked = {"users": list(users), "placement": "email", **options}
    answer = server.ok("POST", "/recommendations", json=asked)
    return {shown["user"]: shown for shown in answer["users"]}


def one_of_each_arm(server, users=range(1, 20)):
    return {shown["arm"]: user for user, shown in show_many(server, users).items()}


def ids(shown):
    return [row["item"] for row in shown["items"]]


def credits(server):
    placements = server.ok("GET", "/impact")["placements"]
    return {one["placement"]: (one["lists"], one["clicked"], one["credited_value"]) for one in placements}


def total_value(server):
    return sum(arm["value"] for arm in server.ok("GET", "/impact")["arms"].values())


def test_only_a_list_with_a_placement_is_recorded(serve):
    server = serve("--refresh-every", 1e6)
    plain = server.about(1, "recommendations")
    assert plain.keys() == {"items"}
    assert credits(server) == {}
    shown = show(server, 1)
    assert shown == plain | {"arm": "model", "list_id": shown["list_id"]}
    basket = server.ok("POST", "/recommendations", json={"history": [5], "placement": "cart"})
    assert basket["arm"] is None
    server.add({"item": ids(basket)[0], "list_id": basket["list_id"], "value": 4})
    assert credits(server) == {"home": (1, 0, 0), "cart": (1, 1, 4)}
    assert server.ok("GET", "/impact")["status"] == "no_experiment"
    assert server.ok("GET", "/activity")["days"][-1]["lists"] == 2
    assert server.about(1, "recommendations") == plain  # being shown is not having had


def test_the_holdout_gets_what_is_trending_on_every_list(serve):
    server = serve(*OPTIONS)
    users = one_of_each_arm(server)
    trending = ids(server.ok("GET", "/trending?n=1000"))
    user = users["holdout"]
    had = set(shop().events.to_frame().filter(user=user)["item"])

    assert show(server, users["model"])["items"] == server.items(users["model"])
    assert ids(show(server, user)) == [item for item in trending if item not in had][:10]
    assert ids(show(server, user, deny=trending[:50], repeats=True)) == trending[50:60]
    assert ids(show(server, user, again=True, n=3)) == [item for item in trending if item in had][:3]
    for options in ({}, {"again": True}):
        together = show_many(server, users.values(), **options)
        assert all(ids(together[one]) == ids(show(server, one, **options)) for one in users.values())
    seen = {"user": user, "placement": "page"}
    assert ids(server.ok("GET", f"/items/{trending[0]}/similar", params=seen)) == trending[1:11]
    assert ids(server.ok("POST", "/rerank", json=seen | {"items": trending[20:0:-1]})) == trending[1:21]
    assert server.ok("GET", "/trending", params=seen)["arm"] == "holdout"


@pytest.mark.parametrize("database", ["sqlite", "postgres"])
def test_a_planted_lift_is_found_by_a_replica_and_by_the_command(serve, run, request, tmp_path, database):
    store = ("--store", request.getfixturevalue("postgres")) if database == "postgres" else ()
    server = serve(*OPTIONS, *store)
    server.add({"user": 1, "item": 1, "value": 1000})  # before their first list
    lists = show_many(server, range(1, 201))
    worth = {"model": 15, "holdout": 10}
    server.add(*({"user": user, "item": "unlisted", "value": worth[lists[user]["arm"]]} for user in lists))
    server.refresh()
    server.process.terminate()  # with no pause for the lists to be written
    server.process.join(20)

    replica = serve(*OPTIONS, *store)
    impact = replica.ok("GET", "/impact")
    assert (impact["lift"], impact["status"]) == (pytest.approx(0.5), "better")
    assert credits(replica) == {"email": (200, 0, 0)}
    assert [shown["arm"] for shown in show_many(replica, lists).values()] == [
        lists[user]["arm"] for user in lists
    ]
    printed = run("impact", server.model, *store, "--report", tmp_path / "impact.html")
    assert impact["verdict"] in printed.stdout + printed.stderr
    assert "not extra revenue" in (tmp_path / "impact.html").read_text()


def test_credit_follows_folds_undoing_merges_and_erasures(serve):
    server = serve(*OPTIONS)
    visitors = one_of_each_arm(server, [f"visitor {n}" for n in range(10)])
    user = next(f"user {n}" for n in range(99) if Experiment(1, 0.5).draw(f"user {n}") == "model")
    home = show(server, visitors["holdout"])
    show(server, visitors["holdout"], "cart")
    bought = {"user": visitors["holdout"], "item": ids(home)[0], "type": "purchase"}
    server.add(
        bought | {"value": 20, "list_id": home["list_id"]}, bought | {"value": 5, "item": ids(home)[1]}
    )
    expected = {"email": (10, 0, 0), "home": (1, 1, 20), "cart": (1, 1, 5)}
    assert credits(server) == expected
    server.refresh()
    assert credits(server) == expected

    server.ok("POST", f"/users/{user}/merge", json={"from": visitors["holdout"]})
    assert credits(server) == expected
    assert [show(server, name, "later")["arm"] for name in (user, visitors["holdout"])] == ["holdout"] * 2
    exported = server.about(user, "export")
    assert [shown["placement"] for shown in exported["lists"]] == ["email", "home", "cart", "later", "later"]
    assert exported["lists"][1]["items"] == ids(home)

    [small] = [event for event in server.about(user, "history")["events"] if event["value"] == 5]
    server.ok("DELETE", f"/events/{small['id']}")
    assert total_value(server) == 20
    show(server, user, "last")
    server.ok("DELETE", f"/users/{user}")
    assert credits(server) == {"email": (9, 0, 0)}
    assert server.about(user, "export")["lists"] == []


def test_revenue_that_only_an_export_has_counts_and_posted_revenue_counts_once(serve, run, tmp_path):
    now = int(time.time())
    orders = pl.DataFrame(
        {"user": [1, 2, 2], "item": [1, 2, 3], "time": now - 9 * 86_400, "quantity": 1, "price": 3.0}
    )
    lately.fit(orders, "trending").save(tmp_path / "shop.lately")
    server = serve(*OPTIONS)
    show(server, 1)
    server.add({"user": 1, "item": 2, "type": "purchase", "quantity": 2, "value": 20})
    later = {
        "user": 1,
        "item": [2, 3, 3],
        "time": [now + 60, now + 61, now + 62],
        "quantity": [2, 3, -1],
        "price": 10.0,
    }
    pl.concat([orders, pl.DataFrame(later)], how="vertical_relaxed").write_csv(tmp_path / "orders.csv")
    run("fit", tmp_path / "orders.csv", "--method", "trending", "-o", server.model)
    server.refresh()
    assert credits(server) == {"home": (1, 1, 40)}
    assert total_value(server) == 40


def test_events_count_for_a_model_without_times(serve, tmp_path):
    lately.fit(pl.DataFrame({"user": [1, 2, 2], "item": [1, 2, 3]}), "popular").save(tmp_path / "shop.lately")
    server = serve(*OPTIONS)
    server.add({"user": 1, "item": ids(show(server, 1))[0], "value": 7})
    server.refresh()
    assert credits(server) == {"home": (1, 1, 7)}


def test_a_locked_store_holds_up_no_list_and_loses_none(serve):
    server = serve(*OPTIONS)
    with closing(sqlite3.connect(f"{server.model}.db")) as other:
        other.execute("BEGIN IMMEDIATE")
        for user in range(1, 11):
            assert server.get(f"/users/{user}/recommendations?placement=home", timeout=4).status_code == 200
            time.sleep(0.05)
    eventually(lambda: "lately_lists_recorded_total 10.0" in server.get("/metrics").text)


def test_the_command_needs_a_store(run, tmp_path):
    shop().save(tmp_path / "shop.lately")
    assert "--store" in run("impact", tmp_path / "shop.lately", status=2).stderr
    assert not (tmp_path / "shop.lately.db").exists()


def test_lists_follow_a_backup_a_commands_erasure_and_keep(serve, run, tmp_path):
    orders = pl.DataFrame({"user": [1, 2, 2], "item": [1, 2, 3], "time": int(time.time()) - 60})
    lately.fit(orders, "trending").save(tmp_path / "shop.lately")
    server = serve(*OPTIONS, before=RECORDING_LAST_MONTH)
    show(server, 3, "old")
    show(server, 1, "erased")
    show(server, 2, "old")
    everything = credits(server)
    run("backup", server.model, "-o", tmp_path / "backup")
    server.kill()
    assert credits(serve(*OPTIONS, name="backup/shop.lately")) == everything

    run("update", server.model, "--remove-user", 1)  # who has posted nothing
    server = serve(*OPTIONS)
    show(server, 2, "new")
    assert credits(server) == {"old": (2, 0, 0), "new": (1, 0, 0)}
    server.kill()
    server = serve(*OPTIONS, "--keep", "7d")
    server.refresh()
    assert credits(server) == {"new": (1, 0, 0)}
    assert sum(arm["users"] for arm in server.ok("GET", "/impact")["arms"].values()) == 1


def test_events_of_one_batch_go_to_the_lists_that_they_name(serve):
    server = serve("--refresh-every", 1e6)
    lists = {placement: show(server, 1, placement) for placement in ("home", "cart", "latest")}
    event = {"user": 1, "item": ids(lists["home"])[0]}
    server.add(
        event | {"type": "purchase", "value": 9, "list_id": lists["cart"]["list_id"]},
        event | {"type": "view", "list_id": lists["home"]["list_id"]},
        event | {"type": "purchase", "value": 2},
        event | {"type": "dislike", "list_id": lists["latest"]["list_id"], "item": 1},
    )
    for _ in ("pending", "folded"):
        assert credits(server) == {"home": (1, 1, 0), "cart": (1, 1, 9), "latest": (1, 1, 2)}
        server.refresh()

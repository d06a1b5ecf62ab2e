"""The routes, against a real server process."""

import io
import sqlite3
import subprocess
import sys
import time

import polars as pl
import pytest
from pydantic import ValidationError
from serving import LATEST, Server, rows, serve, shop  # noqa: F401

import lately
from lately.serve.schemas import ListRequest


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """It never refreshes, and each test posts for users of its own."""
    path = tmp_path_factory.mktemp("served") / "shop.lately"
    shop("auto").save(path)
    server = Server(path, "--refresh-every", 1e6)
    yield server
    server.kill()


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"n": 50, "repeats": True},
        {"again": True},
        {"allow": [1, 2, 3, 40], "deny": [2]},
        {"category": ["Crime", "space"], "active_within": "30d", "max_per_category": 3},
    ],
)
def test_lists_are_the_librarys(server, options):
    for user in (1, 2, "stranger"):
        expected = rows(shop("auto").recommend(user, **options))
        assert server.items(user, **options) == expected
        assert server.ok("POST", "/recommendations", json={"user": user, **options})["items"] == expected


def test_lists_are_the_commands(server, run):
    printed = pl.read_csv(io.StringIO(run("recommend", server.model, "--user", 3).stdout))
    assert [row["item"] for row in server.items(3)] == printed["item"].to_list()


def test_many_users_and_a_history(server):
    model, barred = shop("auto"), [(1, server.items(1)[0]["item"])]
    many = server.ok("POST", "/recommendations", json={"users": [2, "1", 2], "exclude": barred})["users"]
    assert many == [{"user": u, "items": rows(model.recommend(u, exclude=barred))} for u in (2, 1, 2)]
    for posted, history in (([5, "6"], [5, 6]), ([{"item": 5, "rating": 1}], {5: 1}), ([], [])):
        answer = server.ok("POST", "/recommendations", json={"history": posted})
        assert answer["items"] == rows(model.recommend(history=history))


def test_other_questions(server):
    model = shop("auto")
    assert server.about(1, "neighbors")["neighbors"] == rows(model.neighbors(1))
    assert server.about(1, "explanation", item=9)["reasons"] == model.explain(1, 9).to_dicts()
    assert server.about(1, "predictions", item=[9, 8])["predictions"] == rows(model.predict([(1, 9), (1, 8)]))
    similar = model.similar(9, 3).drop("item").rename({"similar": "item"})
    assert server.ok("GET", "/items/9/similar?n=3")["items"] == similar.to_dicts()
    assert "/events" in server.ok("GET", "/openapi.json")["paths"]
    server.items(1)
    for route in ("similar", "recommendations"):
        assert f'lately_request_seconds_count{{route="{route}",status="200"}}' in server.get("/metrics").text


@pytest.mark.parametrize(
    "user", [10, "a/b c", "Zoë?#%2F", "x/recommendations", "'; DROP TABLE lately_log;--"]
)
def test_an_event_changes_the_next_list(server, user):
    before = server.items(user)
    event = {"user": user, "item": before[0]["item"], "rating": 5, "timestamp": LATEST}
    assert server.add(event) == {"stored": 1, "duplicates": 0}
    model, history = shop("auto"), pl.DataFrame([event]).drop("user")
    assert server.items(user) == rows(model.recommend(user, history=history)) != before
    assert server.about(user, "neighbors")["neighbors"] == rows(model.neighbors(user, history=history))
    top = server.items(user)[0]
    reasons = server.about(user, "explanation", item=top["item"])["reasons"]
    assert sum(reason["contribution"] for reason in reasons) == pytest.approx(top["score"], abs=1e-4)


def test_an_event_with_a_timestamp_or_an_id_is_stored_once(server):
    event = {"user": 9001, "item": 1}
    timed, named = event | {"timestamp": LATEST}, event | {"id": "a"}
    assert server.add(timed, timed, named, event) == {"stored": 3, "duplicates": 1}
    respelled = {"user": "9001", "item": "1", "timestamp": "2024-12-26T09:00:00+01:00"}
    assert server.add(respelled, named, event) == {"stored": 1, "duplicates": 2}
    assert server.count(9001) == 4


def test_a_return_undoes_a_purchase(server):
    server.add({"user": "buyer", "item": 3, "type": "Purchase"})
    assert [row["item"] for row in server.items("buyer", again=True)] == [3]
    server.add({"user": "buyer", "item": 3, "type": "return"})
    assert server.items("buyer", again=True) == []


@pytest.mark.parametrize(
    "kinds", [[None] * 6, ["purchase", "purchase", "purchase", "return", "view", "purchase"]]
)
def test_quantities_count_as_they_do_in_a_file(serve, tmp_path, kinds):  # noqa: F811
    bought = pl.DataFrame(
        {"user": 1, "item": [1, 1, 2, 2, 3, 4], "type": kinds, "quantity": [3.0, -1, 2, -2, 1.5, 0]}
    ).with_columns(timestamp=LATEST - 60 + pl.int_range(6))
    bought = bought if kinds[0] else bought.drop("type")
    earlier = bought.with_columns(user=2, quantity=1, timestamp=LATEST)
    lately.fit(earlier, "trending").save(tmp_path / "shop.lately")
    server, expected = serve("--refresh-every", 1e6), lately.read(bought).to_frame()
    server.add(*bought.to_dicts())
    assert {row["item"] for row in server.items(1, again=True)} == ({1, 3, 4} if not kinds[0] else {1})
    assert server.about(1, "history")["events"][-1]["quantity"] == 3
    server.refresh()
    assert lately.load(server.model).events.to_frame().filter(user=1).rows() == expected.rows()


def test_events_that_cannot_count_leave_a_list_as_it_was(serve, tmp_path):  # noqa: F811
    events = pl.DataFrame({"user": [1, 2, 2, 2], "item": [1, 1, 2, 3], "type": "purchase"})
    model = lately.fit(events, "trending", event_weights={"purchase": 1, "ping": 0})
    model.save(tmp_path / "shop.lately")
    server = serve("--refresh-every", 1e6)
    server.add({"user": 1, "item": 2, "type": "ping"}, {"user": 1, "item": "new"}, {"user": 3, "item": 2})
    lists = server.ok("POST", "/recommendations", json={"users": [1, 3]})["users"]
    assert [[row["item"] for row in one["items"]] for one in lists] == [[2, 3], [1, 3]]


def test_every_kind_of_answer_follows_a_refresh(serve):  # noqa: F811
    server = serve("--refresh-every", 1e6)
    for item in (9, 10):
        server.add({"user": 1, "item": item, "rating": 5, "timestamp": LATEST})
        server.refresh()
        model = lately.load(server.model)
        assert server.items(1, again=True) == rows(model.recommend(1, again=True))
        assert server.about(1, "neighbors")["neighbors"] == rows(model.neighbors(1))
        similar = server.ok("GET", "/items/9/similar")["items"]
        assert [row["score"] for row in similar] == model.similar(9)["score"].to_list()


def test_users_are_found_by_the_start_of_their_id(server):
    server.add({"user": "12th night", "item": 1}, {"user": 12, "item": 1})
    known = [user for user in shop().users if str(user).startswith("12")]
    assert server.ok("GET", "/users?q=12&n=1000")["users"] == [*known, "12th night"]
    assert server.ok("GET", "/users?q=12&n=2")["users"] == known[:2]


def test_a_return_is_no_duplicate_of_its_purchase(server):
    for same in ({"id": "order-1"}, {"timestamp": LATEST}):
        events = [{"user": "fickle", "item": 3, "quantity": quantity} | same for quantity in (2, -2, -2)]
        assert server.add(*events) == {"stored": 2, "duplicates": 1}
    assert server.items("fickle", again=True) == []


def test_an_unknown_field_is_told_the_known_ones(server):
    answer = server.post("/events", json=[{"user": 1, "item": 1, "qty": 2}]).json()
    assert answer["detail"].endswith(
        "Use id, item, list_id, order, quantity, rating, timestamp, type, user, value."
    )


@pytest.mark.parametrize("field", ["allow", "deny", "exclude"])
def test_a_long_list_is_refused_at_its_first_fault(field):
    with pytest.raises(ValidationError) as refusal:
        ListRequest.model_validate({field: [1.5] * 1000})
    assert refusal.value.error_count() == 1


@pytest.mark.parametrize(
    ("field", "value"),
    [
        *(("rating", value) for value in (6, 0, "5", True)),
        *(("timestamp", value) for value in (0, -1, 1e18, "soon", "0001-01-01")),
        pytest.param("timestamp", time.time() + 86_400, id="timestamp-tomorrow"),
        *(("user", value) for value in ("", 1.5, True, [1], "a\0", "a\nb", "x" * 513)),
        ("type", "sneeze"),
        ("ratnig", 5),
        *(("quantity", value) for value in ("2", True)),
    ],
)
def test_one_bad_event_refuses_its_batch(server, field, value):
    good = {"user": "careful", "item": 1}
    response = server.post("/events", json=[good, good | {field: value}])
    assert (response.status_code, response.json()["field"]) == (422, f"[1].{field}")
    assert "--" not in response.json()["detail"]
    assert server.count("careful") == 0


JSON = {"Content-Type": "application/json"}


@pytest.mark.parametrize(
    ("path", "options", "status", "field"),
    [
        ("/users/1/recommendations?n=1001", {}, 422, "n"),
        ("/users/1/recommendations?m=1", {}, 422, "m"),
        ("/users/1/recommendations?category=Crme", {}, 422, "category"),
        ("/users/1/recommendations?active_within=x", {}, 422, "active_within"),
        ("/users/1/recommendations?again=1&repeats=1", {}, 422, "again"),
        ("/users//recommendations", {}, 422, "user"),
        ("/users/%001/recommendations", {}, 422, "user"),
        ("/users/1/recommendations?deny=7,9", {}, 422, "deny"),
        ("/items/1/similar?allow=7,9", {}, 422, "allow"),
        ("/items/1/similar?category=Crme", {}, 422, "category"),
        ("/items/none/similar", {}, 404, "item"),
        ("/users/1/explanation", {}, 422, "item"),
        ("/nothing", {}, 404, "path"),
        ("/health", {"headers": {"Host": "localhost.example"}}, 403, "Host"),
        ("/users", {"headers": {"Origin": "https://shop.example"}}, 403, "Origin"),
        ("/events", {"content": "[]", "headers": {"Content-Type": "text/plain"}}, 415, "Content-Type"),
        ("/events", {"content": "[", "headers": JSON}, 400, "body"),
        ("/events", {"content": "[" * 100_000, "headers": JSON}, 400, "body"),
        ("/events", {"content": '[{"user":"\\ud800","item":1}]', "headers": JSON}, 422, "[0].user"),
        ("/events", {"content": '[{"user":1,"item":1,"rating":NaN}]', "headers": JSON}, 422, "[0].rating"),
        ("/events", {"content": " " * 4_000_001, "headers": JSON}, 413, "body"),
        ("/events", {"content": [b" " * 1_000_000] * 5, "headers": JSON}, 413, "body"),
        ("/events", {"json": [{"user": 1, "item": 1}] * 10_001}, 422, "body"),
        ("/events", {"content": '[{"user":1,"item":1,"\\ud800":1}]', "headers": JSON}, 422, r"[0].\ud800"),
        ("/items/1/similar?m=1", {}, 422, "m"),
        ("/recommendations", {"json": {}}, 422, "users"),
        ("/recommendations", {"json": {"history": [{"item": 1, "price": 9}]}}, 422, "history[0].price"),
        ("/recommendations", {"json": {"users": [1] * 1000, "n": 1000}}, 422, "users"),
        ("/recommendations", {"json": {"history": [{"item": 1, "rating": 9}]}}, 422, "history[0].rating"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_errors_name_the_field(server, path, options, status, field):
    response = server.request("POST" if options.keys() & {"json", "content"} else "GET", path, **options)
    assert (response.status_code, response.json()["field"]) == (status, field)


def test_an_events_file_without_times_behind_a_token(serve, tmp_path):  # noqa: F811
    text = "user,item\nann,a/1\nann,b\nbob,a/1\nbob,é c\n"
    (tmp_path / "events.csv").write_text(text)
    server = serve("--method", "time-usercf", name="events.csv", LATELY_TOKEN="sesame")
    for wrong in ({}, {"Authorization": "Bearer sesam"}):
        assert server.get("/users/ann/recommendations", headers=wrong).status_code == 401
        assert server.delete("/users/ann", headers=wrong).status_code == 401
    assert server.health() == {"status": "ok", "failing": []}
    server.headers.update({"Authorization": "Bearer sesame", "Host": "shop.example"})
    assert server.post("/events", json=[{"user": 7, "item": "b", "rating": 3}]).status_code == 422
    server.add({"user": 7, "item": "b"})
    server.refresh()
    assert server.items(7)[0]["item"] == "a/1"
    assert server.ok("GET", "/items/a%2F1/similar?min_shared=1")["items"]
    assert (tmp_path / "events.csv").read_text() == text
    server.process.terminate()
    server.process.join(20)
    assert server.process.exitcode == 0


def test_it_refuses_to_start(server, run, tmp_path):
    def refusal(*options):
        return run("serve", server.model, *options, status=2, timeout=60).stderr

    assert "LATELY_TOKEN" in refusal("--host", "0.0.0.0")
    assert "--port" in refusal("--port", server.base_url.port)
    with sqlite3.connect(tmp_path / "newer.db") as newer:
        newer.execute("CREATE TABLE lately_store AS SELECT 4 AS version, '' AS salt")
    assert "schema version 4" in refusal("--port", 0, "--store", tmp_path / "newer.db")


def test_without_the_extra_it_says_what_to_install():
    program = "import sys; sys.modules['fastapi'] = None; from lately.cli import main; main()"
    done = subprocess.run(
        [sys.executable, "-c", program, "serve", "x.lately"], capture_output=True, text=True
    )
    assert (done.returncode, done.stderr) == (
        2,
        "The service needs its extra: pip install '.[serve]' in your clone of lately.\n",
    )


def test_updating_a_served_model(serve):  # noqa: F811
    server = serve("--refresh-every", 1e6)
    server.add({"user": 1, "item": 7, "rating": 5})  # dated by the clock, long after the shop's events
    server.refresh()
    assert "moves the model's now" not in server.log.read_text()
    served = lately.load(server.model)
    for when in (LATEST - 10**6, LATEST + 10**5):
        updated = served.update(pl.DataFrame({"user": [2], "item": [7], "rating": [5], "time": [when]}))
        assert updated.data.stats.now == max(served.data.stats.now, when * 10**6)
        assert len(updated.recommend("stranger", active_within="30d")) == 10


def test_an_erasure_says_whether_anything_was_held(serve):  # noqa: F811
    server = serve("--refresh-every", 1e6)
    server.add({"user": "new", "item": 7})
    found = [server.ok("DELETE", f"/users/{user}")["found"] for user in ("new", 1, 424242, "new", 1)]
    assert found == [True, True, False, False, False]


def test_an_order_may_have_an_item_on_several_lines(server):
    line = {"user": "trader", "item": 3, "type": "purchase", "id": "order-7"}
    order = [line | {"quantity": quantity, "value": value} for quantity, value in ((1, 4), (6, 24), (6, 20))]
    assert server.add(*order) == {"stored": 3, "duplicates": 0}
    assert server.add(*reversed(order)) == {"stored": 0, "duplicates": 3}
    assert sum(event["value"] for event in server.about("trader", "history")["events"]) == 48

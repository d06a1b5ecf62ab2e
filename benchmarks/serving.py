"""Requests a second for a top 10, beside the same server's /health, measured with `wrk` on loopback.

    python benchmarks/serving.py EVENTS [--items FILE] [--method auto] [--seconds 5] [--connections 16]

Each request is for the next of the model's users, and the service keeps no answers. The lines that follow
add a placement, so that each list is recorded and a tenth of the users are held out, and then give every user
an event that is not yet folded in. The last one runs while the service folds and saves without a pause. Then
the other routes are timed one at a time, at the end for a user who posts 100,000 events.

`--recorded 10000000` first fills the store with that many lists, to time everything on top of them.
"""

import argparse
import itertools
import json
import re
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote
from urllib.request import ProxyHandler, Request, build_opener

import lately
from lately.serve.impact.recording import Recorder
from lately.serve.store import Store

HOLDOUT = 0.1
EVENTS_A_FOLD = 1000
EVENTS_A_POST = 10_000
HEAVY_EVENTS = 100_000
SCRIPT = """
local requests, at = {}, 0
function init(args)
  for path in io.lines(args[1]) do requests[#requests + 1] = wrk.format("GET", path) end
end
function request()
  at = at % #requests + 1
  return requests[at]
end
function done(run, latency)
  local e = run.errors
  print(run.requests / run.duration * 1e6, latency:percentile(50) / 1e3, latency:percentile(99) / 1e3,
        e.connect + e.read + e.write + e.status + e.timeout)
end
"""


class Load(NamedTuple):
    requests_a_second: float
    p50_ms: float
    p99_ms: float


def measure(url: str, paths: list[str], folder: Path, seconds: int, connections: int) -> Load:
    (folder / "paths").write_text("\n".join(paths))
    (folder / "load.lua").write_text(SCRIPT)
    command = ["wrk", "-t1", f"-c{connections}", f"-d{seconds}s", "-s", "load.lua", url, "--", "paths"]
    done = subprocess.run(
        command, cwd=folder, capture_output=True, text=True, check=True, timeout=seconds + 30
    )
    *figures, errors = map(float, done.stdout.splitlines()[-1].split())
    if errors:
        sys.exit(f"{errors:.0f} requests failed.")
    return Load(*figures)


def send(url: str, body: Any = None) -> Any:
    content = None if body is None else json.dumps(body).encode()
    request = Request(url, content, {"Content-Type": "application/json"})
    with build_opener(ProxyHandler({})).open(request, timeout=300) as answer:
        return answer.read()


def milliseconds(url: str, body: Any) -> float:
    start = time.perf_counter()
    send(url, body)
    return (time.perf_counter() - start) * 1e3


def in_path(id_: int | str) -> str:
    return quote(str(id_), safe="")


@contextmanager
def repeating(job: Callable[[], Any], pause: float) -> Iterator[None]:
    done = threading.Event()

    def repeat() -> None:
        while not done.wait(pause):
            job()

    with ThreadPoolExecutor(1) as pool:
        repeater = pool.submit(repeat)
        try:
            yield
        finally:
            done.set()
            repeater.result()


def time_lists(url: str, events: list[dict[str, Any]], folder: Path, asked: argparse.Namespace) -> None:
    lists = [f"/users/{in_path(event['user'])}/recommendations?n=10" for event in events]
    recorded = [f"{path}&placement=home" for path in lists]
    rates = []

    def line(name: str, paths: list[str]) -> None:
        measure(url, paths, folder, 1, asked.connections)
        rate, p50, p99 = measure(url, paths, folder, asked.seconds, asked.connections)
        rates.append(rate)
        print(f"{name:28}{rate:12,.0f}{p50:9.2f}{p99:9.2f}{rate / rates[0]:12.2f}")

    def fold() -> None:
        send(f"{url}/events", events[:EVENTS_A_FOLD])
        send(f"{url}/refresh", {})

    print(f"{'':28}{'requests/s':>12}{'p50 ms':>9}{'p99 ms':>9}{'of /health':>12}")
    line("/health", ["/health"])
    line("top 10", lists)
    line("top 10, recorded", recorded)
    with repeating(lambda: send(f"{url}/impact"), pause=1):  # far more often than a console asks
        line("the same, beside /impact", recorded)
    send(f"{url}/events", events)
    line("top 10, live events", lists)
    with repeating(fold, pause=0):
        line("top 10, during folds", lists)
    [placement] = json.loads(send(f"{url}/impact"))["placements"]
    print(f"The store holds {placement['lists']:,} lists.")


def time_routes(url: str, model: lately.Model, events: list[dict[str, Any]]) -> None:
    pairs = [(in_path(event["user"]), in_path(event["item"])) for event in events[:20]]
    users = [event["user"] for event in events[:1000]]
    allow = model.items.head(20_000).to_list()
    routes: dict[str, list[tuple[str, Any]]] = {
        "similar": [(f"/items/{item}/similar", None) for _, item in pairs],
        "audience": [(f"/items/{item}/audience", None) for _, item in pairs[:5]],
        "trending": [("/trending", None)] * 20,
        "explanation": [(f"/users/{user}/explanation?item={item}", None) for user, item in pairs],
        "prediction": [
            (f"/users/{user}/predictions?item={item}", None) for user, item in pairs if model.predicts
        ],
        "top 10 for a history of 5": [
            ("/recommendations", {"history": allow[at : at + 5]}) for at in range(20)
        ],
        "rerank 100": [("/rerank", {"user": user, "items": allow[:100]}) for user in users[:20]],
        f"top 10 of {len(allow):,} allowed": [
            ("/recommendations", {"user": user, "allow": allow}) for user in users[:5]
        ],
        f"top 10 for {len(users):,} users": [("/recommendations", {"users": users})] * 3,
        "find users": [(f"/users?q={user}", None) for user, _ in pairs],
        "find items": [(f"/items?q={item}", None) for _, item in pairs],
        "an item's sales": [(f"/items/{item}/sales", None) for _, item in pairs[:5]],
        "activity": [("/activity", None)] * 3,
        "impact": [("/impact", None)] * 3,
        "post 1 event": [("/events", [event]) for event in events[:20]],
        f"post {len(events):,} events": [("/events", events)] * 3,
        "refresh": [("/refresh", {})],
        **heavy_user_routes(model, users[0]),
    }
    print(f"{'':28}{'first ms':>12}{'p50 ms':>9}")
    for name, requests in routes.items():
        times = [milliseconds(url + path, body) for path, body in requests]
        if times:
            print(f"{name:28}{times[0]:12.1f}{statistics.median(times):9.1f}")


def heavy_user_routes(model: lately.Model, user: int | str) -> dict[str, list[tuple[str, Any]]]:
    items = model.items.sample(HEAVY_EVENTS, with_replacement=True, seed=0).to_list()
    events = [{"user": user, "item": item} for item in items]
    posts = [("/events", events[at : at + EVENTS_A_POST]) for at in range(0, HEAVY_EVENTS, EVENTS_A_POST)]
    path = f"/users/{in_path(user)}"
    top_10 = [(f"{path}/recommendations", None)] * 5
    return {
        f"heavy: post {EVENTS_A_POST:,} events": posts,
        "heavy: top 10, live": top_10,
        "heavy: post 1 event": [("/events", [event]) for event in events[:5]],
        "heavy: refresh": [("/refresh", {})],
        "heavy: top 10": top_10,
        "heavy: buy again": [(f"{path}/recommendations?again=true", None)] * 5,
        "heavy: explanation": [(f"{path}/explanation?item={in_path(items[0])}", None)] * 3,
    }


def record_lists(store: Path, model: lately.Model, count: int) -> None:
    """Through the service's own recorder, for each of the model's users in turn."""
    recorder = Recorder(Store(store), HOLDOUT)
    items = model.items.head(10).to_list()
    users = itertools.cycle(map(str, model.users))
    for at, user in enumerate(itertools.islice(users, count)):
        recorder.record(user, "home", recorder.arm_of(user), items)
        if at % 50_000 == 0:
            recorder.flush()
    recorder.flush()


def address(server: subprocess.Popen[bytes], log: Path) -> str:
    deadline = time.monotonic() + 300
    while not (found := re.search(r"http://\S+", log.read_text())):
        if server.poll() is not None or time.monotonic() > deadline:
            sys.exit(f"The server did not start. {log.read_text()}")
        time.sleep(0.1)
    return found[0]


def main(folder: Path) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("events")
    parser.add_argument("--items")
    parser.add_argument("--method", default="auto")
    parser.add_argument("--seconds", type=int, default=5)
    parser.add_argument("--connections", type=int, default=16)
    parser.add_argument("--recorded", type=int, default=0)
    asked = parser.parse_args()
    model = lately.fit(asked.events, asked.method, items=asked.items)
    model.save(folder / "model.lately")
    if asked.recorded:
        record_lists(folder / "store.db", model, asked.recorded)
    users = model.users.shuffle(0).head(10_000).to_list()
    items = model.items.sample(len(users), with_replacement=True, seed=0)
    events = [{"user": user, "item": item} for user, item in zip(users, items, strict=True)]
    options = ["--port=0", "--refresh-every=1e9", "--store=store.db", f"--holdout={HOLDOUT}"]
    command = [sys.executable, "-m", "lately", "serve", "model.lately", *options]
    with (folder / "log").open("w") as log:
        server = subprocess.Popen(command, cwd=folder, stderr=log)
    try:
        url = address(server, folder / "log")
        print(f"{model.method}, {len(users):,} users, {asked.connections} connections")
        time_lists(url, events, folder, asked)
        time_routes(url, model, events)
    finally:
        server.kill()
        server.wait()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))

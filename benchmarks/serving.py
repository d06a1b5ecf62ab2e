"""Requests a second for a top 10, beside the same server's /health, measured with `wrk` on loopback.

    python benchmarks/serving.py EVENTS [--method auto] [--seconds 5] [--connections 16]

Each request is for the next of the model's users, and the service keeps no answers. The next line repeats
that once every user has an event that is not yet folded in. Then the other routes are timed one at a time.
"""

import argparse
import json
import re
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any
from urllib.parse import quote
from urllib.request import ProxyHandler, Request, build_opener

import lately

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


def measure(url: str, paths: list[str], folder: Path, seconds: int, connections: int) -> list[float]:
    """Requests a second, and p50 and p99 in milliseconds."""
    (folder / "paths").write_text("\n".join(paths))
    (folder / "load.lua").write_text(SCRIPT)
    command = ["wrk", "-t1", f"-c{connections}", f"-d{seconds}s", "-s", "load.lua", url, "--", "paths"]
    done = subprocess.run(
        command, cwd=folder, capture_output=True, text=True, check=True, timeout=seconds + 30
    )
    *figures, errors = map(float, done.stdout.splitlines()[-1].split())
    if errors:
        sys.exit(f"{errors:.0f} requests failed.")
    return figures


def send(url: str, body: Any = None) -> float:
    """One request's milliseconds."""
    content = None if body is None else json.dumps(body).encode()
    request, opener = (
        Request(url, content, {"Content-Type": "application/json"}),
        build_opener(ProxyHandler({})),
    )
    start = time.perf_counter()
    with opener.open(request, timeout=300) as answer:
        answer.read()
    return (time.perf_counter() - start) * 1e3


def time_routes(url: str, model: lately.Model, events: list[dict[str, Any]]) -> None:
    pairs = [
        (quote(str(event["user"]), safe=""), quote(str(event["item"]), safe="")) for event in events[:20]
    ]
    users, allow = [event["user"] for event in events[:1000]], model.items.head(20_000).to_list()
    routes: dict[str, list[tuple[str, Any]]] = {
        "similar": [(f"/items/{item}/similar", None) for _, item in pairs],
        "explanation": [(f"/users/{user}/explanation?item={item}", None) for user, item in pairs],
        "prediction": [
            (f"/users/{user}/predictions?item={item}", None) for user, item in pairs if model.predicts
        ],
        f"top 10 of {len(allow):,} allowed": [
            ("/recommendations", {"user": user, "allow": allow}) for user in users[:5]
        ],
        f"top 10 for {len(users):,} users": [("/recommendations", {"users": users})] * 3,
        "post 1 event": [("/events", [event]) for event in events[:20]],
        f"post {len(events):,} events": [("/events", events)] * 3,
        "refresh": [("/refresh", {})],
    }
    print(f"{'':24}{'first ms':>12}{'p50 ms':>9}")
    for name, requests in routes.items():
        if times := [send(url + path, body) for path, body in requests]:
            print(f"{name:24}{times[0]:12.1f}{statistics.median(times):9.1f}")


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
    parser.add_argument("--method", default="auto")
    parser.add_argument("--seconds", type=int, default=5)
    parser.add_argument("--connections", type=int, default=16)
    asked = parser.parse_args()
    model = lately.fit(asked.events, asked.method)
    model.save(folder / "model.lately")
    users = model.users.shuffle(0).head(10_000).to_list()
    lists = [f"/users/{quote(str(user), safe='')}/recommendations?n=10" for user in users]
    items = model.items.sample(len(users), with_replacement=True, seed=0)
    events = [{"user": user, "item": item} for user, item in zip(users, items, strict=True)]
    command = [sys.executable, "-m", "lately", "serve", "model.lately", "--port=0", "--refresh-every=1e9"]
    with (folder / "log").open("w") as log:
        server = subprocess.Popen([*command, "--store=store.db"], cwd=folder, stderr=log)
    try:
        url, health = address(server, folder / "log"), 0.0
        print(f"{model.method}, {len(users):,} users, {asked.connections} connections")
        print(f"{'':24}{'requests/s':>12}{'p50 ms':>9}{'p99 ms':>9}{'of /health':>12}")
        for name, paths in {"/health": ["/health"], "top 10": lists, "top 10, live events": lists}.items():
            if "live" in name:
                send(f"{url}/events", events)
            measure(url, paths, folder, 1, asked.connections)
            rate, p50, p99 = measure(url, paths, folder, asked.seconds, asked.connections)
            health = health or rate
            print(f"{name:24}{rate:12,.0f}{p50:9.2f}{p99:9.2f}{rate / health:12.2f}")
        time_routes(url, model, events)
    finally:
        server.kill()
        server.wait()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))

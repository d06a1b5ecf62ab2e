"""A real `lately serve` process, and a small shop for it."""

import re
import subprocess
import sys
import time
from functools import cache
from urllib.parse import quote

import httpx
import polars as pl
import pytest

import lately
from lately.cli.demo import bookshop

SCRIPT = "<script>document.title='broken'</script><img src=x onerror=\"document.title='broken'\">"
LATEST = 1_735_200_000  # just after the shop's last event


@cache
def shop(method="time-usercf"):
    ratings, items = bookshop()
    title = pl.when(pl.col("item") == 7).then(pl.lit(SCRIPT)).otherwise("title")
    return lately.fit(ratings, method, items=items.with_columns(title=title))


def rows(frame):
    return frame.drop("user").to_dicts()


def eventually(check, seconds=20):
    deadline = time.monotonic() + seconds
    while not check():
        assert time.monotonic() < deadline, "it did not happen in time"
        time.sleep(0.05)


class Server(httpx.Client):
    def __init__(self, model, *options, before="", **popen):
        """`before` is code to run in the server's process first."""
        self.model, self.log = model, model.with_name(f"log-{time.monotonic_ns()}")
        program = f"{before}\nfrom lately.cli import main; main()"
        words = [sys.executable, "-c", program, "serve", model, "--port", "0", *map(str, options)]
        with self.log.open("w") as log:
            self.process = subprocess.Popen(words, stderr=log, **popen)
        eventually(lambda: "Serving" in self.log.read_text() or self.process.poll() is not None, 120)
        assert self.process.poll() is None, self.log.read_text()
        super().__init__(
            base_url=re.search(r"http://\S+", self.log.read_text())[0], timeout=90, trust_env=False
        )

    def kill(self):
        self.process.kill()
        self.process.wait()

    def ok(self, method, path, **options):
        response = self.request(method, path, **options)
        assert response.status_code == 200, response.text
        return response.json()

    def about(self, user, what, **params):
        return self.ok("GET", f"/users/{quote(str(user), safe='')}/{what}", params=params)

    def items(self, user, **params):
        return self.about(user, "recommendations", **params)["items"]

    def count(self, user):
        return self.about(user, "history")["total"]

    def add(self, *events):
        return self.ok("POST", "/events", json=events)

    def refresh(self, refit=False):
        self.ok("POST", "/refresh", json={"refit": refit})

    def health(self):
        return self.ok("GET", "/health")


@pytest.fixture
def serve(tmp_path):
    """Start a server on `name`, which is the shop's model unless the test has written it."""
    started = []

    def start(*options, name="shop.lately", **more):
        if not (tmp_path / name).exists():
            shop().save(tmp_path / name)
        started.append(Server(tmp_path / name, *options, **more))
        return started[-1]

    yield start
    for server in started:
        server.kill()

"""What holds for every request, whichever route it is for."""

import re
import socket
import time
from contextlib import suppress

import pytest
from programs import ROOT
from serving import Server, shop

from lately.serve.connection import KEEP_ALIVE_SECONDS

IMPATIENT = "from lately.serve import connection; connection.REQUEST_SECONDS = 0.5"
POST = b"POST /events HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    path = tmp_path_factory.mktemp("served") / "shop.lately"
    shop().save(path)
    server = Server(path, "--refresh-every", 1e6, before=IMPATIENT)
    yield server
    server.kill()


@pytest.fixture(scope="module")
def operations(server):
    """The method, a path and the OpenAPI entry of every route."""
    paths = server.ok("GET", "/openapi.json")["paths"]
    found = [
        (method, re.sub(r"\{\w+\}", "5", path), operation)
        for path, methods in paths.items()
        for method, operation in methods.items()
    ]
    assert len(found) > 10
    return found


@pytest.fixture
def connection(server):
    with socket.create_connection((server.base_url.host, server.base_url.port), timeout=20) as connection:
        yield connection


def test_every_route_refuses_an_unknown_parameter(server, operations):
    before = server.count(5)
    for method, path, operation in operations:
        body = {} if "requestBody" in operation else None
        response = server.request(method, f"{path}?colour=red", json=body)
        assert (path, response.status_code, response.json()["field"]) == (path, 422, "colour")
    assert server.count(5) == before > 0


def test_every_route_refuses_a_body_that_it_does_not_understand(server, operations):
    for method, path, operation in operations:
        response = server.request(method, path, json={"colour": "red"})
        assert (path, response.status_code) == (path, 422)
        if "requestBody" not in operation:
            assert response.json()["field"] == "body"


def test_every_answer_has_a_type(operations):
    for _, path, operation in operations:
        for status, response in operation["responses"].items():
            [content] = response["content"].values()
            assert content["schema"].keys() & {"$ref", "anyOf", "type"}, (path, status)


def test_the_reference_has_every_route(server):
    reference = re.sub(r"\?[^`]*`", "`", (ROOT / "docs" / "http.md").read_text())
    for path, methods in server.ok("GET", "/openapi.json")["paths"].items():
        for method in methods:
            assert f"`{method.upper()} {re.sub('{[a-z]+}', '{id}', path)}`" in reference


@pytest.mark.parametrize("path", ["/users/5/recommendations", "/users/5/history", "/items/5/similar"])
def test_two_values_for_one_parameter_are_refused(server, path):
    response = server.get(f"{path}?n=1&n=2")
    assert (response.status_code, response.json()["field"]) == (422, "n")


@pytest.mark.parametrize("header", ["X-Forwarded-For", "Forwarded", "X-Real-Ip"])
def test_without_a_token_a_forwarded_request_is_refused(server, header):
    response = server.delete("/users/5", headers={header: "203.0.113.7"})
    assert (response.status_code, response.json()["field"]) == (403, header)
    assert server.count(5) > 0


def test_a_huge_header_is_refused_before_it_has_arrived(server, connection):
    megabytes_sent = 0
    with suppress(ConnectionError):
        connection.sendall(b"GET /health HTTP/1.1\r\nHost: localhost\r\nCookie: ")
        for _ in range(64):
            connection.sendall(b"x" * 2**20)
            megabytes_sent += 1
    assert megabytes_sent < 32  # what the system's buffers hold
    assert server.health()["status"] == "ok"


def test_a_header_over_the_limit_is_told_why(connection):
    connection.sendall(b"GET /health HTTP/1.1\r\nCookie: ".ljust(64 * 1024 + 1, b"x"))
    assert connection.recv(1000).startswith(b"HTTP/1.1 431")


def test_a_header_under_the_limit_is_served(server):
    assert server.get("/health", headers={"Cookie": "x" * 60_000}).status_code == 200


@pytest.mark.parametrize(
    ("start", "drip"),
    [(b"\r\n", b"\r\n"), (POST + b"Cookie: ", b"x"), (POST + b"Content-Length: 9999\r\n\r\n[", b" ")],
    ids=["blank lines", "head", "body"],
)
def test_a_request_that_never_ends_is_closed(server, connection, start, drip):
    def send_slowly():
        connection.sendall(start)
        for _ in range(200):
            time.sleep(0.1)
            connection.sendall(drip)

    with pytest.raises(ConnectionError):
        send_slowly()
    assert "Traceback" not in server.log.read_text()


def test_an_idle_connection_is_kept(connection):
    """Past uvicorn's own 5 seconds, and past the time that a request may take to arrive."""
    assert KEEP_ALIVE_SECONDS > 60
    for pause in (5.5, 0):
        connection.sendall(b"GET /health HTTP/1.1\r\n")
        time.sleep(0.05)
        connection.sendall(b"Host: localhost\r\n\r\n")
        answer = b""
        while not answer.endswith(b"}"):
            piece = connection.recv(1000)
            assert piece
            answer += piece
        time.sleep(pause)


@pytest.mark.parametrize("path", ["/events", "/items"])
def test_a_lone_record_is_told_to_come_in_a_list(server, path):
    assert "[ ], even of one" in server.post(path, json={"item": 5}).json()["detail"]


def test_a_note_on_a_request_is_logged_once(server):
    for user in (1, 2, 3):
        server.items(user, pin="mistyped")
    assert server.log.read_text().count("Left out a pinned item") == 1

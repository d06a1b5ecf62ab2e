"""What every request passes first: who may ask, how much they may send, and the clock for the metrics."""

import hmac
import ipaddress
import re
import time
from functools import lru_cache
from typing import Any

from starlette.exceptions import HTTPException
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from lately.serve import metrics
from lately.serve.responses import problem
from lately.serve.schemas import MAX_BODY

OPEN_PATHS = {"/", "/page.js", "/page.css", "/health", "/docs", "/openapi.json"}
"""They hold no data, and a browser or a probe asks for them without a token."""

_TOO_LARGE = f"The body is over {MAX_BODY:,} bytes. Send it in several batches."


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


class Guard:
    def __init__(self, app: ASGIApp, token: str | None) -> None:
        self.app, self.token = app, token and token.encode()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        start, status, received = time.perf_counter(), 500, 0

        async def limited() -> Message:
            nonlocal received
            message = await receive()
            received += len(message.get("body", b""))
            if received > MAX_BODY:
                raise HTTPException(413, _TOO_LARGE)
            return message

        async def noting(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        try:
            await (self._refusal(scope) or self.app)(scope, limited, noting)
        finally:
            route = getattr(scope.get("endpoint"), "__name__", "other")
            _timer(route, status).observe(time.perf_counter() - start)

    def _refusal(self, scope: Scope) -> Response | None:
        headers = dict(scope["headers"])
        scope["trusted"] = True
        if self.token:
            scheme, _, given = headers.get(b"authorization", b"").partition(b" ")
            scope["trusted"] = hmac.compare_digest(given, self.token) and scheme.lower() == b"bearer"
            if not scope["trusted"] and scope["path"] not in OPEN_PATHS:
                return problem(401, "Authorization", "Send the header `Authorization: Bearer TOKEN`.")
        elif not _is_local(host := headers.get(b"host", b"")):  # a page elsewhere can point its name at us
            return problem(403, "Host", "Without a token, only localhost is served. Set LATELY_TOKEN.")
        elif (origin := headers.get(b"origin")) and origin.partition(b"://")[2] != host:
            return problem(403, "Origin", "A page elsewhere may not call this service.")
        if scope["method"] == "POST":
            # A page elsewhere can send a form or plain text unasked, but not JSON.
            if headers.get(b"content-type", b"").partition(b";")[0].strip().lower() != b"application/json":
                return problem(415, "Content-Type", "Send JSON, as application/json.")
            if int(headers.get(b"content-length", 0)) > MAX_BODY:
                return problem(413, "body", _TOO_LARGE)
        return None


@lru_cache(64)
def _is_local(host: bytes) -> bool:
    return is_loopback(re.sub(r":\d+$", "", host.decode("latin-1")).strip("[]"))


@lru_cache(1024)
def _timer(route: str, status: int) -> Any:
    return metrics.REQUESTS.labels(route, status)

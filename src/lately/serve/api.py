"""The application: its routes, its page and its health."""

from importlib.resources import files
from typing import Any

from fastapi import FastAPI, Request, Response
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.types import ASGIApp

from lately import __version__
from lately.serve import metrics
from lately.serve.guard import Guard
from lately.serve.reads import add_reads
from lately.serve.refresh import Refresher
from lately.serve.responses import ERRORS, Json, as_problem
from lately.serve.schemas import Problem
from lately.serve.service import Service
from lately.serve.writes import add_writes

_PAGE = {"/": "index.html", "/page.js": "page.js", "/page.css": "page.css"}
_MEDIA = {"html": "text/html", "js": "text/javascript", "css": "text/css"}
_POLICY = "default-src 'self'; img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"


def application(refresher: Refresher, token: str | None) -> ASGIApp:
    app = FastAPI(
        title="lately",
        version=__version__,
        redoc_url=None,
        redirect_slashes=False,
        responses={"4XX": {"model": Problem}},
    )
    _add_status(app, refresher.service)
    add_reads(app, refresher.service)
    add_writes(app, refresher)
    for path, name in _PAGE.items():
        _add_file(app, path, name)
    for kind in ERRORS:
        app.add_exception_handler(kind, as_problem)
    if token:  # for the Authorize button at /docs
        app.openapi()["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
        app.openapi()["security"] = [{"token": []}]
    return Guard(app, token)


def _add_status(app: FastAPI, service: Service) -> None:
    def sizes() -> dict[str, int]:
        view = service.view
        events = view.model.events
        held = {"users": len(events.users), "items": len(events.items), "events": len(events)}
        return held | {"pending": len(view.entries)}

    @app.get("/health")
    async def health(request: Request) -> Response:
        """200 while lists are served. `status` is `degraded` while any job is `failing`."""
        failing, model = sorted(service.failing), service.view.model
        found: dict[str, Any] = {"status": "degraded" if failing else "ok", "failing": failing}
        if request.scope["trusted"]:
            stats = model.data.stats
            scale = (stats.low, stats.high) if stats.low or stats.high else None
            found |= {"method": model.method.name, "scale": scale, "refreshes": service.swaps, **sizes()}
        return Json(found)

    @app.get("/metrics")
    def prometheus() -> Response:
        """For Prometheus."""
        for name, size in sizes().items():
            metrics.SIZES.labels(name).set(size)
        for job in metrics.JOB_NAMES:
            metrics.FAILURES.labels(job)  # so that the first failure is a rise from 0
            metrics.FAILING.labels(job).set(job in service.failing)
        return Response(generate_latest(), media_type=CONTENT_TYPE_LATEST)


def _add_file(app: FastAPI, path: str, name: str) -> None:
    content = (files("lately.serve") / "page" / name).read_bytes()

    @app.get(path, include_in_schema=False)
    async def page() -> Response:
        return Response(content, 200, {"Content-Security-Policy": _POLICY}, _MEDIA[name.partition(".")[2]])

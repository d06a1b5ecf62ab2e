"""The routes that change something. They have their own threads, so a store that hangs holds up no read."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Annotated, Any, TypeVar

from fastapi import Body, FastAPI, Response

from lately.serve.refresh import Refresher
from lately.serve.responses import Json, problem
from lately.serve.schemas import MAX_BATCH, Event, Id, RefreshRequest, Stored
from lately.serve.store import StoreDown

T = TypeVar("T")
WRITE_SECONDS = 10
ERASE_SECONDS = 2


def add_writes(app: FastAPI, refresher: Refresher) -> None:
    service, writers, waiters = refresher.service, ThreadPoolExecutor(4), ThreadPoolExecutor(2)

    async def write(work: Callable[..., T], *arguments: Any) -> T:
        try:
            async with asyncio.timeout(WRITE_SECONDS):
                return await asyncio.wrap_future(writers.submit(work, *arguments))
        except TimeoutError:
            raise StoreDown from None

    @app.post("/events", response_model=Stored)
    async def add_events(events: Annotated[list[Event], Body(max_length=MAX_BATCH)]) -> Response:
        """Store a batch, whole or not at all. The answer comes once it is durable."""
        stored = await write(service.add, events) if events else 0
        return Json({"stored": stored, "duplicates": len(events) - stored})

    @app.delete("/users/{user:path}")
    async def erase_user(user: Id) -> Response:
        """Erase a user and their events. `found` says whether there were any."""
        found = await write(service.erase, user)
        # They are hidden already. With a model of modest size, the files too are clean by the answer.
        cleaning = asyncio.wrap_future(waiters.submit(refresher.refresh, patience=ERASE_SECONDS))
        await asyncio.wait([cleaning], timeout=ERASE_SECONDS)
        cleaning.cancel()
        return Json({"erased": service.view.user_id(user), "found": found})

    @app.delete("/items/{item:path}")
    async def withdraw_item(item: Id) -> Response:
        """Keep an item out of every list, whatever events come for it."""
        await write(service.set_withdrawn, item, True)
        return Json({"withdrawn": service.view.item_id(item)})

    @app.put("/items/{item:path}")
    async def restore_item(item: Id) -> Response:
        """Let lists show a withdrawn item again."""
        await write(service.set_withdrawn, item, False)
        return Json({"restored": service.view.item_id(item)})

    @app.post("/refresh")
    async def refresh(asked: RefreshRequest) -> Response:
        """Fold the new events in and save the model now, after a `refit` if asked."""
        await write(service.catch_up)
        if await asyncio.wrap_future(waiters.submit(refresher.refresh, refit=asked.refit)):
            return Json({"refreshed": True})
        return problem(500, None, f"Failing: {', '.join(sorted(service.failing))}. The log says why.")

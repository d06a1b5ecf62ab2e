"""Impact in a running service: its background work, and its route."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from fastapi import FastAPI

from lately.errors import InputError
from lately.serve.impact.outcomes import KnownEvents, known_events, tally
from lately.serve.impact.recording import Recorder
from lately.serve.impact.summary import Impact, lists_by_day, summarize
from lately.serve.schemas import Days
from lately.serve.service import Service, keep_doing
from lately.serve.store import StoreDown

FLUSH_SECONDS = 0.5
TALLY_SECONDS = 300
"""A request for the figures counts the events since, so this only limits how many that can be."""


class Measurer:
    """Its answers have their own threads, so that a slow store or a long count holds up no list."""

    def __init__(self, service: Service, holdout: float) -> None:
        self._service = service
        self._tallying = threading.Lock()
        self._threads = ThreadPoolExecutor(2)
        self._followed = service.view.checkpoint
        try:
            self.recorder = Recorder(service.store, holdout)
        except StoreDown as error:
            raise InputError(f"Cannot use the store: {error}. Check --store.") from None

    def start(self) -> None:
        # Not at once: a start empties the store's write-ahead file, which a reader would hold up.
        keep_doing(self.flush, FLUSH_SECONDS, delay=FLUSH_SECONDS)
        keep_doing(self._tally, TALLY_SECONDS, delay=TALLY_SECONDS)

    def stop(self) -> None:
        with suppress(StoreDown):
            self.flush()

    def flush(self) -> None:
        """With no list waiting and nothing new in the log, this leaves the store at rest."""
        checkpoint = self._service.view.checkpoint
        with self._service.attempt("record"):
            self.recorder.flush()
            if checkpoint != self._followed:
                self.recorder.follow_merges()
                self._followed = checkpoint

    async def lists_by_day(self) -> dict[int, int]:
        return await asyncio.wrap_future(self._threads.submit(self._lists_by_day))

    async def impact(self, n_days: int) -> Impact:
        return await asyncio.wrap_future(self._threads.submit(self._impact, n_days))

    def _lists_by_day(self) -> dict[int, int]:
        self.flush()
        with self._service.store.transaction(write=False) as connection:
            return lists_by_day(connection)

    def _impact(self, n_days: int) -> Impact:
        self.flush()
        self._tally()
        with self._service.store.transaction(write=False) as connection:
            return summarize(connection, n_days)

    def _tally(self) -> None:
        def current_events(time: int) -> KnownEvents:
            self._service.catch_up()
            return known_events(self._service.view, time)

        with self._tallying, self._service.attempt("tally"):
            tally(self._service.store, current_events)


def add_impact(app: FastAPI, measurer: Measurer) -> None:
    @app.get("/impact")
    async def impact(days: Days = 90) -> Impact:
        """The lift over the trending list, and what each placement was credited with on its latest `days`."""
        return await measurer.impact(days)

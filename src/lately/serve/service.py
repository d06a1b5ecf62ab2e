"""The current view, kept up with the store. Readers take `view` without a lock."""

import logging
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

import numpy as np

from lately.errors import InputError
from lately.model.model import Model
from lately.serve import answers, metrics
from lately.serve.entries import entries_for
from lately.serve.schemas import Act, Event, ListOptions
from lately.serve.store import Entry, Store, StoreDown, new_key
from lately.serve.view import View

log = logging.getLogger("lately")


class Service:
    def __init__(self, model: Model, store: Store) -> None:
        self.store = store
        self.failing: set[str] = set()
        self.swaps = 0
        self._lock = threading.Lock()
        self.view = View.opened(model, store)
        self.list_seconds = _warm_up(self.view)

    def add(self, events: Sequence[Event]) -> int:
        entries = entries_for(self.view.model, self.store, events)
        with self._writing():
            stored = self.store.append(entries)
        metrics.EVENTS.inc(stored)
        return stored

    def erase(self, user: str) -> None:
        with self._writing():
            self.store.erase(user)

    def set_withdrawn(self, item: str, withdrawn: bool) -> None:
        with self._writing():
            self.store.append([Entry(0, new_key(), "withdraw" if withdrawn else "restore", item=item)])

    def catch_up(self) -> None:
        with self.attempt("store"), self._lock:
            entries = self.store.since(self.view.position)
            if entries is None:
                log.warning("The store is not the one that it was. Reading it from the start.")
                self.view = View.opened(self.view.folded().model, self.store)
            else:
                self.view = self.view.plus(entries, self.store.digest)

    def swap(self, view: View) -> None:
        """Serve another model, along with whatever has come in while it was made."""
        seconds = _warm_up(view)
        with self._lock:
            later = self.view.since(view.position)
            self.view, self.list_seconds = view.plus(later, self.store.digest), seconds
            self.swaps += 1

    @contextmanager
    def attempt(self, job: str) -> Iterator[None]:
        """Keep /health and the metrics told of whether a job works. The log hears only of a change."""
        try:
            yield
        except Exception as error:
            metrics.FAILURES.labels(job).inc()
            if job not in self.failing:
                expected = isinstance(error, InputError | StoreDown)
                with suppress(OSError):  # the log may be on the disk that is full
                    log.warning("Failed (%s): %r", job, str(error), exc_info=not expected)
            self.failing.add(job)
            raise
        if job in self.failing:
            self.failing -= {job, "write"} if job == "store" else {job}
            log.info("Working again (%s).", job)

    @contextmanager
    def _writing(self) -> Iterator[None]:
        with self.attempt("write"):
            yield
        self.catch_up()  # so that the writer's next request sees it


def _warm_up(view: View) -> float:
    """Build and compile what a list needs before any request waits for it. Time the heaviest user's."""
    data = view.model.data
    user = str(data.events.users.tolist(np.array([data.log.sizes.argmax()]))[0])
    history = [Act.model_construct(item=str(data.events.items.tolist(np.array([0]))[0]))]
    answers.lists(view, [user], ListOptions())
    clock = [time.thread_time()]
    for _ in range(3):
        answers.lists(view, [user], ListOptions(), history)
        clock.append(time.thread_time())
    return float(np.diff(clock).min())

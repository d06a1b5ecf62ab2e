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

QUICK_SECONDS = 0.003
"""A list this quick is made in the event loop: handing it to a thread would cost as much as making it."""
LONG_HISTORY, MANY_PENDING = 1_000, 100

log = logging.getLogger("lately")


class Service:
    def __init__(self, model: Model, store: Store) -> None:
        self.store = store
        self.failing: set[str] = set()
        self.swaps = 0
        self._lock = threading.Lock()
        self.view = View.opened(model, store)
        self._slow_users = _warm_up(self.view)

    def is_quick(self, user: str) -> bool:
        slow = self._slow_users
        return slow is not None and user not in slow and len(self.view.pending.get(user, ())) < MANY_PENDING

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
        slow_users = _warm_up(view)
        with self._lock:
            later = self.view.since(view.position)
            self.view, self._slow_users = view.plus(later, self.store.digest), slow_users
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


def _warm_up(view: View) -> set[str] | None:
    """Build and compile what a list needs. Return the users whose lists are not quick, or None for all."""
    events = view.model.data.events
    long = events.log.sizes > LONG_HISTORY
    [user] = events.users.tolist(np.where(long, 0, events.log.sizes).argmax(0, keepdims=True))
    history = [Act.model_construct(item=str(events.items.tolist(np.array([0]))[0]))]
    answers.lists(view, [str(user)], ListOptions())
    clock = [time.thread_time()]
    for _ in range(3):
        answers.lists(view, [str(user)], ListOptions(), history)
        clock.append(time.thread_time())
    quick = np.diff(clock).min() < QUICK_SECONDS
    return set(map(str, events.users.tolist(np.flatnonzero(long)))) if quick else None

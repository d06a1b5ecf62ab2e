"""The current view, kept up with the store, and the writes. Readers take `view` without a lock."""

import logging
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any

from lately.errors import InputError
from lately.model.facts.decisions import ids_of_person
from lately.model.facts.journal import Action, Fact, erasure
from lately.serve import browsing, metrics
from lately.serve.entries import Event, event_facts, item_facts
from lately.serve.store import Store, StoreDown
from lately.serve.store.log import AlreadyMerged
from lately.serve.store.sync import caught_up, sent
from lately.serve.view import View
from lately.serve.warming import Extra, warm_extra, warm_lists

MANY_PENDING = 100

log = logging.getLogger("lately")


class Service:
    def __init__(self, view: View, store: Store) -> None:
        self.view = view
        self.store = store
        self.failing: dict[str, str] = {}
        """Why each job failed, until it next works."""
        self.swaps = 0
        self._lock = threading.Lock()
        self._reporting = threading.Lock()
        self._warming = threading.Lock()
        self._extras: set[Extra] = set()  # asked of the current model, and so prepared for the next
        self._slow_users = warm_lists(view)

    def is_quick(self, user: str) -> bool:
        view = self.view
        user = view.person(user)
        slow = self._slow_users
        return slow is not None and user not in slow and len(view.pending.get(user, ())) < MANY_PENDING

    def view_for(self, extra: Extra | None) -> View:
        """The current view. Requests that come together build an extra's tables once, not once each."""
        if extra and extra not in self._extras:
            with self._warming:
                warm_extra(self.view, extra)
                self._extras.add(extra)
        return self.view

    def add(self, events: Sequence[Event]) -> int:
        stored = self._append(event_facts(self.view.model, self.store, events))
        metrics.EVENTS.inc(stored)
        return stored

    def undo(self, event_id: str) -> bool:
        """Return whether there is such an event."""
        self.catch_up()
        facts = browsing.facts_to_undo(self.view, self.store, event_id)
        if facts:
            self._append(facts)
        return bool(facts)

    def erase(self, user: str) -> bool:
        """Erase the person, under all their ids. Return whether any event of theirs was held."""
        self.catch_up()
        view = self.view
        ids = ids_of_person(user, view.aliases)
        found = browsing.has_events(view, user)
        self._append([erasure(Action.ERASE_USER, self.store.salt, id_) for id_ in ids], erased=ids)
        return found

    def merge(self, visitor: str, user: str) -> str:
        """Return the id that both now go by."""
        with self.attempt("write"):
            user = self.store.merge(visitor, user)
        self.catch_up()
        return user

    def set_withdrawn(self, item: str, withdrawn: bool) -> None:
        action = Action.WITHDRAW if withdrawn else Action.RESTORE
        self._append([Fact(f"listing:{self.store.digest(item)}", action.value, item=item)])

    def change_items(self, records: Sequence[Mapping[str, Any]]) -> None:
        self._append(item_facts(self.view.model, self.store, records))

    def follow_store(self) -> None:
        if self.store.database.may_have_changed() or "store" in self.failing:
            self.catch_up()

    def catch_up(self) -> None:
        with self.attempt("store"), self._lock:
            self.view = self._followed(self.view)

    def swap(self, view: View) -> None:
        """Serve another model, along with whatever has come in while it was made."""
        slow_users = warm_lists(view)
        for extra in self._extras.copy():
            warm_extra(view, extra)
        with self._lock:
            self.view = view if view.checkpoint == self.view.checkpoint else self._followed(view)
            self._slow_users = slow_users
            self._extras.clear()
            self.swaps += 1

    @contextmanager
    def attempt(self, job: str) -> Iterator[None]:
        """Keep /health and the metrics told of whether a job works. The log hears only of a change."""
        try:
            yield
        except AlreadyMerged:
            raise
        except Exception as error:
            self.report(job, str(error), expected=isinstance(error, InputError | StoreDown))
            raise
        if job in self.failing:
            self.forget(job, *(["write"] if job == "store" else []))
            log.info("Working again (%s).", job)

    def report(self, job: str, why: str, *, expected: bool = True) -> None:
        metrics.FAILURES.labels(job).inc()
        if job not in self.failing:
            with suppress(OSError):  # the log may be on the disk that is full
                log.warning("Failed (%s): %r", job, why, exc_info=not expected)
        with self._reporting:
            self.failing = self.failing | {job: why}

    def forget(self, *jobs: str) -> None:
        with self._reporting:
            self.failing = {job: why for job, why in self.failing.items() if job not in jobs}

    def _append(self, facts: Sequence[Fact], erased: Sequence[str] = ()) -> int:
        with self.attempt("write"):
            stored = self.store.append(facts, erased=erased)
        self.catch_up()  # so that the writer's next request sees it
        return stored

    def _followed(self, view: View) -> View:
        tail = self.store.after(view.checkpoint)
        if tail is not None:
            return view.plus(tail)
        log.warning("The store has lost facts, or is an older copy. Giving it those that the model has.")
        state = sent(caught_up(view.folded_state(keep=None), self.store).state, self.store)
        self._extras.clear()
        return replace(View.of(view.base.with_state(state)), is_urgent=True)


def keep_doing(work: Callable[[], None], seconds: float, *, delay: float = 0) -> None:
    """In the background, with a pause of `seconds` each time. `Service.attempt` reports any failure."""

    def repeat() -> None:
        time.sleep(delay)
        while True:
            with suppress(Exception):
                work()
            time.sleep(seconds)

    threading.Thread(target=repeat, daemon=True).start()

"""The background work: follow the store, fold it into the model, refit, and keep the model file current.

Nothing here is needed to keep an event. A model carries its place in the log, and the log is kept, so
whichever file a crash or another replica leaves behind, the rest is read again from there.
"""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from lately.serve import metrics
from lately.serve.model_file import ModelFile
from lately.serve.service import Service
from lately.serve.store import Store
from lately.serve.view import View

POLL_SECONDS = 0.25
RETRY_SECONDS = {"load": 2, "fold": 30, "refit": 600, "save": 10, "scrub": 10}

log = logging.getLogger("lately")


class Refresher:
    def __init__(self, file: ModelFile, store: str | Path, every: float, refit_every: float) -> None:
        self._file, self._every, self._refit_every = file, every, refit_every
        with file.loading() as model:
            self.service = Service(model, Store(store))
        self._folded_at = 0.0 if self.service.view.entries else time.monotonic()
        self._unsaved, self._unscrubbed = False, True
        self._failed_at: dict[str, float] = {}
        self._lock = threading.Lock()

    def start(self) -> None:
        for work in (self.service.catch_up, self._do_what_is_due):
            threading.Thread(target=self._repeat, args=[work], daemon=True).start()

    def refresh(self, *, refit: bool = False, patience: float = -1) -> bool:
        """Fold and save now. Return whether that worked; `patience` limits the wait for a running refit."""
        if not self._lock.acquire(timeout=patience):
            return False
        try:
            self._failed_at.clear()
            self._work(fold=True, refit=refit)
            return not self._failed_at
        finally:
            self._lock.release()

    def _repeat(self, work: Callable[[], None]) -> None:
        while True:
            time.sleep(POLL_SECONDS)
            with suppress(Exception):  # `attempt` has reported it
                work()

    def _do_what_is_due(self) -> None:
        with self._lock:
            view = self.service.view
            since = view.mark.unlearned_since
            self._work(
                fold=bool(view.erased) or time.monotonic() - self._folded_at >= self._every,
                refit=since is not None and time.time() - since >= self._refit_every,
            )

    def _work(self, *, fold: bool, refit: bool) -> None:
        if self._file.is_replaced():
            self._try("load", self._take_new_file)
        if fold and self.service.view.entries:
            self._try("fold", lambda: self._replace(View.folded))
            self._save_and_scrub()  # an erasure does not wait for the refit
        if refit:
            self._try("refit", lambda: self._replace(View.refitted))
        self._save_and_scrub()

    def _save_and_scrub(self) -> None:
        if self._unsaved:
            self._try("save", self._save)
        if self._unscrubbed:
            self._try("scrub", self._scrub)

    def _try(self, job: str, work: Callable[[], None]) -> None:
        if job in self._failed_at and time.monotonic() < self._failed_at[job] + RETRY_SECONDS[job]:
            return
        try:
            with self.service.attempt(job), metrics.JOBS.labels(job).time():
                work()
            self._failed_at.pop(job, None)
        except Exception:
            self._failed_at[job] = time.monotonic()

    def _replace(self, make: Callable[[View], View]) -> None:
        view = self.service.view
        self._unscrubbed |= any(entry.action == "erase" for entry in view.entries)
        self.service.swap(make(view))
        self._folded_at, self._unsaved = time.monotonic(), True

    def _take_new_file(self) -> None:
        with self._file.loading() as model:
            self.service.swap(View.opened(model, self.service.store))
        self._unsaved = False
        self.service.failing -= {"save", "fold"}
        if self.service.view.mark.unlearned_since is None:
            self.service.failing -= {"refit"}
        log.info("Loaded %s, which was replaced.", self._file.path)

    def _save(self) -> None:
        self._unsaved = not self._file.save(self.service.view.model)

    def _scrub(self) -> None:
        """Remove the copies of erased users: in the store's journal, and in saves that a crash cut short."""
        self.service.store.scrub()
        self._unscrubbed = not self._file.clear_drafts()

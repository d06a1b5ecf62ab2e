"""The background work: follow the store, fold it into the model, refit, and keep the model file current.

Nothing here is needed to keep an event. A model carries its place in the log, and the log is kept, so
whichever file a crash or another replica leaves behind, the rest is read again from there.
"""

import glob
import logging
import shutil
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from copy import deepcopy
from pathlib import Path

from lately.files import replacing
from lately.model.model import Model
from lately.serve import metrics
from lately.serve.service import Service
from lately.serve.store import Store
from lately.serve.view import View

POLL_SECONDS = 0.25
ABANDONED_SECONDS = 300
RETRY_SECONDS = {"load": 2, "fold": 30, "refit": 600, "save": 10, "scrub": 10}

log = logging.getLogger("lately")


class _Replaced(Exception):
    """Someone else has written the model file. It is to be loaded, not overwritten."""


class Refresher:
    def __init__(
        self,
        load: Callable[[], Model],
        path: Path | None,
        store: str | Path,
        every: float,
        refit_every: float,
    ) -> None:
        """`path` is the model's file, or None for one that was fitted on the spot."""
        self._load, self._path, self._every, self._refit_every = load, path, every, refit_every
        self._file = _identity(path)
        self.service = Service(self._loaded(), Store(store))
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
        if _identity(self._path) not in (self._file, None):
            self._try("load", self._take_new_file)
        if fold and self.service.view.entries:
            self._try("fold", lambda: self._replace(View.folded))
            self._save_and_scrub()  # an erasure does not wait for the refit
        if refit:
            self._try("refit", lambda: self._replace(View.refitted))
        self._save_and_scrub()

    def _save_and_scrub(self) -> None:
        if self._unsaved and self._path:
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
        file = _identity(self._path)
        self.service.swap(View.opened(self._loaded(), self.service.store))
        self._file, self._unsaved = file, False
        self.service.failing -= {"save", "fold"}
        if self.service.view.mark.unlearned_since is None:
            self.service.failing -= {"refit"}
        log.info("Loaded %s, which was replaced.", self._path)

    def _loaded(self) -> Model:
        model = self._load()
        if self._path is None:
            return model
        # In memory, because a mapped file that someone copies over would take the process down.
        return Model(model.method, *deepcopy((model.events, model.givens, model.tables, model.data)))

    def _save(self) -> None:
        assert self._path
        view, written = self.service.view, None
        with suppress(_Replaced), replacing(self._path) as draft:
            view.model.save(draft)
            if _identity(self._path) not in (self._file, None):
                raise _Replaced
            written = _identity(draft)
        if written and _identity(self._path) == written:
            self._file, self._unsaved = written, False

    def _scrub(self) -> None:
        """Remove the copies of erased users: in the store's journal, and in saves that a crash cut short."""
        self.service.store.scrub()
        file = self._path and self._path.resolve()
        drafts = list(file.parent.glob(f".lately-*/{glob.escape(file.name)}")) if file else []
        for draft in drafts:
            with suppress(FileNotFoundError):  # another process has just finished it
                if time.time() - draft.stat().st_mtime > ABANDONED_SECONDS:
                    shutil.rmtree(draft.parent)
        self._unscrubbed = bool(drafts)


def _identity(path: Path | None) -> tuple[int, int, int] | None:
    with suppress(OSError):
        if path:
            status = path.stat()
            return status.st_ino, status.st_size, status.st_mtime_ns
    return None

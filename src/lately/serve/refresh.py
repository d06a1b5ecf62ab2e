"""The background work: follow the store, fold it into the model, refit, keep the file current.

None of the background work is needed to keep an event. A model carries its place in the log, so whichever
file a crash or another replica leaves behind, the rest is read again from there.
"""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from lately.errors import InputError
from lately.events.histories import SECOND, moment
from lately.files import state_of
from lately.kernels.threads import release_freed_memory
from lately.model.facts.journal import clock
from lately.model.facts.settle import first_kept
from lately.model.model import Model
from lately.model.state import ModelState
from lately.serve import metrics
from lately.serve.model_file import ModelFile
from lately.serve.opening import Settings, open_file, open_unsaved, view_of
from lately.serve.service import Service, keep_doing
from lately.serve.store import StoreDown
from lately.serve.store.sync import Refused, sent
from lately.serve.view import View

POLL_SECONDS = 0.25
RETRY_SECONDS = {"load": 1, "fold": 30, "refit": 600, "save": 10, "scrub": 2, "trim": 60}
COPY_SECONDS = 2
"""A file that cannot be read may be still on its way, until it has not changed for so long."""
TRIM_SECONDS = 3600

log = logging.getLogger("lately")


class SetAside(NamedTuple):
    file: Path
    why: str


class Refresher:
    def __init__(self, source: Path | Model, store: str | Path, settings: Settings) -> None:
        """`source` is a model's file, or a model that was fitted on the spot and is never saved."""
        self._settings = settings
        self._file: ModelFile | None = None
        self._saved: Model | None = None
        self._set_aside: SetAside | None = None
        self._save_is_due = True
        self._scrub_is_due = True
        self._folded_at = time.monotonic()
        self._loaded_at = time.monotonic()
        self._trimmed_at: float | None = None
        self._failed_at: dict[str, float] = {}
        self._lock = threading.Lock()
        try:
            if isinstance(source, Model):
                opened = open_unsaved(source, store, settings)
            else:
                self._file = ModelFile(source)
                opened = open_file(self._file, store, settings)
        except StoreDown as error:
            raise InputError(f"Cannot use the store: {error}. Check --store.") from None
        self.service = Service(opened.view, opened.store)
        if self._file and opened.fault:
            self._refuse(self._file, opened.fault)
        elif self._file:
            self._accept(self._file, opened.model, opened.view)
            self._save_is_due = True  # so that the next start need not read the same facts

    def start(self) -> None:
        keep_doing(self.service.follow_store, POLL_SECONDS)
        keep_doing(self._do_what_is_due, POLL_SECONDS)

    def stop(self) -> None:
        """Leave a model and a store that hold everything. A running refit is not worth waiting for."""
        if self._file and self._file.is_missing():
            with suppress(InputError):
                self._file.save(self.service.view.base)
        self.service.store.close()

    def refresh(self, *, refit: bool = False) -> bool:
        """Take up a replaced file, fold and save. Return whether that worked."""
        with self._lock:
            self._failed_at.clear()
            self._trimmed_at = None
            self._work(fold=True, refit=refit, is_asked=True)
            return not self._failed_at.keys() - {"scrub"}

    def fold_soon(self, patience: float) -> None:
        """Fold and save, unless a running refit takes more than so many seconds."""
        if self._lock.acquire(timeout=patience):
            try:
                self._work(fold=True, refit=False)
            finally:
                self._lock.release()

    def health(self) -> dict[str, Any]:
        journal = self.service.view.journal
        refused = self._set_aside
        return {
            "made_up": self._settings.made_up,
            "why": self.service.failing,
            "refused": refused and {"file": refused.file.name, "why": refused.why},
            "fitted": moment(journal.fitted_at) if journal.fitted_at else None,
            "age_seconds": (clock() - journal.fitted_at) // SECOND if journal.fitted_at else None,
        }

    def _accept(self, file: ModelFile, loaded: Model, view: View) -> None:
        """Save only what cannot wait, or replicas that share the file would answer each other's saves."""
        file.accept()
        old = loaded.state.journal
        new = view.journal
        is_as_saved = old.checkpoint == new.checkpoint and view.base.data.log is loaded.data.log
        has_decided = not new.decisions.select("key", "at").equals(old.decisions.select("key", "at"))
        self._saved = view.base if is_as_saved and not has_decided else None
        self._save_is_due = has_decided or is_as_saved  # the latter only renews the spare
        self._scrub_is_due = True
        self._trimmed_at = None

    def _refuse(self, file: ModelFile, fault: InputError) -> None:
        aside = file.set_aside()
        if aside is None:
            return
        why = str(fault) if isinstance(fault, Refused) else "it cannot be read"
        self._set_aside = SetAside(aside, why)
        self._saved = None
        self._save_is_due = True
        message = f"The file that replaced the model is not served, because {why}. It is now {aside.name}."
        if isinstance(fault, Refused):
            self.service.report("gate", message)
        else:
            log.warning("%s %s", message, fault)

    def _do_what_is_due(self) -> None:
        with self._lock:
            view = self.service.view
            is_fold_due = time.monotonic() - self._folded_at >= self._settings.refresh_every
            since = view.journal.unlearned_since
            is_refit_due = since is not None and time.time() - since >= self._settings.refit_every
            self._work(fold=view.is_urgent or is_fold_due, refit=is_refit_due)

    def _work(self, *, fold: bool, refit: bool, is_asked: bool = False) -> None:
        file = self._file
        if file and file.is_replaced():
            self._try("load", lambda: self._take_new_file(file, is_whole=is_asked))
        else:
            self.service.forget("load")
        if file and file.is_missing():
            self._saved = None
            self._save_is_due = True
        if self._set_aside and not self._set_aside.file.exists():  # someone has seen to it
            self._set_aside = None
            self.service.forget("gate")
        view = self.service.view
        if fold and (view.facts or view.is_urgent):
            self._try("fold", self.fold)
        self._save_is_due |= fold
        self._tidy()  # an erasure does not wait for the refit
        if refit:
            self._try("refit", self._refit)
            self._tidy()
        if is_asked and file and file.is_replaced() and not self._failed_at:  # while that was going on
            self._work(fold=True, refit=False, is_asked=True)

    def _tidy(self) -> None:
        if self._save_is_due:
            self._try("save", self._save)
        is_trim_due = self._trimmed_at is None or time.monotonic() - self._trimmed_at >= TRIM_SECONDS
        keep = self._settings.keep
        if keep is not None and is_trim_due:
            self._try("trim", lambda: self._trim(keep))
        if self._scrub_is_due:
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

    def fold(self) -> None:
        """Serve a model that holds the pending facts. It is not saved yet."""
        view = self.service.view
        self._swap(view, view.base.with_state(self._folded(view)))

    def _refit(self) -> None:
        view = self.service.view
        self._swap(view, Model.learned(self._folded(view)))

    def _folded(self, view: View) -> ModelState:
        return sent(view.folded_state(self._settings.keep), self.service.store)

    def _swap(self, old: View, model: Model) -> None:
        self._scrub_is_due |= old.is_urgent
        self.service.swap(View.of(model))
        self._folded_at = time.monotonic()
        self._save_is_due = True

    def _take_new_file(self, file: ModelFile, *, is_whole: bool) -> None:
        has_stood_still = (
            file.loaded == state_of(file.path) and time.monotonic() > self._loaded_at + COPY_SECONDS
        )
        if file.loaded != state_of(file.path):
            self._loaded_at = time.monotonic()
        try:
            model = file.load()
        except InputError as error:
            if not is_whole and not has_stood_still:
                raise
            self._refuse(file, error)
            return
        try:
            view = view_of(model, self.service.view.base.state, self.service.store, self._settings)
        except Refused as error:
            self._refuse(file, error)
            return
        is_another_fit = view.journal.fitted_at != self.service.view.journal.fitted_at
        self.service.swap(view)
        self._accept(file, model, view)
        self.service.forget("save", "fold", *(["refit"] if view.journal.unlearned_since is None else []))
        if is_another_fit:
            self._set_aside = None
            self.service.forget("gate")
        log.info("Loaded %s, which was replaced.", file.path)

    def _save(self) -> None:
        model = self.service.view.base
        if self._file and model is not self._saved:
            if not self._file.save(model):
                return
            self._saved = model
            release_freed_memory()  # the arrays of old models are each a little too small for the next
        if self._file:
            self._file.keep_spare()
        self._save_is_due = False

    def _trim(self, keep: int) -> None:
        state = self.service.view.base.state
        self.service.store.trim(first_kept(state.events, state.config, keep))
        self._trimmed_at = time.monotonic()

    def _scrub(self) -> None:
        """Remove the copies of erased users: in the store's journal, and in saves that a crash cut short."""
        self.service.store.database.scrub()
        self._scrub_is_due = self._file is not None and not self._file.clear_drafts()

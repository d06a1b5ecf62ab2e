"""Start the service, and run it until a signal ends it."""

import gc
import logging
import os
import socket
import threading
from collections.abc import Callable
from pathlib import Path

import uvicorn
from starlette.types import ASGIApp

from lately.errors import InputError, on_command_line
from lately.files import discard_unfinished
from lately.model.model import Model
from lately.model.options import CALL_NOTES
from lately.serve.api import application
from lately.serve.connection import KEEP_ALIVE_SECONDS, LimitedConnection
from lately.serve.guard import is_loopback
from lately.serve.impact.live import Measurer
from lately.serve.opening import Settings
from lately.serve.refresh import Refresher
from lately.serve.store import Store

_MOST_CALL_NOTES = 100

log = logging.getLogger("lately")


class Hooks:
    """For a caller with work of its own to do, since `run` ends the process and never returns."""

    def store_opened(self, store: Store) -> None:
        """Before an experiment is begun in it."""

    def listening(self, url: str) -> None:
        """Connections are taken from here on."""

    def stopped(self) -> None:
        """All is saved, and the store is closed."""


_NO_HOOKS = Hooks()


class _FirstTimes(logging.Filter):
    """A site sends the same mistyped pin with every request. The log says so once."""

    def __init__(self) -> None:
        self._said: set[str] = set()

    def filter(self, record: logging.LogRecord) -> bool:
        is_new = record.getMessage() not in self._said and len(self._said) < _MOST_CALL_NOTES
        if is_new:
            self._said.add(record.getMessage())
        return is_new


def run(
    source: Path | Callable[[], Model],
    store: str | Path,
    address: tuple[str, int],
    settings: Settings,
    hooks: Hooks = _NO_HOOKS,
) -> None:
    """Serve the model in a file, or the one that a function fits on the spot."""
    host, port = address
    token = os.environ.get("LATELY_TOKEN", "").strip() or None
    if not token and not is_loopback(host):
        raise InputError(
            f"On {host}, other machines could read and erase your users. Set LATELY_TOKEN to a long "
            "secret that clients send as `Authorization: Bearer TOKEN`, or leave --host out."
        )
    threading.stack_size(16 << 20)  # the compiler recurses deeply
    with _bound(host, port) as listener:
        refresher = Refresher(source if isinstance(source, Path) else source(), store, settings)
        hooks.store_opened(refresher.service.store)
        measurer = Measurer(refresher.service, settings.holdout)
        config = _config(application(refresher, measurer, token))
        listener.listen(config.backlog)
        url_host = f"[{host}]" if ":" in host else host
        method = refresher.service.view.model.method
        url = f"http://{url_host}:{listener.getsockname()[1]}"
        log.info(f"Serving {method} at {url}")
        hooks.listening(url)
        refresher.start()
        measurer.start()
        logging.getLogger(CALL_NOTES).addFilter(_FirstTimes())
        gc.freeze()  # or each full collection would stall requests to walk through the libraries and kernels

        class Server(uvicorn.Server):
            async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
                await super().shutdown(sockets)
                measurer.stop()
                refresher.stop()
                discard_unfinished()
                hooks.stopped()
                os._exit(0)

        on_command_line.set(False)  # from here on, messages are for HTTP callers
        Server(config).run([listener])


def _config(app: ASGIApp) -> uvicorn.Config:
    return uvicorn.Config(
        app,
        lifespan="off",
        http=LimitedConnection,
        ws="none",
        log_level="warning",
        access_log=False,  # paths hold ids, which an erasure could not take out of a log
        proxy_headers=False,
        timeout_keep_alive=KEEP_ALIVE_SECONDS,
        timeout_graceful_shutdown=15,
    )


def _bound(host: str, port: int) -> socket.socket:
    """Bound before the model is loaded, so that a port in use is reported at once."""
    listener = socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET, proto=socket.IPPROTO_TCP)
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, os.name == "posix")
    try:
        listener.bind((host, port))
    except OSError as error:
        listener.close()
        raise InputError(
            f"Cannot listen on {host}:{port}: {error.strerror}. Choose another --port or --host."
        ) from None
    return listener

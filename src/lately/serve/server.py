"""Start the service, and run it until a signal ends it."""

import gc
import logging
import os
import socket
import threading
import time
from collections.abc import Callable
from pathlib import Path

import uvicorn

from lately.errors import InputError
from lately.events.histories import DAY, SECOND
from lately.events.table import moment
from lately.files import discard_unfinished
from lately.model.model import Model
from lately.serve.api import application
from lately.serve.clock import CROWD
from lately.serve.guard import is_loopback
from lately.serve.refresh import Refresher

log = logging.getLogger("lately")


def run(
    load: Callable[[], Model],
    path: Path | None,
    store: str | Path,
    address: tuple[str, int],
    every: float,
    refit_every: float,
) -> None:
    token = os.environ.get("LATELY_TOKEN", "").strip() or None
    if not token and not is_loopback(address[0]):
        raise InputError(
            f"On {address[0]}, other machines could read and erase your users. Set LATELY_TOKEN to a long "
            "secret that clients send as `Authorization: Bearer TOKEN`, or leave --host out."
        )
    threading.stack_size(16 << 20)  # the compiler recurses deeply
    gc.freeze()  # or each full collection would stall requests to walk through the libraries
    with _bound(*address) as listener:
        refresher = Refresher(load, path, store, every, refit_every)
        app = application(refresher, token)
        config = uvicorn.Config(
            app,
            lifespan="off",
            ws="none",
            log_level="warning",
            access_log=False,  # paths hold ids, which an erasure could not take out of a log
            proxy_headers=False,
            timeout_graceful_shutdown=15,
        )
        model = refresher.service.view.model
        if model.events.timed and model.data.stats.now < time.time() * SECOND - 30 * DAY:
            log.warning(
                f"The model's events end on {moment(model.data.stats.now).date()}. Once {CROWD} users have "
                "events of today, trends follow those alone. Fit on a recent export if you can."
            )
        listener.listen(config.backlog)
        host = f"[{address[0]}]" if ":" in address[0] else address[0]
        log.info(f"Serving {model.method} at http://{host}:{listener.getsockname()[1]}")
        refresher.start()

        class Server(uvicorn.Server):
            async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
                await super().shutdown(sockets)
                discard_unfinished()
                os._exit(0)  # a running refit is not worth waiting for: everything is in the store

        Server(config).run([listener])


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

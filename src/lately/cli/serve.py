"""`lately serve`."""

import os
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

from typer import Option

from lately.cli.groups import with_groups
from lately.cli.options import Fitting, ModelArgument, Reading, open_model
from lately.errors import InputError


@with_groups
def serve(
    model: ModelArgument,
    *,
    host: Annotated[str, Option(help="Any but loopback needs LATELY_TOKEN.")] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535, metavar="N")] = 8000,
    store: Annotated[
        str | None,
        Option(metavar="URL", envvar="LATELY_STORE", help="postgresql://… or a file. Default: MODEL.db."),
    ] = None,
    refresh_every: Annotated[float, Option(min=0, metavar="SECONDS", help="Fold new events in.")] = 60,
    refit_every: Annotated[float, Option(min=0, metavar="SECONDS", help="Learn from them afresh.")] = 21_600,
    fitting: Fitting,
    reading: Reading,
) -> None:
    """Serve live recommendations over HTTP, with a web page to try them."""
    if not all(map(find_spec, ("fastapi", "uvicorn", "prometheus_client"))):
        raise InputError("The service needs its extra: pip install '.[serve]' in your clone of lately.")
    from lately.model.storage import is_model_file
    from lately.serve.server import run

    if store is None and ("://" in model or model == "-" or os.path.isdir(model)):  # noqa: PTH112
        raise InputError("These events are not one file to keep new ones beside. Give --store FILE.")
    store = store or f"{model}.db"
    run(
        lambda: open_model(model, fitting, reading),
        Path(model) if is_model_file(model) else None,
        store if "://" in store else Path(store).expanduser(),
        (host, port),
        refresh_every,
        refit_every,
    )

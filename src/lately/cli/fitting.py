"""The commands that make or change a model file."""

import logging
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from lately.cli.groups import with_groups
from lately.cli.options import Deny, EventsArgument, Fitting, Reading, ids_in
from lately.cli.output import check_output, emit
from lately.errors import InputError


@with_groups
def fit(
    events: EventsArgument,
    *,
    output: Annotated[Path, Option("-o", "--output", metavar="MODEL", help="The model file to write.")],
    deny: Deny = None,
    store_neighbors: Annotated[bool, Option("--store-neighbors", help="Select everyone's now.")] = False,
    fitting: Fitting,
    reading: Reading,
) -> None:
    """Fit a model to events, and save it."""
    check_output(output, *events, reading.items, *(deny or ()), extensions=())
    model = fitting.fit(events, reading, deny=ids_in(deny), store_neighbors=store_neighbors)
    model.save(output)
    logging.getLogger("lately").info(f"Saved {model.method} to {output}.")


@with_groups
def update(
    model: Annotated[Path, Argument(metavar="MODEL")],
    events: Annotated[list[str] | None, Argument(metavar="[EVENTS]...", help="The new events.")] = None,
    *,
    remove_user: Annotated[list[str] | None, Option(metavar="ID...", help="Erase these users.")] = None,
    remove_item: Annotated[list[str] | None, Option(metavar="ID...", help="Erase these items.")] = None,
    remove_users: Annotated[
        list[Path] | None, Option(metavar="FILE", help="Erase users, one id a line.")
    ] = None,
    remove_items: Annotated[
        list[Path] | None, Option(metavar="FILE", help="Erase items, one id a line.")
    ] = None,
    output: Annotated[Path | None, Option("-o", "--output", help="Save here instead of over MODEL.")] = None,
    reading: Reading,
) -> None:
    """Add new events to a model, or erase users and items from it."""
    from lately.methods import load

    if not (events or remove_user or remove_item or remove_users or remove_items or reading.items):
        raise InputError("There is nothing to do. Give new events, --remove-user ID or --remove-item ID.")
    check_output(output, *(events or ()), reading.items, extensions=())
    users = [*(remove_user or ()), *(ids_in(remove_users) or ())]
    items = [*(remove_item or ()), *(ids_in(remove_items) or ())]
    updated = load(model).update(events or None, remove_users=users, remove_items=items, **reading.options())
    updated.save(output or model)
    logging.getLogger("lately").info(f"Saved {output or model}: {updated.events.summary()}")


def methods(name: Annotated[str | None, Argument(help="Show this method's settings.")] = None) -> None:
    """List the methods, or one method's settings."""
    import polars as pl

    from lately.methods import METHODS, method_class

    if name is None:
        about = [(method_class(method).__doc__ or "").split("\n\n")[0] for method in METHODS]
        emit(
            pl.DataFrame(
                {"method": list(METHODS), "what it does": [" ".join(text.split()) for text in about]}
            )
        )
    else:
        rows = [(key, str(f.default), f.description) for key, f in method_class(name).model_fields.items()]
        emit(pl.DataFrame(rows, ["setting", "default", "meaning"], orient="row"))

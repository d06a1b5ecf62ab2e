"""The commands that make or change a model file."""

import logging
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, cast

from typer import Argument, Option

from lately.cli.options import Deny, EventsArgument, Fitting, Reading, ids_in, with_groups
from lately.cli.output import Input, check_output, emit
from lately.cli.serve import StoreOption, store_address
from lately.errors import InputError
from lately.files import default_store, turn_at

if TYPE_CHECKING:
    from lately.model.state import ModelState
    from lately.reading import ReadOptions

log = logging.getLogger("lately")


@with_groups
def fit(
    events: EventsArgument,
    *,
    output: Annotated[Path, Option("-o", "--output", metavar="MODEL", help="The model file to write.")],
    deny: Deny = None,
    store_neighbors: Annotated[bool, Option("--store-neighbors", help="Select everyone's now.")] = False,
    force: Annotated[
        bool, Option("--force", help="Replace a served model, whatever this one lacks.")
    ] = False,
    store: StoreOption = None,
    fitting: Fitting,
    reading: Reading,
) -> None:
    """Fit a model to events, and save it."""
    from lately.model.model import Model

    def learn(state: "ModelState") -> Model:
        model = Model.learned(state)
        return model.with_stored_neighbors() if store_neighbors else model

    _check_model_output(output, *events, reading.items, *(deny or ()))
    options = {"now": fitting.now, "scale": fitting.scale, "liked": fitting.liked, **reading.options()}
    state = fitting.chosen().unlearned(events, deny=ids_in(deny), **options)
    state = replace(state, journal=replace(state.journal, forced=force))
    if output.is_file() or default_store(output).exists():
        from lately.serve.commands import fit_over

        fit_over(output, state, learn, store_address(store))
    else:
        learn(state).save(output)
    log.info(f"Saved {state.method} to {output}.")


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
    store: StoreOption = None,
    reading: Reading,
) -> None:
    """Add new events to a model, change its catalog, or erase users and items from it.

    With none of these, it saves a model file of an earlier release in today's format.
    """
    from lately.methods import load
    from lately.model.storage import has_older_format
    from lately.model.update import updated
    from lately.serve.commands import update_over

    has_changes = events or remove_user or remove_item or remove_users or remove_items or reading.items
    if not (has_changes or has_older_format(model)):
        raise InputError(
            "There is nothing to do. Give new events, --items FILE, --remove-user ID or --remove-item ID."
        )
    _check_model_output(output, *(events or ()), reading.items)
    users = [*(remove_user or ()), *(ids_in(remove_users) or ())]
    items = [*(remove_item or ()), *(ids_in(remove_items) or ())]

    def change(state: "ModelState") -> "ModelState":
        return updated(state, events or None, users, items, cast("ReadOptions", reading.options()))

    if output is None or output.resolve() == model.resolve():
        saved = update_over(model, change, store_address(store))
    else:
        original = load(model)
        saved = original.with_state(change(original.state))
        with turn_at(output):
            saved.save(output)
    log.info(f"Saved {output or model}: {replace(saved.events, notes=()).summary()}")


def _check_model_output(path: Path | None, *inputs: Input) -> None:
    from lately.model.storage import is_model_file

    check_output(path, *inputs, extensions=())
    if path is not None and path.is_file() and path.stat().st_size and not is_model_file(path):
        raise InputError(f"{path} is not a model file, and writing would destroy it. Choose another name.")


def methods(name: Annotated[str | None, Argument(help="Show this method's settings.")] = None) -> None:
    """List the methods, or one method's settings."""
    import polars as pl

    from lately.methods import METHODS, method_class

    if name is None:
        summaries = [(method_class(method).__doc__ or "").split("\n\n")[0] for method in METHODS]
        in_one_line = [" ".join(summary.split()) for summary in summaries]
        emit(pl.DataFrame({"method": list(METHODS), "what it does": in_one_line}))
    else:
        rows = [(key, str(f.default), f.description) for key, f in method_class(name).model_fields.items()]
        emit(pl.DataFrame(rows, ["setting", "default", "meaning"], orient="row"))

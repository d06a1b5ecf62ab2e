"""A copy of a model and its store, made while they are served."""

import shutil
from pathlib import Path

import sqlalchemy as sql

from lately.errors import InputError
from lately.files import default_store, keep_as_private, replacing
from lately.serve.store.database import StoreDown
from lately.serve.store.log import SCHEMAS, Store

_BLOCK = 10_000


def write_copies(model: Path, store: Store, folder: Path) -> None:
    """Write the model's file, and the store as one SQLite file beside it, whichever database it is in."""
    model_copy = folder / model.name
    store_copy = default_store(model_copy)
    # The model goes first, so that the store's copy has every fact that the model's has.
    with replacing(model_copy, make_folder=True) as model_draft, replacing(store_copy) as store_draft:
        shutil.copyfile(model, model_draft)
        engine = sql.create_engine(
            sql.URL.create("sqlite", database=str(store_draft)), poolclass=sql.NullPool
        )
        try:
            with store.database.snapshot() as source, engine.begin() as target:
                _copy_tables(source, target)
        except StoreDown as error:
            raise InputError(f"Cannot copy the store: {error}. Nothing was written.") from None
    for copy in (model_copy, store_copy):
        keep_as_private(copy, model)


def fill_if_empty(store: Store, copy: Path) -> bool:
    """Restore a backup into a store that has no facts yet. Return whether the copy was of this store."""
    if not store.is_empty() or not copy.is_file():
        return False
    # Opening a store reads its file's header, and closing a file drops all of a process's locks on it.
    if copy.resolve() == Path(store.database.name):
        return False
    backup = Store(copy)
    try:
        if backup.salt != store.salt or backup.is_empty():
            return False
        with backup.database.snapshot() as source, store.transaction() as target:
            if store.is_empty(target):  # another replica may have been quicker
                _copy_tables(source, target)
        return True
    finally:
        backup.close()


def _copy_tables(source: sql.Connection, target: sql.Connection) -> None:
    for schema in SCHEMAS:
        schema.create_all(target)
        for table in schema.tables.values():
            target.execute(table.delete())
            names = table.columns.keys()
            result = source.execute(table.select(), execution_options={"yield_per": _BLOCK})
            for rows in result.partitions(_BLOCK):
                target.execute(table.insert(), [dict(zip(names, row, strict=True)) for row in rows])

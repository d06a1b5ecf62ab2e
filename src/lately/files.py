"""Writing a file so that it is either whole or absent."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from lately.errors import InputError

_unfinished: set[str] = set()


@contextmanager
def replacing(path: str | os.PathLike[str], *, make_folder: bool = False) -> Iterator[Path]:
    """Yield a temporary path to write. It takes the place of `path` once the block has succeeded."""
    target = Path(path).expanduser()
    try:
        if target.is_char_device() or target.is_fifo():  # /dev/stdout, a pipe: there is nothing to replace
            yield target
            return
        target = target.resolve()
        if make_folder:
            target.parent.mkdir(parents=True, exist_ok=True)
        with _scratch_folder(target.parent) as folder:
            draft = folder / target.name
            draft.touch()
            mode = (target if target.exists() else draft).stat().st_mode
            yield draft
            with draft.open("rb+") as written:
                os.fsync(written.fileno())
            draft.chmod(mode)
            draft.replace(target)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror or error}. Choose another place.") from error


@contextmanager
def _scratch_folder(parent: Path) -> Iterator[Path]:
    # A folder, because some writers put temporary files of their own beside their output.
    folder = tempfile.mkdtemp(prefix=".lately-", dir=parent)
    _unfinished.add(folder)
    try:
        yield Path(folder)
    finally:
        shutil.rmtree(folder, ignore_errors=True)
        _unfinished.discard(folder)


def discard_unfinished() -> None:
    """Remove every half-written file, for a process that is about to end abruptly."""
    for folder in list(_unfinished):
        shutil.rmtree(folder, ignore_errors=True)

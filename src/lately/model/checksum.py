"""Kernels trust their arrays, so a model file's are checked first: once, not each time that it is opened."""

import hashlib
import json
import os
import zlib
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import numpy as np
from numba.misc.appdirs import user_cache_dir

from lately.kernels.threads import run_blocks

SMALL = 1 << 24
"""A file up to this size is checked every time, which takes a few milliseconds."""


def checksum(about: Mapping[str, str], arrays: Mapping[str, np.ndarray]) -> str:
    names = sorted(arrays)

    def describe(at: int, _: int) -> tuple[object, ...]:
        array = arrays[names[at]]
        return names[at], array.dtype.str, array.shape, zlib.crc32(array.data)

    described = json.dumps([about, run_blocks(describe, len(names), 1)], sort_keys=True)
    return f"{zlib.crc32(described.encode()):08x}"


def known_sound(path: Path, status: os.stat_result) -> bool:
    """Whether nothing has written to the file since `note_sound`."""
    try:
        return _note(path).read_bytes() == _state(status)
    except OSError:
        return False


def note_sound(path: Path, status: os.stat_result) -> None:
    if status.st_size > SMALL:
        with suppress(OSError):  # that costs only the next opening's time
            _note(path).parent.mkdir(parents=True, exist_ok=True)
            _note(path).write_bytes(_state(status))


def _note(path: Path) -> Path:
    return Path(user_cache_dir("lately"), "checked", hashlib.sha256(bytes(path.resolve())).hexdigest())


def _state(status: os.stat_result) -> bytes:
    return f"{status.st_ino} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}".encode()

"""The model file: arrays in safetensors, and JSON trees in its metadata that say how they fit together.

`kept` is the model's state, as `format.py` lays it out. `cache` holds what can be derived from that again,
and is used only by the very code that wrote it.

Kernels trust their arrays, so a file's checksum is checked first: once, not each time that it is opened.
"""

import hashlib
import json
import math
import mmap
import os
import re
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from platformdirs import user_cache_path

from lately import __version__
from lately.errors import InputError
from lately.files import replacing
from lately.kernels.threads import run_blocks
from lately.model.algorithm import Algorithm
from lately.model.data import Data
from lately.model.format import FORMAT, decode, decode_cache, encode, encode_cache
from lately.model.migrations import migrated
from lately.model.state import ModelState

SMALL = 1 << 24
"""A file up to this size is checked every time, which takes a few milliseconds."""

_LENGTH_BYTES = 8  # safetensors starts with the length of its header
_MAGIC = b'{"__metadata__":'
_MAGIC_AT = slice(_LENGTH_BYTES, _LENGTH_BYTES + len(_MAGIC))
_NUMPY_KINDS = {"F": "f", "I": "i", "U": "u"}
_ARRAY = "\0array"
"""The one key of a node that stands for an array. No id or name of a user's can be this."""
_ARRAY_IN_FORMAT_1 = "array"
_DERIVING_PACKAGES = ("kernels", "events", "model", "methods")
_PROSE = re.compile(rb'"""(?s:.*?)"""|# .*|description="[^"]*"')


class Loaded(NamedTuple):
    state: ModelState
    data: Data | None
    """None where other code wrote the file."""
    relearn: str | None
    """Why the learned tables are of no use any more, if so."""


def is_model_file(path: str | os.PathLike[str]) -> bool:
    if not os.path.isfile(path) or not os.access(path, os.R_OK):  # noqa: PTH113 (a long URL is no error here)
        return False
    with Path(path).open("rb") as file:
        return file.read(_MAGIC_AT.stop)[_MAGIC_AT] == _MAGIC


def has_older_format(path: Path) -> bool:
    with _as_input_errors(path):
        about, _ = _open(path)
        return int(about["version"]) < FORMAT


def write_model(path: str | os.PathLike[str], state: ModelState, data: Data) -> None:
    from safetensors import SafetensorError
    from safetensors.numpy import save_file

    arrays = _Arrays()
    about = {
        "format": "lately",
        "version": str(FORMAT),
        "release": __version__,
        "source": _source_key(),
        "kept": json.dumps(encode(state), default=arrays.node_for),
        "cache": json.dumps(encode_cache(data), default=arrays.node_for),
    }
    about["checksum"] = checksum(about, arrays.by_name)
    path = Path(path).expanduser()
    with replacing(path) as draft:
        try:
            save_file(arrays.by_name, draft, about)
        except SafetensorError as error:
            raise OSError(str(error)) from error
    _note_sound(path, path.stat())


def read_model(path: str | os.PathLike[str], method_named: Callable[..., Algorithm]) -> Loaded:
    """The file is mapped, not read, so once it is checked this takes the same time whatever its size."""
    path = Path(path).expanduser()
    with _as_input_errors(path):
        about, arrays = _open(path)
        version = int(about["version"])
        marker = _ARRAY_IN_FORMAT_1 if version == 1 else _ARRAY

        def resolved(node: dict[str, Any]) -> Any:
            return arrays[node[marker]] if isinstance(node.get(marker), str) else node

        tree = migrated(json.loads(about["kept"], object_hook=resolved), version)
        state = decode(tree, method_named(tree["method"], **tree["settings"]))
        if about.get("source") != _source_key():
            return Loaded(state, None, tree.get("relearn"))
        return Loaded(state, decode_cache(json.loads(about["cache"], object_hook=resolved), state), None)


def checksum(about: Mapping[str, str], arrays: Mapping[str, np.ndarray]) -> str:
    names = sorted(arrays)

    def describe(at: int, _: int) -> tuple[object, ...]:
        array = arrays[names[at]]
        return names[at], array.dtype.str, array.shape, zlib.crc32(array.data)

    described = json.dumps([about, run_blocks(describe, len(names), 1)], sort_keys=True)
    return f"{zlib.crc32(described.encode()):08x}"


class _Arrays:
    """The arrays of the trees that are being written. One that several nodes hold is written once."""

    def __init__(self) -> None:
        self.by_name: dict[str, np.ndarray] = {}
        self._seen: dict[int, tuple[str, np.ndarray]] = {}  # holding an array keeps its `id` its own

    def node_for(self, array: np.ndarray) -> dict[str, str]:
        if not isinstance(array, np.ndarray):
            raise TypeError(f"A model file cannot hold {array!r}")
        name, _ = self._seen.setdefault(id(array), (str(len(self._seen)), array))
        if name not in self.by_name:
            self.by_name[name] = np.asarray(array, order="C")
        return {_ARRAY: name}


@cache
def _source_key() -> str:
    """A hash of the code that derives arrays, without its help texts, docstrings and comments."""
    package = Path(__file__).parents[1]
    files = sorted(file for name in _DERIVING_PACKAGES for file in (package / name).rglob("*.py"))
    code = _PROSE.sub(b"", b"".join(map(Path.read_bytes, files)))
    return hashlib.sha256(b" ".join(code.split())).hexdigest()


@contextmanager
def _as_input_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"Cannot open {path}: {error.strerror}. Check the path.") from error
    except (ValueError, LookupError, TypeError, AttributeError, OverflowError) as error:
        raise InputError(f"{path} is not a model file, or is damaged. Make one with `lately fit`.") from error


def _open(path: Path) -> tuple[dict[str, str], dict[str, np.ndarray]]:
    with path.open("rb") as file:
        # Copy-on-write, because numba would compile every kernel again for read-only arrays.
        content = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY)
        if os.name == "nt":  # Windows refuses to replace a file while it is mapped
            with content as mapped:
                content = mmap.mmap(-1, len(mapped))
                content.write(mapped)
        status = os.fstat(file.fileno())
    if content[_MAGIC_AT] != _MAGIC:
        raise ValueError("not safetensors")
    start = _LENGTH_BYTES + int.from_bytes(content[:_LENGTH_BYTES], "little")
    header = json.loads(content[_LENGTH_BYTES:start])
    about = header.pop("__metadata__")
    if about["format"] != "lately":
        raise ValueError("another program's")
    if int(about["version"]) > FORMAT:
        raise InputError(f"{path} was written by lately {about['release']}. Upgrade lately to open it.")
    arrays = {name: _mapped(content, start, entry) for name, entry in header.items()}
    # The earliest files have neither a checksum nor a source.
    if {"checksum", "source"} & about.keys() and not _is_known_sound(path, status):
        if about.pop("checksum") != checksum(about, arrays):
            raise ValueError("wrong checksum")
        _note_sound(path, status)
    return about, arrays


def _mapped(content: mmap.mmap, start: int, entry: dict[str, Any]) -> np.ndarray:
    kind = entry["dtype"]  # "BOOL", or a letter and a number of bits, as in "F32"
    dtype = "?" if kind == "BOOL" else f"<{_NUMPY_KINDS[kind[0]]}{int(kind[1:]) // 8}"
    flat = np.frombuffer(content, dtype, math.prod(entry["shape"]), start + entry["data_offsets"][0])
    return flat.reshape(entry["shape"])


def _is_known_sound(path: Path, status: os.stat_result) -> bool:
    """Whether nothing has written to the file since `_note_sound`."""
    try:
        return _note_on(path).read_bytes() == _identity(status)
    except OSError:
        return False


def _note_sound(path: Path, status: os.stat_result) -> None:
    if status.st_size > SMALL:
        with suppress(OSError):  # that costs only the next opening's time
            _note_on(path).parent.mkdir(parents=True, exist_ok=True)
            _note_on(path).write_bytes(_identity(status))


def _note_on(path: Path) -> Path:
    return user_cache_path("lately") / "checked" / hashlib.sha256(bytes(path.resolve())).hexdigest()


def _identity(status: os.stat_result) -> bytes:
    return f"{status.st_ino} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}".encode()

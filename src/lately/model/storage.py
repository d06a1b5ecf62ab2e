"""The model file: arrays in safetensors, and a JSON tree in its metadata that says how they fit together.

`kept` holds what the user gave and what was learned; its shape is the format. `cache` holds what can be
derived from that again, and is used only by the release that wrote it.
"""

import json
import math
import mmap
import os
from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import Any

import numpy as np

from lately import __version__
from lately.errors import InputError
from lately.events.catalog import Catalog
from lately.events.histories import Histories
from lately.events.ids import Ids, Texts
from lately.events.table import Events
from lately.files import replacing
from lately.model.data import Data, Givens, Stats

FORMAT = 1
_CLASSES = {cls.__name__: cls for cls in (Catalog, Data, Events, Givens, Histories, Ids, Stats, Texts)}
_KINDS = {"F": "f", "I": "i", "U": "u"}


def is_model_file(path: str | os.PathLike[str]) -> bool:
    if not os.path.isfile(path) or not os.access(path, os.R_OK):  # noqa: PTH113 (a long URL is no error here)
        return False
    with Path(path).open("rb") as file:
        return file.read(24)[8:] == b'{"__metadata__":'


def write_model(path: str | os.PathLike[str], kept: Mapping[str, Any], cache: Data) -> None:
    from safetensors import SafetensorError
    from safetensors.numpy import save_file

    arrays: dict[str, np.ndarray] = {}
    names: dict[int, str] = {}

    def pack(value: Any, name: str) -> Any:
        if isinstance(value, np.ndarray):
            if names.setdefault(id(value), name) == name:
                arrays[name] = np.asarray(value, order="C")
            return {"array": names[id(value)]}
        if is_dataclass(value):
            # Notes describe the files that were read, and may quote ids that are erased later.
            parts = {f.name: getattr(value, f.name) for f in fields(value) if f.name != "notes"}
            return {type(value).__name__: pack(parts, name)["dict"]}
        if isinstance(value, Mapping):
            return {"dict": {key: pack(part, f"{name}/{key}") for key, part in list(value.items())}}
        if isinstance(value, tuple | list):
            return [pack(part, f"{name}/{at}") for at, part in enumerate(value)]
        return value

    trees = {"kept": json.dumps(pack(kept, "kept")), "cache": json.dumps(pack(cache, "cache"))}
    with replacing(path) as draft:
        try:
            save_file(
                arrays, draft, {"format": "lately", "version": str(FORMAT), "release": __version__, **trees}
            )
        except SafetensorError as error:
            raise OSError(str(error)) from error


def read_model(path: str | os.PathLike[str]) -> tuple[dict[str, Any], Data | None]:
    """The file is mapped, not read, so this takes the same time whatever its size."""
    path = Path(path).expanduser()
    try:
        with path.open("rb") as file:
            # Copy-on-write, because numba would compile every kernel again for read-only arrays.
            content = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY)
        if not is_model_file(path):
            raise ValueError
        start = 8 + int.from_bytes(content[:8], "little")
        header = json.loads(content[8:start])
        about = header["__metadata__"]
        if about["format"] != "lately":
            raise ValueError
        if int(about["version"]) > FORMAT:
            raise InputError(f"{path} was written by lately {about['release']}. Upgrade lately to open it.")
        built: dict[str, Any] = {}  # so that what was one object stays one

        def unpack(node: Any) -> Any:
            if isinstance(node, list):
                return tuple(map(unpack, node))
            if not isinstance(node, dict):
                return node
            if (key := json.dumps(node)) not in built:
                [(kind, body)] = node.items()
                if kind == "array":
                    built[key] = _mapped(content, start, header[body])
                else:
                    parts = {name: unpack(part) for name, part in body.items()}
                    built[key] = parts if kind == "dict" else _CLASSES[kind](**parts)
            return built[key]

        cache = unpack(json.loads(about["cache"])) if about["release"] == __version__ else None
        return unpack(json.loads(about["kept"])), cache
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"Cannot open {path}: {error.strerror}. Check the path.") from error
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path} is not a model file, or is damaged. Make one with `lately fit`.") from error


def _mapped(content: mmap.mmap, start: int, entry: dict[str, Any]) -> np.ndarray:
    kind = entry["dtype"]
    dtype = "?" if kind == "BOOL" else f"<{_KINDS[kind[0]]}{int(kind[1:]) // 8}"
    flat = np.frombuffer(content, dtype, math.prod(entry["shape"]), start + entry["data_offsets"][0])
    return flat.reshape(entry["shape"])

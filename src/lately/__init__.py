"""Recommendations that follow what people like lately."""

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from lately._api import *  # noqa: F403

__version__ = "0.1.0"


def __getattr__(name: str) -> Any:
    # Imports wait until they are needed, so that `lately --help` is instant.
    if name == "spark":
        return import_module("lately.spark")
    is_public = name == "__all__" or not (name.startswith("_") or find_spec(f"lately.{name}"))
    if is_public and hasattr(api := import_module("lately._api"), name):
        return getattr(api, name)
    raise AttributeError(f"module 'lately' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__getattr__("__all__"), "__version__"]

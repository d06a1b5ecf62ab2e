"""`@kernel`: numba's `njit`, with a disk cache that cannot get in the user's way.

This is the only module that uses names which numba does not promise to keep. Under a numba that lacks
them, kernels give the same results, and are compiled again in every process.
"""

import hashlib
import re
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from importlib.util import resolve_name
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar, cast

import numba

try:
    from numba.core.caching import FunctionCache
except ImportError:
    FunctionCache = object
try:
    from numba.core.cpu import CPUTargetOptions
except ImportError:
    CPUTargetOptions = object

F = TypeVar("F", bound=Callable[..., Any])

before_compiling: list[Callable[[], None]] = []
"""Called whenever a kernel is not in the cache, so that an interface can explain the wait."""

_CACHE_METHODS = ("load_overload", "save_overload", "flush", "_index_key")
_CAN_CACHE = all(hasattr(FunctionCache, name) for name in _CACHE_METHODS)
_FROM_IMPORT = re.compile(r"^from ([\w.]+) import", re.MULTILINE)
_NEVER_COMPILED = "lately.kernels.threads"  # it calls kernels, and no kernel can call it


def kernel(function: F) -> F:
    """Compile on first use, release the GIL, and keep the machine code for later runs."""
    return _compiled(function)


def lean_kernel(function: F) -> F:
    """A kernel that allocates nothing. It counts no references, which would cost an atomic step a slice."""
    return _compiled(function, _nrt=False)


def inlined(function: F) -> F:
    """A piece of a kernel. Python cannot call it, which spares compiling a wrapper."""
    # Without reference counting (`_nrt`) it cannot allocate, and passing it arrays costs nothing.
    options = _options(no_cpython_wrapper=True, no_cfunc_wrapper=True, _nrt=False)
    return cast(F, numba.njit(function, forceinline=True, **options))


def _compiled(function: F, **shortcuts: bool) -> F:
    compiled = numba.njit(function, nogil=True, **_options(no_cfunc_wrapper=True, **shortcuts))
    if _CAN_CACHE:
        with suppress(Exception):  # as where no folder is writable: compile in every process
            compiled._cache = _ForgivingCache(function)
    return cast(F, compiled)


def _options(**shortcuts: bool) -> dict[str, Any]:
    """Options for `njit`, with those of the shortcuts that this numba knows."""
    known = {name: value for name, value in shortcuts.items() if hasattr(CPUTargetOptions, name)}
    return {"error_model": "numpy", **known}


class _ForgivingCache(FunctionCache):  # type: ignore[misc]
    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self.module_name = function.__module__

    def load_overload(self, *args: Any) -> Any:
        try:
            found = super().load_overload(*args)
        except Exception:  # a damaged file can fail in any way that unpickling can
            found = None
            with suppress(OSError):
                self.flush()
        if found is None:
            for announce in before_compiling:
                announce()
        return found

    def save_overload(self, *args: Any) -> None:
        with suppress(Exception):  # a full disk or a damaged index costs only the next start's time
            super().save_overload(*args)

    def _index_key(self, *args: Any) -> Any:
        # numba watches only the kernel's own file, not the files whose code and constants it compiles in.
        return *super()._index_key(*args), _fingerprint(self.module_name)


@cache
def _fingerprint(module_name: str) -> str:
    """A hash of a module and all that it imports, however indirectly, from lately or its own package."""
    packages = {"lately", module_name.partition(".")[0]}
    sources: dict[str, str] = {}
    waiting = [module_name]
    while waiting:
        name = waiting.pop()
        if name in sources or name == _NEVER_COMPILED or name.partition(".")[0] not in packages:
            continue
        module = sys.modules[name]
        sources[name] = Path(str(module.__file__)).read_text(encoding="utf-8")
        waiting += _imports(module, sources[name])
    return hashlib.sha256(repr(sorted(sources.items())).encode()).hexdigest()


def _imports(module: ModuleType, source: str) -> list[str]:
    """The modules that it takes names from, and those that it holds whole."""
    named = [resolve_name(name, module.__package__) for name in _FROM_IMPORT.findall(source)]
    if hasattr(module, "__path__"):  # a package holds whichever of its modules happen to be loaded
        return named
    return named + [value.__name__ for value in vars(module).values() if isinstance(value, ModuleType)]

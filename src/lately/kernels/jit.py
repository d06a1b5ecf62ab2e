"""`@kernel`: numba's `njit`, with a disk cache that cannot get in the user's way."""

import hashlib
import re
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core.caching import FunctionCache

F = TypeVar("F", bound=Callable[..., Any])

before_compiling: list[Callable[[], None]] = []
"""Called whenever a kernel is not in the cache, so that an interface can explain the wait."""


def kernel(function: F) -> F:
    """Compile on first use, release the GIL, and keep the machine code for later runs."""
    compiled = numba.njit(function, nogil=True, error_model="numpy", no_cfunc_wrapper=True)
    with suppress(RuntimeError, OSError):  # no folder is writable: compile in every process
        compiled._cache = _ForgivingCache(function)
    return cast(F, compiled)


def inlined(function: F) -> F:
    """A piece of a kernel. Python cannot call it, which spares compiling a wrapper."""
    options = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "error_model": "numpy"}
    # Without reference counting it cannot allocate, and passing it arrays costs nothing.
    return cast(F, numba.njit(function, forceinline=True, _nrt=False, **options))


class _ForgivingCache(FunctionCache):  # type: ignore[misc]
    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            found = super().load_overload(signature, context)
        except Exception:  # a damaged file can fail in any way that unpickling can
            found = None
            with suppress(OSError):
                self.flush()
        if found is None:
            for announce in before_compiling:
                announce()
        return found

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(Exception):  # a full disk or a damaged index costs only the next start's time
            super().save_overload(signature, compiled)

    def _index_key(self, signature: Any, codegen: Any) -> Any:
        # numba watches only the kernel's own file, not the files whose code it inlines.
        return *super()._index_key(signature, codegen), _fingerprint(self._py_func.__module__)


@cache
def _fingerprint(module: str) -> str:
    source = Path(__file__).with_name(module.rpartition(".")[2] + ".py").read_text(encoding="utf-8")
    imports = re.findall(r"^from (lately\.kernels\.\w+) import", source, re.MULTILINE)
    return hashlib.sha256("".join([source, *map(_fingerprint, imports)]).encode()).hexdigest()

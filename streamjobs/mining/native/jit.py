"""How kernels are compiled, and where the machine code is kept."""

import hashlib
import logging
import os
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core import event
from numpy.typing import NDArray
from platformdirs import user_cache_dir

Bytes = NDArray[np.uint8]
Int32s = NDArray[np.int32]
Int64s = NDArray[np.int64]
Floats = NDArray[np.float64]
Records = NDArray[Any]
Record = Any  # one of those, which kernels index by field name
Vector = Any  # `intrinsics.LANES` words in a register
Function = TypeVar("Function", bound=Callable[..., Any])

_OPTIONS = {"error_model": "numpy", "no_cfunc_wrapper": True}
_KERNEL_PACKAGES = "mining", "alerts"  # those whose subroutines kernels in other files call


def kernel(function: Function) -> Function:
    """Compile a function that Python calls. It keeps the GIL, which is slow to get back."""
    return _cached(function)


def leaf_kernel(function: Function) -> Function:
    """Compile a kernel that allocates nothing, and so need not count array references."""
    return _cached(function, _nrt=False)


def long_kernel(function: Function) -> Function:
    """Compile a function that Python calls, and that lets other threads run meanwhile."""
    return _cached(function, nogil=True)


def direct(compiled: Function) -> Function:
    """Skip the check of a kernel's argument types, which can take longer than the kernel.

    Every call must pass the types of the first, with contiguous arrays. So arrays from outside
    are checked where they come in, and with `NUMBA_BOUNDSCHECK=1` each call is checked too.
    """
    if numba.config.DISABLE_JIT:
        return compiled
    entry: Any = None

    def call(*args: Any) -> Any:
        nonlocal entry
        if entry is None:
            entry = compiled.compile(tuple(map(numba.typeof, args)))  # type: ignore[attr-defined]
        return entry(*args)

    first: list[Any] = []

    def checked_call(*args: Any) -> Any:
        given = list(map(numba.typeof, args))
        first[:] = first or given
        if given != first:
            raise TypeError(f"{compiled.__name__} was compiled for {first}, not {given}")
        return call(*args)

    return cast(Function, checked_call if numba.config.BOUNDSCHECK else call)


def subroutine(function: Function) -> Function:
    """Compile a function that only kernels call."""
    return _for_kernels(function)


def hot_loop(function: Function) -> Function:
    """Compile a subroutine that allocates nothing, and returns no array to one that may."""
    return _for_kernels(function, _nrt=False)


def inline(function: Function) -> Function:
    """Compile a hot loop's small helper into its callers."""
    return _for_kernels(function, _nrt=False, forceinline=True)


def spliced(function: Function) -> Function:
    """Compile a function only as a part of its one caller, and by the rules of that one.

    Every function is otherwise optimised by itself too, again with all that it calls.
    """
    return cast(Function, numba.njit(function, inline="always", _nrt=False, **_OPTIONS))


@cache
def cache_folder() -> str:
    """A folder for this version of the sources, with or without bounds checks.

    Numba notices a change only in a kernel's own file, not in the subroutines that it calls.
    """
    package = Path(__file__).parents[2]
    paths = [path for name in _KERNEL_PACKAGES for path in sorted((package / name).rglob("*.py"))]
    sources = b"".join(path.read_bytes() for path in paths)
    sources += b"checked" if numba.config.BOUNDSCHECK else b""
    root = os.environ.get("NUMBA_CACHE_DIR") or user_cache_dir("streamjobs")
    return str(Path(root, hashlib.sha256(sources).hexdigest()[:16]))


def _for_kernels(function: Function, **options: bool) -> Function:
    compiled = numba.njit(function, no_cpython_wrapper=True, **options, **_OPTIONS)
    if not numba.config.DISABLE_JIT:  # or each constant argument would compile it again
        template = compiled.get_call_template
        compiled.get_call_template = lambda args, named: template(
            tuple(map(numba.types.unliteral, args)), named
        )
    return cast(Function, compiled)


def _cached(function: Function, **options: bool) -> Function:
    if numba.config.DISABLE_JIT:  # hashes overflow on purpose, as machine words do
        return np.errstate(over="ignore")(function)
    others_folder, numba.config.CACHE_DIR = numba.config.CACHE_DIR, cache_folder()
    try:
        return cast(Function, numba.njit(function, cache=True, **options, **_OPTIONS))
    except RuntimeError:  # no folder is writable, so every process compiles for itself
        return cast(Function, numba.njit(function, **options, **_OPTIONS))
    finally:
        numba.config.CACHE_DIR = others_folder


class _CompileNotice(event.Listener):  # type: ignore[misc]
    """Explains the pause of a first run."""

    given = False

    def on_start(self, compiling: Any) -> None:
        if not self.given and compiling.data["dispatcher"].__module__.startswith("streamjobs."):
            self.given = True
            logging.getLogger("streamjobs").warning(
                "Compiling the mining kernels, which takes under a minute; later runs reuse them."
            )

    def on_end(self, compiling: Any) -> None:
        pass


event.register("numba:compile", _CompileNotice())

"""How numba compiles the kernels, which Python calls, and the steps, which only kernels call."""

import zlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

from numba import njit

from ibe_opt.solvers.fast.caching import cached_njit

# Lets sums be reordered, so that they vectorise. Infinities keep their meaning.
REORDERED = frozenset({"reassoc", "contract", "nsz"})
_ALWAYS = {"error_model": "numpy", "no_cfunc_wrapper": True}


def kernels(fastmath: frozenset[str] = frozenset(), *, allocate: bool = True) -> Any:
    """Compile on first use, and keep the result on disk. Without `allocate`, arrays need no reference counts."""

    def decorate(function: Callable[..., Any]) -> Any:
        # numba notices a change only in the kernel's own file, so the cached name also depends on its neighbours.
        function.__qualname__ += f"_{_checksum(Path(function.__code__.co_filename).parent):08x}"
        return cached_njit(function, nogil=True, fastmath=set(fastmath), _nrt=allocate, **_ALWAYS)

    return decorate


def steps(fastmath: frozenset[str] = frozenset()) -> Any:
    """A step allocates nothing and is inlined.

    A call would reach one compiled copy of it in the run that compiles and another in later runs, with sums in
    different orders, so results would depend on the cache.
    """
    return njit(fastmath=set(fastmath), forceinline=True, no_cpython_wrapper=True, _nrt=False, **_ALWAYS)


@cache
def _checksum(folder: Path) -> int:
    # Kernels in other folders use the engine's vector type too.
    paths = [*sorted(folder.glob("*.py")), Path(__file__).parent / "engine" / "vectors.py"]
    return zlib.crc32(b"".join(path.read_bytes() for path in paths))

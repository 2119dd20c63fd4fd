"""How the kernels, which Python calls, and the steps, which only kernels call, come to run.

Loading numba takes longer than a small model's whole job, and compiling far longer. So a kernel that is `sized_by` an
array first runs as Python on small inputs. Once that stops paying, it is compiled for them too, but without
`fastmath`. The two agree to the last bit, so no result depends on time or on the cache.
"""

import math
import threading
import time
import zlib
from collections.abc import Callable
from functools import cache, cached_property
from operator import attrgetter
from pathlib import Path
from types import FunctionType
from typing import Any, Literal

from ibe_opt.solvers.fast.interpreting import interpret, interpretable

# Lets sums be reordered, so that they vectorise. Infinities keep their meaning.
REORDERED = frozenset({"reassoc", "contract", "nsz"})
# The most entries of a small input.
SMALL = 8192
# Roughly the seconds that it takes to import numba, and to compile one kernel. Python is given as long.
LOADING, COMPILING = 0.3, 0.3
_ALWAYS = {"error_model": "numpy", "no_cfunc_wrapper": True}

Form = Literal["python", "exact", "fastmath"]
_making = threading.RLock()


class Kernel:
    """A function in numba's subset of Python, which takes each of its forms on first use."""

    # The seconds that all kernels have run as Python; infinite once numba is loaded.
    all_spent = 0.0

    def __init__(self, function: Any, fastmath: frozenset[str], *, is_step: bool, **options: bool) -> None:
        self.function, self._fastmath, self._is_step, self._options = function, fastmath, is_step, options
        self.size: Callable[[tuple[Any, ...]], int] | None = None
        self._forms: dict[Form, Any] = {}
        self._spent = 0.0

    def __call__(self, *arguments: Any) -> Any:
        if self.size is None or self.size(arguments) > SMALL:
            return self.form("fastmath")(*arguments)
        if Kernel.all_spent >= LOADING and (self._spent >= COMPILING or self._is_on_disk):
            return self.form("exact")(*arguments)
        start = time.thread_time()
        result = interpret(self.form("python"), arguments)
        seconds = time.thread_time() - start
        self._spent, Kernel.all_spent = self._spent + seconds, Kernel.all_spent + seconds
        return result

    def form(self, form: Form) -> Any:
        if form not in self._forms:
            with _making:
                if form not in self._forms:
                    is_same = form == "exact" and not self._uses_fastmath
                    self._forms[form] = self.form("fastmath") if is_same else self._made(form)
        return self._forms[form]

    @cached_property
    def _is_on_disk(self) -> bool:
        compiled = self.form("exact")
        folder = compiled.stats.cache_path
        return bool(folder) and any(Path(folder).glob(f"*.{compiled.py_func.__qualname__}-*.nbi"))

    @cached_property
    def _callees(self) -> dict[str, "Kernel"]:
        names = self.function.__globals__
        return {name: names[name] for name in self.function.__code__.co_names if isinstance(names.get(name), Kernel)}

    @cached_property
    def _uses_fastmath(self) -> bool:
        return bool(self._fastmath) or any(callee._uses_fastmath for callee in self._callees.values())

    def _made(self, form: Form) -> Any:
        """A copy of the function that calls the same form of the others, which it must name without their module."""
        names = self.function.__globals__ | {name: callee.form(form) for name, callee in self._callees.items()}
        copy = FunctionType(self.function.__code__, names, argdefs=self.function.__defaults__)
        if form == "python":
            return interpretable(copy)
        from ibe_opt.solvers.fast import caching, lowering  # noqa: F401

        Kernel.all_spent = math.inf
        options = {"fastmath": set(self._fastmath if form == "fastmath" else ()), **self._options, **_ALWAYS}
        # numba notices a change only in the kernel's own file, so the cached name also depends on its neighbours.
        copy.__qualname__ += f"_{form}_{_checksum(Path(copy.__code__.co_filename).parent):08x}"
        return (caching.njit if self._is_step else caching.cached_njit)(copy, **options)


def kernels(fastmath: frozenset[str] = frozenset(), *, allocate: bool = True) -> Callable[[Any], Any]:
    """Compile on first use, and keep the result on disk. Without `allocate`, arrays need no reference counts."""
    return lambda function: Kernel(function, fastmath, is_step=False, nogil=True, _nrt=allocate)


def steps(fastmath: frozenset[str] = frozenset()) -> Callable[[Any], Any]:
    """A step allocates nothing and is inlined.

    A call would reach one compiled copy of it in the run that compiles and another in later runs, with sums in
    different orders, so results would depend on the cache.
    """
    options = {"forceinline": True, "no_cpython_wrapper": True, "_nrt": False}
    return lambda function: Kernel(function, fastmath, is_step=True, **options)


def sized_by(array: str) -> Callable[[Any], Any]:
    """Let a kernel run as Python while `array`, an argument or one's field, is small.

    Name one that spans the model, and not a thread's share of it, or rounding would depend on the number of threads.
    """

    def decorate(kernel: Kernel) -> Kernel:
        argument, _, field = array.partition(".")
        place, size = kernel.function.__code__.co_varnames.index(argument), attrgetter(f"{field}.size".lstrip("."))
        kernel.size = lambda arguments: size(arguments[place])
        return kernel

    return decorate


@cache
def _checksum(folder: Path) -> int:
    paths = [*sorted(folder.glob("*.py")), Path(__file__).with_name("lowering.py")]
    return zlib.crc32(b"".join(path.read_bytes() for path in paths))

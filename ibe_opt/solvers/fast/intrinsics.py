"""What kernels use beyond Python. `lowering` gives these their meaning in compiled code.

A vector is `WIDTH` floats that are computed together, so that scalar-looking code solves that many programs.
A comparison gives 1.0 or 0.0 in each lane, and `where` takes the place of `if`. `vectors(array)` views an array
(n, WIDTH) as n vectors; adding a number to the view skips that many. `as_exponent` gives the floats whose exponents
are the lowest bits of a vector.
"""

from typing import Any

import numpy as np

from ibe_opt.arrays import Floats

WIDTH = 8


def aligned(count: int) -> Floats:
    """Zeros for `count` vectors, none of which straddles two cache lines."""
    room = np.zeros(WIDTH * (count + 1))
    return room[-room.ctypes.data // 8 % WIDTH :]


def prefetch(array: Any, index: Any) -> None:
    """Ask the processor to start loading `array[index]`. An index past the end is harmless."""


def _compiled_only(name: str) -> Any:
    def function(*operands: Any) -> Any:
        raise TypeError(f"{name} exists only in compiled code.")

    function.__name__ = function.__qualname__ = name
    return function


where, least, most, log, exp, power, root, as_exponent, spread, in_any_lane, vectors, read_lane, write_lane = map(
    _compiled_only,
    "where least most log exp power root as_exponent spread in_any_lane vectors read_lane write_lane".split(),  # noqa: SIM905
)

"""Runs a kernel's own Python body, with the arithmetic that it has when compiled without `fastmath`.

Floats are NumPy's, so that dividing by 0 gives infinity. Elementary functions are the C library's, as numba's are;
NumPy's own differ in the last bit. So does `x ** 2`, for which these kernels write `np.square(x)`.
"""

import math
from collections.abc import Callable
from types import FunctionType, SimpleNamespace
from typing import Any

import numpy as np


def _never_raising(name: str) -> Callable[[float], Any]:
    usual, at_the_edges = getattr(math, name), getattr(np, name)

    def function(number: float) -> Any:
        try:
            return np.float64(usual(number))
        except (ValueError, OverflowError):
            return at_the_edges(number)

    return function


_MATH = SimpleNamespace(**vars(math) | {name: _never_raising(name) for name in ("exp", "log", "log1p", "sqrt")})


def interpretable(function: FunctionType) -> FunctionType:
    """Change the numbers and the `math` of `function`, which has globals of its own."""
    code, names = function.__code__, function.__globals__
    function.__code__ = code.replace(co_consts=tuple(map(_as_numpy, code.co_consts)))
    names.update({name: _MATH if value is math else _as_numpy(value) for name, value in names.items()})
    return function


def interpret(function: FunctionType, arguments: tuple[Any, ...]) -> Any:
    with np.errstate(all="ignore"):
        return _as_python(function(*map(_as_numpy, arguments)))


def _as_numpy(value: Any) -> Any:
    return np.float64(value) if type(value) is float else value


def _as_python(value: Any) -> Any:
    if type(value) is tuple:
        return tuple(map(_as_python, value))
    return value.item() if isinstance(value, np.generic) else value

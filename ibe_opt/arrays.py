"""Names for the array types that appear in signatures, and two ways of making indices that NumPy lacks."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.integer[Any]]
Bools = NDArray[np.bool_]


def ranges(starts: Ints, stops: Ints) -> tuple[Ints, Ints]:
    """The ranges laid end to end: which one each number is from, and the numbers."""
    sizes = stops - starts
    owner = np.repeat(np.arange(len(sizes)), sizes)
    return owner, np.arange(len(owner)) + (starts - np.cumsum(sizes) + sizes)[owner]


def classes(keys: Any) -> list[Ints]:
    """The positions at which each of the arrays `keys` has one value, class by class, each in ascending order."""
    keys = np.array(keys)
    if (keys == keys[:, :1]).all():
        return [np.arange(keys.shape[1])] if keys.size else []
    order = np.lexsort(keys)
    return np.split(order, 1 + np.flatnonzero(np.diff(keys[:, order]).any(axis=0)))

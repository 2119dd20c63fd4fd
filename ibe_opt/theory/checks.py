"""Argument checks that the theory's functions share."""

from typing import Any

import numpy as np

from ibe_opt import entries
from ibe_opt.arrays import Floats
from ibe_opt.errors import InputError, check_confidence
from ibe_opt.mdp import MDP, check_mdp
from ibe_opt.models.parameters import checked_bound


def failure_probability(confidence: Any) -> float:
    check_confidence(confidence)
    return 1 - float(confidence)


def from_zero(name: str, value: Any) -> Floats:
    """Numbers from 0, infinity included."""
    return np.asarray(checked_bound(name, value))


def positive(name: str, value: Any) -> Floats:
    numbers = entries.as_floats(name, value)
    if not (np.isfinite(numbers) & (numbers > 0)).all():
        raise InputError(f"`{name}` holds {np.min(numbers)}. Give finite numbers above 0.")
    return numbers


def check_comparable(name: str, other: MDP, first: MDP) -> None:
    check_mdp(name, other)
    if other.kernel.shape != first.kernel.shape:
        raise InputError(f"`{name}` is {other!r}, which does not match {first!r}. Give the same states and actions.")
    for own, others in ((first.states, other.states), (first.actions, other.actions)):
        if list(own) != list(others) and set(own) == set(others):
            raise InputError(f"`{name}` has its {own.kind}s in another order. Build both with the same `{own.kind}s`.")
    if (missing := first.active & ~other.available.ravel()).any():
        raise InputError(f"{first.describe(np.argmax(missing))}: `{name}` lacks this action. Add its row.")


def product(first: Any, second: Any) -> Any:
    """first·second for bounds, where 0 wins over infinity."""
    with np.errstate(invalid="ignore"):
        return np.where((first == 0) | (second == 0), 0.0, first * second)[()]

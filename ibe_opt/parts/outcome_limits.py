"""Limits on the expected totals of outcomes, and how a policy fares against them."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np

from ibe_opt.arrays import Floats
from ibe_opt.errors import InputError, check_choice
from ibe_opt.parts.outcomes import Total, check_outcome, is_number

# Each bound, with the sign that turns it into an upper one.
SIDES = {"at_most": 1.0, "at_least": -1.0}
# A total that misses a bound by this share of it differs by numerical error.
_NOISE = 1e-6
# The same for a bound of 0, as a share of the outcome's size.
_NEAR_ZERO = 2e-9


@dataclass(frozen=True)
class Limit:
    """A limit on one outcome, and how a policy fares against it.

    Attributes
    ----------
    at_most, at_least
        The bounds as stated, or None.
    value, kept
        The outcome's total in the model, and whether it lies within the bounds.
    price
        What the objective gains, or with costs saves, for each unit by which the limit is loosened. It is 0 where the
        limit does not bind, and None for a policy that was given.
    chance
        The share of the draws in which the limit is kept; None without draws.
    required_chance, tightened_to
        The `chance` that was asked for, and the tighter bound in the estimate that gives it, if one was needed.
    """

    at_most: float | None = None
    at_least: float | None = None
    value: float | None = None
    kept: bool | None = None
    price: float | None = None
    chance: float | None = None
    required_chance: float | None = None
    tightened_to: float | None = None
    # The side to which `price` and `tightened_to` belong.
    side: str | None = field(default=None, repr=False)
    # The outcome's usual size in one step, which says what is near a bound of 0.
    size: float = field(default=0.0, repr=False)

    @property
    def bounds(self) -> dict[str, float]:
        """Those of `at_most` and `at_least` that are stated."""
        return {side: bound for side in SIDES if (bound := getattr(self, side)) is not None}

    def holds(self, totals: Any, error: float = 0.0) -> Any:
        """Whether each of some totals, which may be off by `error`, keeps the limit."""
        noise = {side: _NOISE * abs(bound) or _NEAR_ZERO * self.size for side, bound in self.bounds.items()}
        misses = (SIDES[side] * (totals - bound) - noise[side] for side, bound in self.bounds.items())
        return np.all([miss <= error for miss in misses], axis=0)

    def judged(self, total: Total) -> Limit:
        """This limit with the `value`, `kept` and `chance` of a policy whose outcome is `total`."""
        chance = None if total.draws is None else float(self.holds(total.draws, total.error_bound).mean())
        return replace(self, value=total.value, kept=bool(self.holds(total.value, total.error_bound)), chance=chance)

    def to_dict(self) -> dict[str, Any]:
        """Plain data, as in the JSON."""
        return {key: value for key, value in asdict(self).items() if key not in ("side", "size")}


def as_limits(limits: Any, outcomes: Collection[str]) -> dict[str, Limit]:
    """The argument `limits`, checked: a map from an outcome's name to `at_most`, `at_least` and `chance`."""
    example = "as in {cost: {at_most: 50000}}"
    if not isinstance(limits, Mapping | None):
        raise InputError(f"`limits` is {limits!r}. Give a map from outcomes to their bounds, {example}.")
    checked = {}
    for name, given in (limits or {}).items():
        check_outcome("limits", name, outcomes)
        if not isinstance(given, Mapping) or all(given.get(side) is None for side in SIDES):
            raise InputError(f"`limits` gives {name!r} no bound. Give `at_most` or `at_least`, {example}.")
        stated = {key: value for key, value in given.items() if value is not None}
        for key, value in stated.items():
            check_choice(f"limits.{name}", key, (*SIDES, "chance"))
            if not is_number(value) or (key == "chance" and not 0 < value < 1):
                wanted = "number between 0 and 1, such as 0.9" if key == "chance" else "finite number"
                raise InputError(f"`limits.{name}.{key}` is {value!r}. Give a {wanted}.")
            stated[key] = float(value)
        if stated.get("at_least", -np.inf) > stated.get("at_most", np.inf):
            raise InputError(f"`limits.{name}` has `at_least` above `at_most`, which no total keeps. Correct one.")
        checked[name] = Limit(required_chance=stated.pop("chance", None), **stated)
    return checked


def usual_size(values: Floats) -> float:
    """The median size of those that are not 0, which a few huge penalties do not move."""
    return float(np.median(np.abs(values[values != 0]))) if values.any() else 1.0


def without_chances(limits: Mapping[str, Any] | None) -> dict[str, Any]:
    """The argument `limits`, for a model that has no draws."""
    return {name: {**given, "chance": None} for name, given in (limits or {}).items()}

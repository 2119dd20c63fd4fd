"""Several named outcomes of each transition, and the weighted sum of them that is the reward."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import reduce
from math import isfinite
from numbers import Real
from typing import Any

import numpy as np

from ibe_opt.arrays import Bools, Floats, Ints
from ibe_opt.errors import InputError, check_choice
from ibe_opt.parts.rewards import Origin, Rewards

Terms = tuple[tuple[float, Rewards], ...]


@dataclass(frozen=True, eq=False)
class Total:
    """An outcome under a policy: its expected total from `initial`, or under `average` its mean a step.

    Attributes
    ----------
    value, error_bound
        In the model, which is the estimate if there is a log, and never its worst case; and the most that it is off.
    interval, expected, draws
        In the true target: the interval, the figure to expect, and the total in each draw. None without draws.
    """

    value: float
    interval: tuple[float, float] | None = None
    expected: float | None = None
    draws: Floats | None = field(default=None, repr=False)
    error_bound: float = field(default=0.0, repr=False)

    def __float__(self) -> float:
        return self.value

    def to_dict(self) -> dict[str, Any]:
        """Plain data, as in the JSON."""
        return {"value": self.value, "interval": self.interval and list(self.interval), "expected": self.expected}


def is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and isfinite(value)


def check_outcome(key: str, name: Any, outcomes: Collection[str]) -> None:
    """`key` is the argument that names the outcome."""
    if not outcomes:
        raise InputError(f"`{key}` names {name!r}, but the model has no `outcomes`. Give them.")
    check_choice(key, name, outcomes)


def as_objective(objective: Any, outcomes: Collection[str]) -> dict[str, float]:
    """Each outcome's weight, from a map or from one name."""
    objective = {objective: 1.0} if isinstance(objective, str) else objective
    if not isinstance(objective, Mapping) or not objective:
        raise InputError(f"`objective` is {objective!r}. Give each outcome's weight, as in {{qaly: 20000, cost: -1}}.")
    for name, weight in objective.items():
        check_outcome("objective", name, outcomes)
        if not is_number(weight):
            raise InputError(f"`objective` gives {name!r} the weight {weight!r}. Give a finite number.")
    return {name: float(weight) for name, weight in objective.items()}


def weighted(outcomes: Mapping[str, Rewards], objective: Mapping[str, float]) -> Rewards:
    """The reward. It is open wherever one of its outcomes is, and counts as stated only where all of them are."""
    terms = tuple((weight, outcomes[name]) for name, weight in objective.items())
    if all(part.settled_from is None for _, part in terms):
        return _total(terms)
    return replace(_total(terms), settled_from=Origin(_total(tuple((w, part.origin.stated) for w, part in terms))))


def _total(terms: Terms) -> Rewards:
    if len(terms) == 1:
        return terms[0][1].mapped(lambda values: terms[0][0] * values)
    # The planners are quickest with one rule.
    for rule, other in (("by_pair", "by_arrival"), ("by_arrival", "by_pair")):
        if all(
            part.has_rule and getattr(part, other) is None and part.listed is None and part.fallback is None
            for _, part in terms
        ):
            parts: dict[str, Any] = {rule: sum(weight * getattr(part, rule) for weight, part in terms)}
            return Rewards(**parts)
    return Rewards(fallback=_Sum(terms=terms))


@dataclass(frozen=True, eq=False)
class _Sum(Rewards):
    """A weighted sum that no one rule can hold, such as a cost by action less a gain by next state."""

    terms: Terms = ()
    changes: tuple[Callable[[Floats], Floats], ...] = ()

    def at(self, pairs: Ints, next_states: Ints) -> Floats:
        return self._changed(sum(weight * part.at(pairs, next_states) for weight, part in self.terms))

    def extremes(self, active: Bools) -> tuple[float, float] | None:
        """Bounds, which no one move need attain."""
        ends = [np.sort(weight * np.array(part.extremes(active) or (0.0, 0.0))) for weight, part in self.terms]
        least, greatest = np.sort(self._changed(sum(ends))).tolist()
        return least, greatest

    def mapped(self, change: Callable[[Floats], Floats]) -> Rewards:
        return replace(self, changes=(*self.changes, change))

    def _changed(self, total: Any) -> Floats:
        return np.asarray(reduce(lambda values, change: change(values), self.changes, total))

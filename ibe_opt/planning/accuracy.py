"""How exact a solve must be: within a stated tolerance, or within a share of the values.

The algorithms hold no number in the rewards' units. They ask an `Accuracy`, so under `Relative` they take the same
steps whatever those units are.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from ibe_opt.arrays import Floats
from ibe_opt.errors import InputError
from ibe_opt.mdp import MDP
from ibe_opt.planning.nature import Nature
from ibe_opt.planning.solution import OutOfReach, Solved

# Without a tolerance, values up to `ORDINARY_SIZE` are also solved to within `ORDINARY_ERROR` where rounding allows.
ORDINARY_ERROR, ORDINARY_SIZE = 1e-6, 1e8
# Shares of the value: where iteration stops, what is worth a slower attempt, and what is refused.
_AIM, _ALLOWED, _REFUSED = 1e-8, 1e-6, 1e-4
# A value far below the largest is pursued only down to this share of the largest.
_DEEPEST = 1e-12
# Shares of the values within which actions tie: above the solvers' noise, and above the inputs' rounding.
_WIDEST_TIE, _NARROWEST_TIE = 1e-11, 3e-14


class Size(NamedTuple):
    """The magnitudes of the value at the initial distribution, and of the largest value."""

    value: float
    largest: float

    @classmethod
    def of(cls, mdp: MDP, values: Floats) -> "Size":
        return cls(abs(at_initial(mdp, values)), float(np.abs(values).max()))


def at_initial(mdp: MDP, values: Floats) -> float:
    # BLAS would wake its threads for this.
    return float(np.einsum("s,s", mdp.initial, values))


class Accuracy(ABC):
    """`settles_ties` asks that near ties be resolved however large the model is."""

    settles_ties: bool

    @abstractmethod
    def aim(self, size: Size) -> float:
        """The error bound at which to stop iterating. Rounding may stop the iteration first."""

    @abstractmethod
    def allowed(self, size: Size) -> float:
        """The error bound that needs no slower attempt."""

    @abstractmethod
    def _least_margin(self, size: Size, steps: float) -> float: ...

    @abstractmethod
    def check(self, solved: Solved) -> Solved:
        """`solved`, if it needs no slower attempt; otherwise raises an `OutOfReach` that holds it."""

    def negligible(self, size: Size) -> float:
        """A value that may be taken for 0."""
        return min(self.allowed(size), max(self.aim(size), _ALLOWED * size.largest))

    def tie_margin(self, size: Size, scale: float, steps: float) -> float:
        """How near two action values must be to tie, if a backup adds terms up to `scale` and `steps` losses add up."""
        return min(_WIDEST_TIE * scale, max(self.aim(size) / steps / 8, self._least_margin(size, steps)))


@dataclass(frozen=True)
class Absolute(Accuracy):
    """Within `tolerance`. One that `settles_ties` also keeps the ties that rounding alone would break."""

    tolerance: float
    settles_ties: bool = False

    def aim(self, size: Size) -> float:
        return self.tolerance

    def allowed(self, size: Size) -> float:
        return self.tolerance

    def _least_margin(self, size: Size, steps: float) -> float:
        return min(_NARROWEST_TIE * size.largest, _AIM * size.value / steps) if self.settles_ties else 0.0

    def check(self, solved: Solved) -> Solved:
        if solved.error_bound <= self.tolerance:
            return solved
        raise OutOfReach(
            f"The values cannot be proven to within `tolerance` {self.tolerance:g}: the bound on their error is at "
            f"least {solved.error_bound:.2g}, given the size of the rewards and the length of the future. Raise "
            "`tolerance` above that, or leave it out so that accuracy follows the size of the values.",
            solved,
        )


class Relative(Accuracy):
    """Within a share of the value at the initial distribution."""

    settles_ties = True

    def __init__(self, nature: Nature) -> None:
        self._nature = nature

    def aim(self, size: Size) -> float:
        deepest = _DEEPEST * size.largest
        return _AIM * size.value if _AIM * size.value >= deepest else min(deepest, self.allowed(size))

    def allowed(self, size: Size) -> float:
        return _ALLOWED * self.unit(size)

    def unit(self, size: Size) -> float:
        """What errors are measured against: the value, or where that is next to nothing, the smallest reward."""
        return size.value if size.value >= self._nature.reward_scale else max(size.value, self._smallest_reward)

    def _least_margin(self, size: Size, steps: float) -> float:
        unit = self.unit(size)
        return min(_NARROWEST_TIE * max(size.largest, unit), _AIM * unit / steps)

    def check(self, solved: Solved) -> Solved:
        size, bound = Size.of(self._nature.mdp, solved.values), solved.error_bound
        # Values that are all far below the rewards are still owed their digits, unless they may all be 0.
        if bound <= self.allowed(size) and not _ALLOWED * size.largest < bound < size.largest / 2:
            return solved
        raise OutOfReach(
            f"The value cannot be proven to {-np.log10(_REFUSED):.0f} figures: the bound on its error is at least "
            f"{bound:.2g}, given the size of the rewards and the length of the future. Remove or shrink any huge "
            "penalty, lower `discount`, or accept that error by stating a `tolerance` above it.",
            solved,
        )

    def tolerates(self, solved: Solved) -> bool:
        """Whether a result that no attempt could improve is still fit to return."""
        size = Size.of(self._nature.mdp, solved.values)
        return solved.error_bound <= max(_REFUSED * self.unit(size), min(ORDINARY_ERROR, _DEEPEST * size.largest))

    @cached_property
    def _smallest_reward(self) -> float:
        mdp = self._nature.mdp
        sizes = np.abs(mdp.expected_rewards if mdp.rewards.depend_on_pair_alone else mdp.entry_rewards)
        return float(sizes.min(where=sizes > 0, initial=self._nature.reward_scale))


def blended(unit: float, least: float, most: float) -> float:
    """`ORDINARY_ERROR`, kept between two shares of `unit`: the tolerance of a method that may stop anywhere."""
    return min(max(ORDINARY_ERROR, least * unit), most * unit)


def check_tolerance(tolerance: Any) -> None:
    if tolerance is not None and (not isinstance(tolerance, Real) or not 0 < float(tolerance) < np.inf):
        raise InputError(f"`tolerance` is {tolerance!r}. Give one positive number, such as 1e-6, or leave it out.")

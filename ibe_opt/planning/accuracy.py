"""How exact a solve must be: within a stated tolerance, or within a share of the values.

The algorithms hold no number in the rewards' units. They ask an `Accuracy`, so under `Relative` they take the same
steps whatever those units are.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from ibe_opt import entries
from ibe_opt.arrays import Floats
from ibe_opt.errors import InputError
from ibe_opt.mdp import MDP
from ibe_opt.planning.nature import Nature
from ibe_opt.planning.solution import OutOfReach, Solved
from ibe_opt.solvers.fast.planning import choices

# Without a tolerance, values up to `ORDINARY_SIZE` are also solved to within `ORDINARY_ERROR` where rounding allows.
ORDINARY_ERROR, ORDINARY_SIZE = 1e-6, 1e8
# Shares of the smallest value: where iteration stops, what is worth a slower attempt, and what is refused.
_AIM, _ALLOWED, _REFUSED = 1e-8, 1e-6, 1e-3
# Shares of the largest value: how far a value near 0 is pursued, and what no precision resolves.
_DEEPEST, _UNRESOLVABLE = 1e-12, 1e-19
# Shares of the values within which actions tie: above the solvers' noise, and above the inputs' rounding.
_WIDEST_TIE, _NARROWEST_TIE = 1e-11, 3e-14


class Size(NamedTuple):
    """The least and the greatest magnitude among the values of the states that are not terminal."""

    smallest: float
    largest: float

    @classmethod
    def of(cls, mdp: MDP, values: Floats, level: float = 0.0) -> Size:
        """The size of `values` + `level`. At discount 1 some may be infinite, and do not count."""
        values = np.ascontiguousarray(values, dtype=np.float64)
        size = cls(*choices.magnitudes(values, float(level), mdp.terminal))
        if size.largest == np.inf and mdp.discount == 1 and mdp.horizon is None:
            return cls(*choices.magnitudes(values, float(level), mdp.terminal | np.isinf(values)))
        return size


class Accuracy(ABC):
    """What the algorithms ask, given the size of the values so far."""

    @property
    @abstractmethod
    def settles_ties(self) -> bool:
        """Whether near ties are resolved however large the model is."""

    @abstractmethod
    def aim(self, size: Size) -> float:
        """The error bound at which to stop iterating. Rounding may stop the iteration first."""

    @abstractmethod
    def allowed(self, size: Size) -> float:
        """The error bound that needs no slower attempt."""

    @abstractmethod
    def least_margin(self, size: Size, steps: float) -> float:
        """Action values this near tie even if the aim is then missed."""

    @abstractmethod
    def check(self, solved: Solved) -> Solved:
        """`solved`, if it needs no slower attempt; otherwise raises an `OutOfReach` that holds it."""

    def indifferent(self, size: Size) -> float:
        """The most by which two values may differ and still be taken for equal."""
        return self.allowed(size) / 1000

    def negligible(self, size: Size) -> float:
        """A value that may be taken for 0."""
        return min(self.allowed(size), max(self.aim(size), _ALLOWED * size.largest))

    def tie_margin(self, size: Size, scale: float, steps: float) -> float:
        """How near two action values must be to tie, if a backup adds terms up to `scale` and `steps` losses add up."""
        widest, affordable = _WIDEST_TIE * scale, self.aim(size) / steps / 8
        return widest if widest <= affordable else min(widest, max(affordable, self.least_margin(size, steps)))


@dataclass(frozen=True)
class Absolute(Accuracy):
    """Within `tolerance`. With `ties`, it keeps those ties that rounding alone would break."""

    tolerance: float
    ties: Relative | None = None

    @property
    def settles_ties(self) -> bool:
        return self.ties is not None

    def aim(self, size: Size) -> float:
        return self.tolerance

    def allowed(self, size: Size) -> float:
        return self.tolerance

    def least_margin(self, size: Size, steps: float) -> float:
        return self.ties.least_margin(size, steps) if self.ties else 0.0

    def indifferent(self, size: Size) -> float:
        return self.ties.indifferent(size) if self.ties else super().indifferent(size)

    def check(self, solved: Solved) -> Solved:
        if solved.error_bound <= self.tolerance:
            return solved
        raise OutOfReach(
            f"The values cannot be proven to within `tolerance` {self.tolerance:g}: the bound on their error is at "
            f"least {solved.error_bound:.2g}, given the size of the rewards and the length of the future. Raise "
            "`tolerance` above that, or leave it out so that accuracy follows the size of the values.",
            solved,
        )


@dataclass(frozen=True)
class Relative(Accuracy):
    """Within a share of the smallest value, so that a few huge ones do not excuse errors in the rest."""

    nature: Nature

    @property
    def settles_ties(self) -> bool:
        return True

    def aim(self, size: Size) -> float:
        aim, deepest = _AIM * size.smallest, _DEEPEST * size.largest
        return aim if aim >= deepest else min(deepest, self.allowed(size))

    def allowed(self, size: Size) -> float:
        return _ALLOWED * self._unit(size)

    def least_margin(self, size: Size, steps: float) -> float:
        unit = self._unit(size)
        # Rewards that cancel leave their rounding behind, but a rare one only in proportion to its chance.
        rounded = size.largest if size.largest >= unit else max(size.largest, min(unit, self._largest_mean_reward))
        return min(_NARROWEST_TIE * rounded, _AIM * unit / steps)

    def check(self, solved: Solved) -> Solved:
        size, bound = Size.of(self.nature.mdp, solved.values), solved.error_bound
        # Values that are all far below the rewards still need relative accuracy, unless they may all be 0.
        if bound <= self.allowed(size) and not _ALLOWED * size.largest < bound < size.largest / 2:
            return solved
        if self.allowed(size) < _UNRESOLVABLE * size.largest and self.tolerates(solved):
            return solved
        raise OutOfReach(
            f"The values cannot be proven closely enough: the bound on their error is at least {bound:.2g}, given "
            "the size of the rewards and the length of the future. Shrink any huge penalty, lower `discount`, or "
            "accept that error by stating a `tolerance` above it.",
            solved,
        )

    def tolerates(self, solved: Solved) -> bool:
        """Whether a result that no attempt could improve is still fit to return."""
        size, bound = Size.of(self.nature.mdp, solved.values), solved.error_bound
        unit = self._unit(size)
        # The largest value is a fair measure of the error, unless a huge penalty made it.
        is_fair = _ALLOWED * self.nature.reward_scale <= self._modest_reward or bound <= ORDINARY_ERROR
        return bound <= _ALLOWED * max(size.largest, unit) and (is_fair or bound <= _REFUSED * unit)

    def between(self, values: Floats, least: float, most: float) -> float:
        """`ORDINARY_ERROR`, kept from `least` of the largest value to `most` of the smallest."""
        size = Size.of(self.nature.mdp, values)
        return max(min(ORDINARY_ERROR, most * min(self._unit(size), size.largest)), least * size.largest)

    def _unit(self, size: Size) -> float:
        """The smallest value; where that is next to nothing, a modest reward."""
        return size.smallest if size.smallest >= self.nature.reward_scale else max(size.smallest, self._modest_reward)

    @cached_property
    def _largest_mean_reward(self) -> float:
        """The greatest mean magnitude of a pair's reward."""
        mdp = self.nature.mdp
        if mdp.rewards.depend_on_pair_alone:
            return self.nature.reward_scale
        return float(entries.reduce_rows(mdp.kernel, mdp.kernel.data * np.abs(mdp.entry_rewards)).max())

    @cached_property
    def _modest_reward(self) -> float:
        """The first decile of the rewards that are not 0, in magnitude: neither a penalty nor mere rounding."""
        mdp = self.nature.mdp
        rewards = mdp.expected_rewards if mdp.rewards.depend_on_pair_alone else mdp.entry_rewards
        sizes = np.append(np.abs(rewards[rewards != 0]), self.nature.reward_scale)
        sizes = sizes[sizes <= self.nature.reward_scale]
        sizes.partition(decile := len(sizes) // 10)
        return float(sizes[decile])


def check_tolerance(tolerance: Any) -> None:
    if tolerance is not None and (not isinstance(tolerance, Real) or not 0 < float(tolerance) < np.inf):
        raise InputError(f"`tolerance` is {tolerance!r}. Give one positive number, such as 1e-6, or leave it out.")

"""The forms in which a block may say what it knows of its own set."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from ibe_opt.arrays import Floats, Ints


@dataclass(frozen=True, eq=False)
class Enclosure:
    """A simple set that holds a block's, with every state as a possible successor. None says nothing.

    Attributes
    ----------
    lower, upper, ratio
        lower ≤ q ≤ upper and q ≤ ratio·p, each as `Interval` and `DensityRatio` take it.
    keeps_zeros : a flag or (S, A)
        q is 0 wherever p is.
    radius : a number or (S, A), or a function that computes it when it is needed
        The most total variation from p.
    stored_radius
        Likewise, for rows that keep to the successors which the center stores.
    is_exact
        On those successors, the block's set is this one and no smaller.
    """

    lower: Any = None
    upper: Any = None
    ratio: Any = None
    keeps_zeros: Any = False
    radius: Any = None
    stored_radius: Any = None
    is_exact: bool = False

    @property
    def bounds_entries(self) -> bool:
        return self.keeps_zeros is not False or any(part is not None for part in (self.lower, self.upper, self.ratio))

    @property
    def is_ball(self) -> bool:
        """Whether the block's set is a ball in total variation."""
        return self.is_exact and self.radius is not None and not self.bounds_entries


@dataclass(frozen=True, eq=False)
class Score:
    """The mean of `values` (S,) exceeds the center's by at most `rise`, a number or (S, A).

    `subject` names it in a finding, as in "the rise in wear".
    """

    values: Any
    rise: Any
    subject: str


@dataclass(frozen=True, eq=False)
class MassLimit:
    """Any set of states holds at most `most(mass, pairs)`, where `mass` is the center's on it in each of `pairs`."""

    most: Callable[[Floats, Ints], Floats]


@dataclass(frozen=True, eq=False)
class Transport:
    """Moving p to q costs at most `radius`, so no 1-Lipschitz score's mean moves further.

    Attributes
    ----------
    positions, axes
        The point (n, d) of each of n entries of the kernel, if costs are Euclidean, and the names of the d axes.
    lengths
        Otherwise: the cost (origins, destinations) between states.
    """

    radius: Any
    positions: Callable[[Ints], Floats] | None = None
    axes: Sequence[str] = ()
    lengths: Callable[[Ints, Ints], Floats] | None = None


Statement = Score | MassLimit | Transport

"""Nature: the inner minimisation of a robust Bellman backup, which is all that differs between solvers."""

from abc import ABC, abstractmethod
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from ibe_opt import entries
from ibe_opt.arrays import Bools, Floats, Ints
from ibe_opt.mdp import MDP
from ibe_opt.models.side_information import Blocks

# The relative error of one floating-point operation.
ROUNDING = float(np.finfo(np.float64).eps) / 2
# A reward this many times the usual ones rounds enough to be worth setting aside.
LOPSIDED = 1e3


class Rows(NamedTuple):
    """Sparse rows over the states, with unsigned indices. A row may name a state twice."""

    indptr: Ints
    indices: Ints
    data: Floats


class Nature(ABC):
    """Chooses, for each pair, the row of its set that minimises the mean of reward + γ·value.

    Attributes
    ----------
    mdp
        The model, on the support that nature works with.
    reward_scale
        The most, in magnitude, that rewards add to a backup.
    threads
        How many threads may call `back_up` at once.
    is_passive
        Whether the model is plain, so that nature has no choice.
    is_costly
        Whether a backup costs so much more than solving a chain that sweeps are worth sparing.
    dtype, rounding
        The type in which values are kept, and the relative error of one operation on it.
    """

    mdp: MDP
    reward_scale: float
    threads: int = 1
    is_passive: bool = False
    is_costly: bool = False
    dtype: Any = np.float64
    rounding: float = ROUNDING

    @abstractmethod
    def face(self, values: Floats, discount: float) -> None:
        """Set the values, in rewards, that the next calls respond to."""

    @abstractmethod
    def back_up(self, pairs: Ints, out: Floats) -> None:
        """Write the worst-case action value of each of `pairs` (uint32) to `out`."""

    @abstractmethod
    def rows(self, pairs: Ints) -> Rows:
        """The minimising row of each of `pairs`, which the caller may overwrite until the next call."""

    @abstractmethod
    def error(self, size: float) -> float:
        """A bound on the error of the action values since `face`, whose values were at most `size` in magnitude."""

    @abstractmethod
    def movable(self, pairs: Bools) -> Bools:
        """(S·A,): those of the marked pairs whose sets hold more than one row."""

    def keep_to(self, pairs: Bools) -> None:
        """Promise to back up only the marked pairs, so that the others' rewards do not widen the error."""
        largest_mean = float(np.abs(self.mdp.expected_rewards * pairs).max())
        if self.mdp.rewards.depend_on_pair_alone:
            self.reward_scale = largest_mean
        elif self.reward_scale > LOPSIDED * largest_mean:
            self.reward_scale = float(self._reward_sizes().max(where=pairs, initial=0.0))

    def _reward_sizes(self) -> Floats:
        """(S·A,): for each pair, a bound on the mean magnitude of the reward, whichever row is chosen."""
        return entries.reduce_rows(self.mdp.kernel, np.abs(self.mdp.entry_rewards), np.maximum)

    def sharpen(self) -> bool:
        """Change to a slower and more exact way of solving, if there is one."""
        return False

    def relaxed(self, values: Floats, discount: float, due: Floats, drift: float, toll: float) -> Floats:
        """Better values for the rewards less `toll`, where sweeps over the pairs `due` by `drift` are cheap."""
        return values


def covered(mdp: MDP, blocks: Blocks) -> Bools:
    """(S·A,): the pairs that some block applies to. The others keep their rows."""
    return reduce(np.logical_or, (block.applies(mdp) for block in blocks), np.zeros_like(mdp.active))

"""Nature: the inner minimisation of a robust Bellman backup, which is all that differs between solvers."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from ibe_opt import entries
from ibe_opt.arrays import Bools, Floats, Ints
from ibe_opt.mdp import MDP
from ibe_opt.models.side_information import Blocks
from ibe_opt.policy import as_probabilities, idle_actions
from ibe_opt.solvers.fast.planning import choices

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
    is_by_state
        Whether a state's actions share a budget. Nature is then a `StateNature`.
    reaches_all
        Whether it may also move mass to states that a row does not store.
    helps, is_opposed
        In the best case: whether it maximises, or else minimises in the model with its aim turned round.
    dtype, rounding
        The type in which values are kept, and the relative error of one operation on it.
    """

    mdp: MDP
    reward_scale: float
    threads: int = 1
    is_passive: bool = False
    is_costly: bool = False
    is_by_state: bool = False
    reaches_all: bool = False
    helps: bool = False
    is_opposed: bool = False
    dtype: Any = np.float64
    rounding: float = ROUNDING

    @abstractmethod
    def face(self, values: Floats, discount: float) -> None:
        """Set the values, in rewards, that the next calls respond to."""

    def against(self, pairs: Ints, weights: Floats | None) -> None:  # noqa: B027
        """After `face`: answer the policy that gives `pairs` these weights, or 1. Only sets by state depend on it."""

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

    def relaxed(self, values: Floats, discount: float, due: Floats, drift: float, offset: float) -> Floats:
        """Better values for the rewards less `offset`, where sweeps over the pairs `due` by `drift` are cheap."""
        return values


class StateNature(Nature):
    """Chooses the rows of a state's actions together (an s-rectangular set).

    `back_up` takes a state's pairs together and in order, and solves the game over them: nature against the best mix
    of those actions, or against the policy that `against` has set. Against a policy, each pair gets the state's
    value. Otherwise a pair gets no less if the mix uses it, and else a bound on what it could add. `rows` are
    those of the last backup.

    Attributes
    ----------
    alone
        Nature when each action has the whole budget.
    shares : (S·A,)
        The probabilities of the best mix, among the pairs backed up since `face`.
    count_steps
        At discount 1: a bound on the expected number of steps, whatever nature does, of policies on the marked pairs.
    """

    is_by_state = True
    count_steps: Callable[[Bools], float]

    def __init__(self, alone: Nature) -> None:
        self.alone, self.mdp, self.reward_scale = alone, alone.mdp, alone.reward_scale
        self.shares = np.zeros(len(self.mdp.active))
        self._is_following = False

    @abstractmethod
    def _charge(self, charges: Floats) -> None:
        """From the next `face` on, take `charges` (S·A,) from the pairs' rewards."""

    def face(self, values: Floats, discount: float) -> None:
        self.shares.fill(0.0)
        self._is_following, self._gaps = False, [0.0]

    def against(self, pairs: Ints, weights: Floats | None) -> None:
        self.shares[pairs], self._is_following = 1.0 if weights is None else weights, True

    def answer(self, pairs: Ints, rule: Floats | None) -> Floats:
        """After `face`: solve the states of `pairs` against (S, A) probabilities or the best mix, for their values."""
        mdp = self.mdp
        marked = np.zeros(mdp.available.shape, dtype=bool)
        marked[pairs // mdp.n_actions] = True
        used = np.flatnonzero(marked.ravel() & mdp.active & (True if rule is None else rule.ravel() > 0))
        if rule is not None:
            self.against(used, rule.ravel()[used])
        self.back_up(used.astype(np.uint32), worth := np.empty(len(used)))
        return np.asarray(np.bincount(used // mdp.n_actions, self.shares[used] * worth, mdp.n_states), np.float64)

    def state_values(self, values: Floats, rule: Floats | None = None, charges: Floats | None = None) -> Floats:
        """(S,): one backup of `values`, with `charges` (S·A,) taken from the rewards."""
        self._charge(np.zeros(len(self.shares)) if charges is None else charges)
        self.face(values, self.mdp.discount)
        return self.answer(np.flatnonzero(self.mdp.active), rule)

    def chain(self) -> Rows:
        """The Markov chain of the best mix."""
        pairs = np.flatnonzero(self.shares).astype(np.uint32)
        rows, starts = self.rows(pairs), np.empty(self.mdp.n_states + 1, dtype=np.uint32)
        choices.mix_rows(pairs, self.shares, rows.indptr, rows.data, starts)
        return rows._replace(indptr=starts)

    def policy(self) -> Floats:
        """(S, A): the best mix. A terminal state holds its first action."""
        mdp = self.mdp
        policy = self.shares.reshape(mdp.available.shape).copy()
        policy[mdp.terminal, idle_actions(mdp)[mdp.terminal]] = 1.0
        return policy

    def error(self, size: float) -> float:
        return max(self._gaps) + (2 * self.mdp.n_actions + 8) * ROUNDING * (size + self.reward_scale)

    def movable(self, pairs: Bools) -> Bools:
        return self.alone.movable(pairs)


def first_rule(mdp: MDP, policy: Any) -> Floats:
    """(S, A): the probabilities of a user's policy; with a horizon, at the first step."""
    return as_probabilities(mdp, policy).reshape(-1, *mdp.available.shape)[0]


def covered(mdp: MDP, blocks: Blocks) -> Bools:
    """(S·A,): the pairs that some block applies to. The others keep their rows."""
    return reduce(np.logical_or, (block.applies(mdp) for block in blocks), np.zeros_like(mdp.active))

"""The model as moves, against nature's present rows, and what a result must say about endless play."""

import numpy as np
from scipy.sparse import csr_array

from ibe_opt import entries
from ibe_opt.arrays import Bools, Floats, Ints
from ibe_opt.errors import UnboundedError
from ibe_opt.planning.bellman import Following, Operator, Optimising
from ibe_opt.planning.moves import Moves, as_matrix, distances_to
from ibe_opt.planning.nature import ROUNDING, Rows
from ibe_opt.planning.solution import OutOfReach, Solved
from ibe_opt.planning.total.loops import closed_loops
from ibe_opt.policy import idle_actions

# Actions tie within this share of their worth: above the rounding of a long path.
TIE = 1e-12
_ADVICE = "Set `discount` below 1 or a `horizon`"


class Play:
    """Either the policy of `follower` is given, or one is to be chosen among the `candidates`."""

    def __init__(self, operator: Operator) -> None:
        self.nature, self.mdp = operator.nature, operator.nature.mdp
        self.follower = operator if isinstance(operator, Following) else None
        self.candidates: Bools = operator.candidates if isinstance(operator, Optimising) else self.mdp.active
        # The share of a row's rewards, in magnitude, that their mean may be off by.
        self.rounding = (self.mdp.row_extremes[0] * self.mdp.n_actions + 4) * ROUNDING

    @property
    def pairs(self) -> Ints:
        return np.flatnonzero(self.candidates)

    def policy(self, pairs: Ints) -> Ints:
        """(S,): the actions of `pairs`, which has one for each state that is not terminal."""
        policy = idle_actions(self.mdp).astype(np.int64)
        policy[~self.mdp.terminal] = pairs % self.mdp.n_actions
        return policy

    def followed(self, follower: Following) -> Moves:
        """The policy's move in each state that is not terminal."""
        states, rows = np.flatnonzero(~self.mdp.terminal), self.nature.rows(follower.pairs)
        net, gross = (follower.mean(rewards)[states] for rewards in self._rewards(follower.pairs, rows))
        return self._moves(states, as_matrix(follower.mixed(rows), self.mdp.n_states)[states], net, gross)

    def all_moves(self) -> Moves:
        """A move for each of `pairs`."""
        pairs = self.pairs
        rows = self.nature.rows(pairs.astype(np.uint32))
        return self._moves(pairs // self.mdp.n_actions, as_matrix(rows, self.mdp.n_states), *self._rewards(pairs, rows))

    def _rewards(self, pairs: Ints, rows: Rows) -> tuple[Floats, Floats]:
        """The mean reward of each row, and the mean of its magnitude."""
        if self.mdp.rewards.depend_on_pair_alone:
            rewards = self.mdp.expected_rewards[pairs].astype(self.nature.dtype)
            return rewards, np.abs(rewards)
        matrix = as_matrix(rows, self.mdp.n_states)
        terms = matrix.data * self.mdp.rewards.at(entries.spread(matrix, pairs.astype(np.int64)), matrix.indices)
        return np.add.reduceat(terms, matrix.indptr[:-1]), entries.reduce_rows(matrix, np.abs(terms).astype(np.float64))

    def _moves(self, owners: Ints, matrix: csr_array, net: Floats, gross: Floats) -> Moves:
        return Moves(owners, matrix, net, np.abs(net) <= self.rounding * gross)

    def refuse_infinite_start(self, values: Floats, chain: Moves) -> None:
        """Names a state on an endless loop of `chain` if it can."""
        mdp, infinite = self.mdp, np.isinf(values)
        if (refused := infinite & (mdp.initial > 0)).any():
            looping = chain.owning(closed_loops(chain)[1])
            state = int(np.argmax(refused & looping if (refused & looping).any() else refused))
            direction = "rises" if values[state] * mdp.sign > 0 else "falls"
            remedy = "give the loop a sure way out" if infinite[~mdp.terminal].all() else "leave it out of `initial`"
            raise UnboundedError(
                f"State {mdp.states[state]}: its {self._noun} is unbounded at discount 1, because the "
                f"process{self._case} can go on from it for ever while the total {direction}. {_ADVICE}, or {remedy}."
            )

    def reported(self, solved: Solved, chain: Moves) -> Solved:
        """`solved`, with notes on infinite values and on whether its `chain` ends."""
        infinite, starts = np.isinf(solved.values), self.mdp.initial > 0
        if (looping := chain.owning(closed_loops(chain)[1])).any():
            looping &= np.isfinite(distances_to(chain, np.ones(len(chain.owners), dtype=bool), starts, forwards=True))
        notes = self.endless_notes(looping & ~infinite)
        if infinite.any():
            notes += (
                f"The {self._noun} is infinite in {self._named(infinite)}, from which the process{self._case} can go "
                "on for ever while the total grows without limit. It does not get there from `initial`.",
            )
        return solved._replace(notes=notes)

    def endless_notes(self, looping: Bools) -> tuple[str, ...]:
        """`looping` marks the states on endless loops that the policy can reach from `initial`."""
        if not looping.any():
            return ()
        return (
            f"The policy{self._case} may never reach a terminal state: it can stay for ever in {self._named(looping)}, "
            "which adds nothing to the total. If that is a failure, give it a cost; if an end, add it to `terminal`.",
        )

    @property
    def _noun(self) -> str:
        return "cost" if self.mdp.minimises != self.nature.is_opposed else "value"

    @property
    def _case(self) -> str:
        side = "best" if self.nature.is_opposed or self.nature.helps else "worst"
        return "" if self.nature.is_passive else f", in the {side} case,"

    def _named(self, states: Bools) -> str:
        others = int(np.count_nonzero(states)) - 1
        return f"state {self.mdp.states[int(states.argmax())]}" + (f" and {others:,} more" if others else "")


def too_long() -> OutOfReach:
    return OutOfReach(
        "At discount 1 the process can last too long for its values to be proven in floating-point arithmetic. "
        f"{_ADVICE}."
    )

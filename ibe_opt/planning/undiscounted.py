"""Total reward, at discount 1 without a horizon.

A discount just below 1 proposes a policy and nature's rows: it breaks ties towards progress, which a fixed point
of the undiscounted operator does not. The proposal is then proven from both sides. The floor is the least that
nature can hold the policy to. The ceiling is the most that any policy collects against the proposed rows.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from ibe_opt import entries
from ibe_opt.arrays import Bools, Floats, Ints
from ibe_opt.errors import SolverError, UnboundedError
from ibe_opt.planning import total_reward
from ibe_opt.planning.accuracy import Absolute, Accuracy, Relative, Size
from ibe_opt.planning.bellman import Following, Operator, Optimising
from ibe_opt.planning.discounted import iterate
from ibe_opt.planning.moves import Moves, as_matrix, with_ways_out
from ibe_opt.planning.nature import ROUNDING, Nature, Rows
from ibe_opt.planning.solution import OutOfReach, Solved, closest
from ibe_opt.planning.total_reward import BONUS, Endless, Imprecise

# 1 − γ of the proposals. The later ones, which are worse conditioned, are for loops that cost very little.
_IMPATIENCE = (1e-7, 1e-9, 1e-13)
# A proposal that has stalled this often is chasing rounding. The proof improves on it where it must.
_STALLS = 40
# Values within this many backup errors of each other are level.
_LEVEL = 256 * BONUS


def solve_undiscounted(operator: Operator, accuracy: Accuracy) -> Solved:
    if operator.nature.mdp.terminal.all():
        return Solved(operator.values, 0.0, operator.policy() if isinstance(operator, Optimising) else None)
    failures: list[Exception] = []
    is_chain = operator.nature.is_passive and isinstance(operator, Following)
    for impatience in _IMPATIENCE[: 1 if is_chain else None]:
        if not is_chain:
            operator = operator.restarted(1 - impatience)
            iterate(
                operator,
                _Proposing(operator.nature, 1e-13 * operator.nature.reward_scale / impatience),
                most_stalls=_STALLS,
            )
        try:
            return _Proof(operator, accuracy).run()
        except (SolverError, UnboundedError) as failure:
            failures.append(failure)
    raise closest(failures)


class _Proposing(Absolute):
    """A proposal's ties cost little, since the process ends long before its discount does."""

    def __init__(self, nature: Nature, tolerance: float) -> None:
        super().__init__(tolerance, Relative(nature))

    @property
    def settles_ties(self) -> bool:
        return False

    def least_margin(self, size: Size, steps: float) -> float:
        return super().least_margin(size, 1.0)


class _Proof:
    """Bounds the values around the proposal that `operator` holds.

    Where the rewards on a loop cancel, they are measured against a `potential`, which makes each of them 0.
    """

    def __init__(self, operator: Operator, accuracy: Accuracy) -> None:
        self.nature: Nature = operator.nature
        self.mdp, self.accuracy = self.nature.mdp, accuracy
        self.proposed, self.impatience = operator.values, 1 - operator.discount
        self.potential = np.zeros(self.mdp.n_states)
        self.is_shaped = False
        self.policy: Any = None
        if isinstance(operator, Following):
            self.follower = operator
        else:
            assert isinstance(operator, Optimising)
            self.policy, self.pairs = operator.policy(), np.flatnonzero(operator.candidates)
            self.follower = Following(self.nature, 1.0, self.policy)
        self.row_rounding = (int(np.diff(self.mdp.kernel.indptr).max()) * self.mdp.n_actions + 4) * ROUNDING

    def run(self) -> Solved:
        if not np.isfinite(self.proposed).all():
            raise _too_long()
        try:
            try:
                return self._bound()
            except Endless as loop:
                if loop.sign:
                    raise
            self.nature.face(self.proposed, 1 - self.impatience)
            self.potential, self.is_shaped = total_reward.chain_values(self._followed()), True
            return self._bound()
        except Endless as loop:
            raise self._refusal(loop) from None
        except Imprecise:
            raise _too_long() from None

    def _bound(self) -> Solved:
        floor = self._floor(self.proposed, 1 - self.impatience)
        if self.policy is not None and self._adopt(self._leaving(floor)):
            floor = self._floor(floor, 1.0)
        ceiling = self._ceiling(floor)
        if self.policy is not None and (ceiling - floor).max() > self._aim(floor):
            for _ in range(100 + self.mdp.n_states):
                if not self._adopt(self._improved(floor)):
                    break
                floor = self._floor(floor, 1.0)
            ceiling = np.minimum(ceiling, self._ceiling(floor))
        values = (floor + ceiling) / 2
        bound = float(np.abs(ceiling - floor).max() / 2 + (ROUNDING + 4 * self.nature.rounding) * np.abs(values).max())
        try:
            return self.accuracy.check(Solved(values, bound, self.policy))
        except OutOfReach:
            if self.is_shaped and bound > 1e-3 * self.nature.reward_scale:
                raise Endless(int(np.argmax(ceiling - floor)), 0) from None
            if not np.isfinite(bound):
                raise _too_long() from None
            raise

    def _floor(self, guess: Floats, discount: float) -> Floats:
        try:
            return self._natures_reply(guess, discount, ~self.mdp.terminal)
        except Imprecise:
            # Under `support: all` nature also reaches states that no entry lists.
            arrival = self.mdp.rewards.by_arrival
            if self.is_shaped or self.mdp.entry_rewards.min() < 0 or (arrival is not None and (arrival < 0).any()):
                raise
        # Nature can wander for ages among states worth next to nothing. Without losses, 0 is a floor for those.
        size = Size.of(self.mdp, guess)
        negligible = self.accuracy.negligible(size)
        return self._natures_reply(guess, discount, ~self.mdp.terminal & (guess > negligible / 2))

    def _natures_reply(self, guess: Floats, discount: float, going_on: Bools) -> Floats:
        """The least that the policy collects until it leaves `going_on`. Rows are gathered as they prove useful."""

        def replies() -> Moves:
            moves = self._followed()
            return moves.take(going_on[moves.owners]).negated()

        self.nature.face(guess, discount)
        known = replies()

        def stops(loops: Moves, groups: Ints) -> Floats:
            # Rows not yet gathered may visit a loop's states in other proportions.
            return total_reward.best_mean(loops, groups, self.potential, 10_000 if self.nature.is_passive else 1)

        for _ in range(100 + self.mdp.n_states):
            try:
                reply = total_reward.ceiling(known, self.potential - guess, self._error, stops)
            except Endless as loop:
                raise Endless(loop.state, -loop.sign) from None
            guess = self.potential - reply.values
            if self.nature.is_passive:
                return guess
            self.nature.face(guess, 1.0)
            found = replies()
            slack = reply.values[found.owners] - found.rewards - found.matrix @ reply.values
            idles = found.free & found.stay_within(reply.nodes) & reply.looped[found.owners]
            useful = ~idles & (slack < 2 * self._error(float(np.abs(reply.values).max())))
            if not useful.any():
                return guess
            known = known.joined(found.take(useful))
        raise Imprecise

    def _ceiling(self, floor: Floats) -> Floats:
        """The best reply to nature's rows. These answer the floor, with ties broken as in the proposal."""

        def stops(loops: Moves, groups: Ints) -> Floats:
            return total_reward.best_mean(loops, groups, -self.potential, 10_000)

        ceiling = np.full(len(floor), np.inf)
        plateau = 0.0 if self.policy is None else self._level(floor)
        for share in (0.0,) if self.nature.is_passive else (1e-3, 1.0, 0.0):
            self.nature.face(floor + share * (self.proposed - floor), 1 - share * self.impatience)
            moves = self._followed() if self.policy is None else self._all_moves()
            try:
                reply = total_reward.ceiling(moves, floor - self.potential, self._error, stops, plateau)
            except (Endless, Imprecise) as failure:
                if self.nature.is_passive or (isinstance(failure, Endless) and not failure.sign and not self.is_shaped):
                    raise
                continue
            ceiling = np.minimum(ceiling, self.potential + reply.values)
            if (ceiling - floor).max() <= self._aim(floor):
                break
        return ceiling

    def _leaving(self, floor: Floats) -> Ints:
        """The policy, ending the process where it would loop for ever and ending is worth as much."""
        level = self._level(floor)
        idle = (np.abs(floor) <= level) & ~self.mdp.terminal
        if not idle.any():
            return self.policy
        moves, advantages, pairs, chosen = self._alternatives(floor)
        chosen, _ = with_ways_out(moves, chosen, idle[moves.owners] & (advantages >= -level), self.mdp.terminal)
        return np.where(self.mdp.terminal, self.policy, pairs[chosen] % self.mdp.n_actions)

    def _improved(self, floor: Floats) -> Ints:
        moves, advantages, pairs, _ = self._alternatives(floor)
        top, best = moves.best(advantages)
        better = top > 4 * BONUS * self._error(float(np.abs(floor - self.potential).max()))
        return np.where(better, pairs[best] % self.mdp.n_actions, self.policy)

    def _alternatives(self, floor: Floats) -> tuple[Moves, Floats, Ints, Ints]:
        """A move for each candidate, its advantage over the floor, its pair, and the policy's move in each state."""
        self.nature.face(floor, 1.0)
        moves, pairs, values = self._all_moves(), self.pairs, floor - self.potential
        chosen = moves.first(pairs % self.mdp.n_actions == self.policy[moves.owners])
        return moves, moves.rewards + moves.matrix @ values - values[moves.owners], pairs, chosen

    def _adopt(self, policy: Ints) -> bool:
        if np.array_equal(policy, self.policy):
            return False
        self.policy = policy
        self.follower.follow(policy)
        return True

    def _followed(self) -> Moves:
        """The policy's move in each state that is not terminal, against nature's present rows."""
        follower, states = self.follower, np.flatnonzero(~self.mdp.terminal)
        rows = self.nature.rows(follower.pairs)
        net, gross = (follower.mean(rewards)[states] for rewards in self._rewards(follower.pairs, rows))
        return self._moves(states, as_matrix(follower.mixed(rows), self.mdp.n_states)[states], net, gross)

    def _all_moves(self) -> Moves:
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

    def _moves(self, owners: Ints, matrix: Any, net: Floats, gross: Floats) -> Moves:
        moves = Moves(owners, matrix, net, np.abs(net) <= self.row_rounding * gross)
        if not self.is_shaped:
            return moves
        shaped = net + matrix @ self.potential - self.potential[owners]
        return replace(moves, rewards=shaped, free=np.abs(shaped) <= self._level(self.potential))

    def _error(self, size: float) -> float:
        size += float(np.abs(self.potential).max()) if self.is_shaped else 0.0
        return self.follower.error(size)

    def _aim(self, values: Floats) -> float:
        return self.accuracy.aim(Size.of(self.mdp, values))

    def _level(self, values: Floats) -> float:
        size = Size.of(self.mdp, values)
        return min(_LEVEL * self._error(size.largest), self.accuracy.indifferent(size))

    def _refusal(self, loop: Endless) -> Exception:
        state = f"State {self.mdp.states[loop.state]}"
        advice = "Set `discount` below 1 or a `horizon`"
        if not loop.sign:
            return SolverError(
                f"{state} lies on an endless loop whose rewards cancel, and no value can be proven for it at "
                f"discount 1. {advice}."
            )
        direction = "rises" if loop.sign * self.mdp.sign > 0 else "falls"
        cause = "the process" if self.nature.is_passive else "the process, in the worst case,"
        return UnboundedError(
            f"{state}: its {'cost' if self.mdp.minimises else 'value'} is unbounded at discount 1, because {cause} "
            f"can loop through it for ever while the total {direction}. {advice}, or give the loop a sure way out."
        )


def _too_long() -> OutOfReach:
    return OutOfReach(
        "At discount 1 the process can last too long for its values to be proven in floating-point arithmetic. "
        "Set `discount` below 1 or a `horizon`."
    )

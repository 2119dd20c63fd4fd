"""Proves a proposed policy from both sides, and improves it where the two do not meet.

The floor is the least that nature can hold the policy to. The ceiling is the most that any policy collects against
one choice of rows. Each is a problem for one player. Nature's rows are gathered as they prove useful to it.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from ibe_opt.arrays import Bools, Floats, Ints
from ibe_opt.errors import SolverError
from ibe_opt.planning.accuracy import Accuracy, Size
from ibe_opt.planning.bellman import Following
from ibe_opt.planning.moves import Moves, with_ways_out
from ibe_opt.planning.nature import ROUNDING
from ibe_opt.planning.solution import OutOfReach, Solved
from ibe_opt.planning.total import loops, one_player
from ibe_opt.planning.total.loops import Cancelling, Imprecise
from ibe_opt.planning.total.play import TIE, Play, too_long

# Values within this many backup errors of each other are level. A move must win by the second to be taken.
_LEVEL, _BETTER = 2048, 16
# What stands for an infinite value, as a multiple of the finite ones: nature's error grows with it, so the nearest
# serves where it can. The furthest finds every row that reaches such a value.
_NEAREST, _FAR, _FURTHEST = 2.0, 1e3, 1e12
# A bound this wide, as a share of the values and rewards, is not worth finishing.
_USELESS = 1e-3


class Proposal(NamedTuple):
    """A policy, or None to keep the given one, and its values at a discount of 1 − `impatience`."""

    policy: Ints | None
    values: Floats
    impatience: float = 0.0


class Proof:
    """Where the rewards on a loop cancel, they are measured against a `potential`, which makes each of them 0."""

    def __init__(self, play: Play, accuracy: Accuracy, proposal: Proposal) -> None:
        self.play, self.nature, self.mdp, self.accuracy = play, play.nature, play.nature.mdp, accuracy
        self.policy: Any = proposal.policy
        self.proposed, self.impatience = proposal.values, proposal.impatience
        self.follower = play.follower or Following(self.nature, 1.0, self.policy)
        self.helps = self.policy is not None and self.nature.helps
        self.potential = np.zeros(self.mdp.n_states)
        self.is_shaped = False
        self._was_freed = np.zeros(self.mdp.n_states, dtype=bool)

    def run(self) -> Solved:
        try:
            with suppress(Cancelling):
                return self._bound()
            self._face(self.proposed, self.impatience)
            self.potential, self.is_shaped = loops.chain_values(self._followed()), True
            return self._bound()
        except Cancelling as loop:
            raise SolverError(
                f"State {self.mdp.states[loop.state]} lies on an endless loop whose rewards cancel, and no value can "
                "be proven for it at discount 1. Set `discount` below 1 or a `horizon`."
            ) from None
        except Imprecise:
            raise too_long() from None

    def above(self, floor: Floats) -> Floats:
        """A finite ceiling, for a floor that was proven in another way."""
        with suppress(Cancelling):
            if not self.helps and np.isfinite(ceiling := self._ceiling(floor)).all():
                return ceiling
        raise too_long()

    def _bound(self) -> Solved:
        floor, ceiling = self._together() if self.helps else self._opposed()
        gaps = _gaps(floor, ceiling)
        if not self.helps:
            self._face(floor)
            self.chain = self._followed()
        self.play.refuse_infinite_start(np.where(gaps == 0, floor, 0.0), self.chain)
        if not np.isfinite(gaps).all():
            raise Cancelling(int(gaps.argmax())) if self.is_shaped else Imprecise
        values = floor + gaps / 2
        bound = float(np.abs(gaps).max() / 2 + (ROUNDING + 4 * self.nature.rounding) * self._largest(values))
        solved = self.play.reported(Solved(values, bound, self.policy), self.chain)
        try:
            return self.accuracy.check(solved)
        except OutOfReach:
            if self.is_shaped and bound > _USELESS * self.nature.reward_scale:
                raise Cancelling(int(gaps.argmax())) from None
            raise

    def _opposed(self) -> tuple[Floats, Floats]:
        floor = self._floor(self.proposed, self.impatience)
        if self.policy is not None and self._adopt(self._leaving(floor)):
            floor = self._floor(floor)
        ceiling = self._ceiling(floor)
        for _ in range(3 if self.policy is not None else 0):
            if self._meet(floor, ceiling):
                break
            before = self.policy
            for _ in range(100 + self.mdp.n_states):
                if not self._adopt(self._improved(floor, ceiling)):
                    break
                floor = self._floor(floor)
            if before is self.policy:
                break
            ceiling = np.minimum(ceiling, self._ceiling(floor))
        return floor, ceiling

    def _together(self) -> tuple[Floats, Floats]:
        """Nature helps, so it and the policy are one player."""
        pairs = self.play.pairs
        ceiling, known, places = self._gathered(self.proposed, self.impatience, self._all_moves, 1.0)
        if self.is_shaped:
            # Stopping is not worth 0 in the shaped rewards, but the proposal knows its worth.
            self._face(self.proposed, self.impatience)
            self.chain = self._followed()
        else:
            chosen = one_player.best_choice(known, TIE)[0][~self.mdp.terminal]
            self.chain, self.policy = known.take(chosen), self.play.policy(pairs[places[chosen]])
        reply = self._reply(self.chain, ceiling, -1.0, rounds=10_000)
        return self.potential - reply.values, ceiling

    def _floor(self, guess: Floats, impatience: float = 0.0) -> Floats:
        """Without losses 0 is a floor, which serves in states of negligible value where nature can stay very long."""

        def until_leaving(going_on: Bools, widest: float = np.inf) -> Floats:
            def replies() -> Moves:
                moves = self._followed()
                return moves.take(going_on[moves.owners])

            return self._gathered(guess, impatience, replies, -1.0, widest)[0]

        # Under `support: all` nature also reaches states that no entry lists.
        mdp, arrival = self.mdp, self.mdp.rewards.by_arrival
        if self.is_shaped or mdp.entry_rewards.min() < 0 or (arrival is not None and (arrival < 0).any()):
            return until_leaving(~mdp.terminal)
        hoped, size = np.where(mdp.terminal, -np.inf, np.maximum(guess, self.proposed)), Size.of(mdp, guess)
        negligible = self.accuracy.negligible(size) / 2
        least = min(self.accuracy.aim(size) / 4, negligible)
        if self.nature.is_passive:
            with suppress(Imprecise):
                return until_leaving(~mdp.terminal)
        for cut, following in pairwise((least, np.sqrt(least) * np.sqrt(negligible), negligible)):
            if (dropped := hoped[(hoped > cut) & (hoped <= following)]).size:
                # A lower cut is abandoned as soon as its bound is wider than the next cut's would be.
                with suppress(Imprecise):
                    return until_leaving(hoped > cut, max(float(dropped.max()), 4 * least))
        return until_leaving(hoped > negligible)

    def _gathered(
        self, guess: Floats, impatience: float, offered: Callable[[], Moves], sign: float, widest: float = np.inf
    ) -> tuple[Floats, Moves, Ints]:
        """A bound on the most (`sign` 1) or the least (−1) that the `offered` moves collect, whatever their rows.

        Also returns the moves that were gathered, and the place of each among those offered.
        """
        self._face(guess, impatience)
        known = offered()
        places = np.arange(len(known.owners))
        for round_ in range(100 + self.mdp.n_states):
            # Rows not yet gathered may visit a loop's states in other proportions.
            reply = self._reply(known, guess, sign, rounds=10_000 if self.nature.is_passive else 1, widest=widest)
            guess, count = self.potential + sign * reply.values, len(places)
            reaches = [_FURTHEST] * bool(np.isinf(guess).any()) + [_FAR if -np.inf in reply.values else _NEAREST]
            for reach in () if self.nature.is_passive else reaches:
                values = sign * (self._face(guess, reach=reach) - self.potential)
                found = offered()
                worth = sign * found.rewards + found.matrix @ values
                useful = values[found.owners] - worth < 2 * self._error(self._largest(reply.values))
                useful &= ~(found.free & found.stay_within(reply.nodes) & reply.looped[found.owners])
                if np.isinf(guess).any():
                    useful = self._among_infinite(useful & (reach < _FURTHEST), found, known, reply.values)
                known, places = known.joined(found.take(useful)), np.append(places, np.flatnonzero(useful))
            # The first reply was charged the error of facing a guess, which is vast where the values are infinite.
            if len(places) == count and (round_ or self.nature.is_passive or np.isfinite(guess).all()):
                return guess, known, places
        raise Imprecise

    @staticmethod
    def _among_infinite(useful: Bools, found: Moves, known: Moves, values: Floats) -> Bools:
        """A state that is lost so far can use any row not seen before, and no state needs one twice."""
        direction = np.random.default_rng(0).random((2, len(values)))
        new, old = (some.matrix @ direction[0] + direction[1, some.owners] + some.rewards for some in (found, known))
        own, wins = values[found.owners], found.matrix @ (values == np.inf) > 0
        is_new = ~np.isin(new.astype(np.float32), old.astype(np.float32))
        return np.where(own == -np.inf, is_new, (own < np.inf) & (useful | wins))

    def _reply(
        self, moves: Moves, guess: Floats, sign: float, rounds: int, plateau: float = 0.0, widest: float = np.inf
    ) -> one_player.Ceiling:
        """The ceiling on `sign` times the shaped rewards."""

        def stops(free: Moves, groups: Ints) -> Floats:
            return loops.best_mean(free, groups, -sign * self.potential, rounds)

        def is_too_wide(gap: float, size: float) -> bool:
            return gap > min(widest, _USELESS * (size + self._largest(self.potential) + self.nature.reward_scale))

        is_nature = (sign < 0) != self.nature.is_opposed
        moves, guess = moves if sign > 0 else moves.negated(), sign * (guess - self.potential)
        return one_player.ceiling(moves, guess, self._error, stops, is_too_wide, is_nature=is_nature, plateau=plateau)

    def _ceiling(self, floor: Floats) -> Floats:
        """The best reply to nature's rows. These answer the floor, with ties broken as in the proposal."""
        ceiling, is_finite = np.full(len(floor), np.inf), np.isfinite(floor) & np.isfinite(self.proposed)
        plateau = 0.0 if self.policy is None else self._level(floor)
        lean = np.subtract(self.proposed, floor, where=is_finite, out=np.zeros_like(floor))
        shares = (0.0,) if self.nature.is_passive else (1e-3, 1.0, 0.0)
        attempts = [(share, plateau, _FAR) for share in shares] + [(shares[0], 0.0, _FAR)] * bool(plateau)
        for share, level, reach in attempts + [(0.0, plateau, _NEAREST)] * bool(np.isinf(floor).any()):
            self._face(self.proposed if share == 1 else floor + share * lean, share * self.impatience, reach)
            moves = self._followed() if self.policy is None else self._all_moves()
            try:
                ceiling = np.minimum(ceiling, self.potential + self._reply(moves, floor, 1.0, 10_000, level).values)
            except Cancelling:
                if self.nature.is_passive or not self.is_shaped:
                    raise
            except Imprecise:
                continue
            if self._meet(floor, ceiling):
                break
        return ceiling

    def _leaving(self, floor: Floats) -> Ints:
        """The policy, ending the process where it would loop for ever and ending is worth as much."""
        level = self._level(floor)
        idle = (np.abs(floor) <= level) & ~self.mdp.terminal
        if not idle.any():
            return self.policy
        moves, advantages = self._alternatives(floor)
        chosen = moves.first(self.play.pairs % self.mdp.n_actions == self.policy[moves.owners])
        chosen, _ = with_ways_out(moves, chosen, idle[moves.owners] & (advantages >= -level), self.mdp.terminal)
        return self.play.policy(self.play.pairs[chosen[~self.mdp.terminal]])

    def _improved(self, floor: Floats, ceiling: Floats) -> Ints:
        moves, advantages = self._alternatives(floor)
        top, best = moves.best(advantages)
        better = (top > _BETTER * self._error(self._largest(floor - self.potential))) & np.isfinite(floor)
        if (open_ended := _gaps(floor, ceiling) == np.inf).any() and not better.any() and np.isinf(floor).any():
            # No single step shows the way out of a loop that loses.
            best, values = one_player.best_choice(moves, TIE)
            better = open_ended & (floor == -np.inf) & (values > floor) & ~self._was_freed
            self._was_freed |= better
        return np.where(better, self.play.pairs[best] % self.mdp.n_actions, self.policy)

    def _alternatives(self, floor: Floats) -> tuple[Moves, Floats]:
        """A move for each candidate, and its advantage over the floor."""
        risky: Any = False
        if (lost := floor == -np.inf).any():
            self._face(floor, reach=_FURTHEST)
            risky = self._all_moves().matrix @ lost > 0
        values = self._face(floor) - self.potential
        moves = self._all_moves()
        return moves, np.where(risky, -np.inf, moves.rewards + moves.matrix @ values - values[moves.owners])

    def _adopt(self, policy: Ints) -> bool:
        if np.array_equal(policy, self.policy):
            return False
        self.policy = policy
        self.follower.follow(policy)
        return True

    def _face(self, values: Floats, impatience: float = 0.0, reach: float = _FAR) -> Floats:
        """Show nature `values`, and return them as shown: infinite ones far off, and ranked as in the proposal."""
        if (infinite := np.isinf(values)).any():
            ranks = np.where(np.isfinite(self.proposed) & (np.sign(self.proposed) == np.sign(values)), self.proposed, 0)
            far = reach * (self._largest(values) + self.nature.reward_scale)
            values = np.where(infinite, far * (np.sign(values) + ranks / (np.abs(ranks).max() or 1)), values)
        self.nature.face(values, 1 - impatience)
        return values

    def _followed(self) -> Moves:
        return self._shaped(self.play.followed(self.follower))

    def _all_moves(self) -> Moves:
        return self._shaped(self.play.all_moves())

    def _shaped(self, moves: Moves) -> Moves:
        if not self.is_shaped:
            return moves
        shaped = moves.rewards + moves.matrix @ self.potential - self.potential[moves.owners]
        return replace(moves, rewards=shaped, free=np.abs(shaped) <= self._level(self.potential))

    def _error(self, size: float) -> float:
        return self.follower.error(size + (self._largest(self.potential) if self.is_shaped else 0.0))

    def _largest(self, values: Floats) -> float:
        return Size.of(self.mdp, values).largest

    def _meet(self, floor: Floats, ceiling: Floats) -> bool:
        return bool(_gaps(floor, ceiling).max() <= self.accuracy.aim(Size.of(self.mdp, floor)))

    def _level(self, values: Floats) -> float:
        size = Size.of(self.mdp, values)
        return min(_LEVEL * self._error(size.largest), self.accuracy.indifferent(size))


def _gaps(floor: Floats, ceiling: Floats) -> Floats:
    return np.asarray(np.subtract(ceiling, floor, where=floor != ceiling, out=np.zeros_like(floor)))

"""Small models whose process lasts too long for floating point, as when nature all but closes every exit.

The values then dwarf the differences between neighbours, which decide everything. So they are kept as long decimals,
and nature answers each state's own differences, with an error in proportion to those. Strategy iteration with a toll
of a few such errors gives a floor, and with a bonus a ceiling. A loop that pays nothing would collect the bonus for
ever, and then the ceiling is the ordinary one, which needs no long decimals once the floor is known.
"""

from decimal import Decimal, localcontext
from typing import Any

import numpy as np

from ibe_opt.arrays import Floats
from ibe_opt.planning.accuracy import Accuracy
from ibe_opt.planning.nature import ROUNDING
from ibe_opt.planning.solution import OutOfReach, Solved
from ibe_opt.planning.total.game import Proof, Proposal
from ibe_opt.planning.total.play import Play, too_long

_MOST_STATES, _MOST_ENTRIES, _MOST_ROUNDS, _DIGITS = 150, 5_000, 300, 180
# Each step ends the process with this chance, so that every policy has values. The proof does without it.
_IMPATIENCE, _LARGEST = Decimal("1e-140"), 1e200
# As a share of the rewards, the least that a pair is taken to pay, so that its toll outweighs the impatience.
_LEAST = 1e-100
_decimals: Any = np.frompyfunc(Decimal, 1, 1)


def solve_in_decimals(play: Play, accuracy: Accuracy) -> Solved:
    mdp = play.mdp
    if mdp.n_states > _MOST_STATES or mdp.kernel.nnz > _MOST_ENTRIES:
        raise too_long()
    with localcontext(prec=_DIGITS):
        iteration = _Iteration(play)
        iteration.bound(0)
        floor = iteration.bound(-1)
        policy = None if play.follower else play.policy(play.pairs[iteration.weights > 0])
        try:
            ceiling = iteration.bound(1)
        except OutOfReach:
            ceiling = Proof(play, accuracy, Proposal(policy, floor)).above(floor)
    values = (floor + ceiling) / 2
    return Solved(values, float((ceiling - floor).max() / 2 + 4 * ROUNDING * np.abs(values).max()), policy)


class _Iteration:
    """`weights` holds the policy's probability of each of `pairs`."""

    def __init__(self, play: Play) -> None:
        self.play, self.mdp, follower = play, play.mdp, play.follower
        self.pairs = (play.pairs if follower is None else follower.pairs).astype(np.uint32)
        self.owners = self.pairs.astype(np.intp) // self.mdp.n_actions
        self.weights = 1.0 * (np.diff(self.owners, prepend=-1) > 0)
        if follower is not None and follower.weights is not None:
            self.weights = follower.weights
        self.values = _decimals(np.zeros(self.mdp.n_states))

    def bound(self, sign: int) -> Floats:
        """A floor (`sign` −1), the values (0) or a ceiling (1). Nature finishes its reply before the policy changes."""
        size, owners = self.mdp.n_states, self.owners
        for _ in range(_MOST_ROUNDS):
            rows, rewards, advantages, errors = self._survey()
            bonuses, drain = 4 * sign * errors, (_IMPATIENCE * self.values).astype(float)
            excess = advantages + bonuses - drain[owners]
            if (np.abs(self._mean(excess)) <= self._mean(errors)).all():
                better = np.flatnonzero((excess > 1.5 * errors) & (self.play.follower is None))
                if not len(better):
                    if (np.abs(drain[owners]) > errors / 2).any():
                        break
                    return np.asarray(self.values.astype(float))
                for pair in better[np.argsort(excess[better] - errors[better], kind="stable")]:
                    self.weights[owners == owners[pair]] = 0.0
                    self.weights[pair] = 1.0
            chain = np.zeros((size, size))
            np.add.at(chain, owners, self.weights[:, None] * rows)
            self.values = _solved(chain, self._mean(rewards + bonuses))
            if np.abs(self.values).max() > _LARGEST:
                break
        raise too_long()

    def _mean(self, by_pair: Floats) -> Floats:
        return np.bincount(self.owners, self.weights * by_pair, self.mdp.n_states).astype(np.float64)

    def _survey(self) -> tuple[Floats, Floats, Floats, Floats]:
        """Nature's row for each pair, its reward, its advantage and the error of that."""
        mdp, nature, scale = self.mdp, self.play.nature, self.play.nature.reward_scale
        rows = np.zeros((len(self.pairs), mdp.n_states))
        rewards, advantages, errors = np.empty((3, len(self.pairs)))
        for at, (pair, state) in enumerate(zip(self.pairs.tolist(), self.owners, strict=True)):
            if not at or state != self.owners[at - 1]:
                differences = (self.values - self.values[state]).astype(float)
            nature.face(differences, 1.0)
            _, heads, chances = nature.rows(self.pairs[at : at + 1])
            np.add.at(rows[at], heads := heads.astype(np.intp), chances)
            paid = mdp.rewards.at(np.full(len(heads), pair), heads)
            rewards[at] = chances @ np.where(chances > 0, paid, 0.0)
            advantages[at], spread = rewards[at] + rows[at] @ differences, float(np.abs(differences[heads]).max())
            # Only the pair's own rewards are rounded, and a very long wait must not be charged for the others.
            nature.reward_scale = float(np.clip(np.abs(paid).max(), _LEAST * scale, scale))
            errors[at] = nature.error(spread) + self.play.rounding * (spread + nature.reward_scale)
            nature.reward_scale = scale
        return rows, rewards, advantages, errors


def _solved(chain: Floats, rewards: Floats) -> Any:
    """The chain's values, by elimination. Its rows are taken to total 1, but for the empty ones, which end it."""
    np.fill_diagonal(moving := chain.copy(), 0.0)
    matrix, values = -_decimals(moving), _decimals(rewards)
    np.fill_diagonal(matrix, _IMPATIENCE - matrix.sum(axis=1) + _decimals(1.0 * ~chain.any(axis=1)))
    for pivot in range(len(values)):
        below, right = (pivot + 1 + np.flatnonzero(line[pivot + 1 :]) for line in (matrix[:, pivot], matrix[pivot]))
        factors = matrix[below, pivot] / matrix[pivot, pivot]
        matrix[np.ix_(below, right)] -= np.outer(factors, matrix[pivot, right])
        values[below] -= factors * values[pivot]
    for pivot in reversed(range(len(values))):
        values[pivot] = (values[pivot] - matrix[pivot, pivot + 1 :].dot(values[pivot + 1 :])) / matrix[pivot, pivot]
    return values

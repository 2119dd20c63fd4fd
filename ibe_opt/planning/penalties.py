"""Actions that a model forbids by a huge penalty, such as −1e9, whose rounding would swamp the other values.

Whatever nature does, each step of an optimal policy is worth between the least and the greatest of the states' best
rewards, which bounds the difference between two states' values. No future makes up for a loss greater than that.
"""

from typing import NamedTuple

import numpy as np

from ibe_opt.arrays import Bools
from ibe_opt.planning.nature import LOPSIDED, Nature

# At discount 1 nothing bounds the future, so it is taken to last this many steps and the values are checked after.
_GUESSED_FUTURE = 1e4


class Worthwhile(NamedTuple):
    """`pairs` (S·A,) hold every optimal action, provided that their values, and 0, lie within `span` of each other."""

    pairs: Bools
    span: float


def worthwhile_pairs(nature: Nature) -> Worthwhile | None:
    """None where no reward dwarfs the states' best ones."""
    mdp = nature.mdp

    def best_of(rewards: np.ndarray) -> np.ndarray:
        table = np.where(mdp.active, rewards, -np.inf).reshape(mdp.available.shape)
        # NumPy is slow to reduce short rows.
        return np.where(mdp.terminal, 0.0, np.ascontiguousarray(table.T).max(axis=0))

    rewards, error = mdp.expected_rewards, 0.0
    if nature.reward_scale <= LOPSIDED * np.abs(best := best_of(rewards)).max():
        return None
    if not mdp.rewards.depend_on_pair_alone:
        active = np.flatnonzero(mdp.active).astype(np.uint32)
        nature.face(np.zeros(mdp.n_states), mdp.discount)
        nature.back_up(active, worst := np.empty(len(active)))
        rewards, error = np.zeros(len(mdp.active)), nature.error(0.0)
        rewards[active] = worst
        best = best_of(rewards)
    future = min(mdp.horizon or np.inf, 1 / (1 - mdp.discount) if mdp.discount < 1 else np.inf)
    span = (future if future < np.inf else _GUESSED_FUTURE) * (float(np.ptp(best)) + 2 * error)
    least = best - 2 * (span + error) - np.abs(best).max()
    pairs = mdp.active & (rewards >= np.repeat(least, mdp.n_actions))
    return Worthwhile(pairs, span if future == np.inf and (pairs != mdp.active).any() else np.inf)

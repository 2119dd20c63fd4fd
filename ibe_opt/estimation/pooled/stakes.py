"""What moves are roughly worth, which orders the successors of any model, with or without coordinates.

It is the worth of acting at random for a few steps. That needs no plan, and is linear in the rewards, so that neither
their unit nor their sign matters.
"""

import numpy as np
from scipy.sparse import csr_array

from ibe_opt import entries
from ibe_opt.arrays import Floats
from ibe_opt.mdp import MDP

_STEPS = 12


class Stakes:
    """`onward` (S,) is the discounted worth of arriving in each state, in units of the greatest mean reward."""

    def __init__(self, source: MDP) -> None:
        kernel, active = source.kernel, source.active.reshape(source.available.shape)
        shares = active / np.maximum(active.sum(axis=1, keepdims=True), 1)
        self._rewards, self._unit = source.rewards, np.abs(source.expected_rewards).max() or 1.0
        values = rewards = (shares * source.expected_rewards.reshape(shares.shape)).sum(axis=1) / self._unit
        weights = entries.spread(kernel, source.discount * shares.ravel())
        weights *= kernel.data
        chain = csr_array((weights, kernel.indices, kernel.indptr[:: source.n_actions]), (source.n_states,) * 2)
        for _ in range(_STEPS):
            values = rewards + chain @ values
        self.onward: Floats = source.discount * values

    def on_the_way(self, pattern: csr_array) -> Floats:
        """Each entry's reward, NaN where it is unknown. Empty if rewards do not depend on the next state."""
        return np.empty(0) if self._rewards.depend_on_pair_alone else self._rewards.on(pattern) / self._unit

    def of(self, pattern: csr_array) -> Floats:
        """What each entry is worth, up to a constant for each row."""
        rewards = self.on_the_way(pattern)
        return self.onward[pattern.indices] + (rewards if len(rewards) else 0.0)

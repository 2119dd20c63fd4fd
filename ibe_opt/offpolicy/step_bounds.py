"""The worst and the best that a step could bring, whether or not the source or the log has such a move."""

import numpy as np

from ibe_opt import entries
from ibe_opt.arrays import Floats
from ibe_opt.mdp import MDP
from ibe_opt.offpolicy.critic import Critic

# Arrays with a first axis of 2 hold the lower side, negated, and then the upper side.
SIDES = np.array([[-1.0], [1.0]])


class StepBounds:
    """A step may lead to any state. Where the model gives no reward for that, it may pay any that the model gives.

    `surprises` are the least and the greatest amounts by which a logged reward exceeded the model's, which may happen
    anywhere. `may_end` says that the log ends episodes, perhaps in states where the model does not.
    """

    def __init__(self, mdp: MDP, surprises: tuple[float, float], may_end: bool) -> None:
        rewards, self._mdp, self._may_end = mdp.rewards, mdp, may_end or bool(mdp.terminal.any())
        self._surprises = SIDES * np.reshape(surprises, (2, 1))
        self._extremes = SIDES * np.reshape(rewards.extremes(mdp.active) or (0.0, 0.0), (2, 1))
        self._by_pair, self._by_arrival = self._extremes, np.zeros((2, 1))
        if rewards.fallback is None and rewards.by_pair is not None and rewards.by_arrival is None:
            self._by_pair = self._filled(rewards.by_pair)
        elif rewards.fallback is None and rewards.by_arrival is not None and rewards.by_pair is None:
            self._by_pair, self._by_arrival = np.zeros((2, 1)), self._filled(rewards.by_arrival)
        if (listed := rewards.listed) is not None:
            self._listed = self._filled(listed.data)
            self._by_pair = np.where(np.diff(listed.indptr) == mdp.n_states, -np.inf, self._by_pair)

    def _filled(self, rewards: Floats) -> Floats:
        return np.where(np.isfinite(rewards), SIDES * rewards, self._extremes)

    def largest_residuals(self, critic: Critic, step: int, duration: float, departures: Floats) -> Floats:
        """(2, S·A): how far r + γ·Vc′ could lie below and above Qc.

        `departures` (S,) counts the logged steps from each state. With none, only the source says that the state is
        ever left, so it may last to the horizon or, without one, for the policy's discounted `duration`. That doubt
        is divided by (count + 1)², so that it matters only for the first few departures.
        """
        mdp = self._mdp
        ahead = SIDES * (mdp.discount * critic.values(step + 1))
        if step + 1 != mdp.horizon:
            stay = duration if mdp.horizon is None else mdp.discounted_steps(mdp.horizon - step - 1)
            stuck = SIDES * (mdp.discount * stay * critic.mean_rewards(step + 1))
            ahead += np.maximum(stuck - ahead, 0.0) / (departures + 1) ** 2
        if self._may_end and not mdp.terminal.any():
            ahead = np.maximum(ahead, 0.0)
        best = self._by_pair + (self._by_arrival + ahead).max(axis=1, keepdims=True)
        if (listed := mdp.rewards.listed) is not None:
            totals = self._listed + ahead[:, listed.indices]
            best = np.maximum(best, [entries.reduce_rows(listed, side, np.maximum, -np.inf) for side in totals])
        return np.maximum(best + self._surprises - SIDES * critic.action_values(step), 0.0)

    def value_range(self) -> tuple[float, float]:
        """Where every value lies. Rewards that the log has contradicted bound nothing."""
        mdp = self._mdp
        if self._surprises.any():
            return -np.inf, np.inf
        longest = mdp.discounted_steps()
        shortest = 1.0 if self._may_end else longest
        low, high = (float(reward * (longest if reward > 0 else shortest)) for reward in self._extremes.ravel())
        return -low, high

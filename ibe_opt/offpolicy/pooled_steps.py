"""Logged steps, pooled by state, action and next state, as the Markov property allows."""

import numpy as np
from scipy.sparse import csr_array, diags_array

from ibe_opt.arrays import Floats, Ints
from ibe_opt.mdp import MDP
from ibe_opt.offpolicy.critic import Critic
from ibe_opt.offpolicy.episodes import Episodes


class PooledSteps:
    """The distinct moves of some episodes of the target.

    Attributes
    ----------
    samples : (S·A,)
    pairs : by move
    kernel : (S·A, S)
        The log's own frequencies, since the model is in doubt. The model's row counts as one more step.
    """

    def __init__(self, episodes: Episodes, mdp: MDP) -> None:
        pairs, size = episodes.pairs, mdp.kernel.shape[0]
        # One column past the states stands for termination, which is worth 0.
        arrivals = episodes.next_states.copy()
        arrivals[episodes.layout.last[episodes.terminated]] = mdp.n_states
        keys, self._of_step, counts = _tallied(pairs * (mdp.n_states + 1) + arrivals)
        self.pairs, self._arrivals = np.divmod(keys, mdp.n_states + 1)
        self.samples = np.bincount(self.pairs, counts, size).astype(float)
        moves = csr_array((counts, (self.pairs, self._arrivals)), shape=(size, mdp.n_states + 1))
        self.kernel = diags_array(1 / (self.samples + 1)) @ (moves[:, :-1] + mdp.kernel)
        self._rewards = episodes.rewards

    def changes(self, critic: Critic, step: int) -> Floats:
        """By move: γ·Vc′ − Qc, the Bellman residual without its reward."""
        ahead = np.append(critic.values(step + 1), 0.0)
        return critic.mdp.discount * ahead[self._arrivals] - critic.action_values(step)[self.pairs]

    def residuals(self, visits: Floats, changes: Floats) -> Floats:
        """(N,): each step's residual, times its pair's `visits` (S·A,), over its pair's samples.

        `changes` are already weighted by the visits. The total estimates the critic's error on those visits.
        """
        samples = self.samples[self.pairs]
        return (visits[self.pairs] / samples)[self._of_step] * self._rewards + (changes / samples)[self._of_step]


def _tallied(keys: Ints) -> tuple[Ints, Ints, Ints]:
    """The distinct keys, each key's position among them, and their counts. A long log of few moves needs no sort."""
    if keys.max() > len(keys):
        return np.unique(keys, return_inverse=True, return_counts=True)
    counts = np.bincount(keys)
    distinct = np.flatnonzero(counts)
    return distinct, (np.cumsum(counts > 0) - 1)[keys], counts[distinct]

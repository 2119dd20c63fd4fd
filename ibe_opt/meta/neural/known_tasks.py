"""Adaptation over the training tasks: a belief about which one an unseen task is like, and a policy to follow.

With eᵣ and e_d a training task's mean squared errors in the scaled rewards and changes of state seen so far,

    belief ∝ ((eᵣ + 0.05)·(e_d + 0.01))⁻⁶.

That is a Gaussian likelihood with unknown variances. Its power stays fixed as steps come in, because no training task
is the unseen one: the belief should spread over all that are near.
"""

import numpy as np
from scipy.special import softmax

from ibe_opt.arrays import Floats, Ints
from ibe_opt.meta.neural.models import MOVE, TaskModels
from ibe_opt.meta.replay import Round

_ERROR_FLOORS, _POWER = np.array([[0.05], [0.01]]), 6.0
# A policy's expected return counts as this many episodes, beside those that it has run.
_EXPECTED_EPISODES = 0.5


class KnownTasks:
    """For U unseen tasks at once. `returns[i, j]` is what task j's policy earned in training task i."""

    def __init__(self, models: TaskModels, returns: Floats, unseen: int) -> None:
        self._models, self._returns = models, returns
        self._errors, self._steps = np.zeros((unseen, 2, len(returns))), np.zeros(unseen)
        self._earned, self._tries = np.zeros((2, unseen, returns.shape[1]))

    def best(self) -> Ints:
        """(U,): the policy of greatest expected return. The likeliest task's own may never have found its goal."""
        errors = self._errors / np.maximum(self._steps, 1)[:, None, None]
        expected = softmax(-_POWER * np.log(errors + _ERROR_FLOORS).sum(axis=1), axis=1) @ self._returns
        return ((_EXPECTED_EPISODES * expected + self._earned) / (_EXPECTED_EPISODES + self._tries)).argmax(axis=1)

    def add(self, episodes: Round, followed: Ints) -> None:
        for task, length in enumerate(episodes.lengths):
            observations, actions, following, rewards = (
                episodes.columns[name][task, :length] for name in (*MOVE, "reward")
            )
            self._errors[task] += self._models.squared_errors(observations, actions, following, rewards)
            self._earned[task, followed[task]] += rewards.sum()
            self._tries[task, followed[task]] += 1
        self._steps += episodes.lengths

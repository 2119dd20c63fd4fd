"""Learnt models of each training task's dynamics and reward. They weigh borrowed steps, and recognise a task."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy import ndarray

from ibe_opt.arrays import Floats, Ints
from ibe_opt.meta.neural.networks import Adam, Gaussians, Perceptrons, Scaling
from ibe_opt.meta.neural.tasks import Task
from ibe_opt.meta.replay import Replay
from ibe_opt.meta.settings import NeuralTraining

_DYNAMICS_BATCH, _REWARD_BATCH, _FIRST_SAMPLE = 64, 256, 256
_UPDATES_A_SAMPLE = 50
_LOG_DEVIATIONS = (-4.0, 2.0)
MOVE = ("observation", "action", "next_observation")


@dataclass(frozen=True, eq=False)
class TaskModels:
    """`dynamics` has a network for each task, whose Gaussian predicts the scaled change of state.

    `rewards` is one network with an output for each task, since any step can be given every task's reward.
    """

    scale_state: Scaling
    scale_change: Scaling
    scale_reward: Scaling
    dynamics: Perceptrons
    rewards: Perceptrons

    def changes(self, observations: ndarray, actions: ndarray) -> Gaussians:
        """(T, N, …), for steps that are each task's own, (T, N, …), or the same for all, (N, …)."""
        return Gaussians.from_outputs(self.dynamics(self.scale_state(observations), actions), *_LOG_DEVIATIONS)

    def scaled_rewards(self, observations: ndarray, actions: ndarray, following: ndarray) -> ndarray:
        """(N, T)."""
        return self.rewards(self.scale_state(following), actions, self.scale_change(following - observations))[0]

    def changes_in(self, tasks: Ints, observations: ndarray, actions: ndarray) -> Gaussians:
        """(N, …): each step in its own one of `tasks`. The steps are dealt out to the networks, with padding."""
        counts, order = np.bincount(tasks, minlength=len(self.dynamics.parameters)), np.argsort(tasks)
        places = np.empty_like(order)
        places[order] = np.arange(len(tasks)) - np.repeat(np.cumsum(counts) - counts, counts)
        dealt = np.zeros((len(counts), counts.max()), dtype=np.int64)
        dealt[tasks, places] = np.arange(len(tasks))
        outputs = self.dynamics(self.scale_state(observations).take(dealt, axis=0), actions.take(dealt, axis=0))
        return Gaussians.from_outputs(outputs[tasks, places], *_LOG_DEVIATIONS)

    def squared_errors(self, observations: ndarray, actions: ndarray, following: ndarray, rewards: Floats) -> Floats:
        """(2, T): each task's total squared error in the scaled rewards, and in the scaled changes, of N steps."""
        scaled = (rewards[:, None] - self.scale_reward.mean) / self.scale_reward.scale
        in_rewards = self.scaled_rewards(observations, actions, following) - scaled
        in_changes = self.changes(observations, actions).mean - self.scale_change(following - observations)
        return np.array([np.square(in_rewards).sum(axis=0), np.square(in_changes).mean(axis=2).sum(axis=1)])


class ModelFitting:
    def __init__(
        self, tasks: Sequence[Task], replay: Replay, training: NeuralTraining, rng: np.random.Generator
    ) -> None:
        self._tasks, self._replay, self._rng = tasks, replay, rng
        rows = replay.own_steps(np.arange(len(tasks)), _FIRST_SAMPLE, rng).ravel()
        observations, actions, following = (replay.at(rows, name) for name in MOVE)
        observed, inputs = observations.shape[1], observations.shape[1] + actions.shape[1]
        self.models = TaskModels(
            Scaling.like(observations),
            Scaling.like(following - observations),
            Scaling.like(self._relabelled(rows).reshape(-1, 1)),
            Perceptrons.random((inputs, *training.dynamics_hidden, 2 * observed), rng, copies=len(tasks)),
            Perceptrons.random((inputs + observed, *training.hidden, len(tasks)), rng),
        )
        self._dynamics = Adam(self.models.dynamics, training.dynamics_learning_rate)
        self._rewards = Adam(self.models.rewards, training.dynamics_learning_rate)

    def fit_dynamics(self, updates: int) -> None:
        """Continue maximum likelihood on each task's own steps."""
        for _ in range(updates):
            rows = self._replay.own_steps(np.arange(len(self._tasks)), _DYNAMICS_BATCH, self._rng)
            observations, actions, following = (self._replay.at(rows, name) for name in MOVE)
            predicted = self.models.changes(observations, actions)
            errors = predicted.standardised(self.models.scale_change(following - observations))
            slopes = (-errors * np.exp(-predicted.log_deviation), (1 - errors**2) * predicted.free)
            self.models.dynamics.backward(np.concatenate(slopes, axis=-1) / _DYNAMICS_BATCH)
            self._dynamics.step()

    def fit_rewards(self, updates: int) -> None:
        """Continue least squares on all tasks' steps."""
        scale = self.models.scale_reward
        for done in range(0, updates, _UPDATES_A_SAMPLE):
            owners = self._rng.integers(len(self._tasks), size=min(updates - done, _UPDATES_A_SAMPLE) * _REWARD_BATCH)
            sample = self._replay.own_steps(owners, 1, self._rng).reshape(-1, _REWARD_BATCH)
            for rows, rewards in zip(sample, (self._relabelled(sample) - scale.mean) / scale.scale, strict=True):
                errors = self.models.scaled_rewards(*(self._replay.at(rows, name) for name in MOVE)) - rewards
                self.models.rewards.backward(errors[None] / _REWARD_BATCH)
                self._rewards.step()

    def _relabelled(self, rows: Ints) -> Floats:
        facts = self._replay.at(rows, "facts")
        return np.stack([task.reward(facts) for task in self._tasks], axis=-1)

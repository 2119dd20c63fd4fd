"""A task: a Gymnasium environment, and a reward that can be given to other tasks' steps."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import gymnasium
import numpy as np

from ibe_opt.arrays import Floats
from ibe_opt.errors import InputError
from ibe_opt.meta.variation import SparseGoal


@dataclass(frozen=True, eq=False)
class Task:
    """A task that keeps its environment's reward, which all tasks of the family then share.

    Where rewards differ, a subclass records in `facts` all that any task's reward needs of a step, and computes
    its own from them in `reward`.
    """

    environment: gymnasium.Env

    def facts(self, next_observation: np.ndarray, reward: float, info: Mapping[str, Any]) -> Sequence[float]:
        return (reward,)

    def reward(self, facts: np.ndarray) -> Floats:
        """(…,) from facts (…, F), which may come from any task of the family."""
        return facts[..., 0]


@dataclass(frozen=True, eq=False)
class GoalTask(Task):
    """Pays for being near a goal, by the entries `position` of the next observation."""

    goal: SparseGoal
    position: Sequence[int]
    keep_reward: bool = False

    def facts(self, next_observation: np.ndarray, reward: float, info: Mapping[str, Any]) -> Sequence[float]:
        return (reward if self.keep_reward else 0.0, *(next_observation[entry] for entry in self.position))

    def reward(self, facts: np.ndarray) -> Floats:
        return facts[..., 0] + self.goal.reward(facts[..., 1:])


def as_task(given: object, subject: str) -> Task:
    if isinstance(given, gymnasium.Env):
        return Task(given)
    if not isinstance(given, Task):
        raise InputError(f"{subject} a {type(given).__name__}. Give a Gymnasium environment or a Task.")
    return given


class Spaces:
    """Turns a family's observations into flat vectors, and numbers in [−1, 1] into its actions.

    A discrete action is the largest of as many numbers as there are actions.
    """

    def __init__(self, tasks: Sequence[Task]) -> None:
        first = tasks[0].environment
        self._observations, actions = first.observation_space, first.action_space
        is_bounded = isinstance(actions, gymnasium.spaces.Box) and actions.is_bounded()
        if not (is_bounded or isinstance(actions, gymnasium.spaces.Discrete)):
            raise InputError(f"The actions are {actions}. Wrap the environment to give a bounded Box or a Discrete.")
        if not self._observations.is_np_flattenable:
            raise InputError(f"The observations are {self._observations}. Wrap the environment to give a fixed size.")
        self._actions: Any = actions
        self.observation_size = gymnasium.spaces.flatdim(self._observations)
        self.action_size = gymnasium.spaces.flatdim(actions)
        # Discrete actions have no bounds.
        bounds = [actions.low, actions.high] if isinstance(actions, gymnasium.spaces.Box) else []
        self.action_bounds = np.array(bounds, dtype=np.float32).reshape(-1, self.action_size)
        for number, task in enumerate(tasks):
            size = gymnasium.spaces.flatdim(task.environment.observation_space)
            if size != self.observation_size or task.environment.action_space != actions:
                raise InputError(
                    f"Task {number} has other observations or actions than task 0. Vary nothing that changes them."
                )

    def observed(self, observation: Any) -> np.ndarray:
        if isinstance(self._observations, gymnasium.spaces.Box):
            return np.ravel(observation)
        return np.asarray(gymnasium.spaces.flatten(self._observations, observation))

    def actions(self, numbers: np.ndarray) -> np.ndarray:
        """One action for each row of `numbers`."""
        space = self._actions
        if isinstance(space, gymnasium.spaces.Discrete):
            return space.start + numbers.argmax(axis=1)
        shares = (numbers.reshape(-1, *space.shape) + 1) / 2
        return np.clip(space.low + shares * (space.high - space.low), space.low, space.high).astype(space.dtype)

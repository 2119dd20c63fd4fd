"""Draws a task from the family that a file names."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from numbers import Real
from typing import Any

import gymnasium
import numpy as np
from gymnasium.envs.classic_control import CartPoleEnv

from ibe_opt.data.gymnasium_making import make
from ibe_opt.errors import InputError, suggestion
from ibe_opt.meta.neural.locomotion import locomotion_task
from ibe_opt.meta.neural.point_robot import point_robot_task
from ibe_opt.meta.neural.sawyer import sawyer_task
from ibe_opt.meta.neural.tasks import GoalTask, Task, as_task
from ibe_opt.meta.settings import Gymnasium, Locomotion, NeuralFamily, PointRobot, Sawyer, Scaled
from ibe_opt.meta.variation import SparseGoal, multiplier


def open_tasks(
    family: NeuralFamily,
    custom: Callable[[np.random.Generator], Any] | None,
    count: int,
    rng: np.random.Generator,
    opened: ExitStack,
) -> Iterator[Task]:
    """Draw tasks, whose environments close with `opened`."""
    for _ in range(count):
        task = draw_task(family, rng) if custom is None else as_task(custom(rng), "`draw_task` returned")
        opened.callback(task.environment.close)
        yield task


def draw_task(family: NeuralFamily, rng: np.random.Generator) -> Task:
    if isinstance(family, PointRobot):
        return point_robot_task(family, rng)
    if isinstance(family, Locomotion):
        return locomotion_task(family, rng)
    if isinstance(family, Sawyer):
        return sawyer_task(family, rng)
    assert isinstance(family, Gymnasium)
    return _gymnasium_task(family, rng)


def _gymnasium_task(family: Gymnasium, rng: np.random.Generator) -> Task:
    scaled = {name: _scaled(name, rule, family.kwargs.get(name), rng) for name, rule in family.scale_kwargs.items()}
    environment = make(family.id, {"max_episode_steps": family.horizon, **family.kwargs, **scaled})
    numbers = {name: value for name, value in vars(environment.unwrapped).items() if _is_number(value)}
    for name, rule in family.scale_attributes.items():
        if name not in numbers:
            raise InputError(f"`scale_attributes`: {family.id} has no number {name!r}. {suggestion(name, numbers)}")
        setattr(environment.unwrapped, name, _scaled(name, rule, numbers[name], rng))
    if isinstance(pole := environment.unwrapped, CartPoleEnv):
        # Gymnasium derives these once, in its constructor, so the cart's mass would otherwise change nothing.
        derived = {"total_mass": pole.masspole + pole.masscart, "polemass_length": pole.masspole * pole.length}
        vars(pole).update({name: value for name, value in derived.items() if name not in family.scale_attributes})
    if (goals := family.goals) is None:
        return Task(environment)
    if max(goals.position) >= (size := gymnasium.spaces.flatdim(environment.observation_space)):
        raise InputError(f"`goals.position` is {goals.position}. Give entries of the observation, 0 to {size - 1}.")
    goal = SparseGoal(rng.uniform(goals.low, goals.high), goals.peak, goals.radius)
    return GoalTask(environment, goal, goals.position, goals.keep_reward)


def _scaled(name: str, rule: Scaled, default: Any, rng: np.random.Generator) -> float:
    value = default if rule.value is None else rule.value
    if not _is_number(value):
        raise InputError(f"`scale_kwargs.{name}` has no number to scale. Give it a `value`.")
    return value * multiplier(rule.base, rule.spread, rng)


def _is_number(value: object) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)
